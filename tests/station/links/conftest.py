import pytest
from station.links.standins import Broker, MemoryLine, settings_from

from flawspot.station.links.opening import open_links


@pytest.fixture
def line():
    return MemoryLine()


@pytest.fixture
def start(line, tmp_path):
    """Starts the links of some TOML text, after stopping the ones before. Gives them by name."""
    running = []

    def start(text):
        while running:
            running.pop().stop()
        for link in open_links(settings_from(text), line, tmp_path):
            link.start()
            running.append(link)
        return {link.name: link for link in running}

    yield start
    line.gate.set()
    start("")


@pytest.fixture
def broker(tmp_path_factory):
    broker = Broker(tmp_path_factory.mktemp("broker"))
    yield broker
    for client in broker.subscribers:
        client.disconnect()
        client.loop_stop()
    broker.stop()

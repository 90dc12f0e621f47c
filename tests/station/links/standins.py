"""A station in memory, and the real programs that links are tested against."""

import re
import socket
import subprocess
import threading
import time
import tomllib
from dataclasses import dataclass

import cv2
from helpers import program
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from flawspot.errors import FlawspotError
from flawspot.images import read_image
from flawspot.inspection.verdict import Inspection, Reason
from flawspot.station.contract import LinkState, Outcome, Part
from flawspot.station.links.settings import LinkSettings
from flawspot.station.links.source import Trigger

PATIENCE = 60  # seconds; only a failing test waits so long


def until(condition):
    limit = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < limit, "waited in vain"
        time.sleep(0.005)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def settings_from(text):
    return LinkSettings.model_validate(tomllib.loads(text))


def trigger(serial="S1", seconds=PATIENCE, on_armed=lambda: None):
    return Trigger(1, None, serial, False, time.monotonic() + seconds, on_armed)


def write_video(path, frames, rate=25):
    size = frames[0].shape[1::-1]
    writer = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"FFV1"), rate, size)
    for frame in frames:
        writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
    writer.release()


@dataclass
class Record:
    id: int
    part: Part
    content: object
    verdict: str
    message: str


class MemoryLine:
    """A readable picture is NG for `reasons`, and OK without any."""

    def __init__(self):
        self.records, self.bookmarks = [], {}
        self.recipes, self.studs, self.reasons = ["panel"], [], ()
        self.full, self.asked = False, 0
        self.gate = threading.Event()  # while it is clear, verdicts wait
        self.gate.set()
        self._lock = threading.Lock()

    def judge(self, part):
        content, reasons = None, self.reasons
        try:
            read_image(content := part.capture())
        except FlawspotError as error:
            reasons = (Reason("image", str(error)),)
        self.asked += 1
        self.gate.wait(PATIENCE)
        if self.full:
            return Outcome(None, Inspection(part.name, (Reason("image", "the disk is full"),)))
        inspection = Inspection(part.name, reasons)
        with self._lock:
            message = reasons[0].message if reasons else ""
            id = len(self.records) + 1
            self.records.append(Record(id, part, content, inspection.verdict, message))
        return Outcome(id, inspection, self.studs)

    def can_judge(self):
        return not self.full

    def recipe_names(self):
        return self.recipes

    def has_judged(self, once):
        return any(record.part.once == once for record in self.records)

    def overrule_late(self, id, message):
        self.records[id - 1].message = message
        self.records[id - 1].verdict = "ERROR"

    def records_after(self, id, most):
        return [{"id": r.id, "verdict": r.verdict} for r in self.records[id : id + most]]

    def bookmark(self, name):
        return self.bookmarks.get(name, 0)

    def set_bookmark(self, name, id):
        self.bookmarks[name] = id

    def names(self):
        return [record.part.name for record in self.records]


class StillSource:
    def __init__(self, line, picture):
        self._line, self._picture = line, picture
        self.up = True

    def state(self):
        return LinkState(self.up, "")

    def judge(self, trigger):
        trigger.on_armed()
        return self._line.judge(trigger.part(lambda: self._picture))


class Mbpoll:
    """A Modbus client built on libmodbus. Each call is a connection of its own."""

    def __init__(self, port):
        self._command = [program("mbpoll"), "-p", str(port), "-0", "-1", "-o", "10"]

    def run(self, address, *values, options=()):
        command = [*self._command, "-r", str(address), *options, "127.0.0.1", *map(str, values)]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    def write(self, address, *values):
        assert self.run(address, *values).returncode == 0

    def read(self, address, count=1, table="4"):
        printed = self.run(address, options=["-c", str(count), "-t", table]).stdout
        return {int(a): int(v) for a, v in re.findall(r"^\[(\d+)\]:\s+(\d+)", printed, re.M)}

    def when(self, address, value=1):
        """The station's registers, once this one has this value."""
        return until(lambda: (status := self.read(100, 24)).get(address) == value and status)


class Broker:
    """Mosquitto. A subscriber's lasting session keeps its messages, also across a restart."""

    def __init__(self, folder):
        self.port, self._folder, self._process = free_port(), folder, None
        self.subscribers = []

    def start(self, more="allow_anonymous true"):
        config = self._folder / "mosquitto.conf"
        config.write_text(
            f"user root\npersistence true\npersistence_location {self._folder}/\n"
            f"set_tcp_nodelay true\nlistener {self.port} 127.0.0.1\n{more}\n"
        )
        command = [program("mosquitto"), "-c", str(config)]
        self._process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        until(self._listens)

    def stop(self):
        if self._process:
            self._process.terminate()
            self._process.wait()

    def subscribe(self, topic="flawspot/results"):
        """Gives the list that the messages' payloads will be added to."""
        payloads, subscribed = [], threading.Event()
        client = Client(CallbackAPIVersion.VERSION2, f"test-{topic}", clean_session=False)
        client.on_connect = lambda *_: client.subscribe(topic, qos=1)
        client.on_subscribe = lambda *_: subscribed.set()
        client.on_message = lambda _, __, message: payloads.append(message.payload.decode())
        client.reconnect_delay_set(0.1, 0.1)
        client.connect("127.0.0.1", self.port)
        client.loop_start()
        self.subscribers.append(client)
        assert subscribed.wait(PATIENCE)
        return payloads

    def _listens(self):
        assert self._process.poll() is None, "Mosquitto has ended"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

"""`flawspot serve`."""

import logging
import os
import signal
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from flawspot.errors import FlawspotError
from flawspot.files import PathLike
from flawspot.labelling.serving import listen, open_browser, serving
from flawspot.station.chores import doing_chores, logging_to
from flawspot.station.condition import Condition
from flawspot.station.contract import Line
from flawspot.station.judging import Judge
from flawspot.station.links.opening import open_links
from flawspot.station.recipes import Recipes, load_all
from flawspot.station.records.retention import make_room_to_start
from flawspot.station.records.store import Store, open_store
from flawspot.station.settings import http_token, read_settings, records_folder
from flawspot.station.web.app import make_app

log = logging.getLogger("flawspot.station")

_WORKERS = 4  # one part is in the network while others are decoded or flushed


@dataclass(frozen=True)
class Station:
    """A running station."""

    url: str
    records: Path
    line: Line  # to judge and record parts from Python

    def wait(self) -> None:
        """Until Ctrl-C or SIGTERM."""
        with suppress(KeyboardInterrupt), _terminating_like_ctrl_c():
            while True:
                time.sleep(0.25)  # a signal that another thread gets does not end a sleep


def serve(
    recipes: PathLike | Iterable[PathLike],
    *,
    port: int | None = None,
    records: PathLike | None = None,
    config: PathLike | None = None,
    browser: bool = False,
) -> None:
    """Run an inspection station until Ctrl-C or SIGTERM. `start_station` does not block."""
    with (
        suppress(KeyboardInterrupt),
        _terminating_like_ctrl_c(),
        start_station(
            recipes, port=port, records=records, config=config, browser=browser
        ) as running,
    ):
        running.wait()


@contextmanager
def start_station(
    recipes: PathLike | Iterable[PathLike],
    *,
    port: int | None = None,
    records: PathLike | None = None,
    config: PathLike | None = None,
    browser: bool = False,
) -> Iterator[Station]:
    """Run a station beside the calling thread. Parts that are under way at the end are finished.

    `port` and `records` outrank the `config` file's. Port 0 takes a free one.
    """
    given = [recipes] if isinstance(recipes, str | os.PathLike) else list(recipes)
    if "" in (records, config):  # an unset shell variable must not mean the default
        raise FlawspotError("the name of the records folder or of the configuration is empty")
    file = None if config is None else Path(config)
    settings, base = read_settings(file), file.absolute().parent if file else Path.cwd()
    token = http_token(settings.http, file)
    folder = records_folder(settings, base, records)
    loaded = load_all([Path(path) for path in given], settings.device)

    with ExitStack() as stack:
        port = settings.http.port if port is None else port
        listener = stack.enter_context(listen(port, settings.http.host))
        make_room = partial(make_room_to_start, folder, settings.records)
        store = stack.enter_context(open_store(folder, make_room))
        stack.enter_context(logging_to(folder))
        store.add_event("start", f"Starting, with records in {folder}")
        stack.callback(_note_stop, store)
        judge = Judge(settings, Recipes(loaded, store), store)
        del loaded  # or a replaced model would stay in memory
        links = open_links(settings, judge, base)
        for link in links:
            link.start()
            stack.callback(link.stop)
        condition = Condition(judge, links)
        stack.enter_context(doing_chores(judge, condition))
        workers = stack.enter_context(ThreadPoolExecutor(_WORKERS))
        url = stack.enter_context(serving(make_app(judge, condition, workers, token), listener))
        log.info("The station is at %s", url)
        if browser:
            open_browser(url)
        yield Station(url, folder, judge)


def _note_stop(store: Store) -> None:
    with suppress(FlawspotError):
        store.add_event("stop", "Stopped")


@contextmanager
def _terminating_like_ctrl_c() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)

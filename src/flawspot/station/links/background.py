"""What all links share: a thread that outlives any failure, and a state to show."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable

from flawspot.errors import FlawspotError
from flawspot.station.contract import LinkState

log = logging.getLogger(__name__)

_RETRY_SECONDS = (0.25, 2.0)  # the pause doubles from the first to the second
_SECONDS_TO_STOP = 10  # a driver or a network share may hang for ever


class BackgroundLink(ABC):
    needed_to_judge = False

    def __init__(self, name: str) -> None:
        self.name = name
        self._state = LinkState(False, "starting")
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []

    @abstractmethod
    def _work(self) -> None:
        """Runs until `_stopping` is set. After an exception it is called again."""

    def start(self) -> None:
        self._keep_running(self._work)

    def stop(self) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join(_SECONDS_TO_STOP)

    def state(self) -> LinkState:
        return self._state

    def _report(self, ok: bool, message: str) -> None:
        if (ok, message) != self._state:
            log.log(logging.INFO if ok else logging.WARNING, "%s: %s", self.name, message)
        self._state = LinkState(ok, message)

    def _keep_running(self, work: Callable[[], None]) -> None:
        def run() -> None:
            pause, longest = _RETRY_SECONDS
            while not self._stopping.is_set():
                began = time.monotonic()
                try:
                    work()
                except FlawspotError as error:
                    self._report(False, str(error))
                except Exception as error:
                    if (message := f"failed: {error!r}") != self._state.message:
                        log.exception("%s failed", self.name)
                    self._state = LinkState(False, message)
                if time.monotonic() > began + longest:
                    pause = _RETRY_SECONDS[0]
                self._stopping.wait(pause)
                pause = min(2 * pause, longest)

        self._threads.append(threading.Thread(target=run, name=self.name, daemon=True))
        self._threads[-1].start()

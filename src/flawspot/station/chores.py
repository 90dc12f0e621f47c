"""The jobs that a station does beside judging, each on a thread of its own."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

from flawspot.station.condition import Condition
from flawspot.station.judging import Judge
from flawspot.station.records.database import described
from flawspot.station.records.retention import Retention
from flawspot.wording import as_text

log = logging.getLogger(__name__)

LOG_FILE = "station.log"

_ESCAPES = {code: f"\\x{code:02x}" for code in (*range(0x20), *range(0x7F, 0xA0))}


@contextmanager
def doing_chores(judge: Judge, condition: Condition) -> Iterator[None]:
    stopping = threading.Event()
    retention = Retention(judge.settings.records, judge.store, judge.history)
    healthy = True

    def watch_health() -> None:
        nonlocal healthy
        judge.check_storage()
        health = condition.health()
        was_healthy, healthy = healthy, health["ok"]
        if healthy and not was_healthy:
            log.info("The station can judge parts again.")
        elif was_healthy and not healthy:
            log.warning("The station cannot judge parts: %s", "; ".join(health["problems"]))

    def watch_recipes() -> None:
        condition.edited = judge.recipes.edited()

    def repeat(name: str, seconds: float, job: Callable[[], None]) -> None:
        while True:
            try:
                job()
                condition.chores.pop(name, None)
            except Exception as error:
                if name not in condition.chores:
                    with suppress(OSError):
                        log.warning("%s failed: %s", name, error)
                condition.chores[name] = as_text(f"{name} failed: {error}")
            if stopping.wait(seconds):
                return

    chores = (
        ("watching health", 1, watch_health),
        ("watching recipes", 3, watch_recipes),
        ("watching drift", 0.2, lambda: judge.drift.sample(stopping)),
        ("retention", 600, lambda: retention.apply(stopping)),
    )
    threads = [threading.Thread(target=repeat, args=chore, daemon=True) for chore in chores]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stopping.set()
        for thread in threads:
            thread.join()


class _LogFile(RotatingFileHandler):
    def format(self, record: logging.LogRecord) -> str:
        """A name from outside can neither pose as a line of its own nor steer a terminal."""
        return "\n\t".join(line.translate(_ESCAPES) for line in super().format(record).splitlines())

    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk is reported elsewhere, and not by a traceback for each line."""


@contextmanager
def logging_to(folder: Path) -> Iterator[None]:
    with described(folder / LOG_FILE):
        handler = _LogFile(folder / LOG_FILE, "a", 5_000_000, 3, "utf-8", errors="backslashreplace")
    handler.setFormatter(
        logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S%z")
    )
    logger = logging.getLogger("flawspot.station")
    level = logger.level
    logger.setLevel(min(logger.getEffectiveLevel(), logging.INFO))
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        with suppress(OSError):
            handler.close()

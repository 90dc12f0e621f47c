"""A watched folder: each picture that arrives is one part."""

import logging
import re
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path, PurePosixPath

from flawspot.errors import FlawspotError
from flawspot.station.contract import Line, Outcome, Part
from flawspot.station.links.arrivals import Arrival, Arrivals
from flawspot.station.links.background import BackgroundLink
from flawspot.station.links.settings import FolderSettings
from flawspot.station.links.source import Trigger, failing

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.02
_REST = 4  # times as long as a look took, so that a full folder leaves time for judging


class Folder(BackgroundLink):
    needed_to_judge = True

    def __init__(self, name: str, settings: FolderSettings, line: Line, base: Path) -> None:
        super().__init__(name)
        self._settings, self._line = settings, line
        self._path = base / settings.path
        self._arrivals = Arrivals(name, self._path, settings, line.has_judged)
        self._turn = threading.Lock()
        self._turnstile = threading.Lock()  # lets a trigger in ahead of a backlog
        self._overdue_until = 0.0  # a picture that a trigger waited for in vain may still come
        self._unrecorded = False

    def judge(self, trigger: Trigger) -> Outcome:
        with self._turnstile, self._turn:
            try:
                arrival, capture = self._await_picture(trigger)
            except FlawspotError as error:
                return self._line.judge(trigger.refused(str(error)))
            return self._judge(arrival, trigger.part(capture))

    def _work(self) -> None:
        while not self._stopping.is_set():
            with self._turn:
                began = time.monotonic()
                self._look()
                rest = max(_POLL_SECONDS, _REST * (time.monotonic() - began))
                waiting = self._arrivals.oldest_first()
            for arrival in waiting:
                with self._turnstile:
                    pass
                with self._turn:
                    if not self._stopping.is_set():
                        self._judge_unasked(arrival)
            self._stopping.wait(rest)

    def _judge_unasked(self, arrival: Arrival) -> None:
        if capture := self._read(arrival):
            part = Part(
                capture, self.name, recipe=self._settings.recipe, serial=self._serial(arrival)
            )
            if self._judge(arrival, part).id is None:
                raise FlawspotError(self._state.message)  # the rest wait, so that the order holds

    def _await_picture(self, trigger: Trigger) -> tuple[Arrival, Callable[[], bytes]]:
        self._look(thoroughly=True)
        if time.monotonic() < self._overdue_until:
            raise FlawspotError(f"{self.name}: {self._state.message}")
        trigger.on_armed()
        by_name = bool(self._settings.serial)
        mine: list[Arrival] = []
        try:
            while time.monotonic() < trigger.deadline and not self._stopping.wait(_POLL_SECONDS):
                mine += [
                    new
                    for new in self._look()
                    if not by_name or self._serial(new) == trigger.serial
                ]
                mine = [a for a in mine if self._arrivals.waiting.get(a.name) is a]
                if len(mine) > 1:
                    raise FlawspotError(f"{self.name}: several pictures came for one trigger")
                if mine and (read := self._read(mine[0])):
                    return mine[0], read
            raise FlawspotError(f"{self.name}: no whole picture came before the deadline")
        finally:
            if not mine and not by_name:
                self._overdue_until = time.monotonic() + self._settings.timeout
                self._show_state()

    def _look(self, thoroughly: bool = False) -> list[Arrival]:
        if new := self._arrivals.look(thoroughly):
            self._overdue_until = 0
        self._show_state()
        return new

    def _show_state(self) -> None:
        if time.monotonic() < self._overdue_until:
            self._report(False, "an earlier part's picture is overdue")
        elif self._unrecorded and self._arrivals.waiting:
            self._report(False, "pictures are waiting, since the station cannot record them")
        else:
            self._report(True, f"watching {self._path}")

    def _read(self, arrival: Arrival) -> Callable[[], bytes] | None:
        try:
            content = self._arrivals.read(arrival)
        except FlawspotError as error:
            return failing(str(error))
        return None if content is None else lambda: content

    def _serial(self, arrival: Arrival) -> str | None:
        pattern = self._settings.serial
        found = re.search(pattern, PurePosixPath(arrival.shown).name) if pattern else None
        return found[1] if found else None

    def _judge(self, arrival: Arrival, part: Part) -> Outcome:
        key = self._arrivals.key(arrival.name, arrival.stamp)
        outcome = self._line.judge(replace(part, name=arrival.shown, once=key))
        self._unrecorded = outcome.id is None
        if self._unrecorded:
            arrival.next_read = 0
        else:
            self._arrivals.finish(arrival)
        self._show_state()
        # After an ERROR, the record may lack the picture.
        if self._settings.delete and outcome.inspection.verdict != "ERROR":
            try:
                self._arrivals.delete(arrival)
            except OSError as error:
                log.warning("%s: cannot be deleted (%s)", error.filename, error.strerror)
        return outcome

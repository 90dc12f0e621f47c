"""A watched folder: each picture that arrives is one part."""

import logging
import re
import threading
import time
from collections import deque
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

from flawspot.errors import FlawspotError
from flawspot.station.contract import Line, LinkState, Outcome, Part
from flawspot.station.links.arrivals import Arrival, Arrivals
from flawspot.station.links.background import BackgroundLink
from flawspot.station.links.settings import FolderSettings
from flawspot.station.links.source import Trigger

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.02
_REST = 4  # times as long as a look took, so that a full folder leaves time for judging
_REMEMBERED = 256  # a trigger refuses a picture that equals one of so many earlier ones
_HUNG_SECONDS = 60

Content = bytes | FlawspotError


class Folder(BackgroundLink):
    needed_to_judge = True

    def __init__(self, name: str, settings: FolderSettings, line: Line, base: Path) -> None:
        super().__init__(name)
        self._settings, self._line = settings, line
        self._path = base / settings.path
        self._arrivals = Arrivals(name, self._path, settings, line.has_judged)
        self._turn = threading.Lock()
        self._turnstile = threading.Lock()  # lets a trigger in ahead of a backlog
        self._armed_at = 0  # the last look before the latest trigger
        self._overdue_until = 0.0  # a picture that a trigger waited for in vain may still come
        self._seen = deque[int](maxlen=_REMEMBERED)  # hashes
        self._unrecorded = False
        self._alive_at = 0.0

    def state(self) -> LinkState:
        # Decided here, since a network share can make the watching thread hang.
        if self._state.ok and time.monotonic() > self._alive_at + _HUNG_SECONDS:
            return LinkState(False, f"{self._path} does not answer")
        return self._state

    def judge(self, trigger: Trigger) -> Outcome:
        with self._turnstile, self._turn:
            try:
                arrival, content = self._await_picture(trigger)
            except FlawspotError as error:
                if time.monotonic() < self._overdue_until:  # ready must not rise even briefly
                    self._show_state()
                return self._line.judge(trigger.refused(str(error)))
            if self._is_repeat(content):
                content = FlawspotError(
                    f"{arrival.shown}: is the very same picture as an earlier part's; "
                    "to judge one picture again and again, set same_scene = true"
                )
            return self._judge(arrival, content, trigger.part(partial(_capture, content)))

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
        if (content := self._read(arrival)) is not None:
            recipe, serial = self._settings.recipe, self._serial(arrival)
            part = Part(partial(_capture, content), self.name, recipe=recipe, serial=serial)
            if self._judge(arrival, content, part).id is None:
                raise FlawspotError(self._state.message)  # the rest wait, so that the order holds

    def _await_picture(self, trigger: Trigger) -> tuple[Arrival, Content]:
        self._look(thoroughly=True)
        if time.monotonic() < self._overdue_until:
            raise FlawspotError(f"{self.name}: {self._state.message}")
        self._armed_at, by_name = self._arrivals.looks, bool(self._settings.serial)
        trigger.on_armed()
        try:
            while time.monotonic() < trigger.deadline and not self._stopping.wait(_POLL_SECONDS):
                self._look()
                mine = [
                    arrival
                    for arrival in self._arrivals.oldest_first()
                    if arrival.came > self._armed_at
                    and (not by_name or self._serial(arrival) == trigger.serial)
                ]
                for arrival in mine:
                    if (content := self._read(arrival)) is not None:
                        if len(mine) > 1:
                            raise FlawspotError(
                                f"{self.name}: several pictures came for one trigger"
                            )
                        return arrival, content
            raise FlawspotError(f"{self.name}: no whole picture came before the deadline")
        finally:
            if not by_name:  # until `_judge` has had a picture that can be this trigger's
                self._overdue_until = time.monotonic() + self._settings.timeout

    def _look(self, thoroughly: bool = False) -> None:
        self._arrivals.look(thoroughly)
        self._show_state()

    def _show_state(self) -> None:
        self._alive_at = time.monotonic()
        if self._alive_at < self._overdue_until:
            self._report(False, "an earlier part's picture is overdue")
        elif self._unrecorded and self._arrivals.waiting:
            self._report(False, "pictures are waiting, since the station cannot record them")
        else:
            self._report(True, f"watching {self._path}")

    def _read(self, arrival: Arrival) -> Content | None:
        try:
            return self._arrivals.read(arrival)
        except FlawspotError as error:
            return error

    def _is_repeat(self, content: Content) -> bool:
        """A live sensor never gives the same pixels twice."""
        compared = isinstance(content, bytes) and not self._settings.same_scene
        return compared and hash(content) in self._seen

    def _serial(self, arrival: Arrival) -> str | None:
        pattern = self._settings.serial
        found = re.search(pattern, PurePosixPath(arrival.shown).name) if pattern else None
        return found[1] if found else None

    def _judge(self, arrival: Arrival, content: Content, part: Part) -> Outcome:
        outcome = self._line.judge(replace(part, name=arrival.shown, once=arrival.key))
        if isinstance(content, bytes) and not self._is_repeat(content):
            self._seen.append(hash(content))
            if arrival.came > self._armed_at:
                self._overdue_until = 0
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


def _capture(content: Content) -> bytes:
    if isinstance(content, FlawspotError):
        raise content
    return content

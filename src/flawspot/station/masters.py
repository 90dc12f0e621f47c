"""The check with a known-bad master part, which shows that the station still rejects."""

import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

from flawspot.errors import FlawspotError
from flawspot.inspection.verdict import Inspection
from flawspot.station.causes import cause_of
from flawspot.station.records.history import History
from flawspot.station.records.store import Store
from flawspot.station.settings import ShiftSettings

_PASSED, _FAILED, _RELEASED = "master-passed", "master-failed", "master-released"


class _Check(NamedTuple):
    kind: str
    time: float


class Masters:
    """A recipe that has let its master through is held: its parts are ERROR, across restarts."""

    def __init__(
        self, settings: ShiftSettings, names: Sequence[str], store: Store, history: History
    ) -> None:
        if unknown := settings.master_shows.keys() - set(names):
            raise FlawspotError(f"shifts.master_shows: there is no recipe '{min(unknown)}'")
        self._settings = settings
        self._store = store
        self._lock = threading.Lock()
        self._settling = threading.RLock()  # keeps the events in the order of the checks
        self._unrecorded: dict[str, str] = {}  # what each held recipe missed
        self.armed = False  # the next part is the master
        rows = history.query(
            "SELECT *, max(id) FROM events WHERE kind IN (?, ?, ?) GROUP BY recipe",
            (_PASSED, _FAILED, _RELEASED),
        )
        self._latest = {row["recipe"]: _Check(row["kind"], row["time"]) for row in rows}

    def take_armed(self) -> bool:
        with self._lock:
            armed, self.armed = self.armed, False
        return armed

    def is_due(self, name: str) -> bool:
        if self._settings.master == "optional":
            return False
        latest = self._latest.get(name)
        return not latest or latest.time < self._settings.began(time.time())

    def hold(self, name: str) -> str | None:
        """Why this recipe may pass no part now, if it may not."""
        if (latest := self._latest.get(name)) and latest.kind == _FAILED:
            return f"{name} is held, since it failed its master check"
        if self._settings.master == "require" and self.is_due(name):
            return f"{name} is held until it passes this shift's master check"
        return None

    def miss(self, name: str, inspection: Inspection) -> str | None:
        """What a recipe overlooked on its master. An ERROR proves nothing either way."""
        if inspection.verdict == "OK":
            return f"{name} found nothing on the master part"
        found = set(map(cause_of, inspection.reasons))
        missed = [c for c in self._settings.master_shows.get(name, ()) if c not in found]
        if missed and inspection.verdict == "NG":
            return f"{name} did not find {', '.join(missed)} on the master part"
        return None

    def failed(self, name: str, miss: str) -> None:
        with self._settling:
            self._latest[name] = _Check(_FAILED, time.time())  # also if it cannot be recorded
            self._unrecorded[name] = miss
        self.record_holds()

    def record_holds(self) -> None:
        """A hold that is not in the database would end with a restart."""
        with self._settling:
            for name, miss in list(self._unrecorded.items()):
                self._store.add_event(_FAILED, miss, name)
                del self._unrecorded[name]

    def passed(self, name: str, record: int) -> None:
        self._settle(_PASSED, name, f"{name} rejected the master part, in record {record}", None)

    def release(self, name: str, by: str) -> None:
        self._settle(_RELEASED, name, f"{name} was released without a master check", by)

    def _settle(self, kind: str, name: str, message: str, by: str | None) -> None:
        with self._settling:
            self.record_holds()
            self._store.add_event(kind, message, name, by)
            self._latest[name] = _Check(kind, time.time())

"""Deleting what is older than the settings keep. A reviewed part is never deleted."""

import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from flawspot.errors import FlawspotError
from flawspot.station.records.database import BLOCK, DATABASE, described, reading
from flawspot.station.records.history import History
from flawspot.station.records.store import Store
from flawspot.station.settings import RecordSettings
from flawspot.wording import count

_BATCH = 100  # small, since parts wait meanwhile
_DAY = 86400
_ROOM_TO_START = 500_000  # bytes
_HAS_IMAGE = "image_file IS NOT NULL"
_DROP_EMPTY_BLOCKS = f"""DELETE FROM blocks WHERE recipes IS NOT NULL
    AND NOT EXISTS (SELECT 1 FROM records WHERE id BETWEEN first AND first + {BLOCK} - 1)"""


class _Rule(NamedTuple):
    what: str
    days: float
    cutoff: float  # Unix time
    expired: str  # SQL
    change: str  # SQL


def _rules(settings: RecordSettings) -> Iterator[_Rule]:
    """Images first: on a full disk, records that have none could not be deleted before them."""
    forget = "UPDATE records SET image_file = NULL, image_crc = NULL"
    for what, days, condition, change in [
        ("OK image", settings.keep_ok_images_days, f"verdict = 'OK' AND {_HAS_IMAGE}", forget),
        ("image", settings.keep_images_days, _HAS_IMAGE, forget),
        ("record", settings.keep_days, "1", "DELETE FROM records"),
    ]:
        if days:
            cutoff = time.time() - days * _DAY
            expired = f"time < {cutoff} AND reviewed IS NULL AND {condition}"
            yield _Rule(what, days, cutoff, expired, change)


def make_room_to_start(folder: Path, settings: RecordSettings) -> None:
    """Deletes expired image files until the database can open. `Retention` then notes them."""

    def lacks_room() -> bool:
        with described(folder):
            return shutil.disk_usage(folder).free < _ROOM_TO_START

    expired = " OR ".join(rule.expired for rule in _rules(settings))
    if expired and lacks_room() and (folder / DATABASE).exists():
        with reading(folder, alone=True) as database:
            sql = f"SELECT image_file FROM records WHERE {_HAS_IMAGE} AND ({expired})"
            for (file,) in takewhile(lambda _: lacks_room(), database.execute(sql)):
                _delete(folder / file)
    if lacks_room():
        raise FlawspotError(
            f"{folder}: its disk is full; make room, or shorten records.keep_images_days"
        )


class Retention:
    def __init__(self, settings: RecordSettings, store: Store, history: History) -> None:
        self._settings = settings
        self._store = store
        self._history = history

    def apply(self, stopping: threading.Event) -> None:
        for rule in _rules(self._settings):
            if number := self._expire(rule, stopping):
                message = f"Deleted {count(number, rule.what)} older than {rule.days:g} days"
                self._store.add_event("retention", message)

    def _expire(self, rule: _Rule, stopping: threading.Event) -> int:
        *_, cutoff, expired, change = rule
        search = f"""SELECT id FROM blocks CROSS JOIN records NOT INDEXED
            WHERE first > :edge - {BLOCK} AND ifnull(earliest, 0) < {cutoff}
            AND id BETWEEN max(first, :edge + 1) AND first + {BLOCK} - 1 AND {expired}
            ORDER BY first, id LIMIT {_BATCH}"""
        number = edge = 0
        while not stopping.is_set() and (rows := self._history.query(search, {"edge": edge})):
            # Asked again under the lock, since a review may have come meanwhile.
            where = f"WHERE id BETWEEN {rows[0][0]} AND {(edge := rows[-1][0])} AND {expired}"
            with self._store.writing() as database:
                # Files first: on a full disk, that makes the room for the change.
                files = database.execute(f"SELECT image_file FROM records {where}").fetchall()
                paths = [self._store.folder / file for (file,) in files if file]
                for path in paths:
                    _delete(path)
                number += database.execute(f"{change} {where}").rowcount
            for hour in {path.parent for path in paths}:
                _remove_if_empty(hour)
            stopping.wait(0.01)
        if number:
            with self._store.writing() as database:
                database.execute(_DROP_EMPTY_BLOCKS)
        return number


def _delete(path: Path) -> None:
    with described(path):
        path.unlink(missing_ok=True)


def _remove_if_empty(hour: Path) -> None:
    with suppress(OSError):
        hour.rmdir()
        hour.parent.rmdir()

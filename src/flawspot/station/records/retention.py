"""Deleting what is older than the settings keep. A reviewed part is never deleted."""

import threading
import time
from contextlib import suppress
from pathlib import Path

from flawspot.station.records.database import BLOCK, described
from flawspot.station.records.history import History
from flawspot.station.records.store import Store
from flawspot.station.settings import RecordSettings
from flawspot.wording import count

_BATCH = 100  # small, since parts wait meanwhile
_DAY = 86400
_DROP_EMPTY_BLOCKS = f"""DELETE FROM blocks WHERE recipes IS NOT NULL
    AND NOT EXISTS (SELECT 1 FROM records WHERE id BETWEEN first AND first + {BLOCK} - 1)"""


class Retention:
    def __init__(self, settings: RecordSettings, store: Store, history: History) -> None:
        self._store = store
        self._history = history
        forget = "UPDATE records SET image_file = NULL, image_crc = NULL"
        has_image = "image_file IS NOT NULL"
        self._rules = [
            ("record", settings.keep_days, "1", "DELETE FROM records"),
            ("image", settings.keep_images_days, has_image, forget),
            ("OK image", settings.keep_ok_images_days, f"verdict = 'OK' AND {has_image}", forget),
        ]

    def apply(self, stopping: threading.Event) -> None:
        for noun, days, condition, change in self._rules:
            if days and (number := self._expire(days, condition, change, stopping)):
                message = f"Deleted {count(number, noun)} older than {days:g} days"
                self._store.add_event("retention", message)

    def _expire(self, days: float, condition: str, change: str, stopping: threading.Event) -> int:
        cutoff = time.time() - days * _DAY
        expired = f"time < {cutoff} AND reviewed IS NULL AND {condition}"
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
                    with described(path):
                        path.unlink(missing_ok=True)
                number += database.execute(f"{change} {where}").rowcount
            for hour in {path.parent for path in paths}:
                _remove_if_empty(hour)
            stopping.wait(0.01)
        if number:
            with self._store.writing() as database:
                database.execute(_DROP_EMPTY_BLOCKS)
        return number


def _remove_if_empty(hour: Path) -> None:
    with suppress(OSError):
        hour.rmdir()
        hour.parent.rmdir()

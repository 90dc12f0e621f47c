"""Writing to a records folder. Each call returns once its change would survive a power cut."""

import hashlib
import json
import logging
import os
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from flawspot.errors import FlawspotError
from flawspot.inspection.rules import Rules
from flawspot.inspection.verdict import Reason
from flawspot.station.causes import cause_of
from flawspot.station.records.database import DATABASE, described, open_for_writing
from flawspot.station.records.pictures import Pictures, sync_folder
from flawspot.station.records.record import Row
from flawspot.wording import as_text

log = logging.getLogger(__name__)

INSERT = f"INSERT INTO records ({', '.join(Row._fields)}) VALUES (?{', ?' * len(Row._fields[1:])})"


@dataclass
class _Waiting:
    row: Row
    once: str | None
    result: int | Exception | None = None


class Store:
    """Made by `open_store`. Any thread may call; a failure is a FlawspotError."""

    def __init__(self, folder: Path, connection: sqlite3.Connection) -> None:
        self.folder = folder
        self.pictures = Pictures(folder)
        self._path = folder / DATABASE
        self._files = {path: path.stat() for path in (self._path, folder / f"{DATABASE}-wal")}
        self._connection = connection
        self._lock = threading.RLock()
        self._waiting: deque[_Waiting] = deque()

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        with self._lock, described(self._path):
            with self._connection:
                self._connection.execute("BEGIN IMMEDIATE")
                yield self._connection
            # SQLite goes on writing, in vain, to a file that was deleted while it was open.
            for path, opened in self._files.items():
                with suppress(FileNotFoundError):
                    if os.path.samestat(path.stat(), opened):
                        continue
                raise FlawspotError(f"{path}: was deleted or replaced; start the station again")

    def add(self, row: Row, once: str | None = None) -> int:
        """Records that arrive during one flush share the next."""
        self._waiting.append(mine := _Waiting(row, once))
        with self._lock:
            if mine.result is None:
                batch = [self._waiting.popleft() for _ in range(len(self._waiting))]
                results: list[int | Exception]
                try:
                    with self.writing() as database:
                        results = [_insert(database, waiting) for waiting in batch]
                except Exception as error:
                    results = [error] * len(batch)
                for waiting, result in zip(batch, results, strict=True):
                    waiting.result = result
        if not isinstance(mine.result, int):
            raise FlawspotError(mine.result)
        return mine.result

    def turn_to_error(self, id: int, reason: Reason) -> None:
        with self.writing() as database:
            database.execute(
                """UPDATE records SET verdict = 'ERROR',
                reasons = json_insert(reasons, '$[#]', json(:reason)),
                causes = json_insert(causes, '$[#]', :cause)
                WHERE id = :id AND :cause NOT IN (SELECT value FROM json_each(causes))""",
                {"id": id, "reason": json.dumps(reason.to_json()), "cause": cause_of(reason)},
            )

    def add_version(self, rules: Rules) -> int:
        text = rules.model_dump_json()
        with self.writing() as database:
            database.execute(
                "INSERT OR IGNORE INTO versions (digest, model_sha256, rules) VALUES (?, ?, ?)",
                (rules.digest(), rules.model.sha256, text),
            )
            return int(
                database.execute("SELECT id FROM versions WHERE rules = ?", (text,)).fetchone()[0]
            )

    def add_event(
        self, kind: str, message: str, recipe: str | None = None, by: str | None = None
    ) -> None:
        with self.writing() as database:
            database.execute(
                "INSERT INTO events (time, kind, recipe, by, message) VALUES (?, ?, ?, ?, ?)",
                (time.time(), kind, recipe, by, as_text(message)),
            )
        log.info("%s%s", message, f" ({by})" if by else "")

    def set_bookmark(self, name: str, id: int) -> None:
        with self.writing() as database:
            database.execute("INSERT OR REPLACE INTO bookmarks VALUES (?, ?)", (name, id))

    def probe(self, size: int) -> None:
        """Raises unless there is room for a record with an image of `size` bytes."""
        self.pictures.remove(self.pictures.save(os.urandom(size), ".bin", time.time()).file)
        self.set_bookmark(".probe", time.time_ns())


@contextmanager
def open_store(folder: Path, prepare: Callable[[], None] = lambda: None) -> Iterator[Store]:
    """Start or resume a folder, and keep other stations out of it from before `prepare` runs."""
    with described(folder):
        new = [path for path in (folder, *folder.absolute().parents) if not path.exists()]
        folder.mkdir(parents=True, exist_ok=True)
        for path in new:
            sync_folder(path.parent)
        try:
            lock = FileLock(folder / ".lock").acquire(timeout=0)
        except Timeout:
            raise FlawspotError(
                f"{folder}: another station keeps its records here; choose another with --records"
            ) from None
    with lock:
        prepare()
        with closing(open_for_writing(folder)) as connection:
            yield Store(folder, connection)


def once_digest(once: str) -> bytes:
    return hashlib.sha256(once.encode(errors="surrogatepass")).digest()[:16]


def _insert(database: sqlite3.Connection, waiting: _Waiting) -> int:
    if waiting.once is not None:
        digest = once_digest(waiting.once)
        database.execute("INSERT OR IGNORE INTO judged_once VALUES (?)", (digest,))
    return database.execute(INSERT, waiting.row).lastrowid or 0

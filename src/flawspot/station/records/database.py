"""The database's tables, and connections to it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from flawspot.errors import FlawspotError

DATABASE = "records.sqlite"
SCHEMA_VERSION = 1
BLOCK = 1024  # records
QUARTER = 900  # seconds; every time zone's hours start on one

_APPLICATION_ID = int.from_bytes(b"flaw")


def _tally(row: str, step: int) -> str:
    """Adds the row `new` to the tallies, or takes `old` from them."""
    key = f"CAST({row}.time / {QUARTER} AS INTEGER), ifnull({row}.recipe, '')"
    counts = ", ".join(f"{step} * ({row}.verdict = '{v}')" for v in ("OK", "NG", "ERROR"))
    return f"""
        INSERT INTO verdict_tally SELECT {key}, {counts} WHERE NOT {row}.master
        ON CONFLICT DO UPDATE
        SET ok = ok + excluded.ok, ng = ng + excluded.ng, error = error + excluded.error;
        INSERT INTO cause_tally SELECT value, {key}, {step} FROM json_each({row}.causes)
        WHERE NOT {row}.master ON CONFLICT DO UPDATE SET parts = parts + excluded.parts;
    """


_SCHEMA = f"""
BEGIN;
CREATE TABLE records (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    time REAL NOT NULL,      -- Unix time
    verdict TEXT NOT NULL,
    found TEXT,              -- the recipe's own verdict, if it ran
    reviewed TEXT,           -- the verdict of the latest review
    master INTEGER NOT NULL,
    recipe TEXT,
    version INTEGER REFERENCES versions,
    serial TEXT,
    origin TEXT NOT NULL,
    name TEXT NOT NULL,
    image_file TEXT,
    image_crc INTEGER,
    width INTEGER,
    height INTEGER,
    causes TEXT NOT NULL,    -- JSON: [cause, ...]
    places TEXT NOT NULL,    -- JSON: [[cause, x, y], ...], as shares of the recipe's map
    reasons TEXT NOT NULL,   -- JSON
    timings TEXT NOT NULL    -- JSON
);
-- A search passes over whole blocks of records by their summaries, and within a block it takes
-- one of these indexes if it can. So the record of an OK part costs no index at all.
CREATE INDEX rejects ON records (id, time, verdict, master, recipe, causes, serial)
WHERE verdict != 'OK';
CREATE INDEX reviewed ON records (id) WHERE reviewed IS NOT NULL;
CREATE INDEX masters ON records (id) WHERE master;
CREATE TABLE blocks (first INTEGER PRIMARY KEY, earliest REAL, latest REAL, recipes, serials);
INSERT INTO blocks (first) VALUES (0);  -- the newest has no summary yet
CREATE TRIGGER summarise AFTER INSERT ON records WHEN new.id % {BLOCK} = 0 BEGIN
    INSERT OR REPLACE INTO blocks
    SELECT new.id - {BLOCK}, min(time), max(time), json_group_array(DISTINCT recipe),
        ifnull(group_concat(serial, char(10)), '')
    FROM records WHERE id BETWEEN new.id - {BLOCK} AND new.id - 1;
    INSERT INTO blocks (first) VALUES (new.id);
END;

CREATE TABLE versions (
    id INTEGER PRIMARY KEY,
    digest TEXT NOT NULL,
    model_sha256 TEXT NOT NULL,
    rules TEXT NOT NULL UNIQUE,  -- JSON: the whole recipe
    usual_scores TEXT            -- JSON: of its first OK parts
);
CREATE TABLE reviews (
    id INTEGER PRIMARY KEY,
    record INTEGER NOT NULL REFERENCES records,
    time REAL NOT NULL,
    reviewer TEXT NOT NULL,
    verdict TEXT NOT NULL,
    note TEXT NOT NULL,
    boxes TEXT  -- JSON; NULL is not for training
);
CREATE INDEX reviews_of_record ON reviews (record);
CREATE TABLE events (
    id INTEGER PRIMARY KEY,
    time REAL NOT NULL,
    kind TEXT NOT NULL,
    recipe TEXT,
    by TEXT,
    message TEXT NOT NULL
);
CREATE TABLE judged_once (digest BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE bookmarks (name TEXT PRIMARY KEY, record INTEGER NOT NULL) WITHOUT ROWID;

-- Charts read these, and never the records. They outlive the records' retention.
CREATE TABLE verdict_tally (
    quarter INTEGER, recipe TEXT, ok INTEGER, ng INTEGER, error INTEGER,
    PRIMARY KEY (quarter, recipe)
) WITHOUT ROWID;
CREATE TABLE cause_tally (
    cause TEXT, quarter INTEGER, recipe TEXT, parts INTEGER,
    PRIMARY KEY (cause, quarter, recipe)
) WITHOUT ROWID;
CREATE TRIGGER tally AFTER INSERT ON records BEGIN {_tally("new", 1)} END;
CREATE TRIGGER tally_again AFTER UPDATE OF verdict ON records
BEGIN {_tally("old", -1)} {_tally("new", 1)} END;

PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {SCHEMA_VERSION};
COMMIT;
"""


def open_for_writing(folder: Path) -> sqlite3.Connection:
    path = folder / DATABASE
    with described(path):
        connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        try:
            is_new = not connection.execute("SELECT 1 FROM sqlite_master").fetchone()
            if not is_new:
                _check_version(connection, path)
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA fullfsync = ON")  # macOS needs it to reach the platter
            if is_new:
                connection.executescript(_SCHEMA)
            _check_version(connection, path)  # a read, after which the `-wal` file is surely there
        except BaseException:
            connection.close()
            raise
        return connection


@contextmanager
def reading(folder: Path, *, alone: bool = False) -> Iterator[sqlite3.Connection]:
    """A station may write meanwhile. Keep it brief: its log cannot shrink under a reader.

    `alone` shuts all others out, and so needs no `-shm` file, for which a full disk has no room.
    """
    path = folder / DATABASE
    if not path.is_file():
        raise FlawspotError(f"{folder}: holds no station's records ({DATABASE} is not there)")
    with described(path), closing(sqlite3.connect(path)) as connection:
        if alone:
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        connection.execute("PRAGMA query_only = ON")
        _check_version(connection, path)
        connection.row_factory = sqlite3.Row
        yield connection


@contextmanager
def described(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise FlawspotError(f"{path}: {error}") from error
    except OSError as error:
        raise FlawspotError(f"{path}: {error.strerror}") from error


def _check_version(connection: sqlite3.Connection, path: Path) -> None:
    if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise FlawspotError(f"{path}: is not a flawspot station's database")
    if (version := connection.execute("PRAGMA user_version").fetchone()[0]) != SCHEMA_VERSION:
        raise FlawspotError(
            f"{path}: has schema {version}, and this flawspot reads {SCHEMA_VERSION}; "
            "upgrade flawspot"
        )

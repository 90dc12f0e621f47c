"""Reading a records folder: single records, searches and the charts' figures."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from flawspot.errors import FlawspotError
from flawspot.inspection.rules import Rules
from flawspot.inspection.verdict import Verdict
from flawspot.station.records.database import QUARTER, reading
from flawspot.station.records.record import SELECT_RECORDS, iso_time, record_json
from flawspot.station.records.store import once_digest

LAST_ID = 2**63 - 1
MAP_COLUMNS, MAP_ROWS = 48, 36
_MAP_PARTS = 2000
_BATCH = 1000
_REVIEW_STATES = {
    "open": "reviewed IS NULL",
    "done": "reviewed IS NOT NULL",
    "overruled": "reviewed != verdict",
    "escape": "reviewed = 'NG' AND verdict = 'OK'",
}

Moment = Annotated[datetime, Field(description="ISO 8601; without a zone, the station's own")]


class NoSuchRecord(FlawspotError):
    pass


class Period(BaseModel):
    model_config = ConfigDict(extra="forbid")

    since: Moment | None = None
    until: Moment | None = None
    recipe: str | None = None

    @property
    def times(self) -> tuple[float, float]:
        return _unix(self.since, 0), _unix(self.until, 1e12)


class Search(Period):
    serial: str | None = Field(default=None, max_length=1000, description="any part of it")
    verdict: Verdict | None = None
    cause: str | None = Field(default=None, description="as the Pareto chart names it")
    review: Literal["open", "done", "overruled", "escape"] | None = None
    master: bool | None = None

    def where(self) -> tuple[str, dict[str, Any]]:
        values = self.model_dump() | dict(zip(("since", "until"), self.times, strict=True))
        values["cause"] = json.dumps(self.cause)
        escaped = (self.serial or "").translate({ord(c): f"\\{c}" for c in "\\%_"})
        values["serial"] = f"%{escaped}%"
        tests = {  # the cheapest first
            "review": _REVIEW_STATES.get(self.review or ""),
            "since": "time >= :since",
            "until": "time < :until",
            "master": "master = :master",
            "verdict": "verdict = :verdict",
            "recipe": "recipe = :recipe",
            "cause": "instr(causes, :cause)",
            "serial": "serial LIKE :serial ESCAPE '\\'",
        }
        used = [
            test for key, test in tests.items() if test and getattr(self, key) not in (None, "")
        ]
        return " AND ".join(used) or "1", values


class History:
    """Any thread or process may read, also while a station writes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def query(self, sql: str, values: Any = ()) -> list[sqlite3.Row]:
        with reading(self.folder) as database:
            return database.execute(sql, values).fetchall()

    def row(self, id: int) -> sqlite3.Row:
        if 0 < id <= LAST_ID:
            for row in self.query(f"{SELECT_RECORDS} WHERE records.id = ?", (id,)):
                return row
        raise NoSuchRecord(f"there is no record {id}")

    def records_after(self, id: int, most: int) -> list[dict[str, Any]]:
        return [record_json(row) for row in self._matching(Search(), "id > :edge", id, "ASC", most)]

    def newest(self, search: Search, most: int, before: int = LAST_ID) -> list[sqlite3.Row]:
        return self._matching(search, "id < :edge", before, "DESC", most)

    def all(self, search: Search) -> Iterator[sqlite3.Row]:
        """Oldest first, up to the last that is there at the start."""
        last, edge = self.query("SELECT ifnull(max(id), 0) FROM records")[0][0], 0
        while rows := self._matching(search, f"id > :edge AND id <= {last}", edge, "ASC", _BATCH):
            yield from rows
            edge = rows[-1]["id"]

    def _matching(
        self, search: Search, bound: str, edge: int, order: str, most: int
    ) -> list[sqlite3.Row]:
        where, values = search.where()
        return self.query(
            f"""{SELECT_RECORDS} WHERE records.id IN (
                SELECT id FROM records INDEXED BY searched WHERE {bound} AND {where}
                ORDER BY id {order} LIMIT :most
            ) ORDER BY records.id {order}""",
            {**values, "edge": edge, "most": most},
        )

    def counts(self, period: Period) -> dict[str, Any]:
        """Like `pareto`, it counts whole quarters of an hour and leaves out master parts."""
        sql = "SELECT total(ok), total(ng), total(error) FROM verdict_tally"
        ok, ng, error = map(int, self._tallies(sql, period)[0])
        parts = ok + ng + error
        return {"OK": ok, "NG": ng, "ERROR": error, "yield": ok / parts if parts else None}

    def pareto(self, period: Period) -> list[dict[str, Any]]:
        """A part counts once for each of its causes."""
        sql = "SELECT cause, sum(parts) AS parts FROM cause_tally"
        rows = self._tallies(sql, period, "GROUP BY cause ORDER BY 2 DESC, 1")
        return [dict(row) for row in rows if row["parts"]]

    def _tallies(self, select: str, period: Period, end: str = "") -> list[sqlite3.Row]:
        since, until = period.times
        recipe = "AND recipe = :recipe" if period.recipe else ""
        return self.query(
            f"{select} WHERE quarter >= :since AND quarter < :until {recipe} {end}",
            {"since": since // QUARTER, "until": -(-until // QUARTER), "recipe": period.recipe},
        )

    def map(self, search: Search) -> dict[str, Any]:
        """Where the reasons of the latest NG parts lie, as [column, row, count] cells."""
        where, values = search.model_copy(update={"verdict": "NG", "master": False}).where()
        rows = self.query(
            f"""SELECT places FROM records INDEXED BY searched WHERE {where}
            ORDER BY id DESC LIMIT {_MAP_PARTS}""",
            values,
        )
        cells = Counter(
            (_cell(x, MAP_COLUMNS), _cell(y, MAP_ROWS))
            for row in rows
            for cause, x, y in json.loads(row["places"])
            if search.cause in (None, "", cause)
        )
        return {
            "parts": len(rows),
            "columns": MAP_COLUMNS,
            "rows": MAP_ROWS,
            "cells": [[*cell, count] for cell, count in cells.most_common()],
        }

    def events(self, most: int) -> list[dict[str, Any]]:
        rows = self.query("SELECT * FROM events ORDER BY id DESC LIMIT ?", (most,))
        return [{**row, "time": iso_time(row["time"])} for row in rows]

    def rules(self, version: int) -> Rules:
        rows = self.query("SELECT rules FROM versions WHERE id = ?", (version,))
        return Rules.model_validate_json(rows[0][0])

    def recipe_names(self) -> list[str]:
        rows = self.query("SELECT DISTINCT recipe FROM events WHERE kind = 'recipe' ORDER BY 1")
        return [row[0] for row in rows]

    def has_judged(self, once: str) -> bool:
        return bool(self.query("SELECT 1 FROM judged_once WHERE digest = ?", (once_digest(once),)))

    def bookmark(self, name: str) -> int:
        rows = self.query("SELECT record FROM bookmarks WHERE name = ?", (name,))
        return int(rows[0][0]) if rows else 0


def _unix(moment: datetime | None, otherwise: float) -> float:
    if moment is None:
        return otherwise
    with suppress(OSError, OverflowError, ValueError):  # local time fails in the far years
        return moment.timestamp()
    return 0 if moment.year < 2000 else 1e12


def _cell(share: float, cells: int) -> int:
    return min(max(int(share * cells), 0), cells - 1)

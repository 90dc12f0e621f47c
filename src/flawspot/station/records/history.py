"""Reading a records folder: single records, searches and the charts' figures."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from flawspot.errors import FlawspotError
from flawspot.inspection.rules import Rules
from flawspot.station.records.database import QUARTER, reading
from flawspot.station.records.record import SELECT_RECORDS, iso_time, record_json
from flawspot.station.records.search import LAST_ID, Period, Search
from flawspot.station.records.store import once_digest

MAP_COLUMNS, MAP_ROWS = 48, 36
_MAP_PARTS = 2000
_BATCH = 1000


class NoSuchRecord(FlawspotError):
    pass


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
        sql = f"{SELECT_RECORDS} WHERE records.id > ? ORDER BY records.id LIMIT ?"
        return [record_json(row) for row in self.query(sql, (id, most))]

    def newest(self, search: Search, most: int, before: int = LAST_ID) -> list[sqlite3.Row]:
        return self._matching(search, "DESC", most, 0, before)

    def all(self, search: Search) -> Iterator[sqlite3.Row]:
        """Oldest first, up to the last that is there at the start."""
        end, after = self.query("SELECT ifnull(max(id), 0) + 1 FROM records")[0][0], 0
        while rows := self._matching(search, "ASC", _BATCH, after, end):
            yield from rows
            after = rows[-1]["id"]

    def _matching(
        self, search: Search, order: str, most: int, after: int, before: int
    ) -> list[sqlite3.Row]:
        ids, values = search.select("id", order, most, after, before)
        sql = f"{SELECT_RECORDS} WHERE records.id IN ({ids}) ORDER BY records.id {order}"
        return self.query(sql, values)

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
        rejects = search.model_copy(update={"verdict": "NG", "master": False})
        rows = self.query(*rejects.select("places", "DESC", _MAP_PARTS))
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


def _cell(share: float, cells: int) -> int:
    return min(max(int(share * cells), 0), cells - 1)

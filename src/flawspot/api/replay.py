"""`flawspot replay`."""

import json
import logging
import sqlite3
import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from flawspot.api.records import period
from flawspot.errors import FlawspotError, ImageError
from flawspot.files import PathLike
from flawspot.inspection.recipe import Recipe, load_recipe
from flawspot.inspection.verdict import Inspection, Verdict
from flawspot.station.recipes import recipe_name
from flawspot.station.records.exports import Skipped
from flawspot.station.records.history import History
from flawspot.station.records.pictures import load_picture
from flawspot.station.records.record import iso_time

log = logging.getLogger(__name__)

_PROGRESS_SECONDS = 10


class Change(NamedTuple):
    id: int
    time: str
    serial: str | None
    was: Verdict  # by the recipe of the day, before any deadline or hold
    now: Inspection
    truth: Verdict | None  # by the latest review; a master part is NG

    def to_json(self) -> dict[str, Any]:
        now = self.now.to_json()
        return {**self._asdict(), "now": now["verdict"], "reasons": now["reasons"]}


@dataclass
class Replay:
    of: str  # the recipe whose records were taken
    replayed: int = 0
    changed: list[Change] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    other_recipes: Counter[str] = field(default_factory=Counter)  # their numbers of records
    # Of the parts whose truth is known, by it: how many, and how many were and are called OK.
    known: dict[str, dict[str, int]] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        return {
            **vars(self),
            "changed": [change.to_json() for change in self.changed],
            "skipped": [skipped._asdict() for skipped in self.skipped],
        }


def replay(
    recipe: PathLike,
    *,
    records: PathLike,
    of: str | None = None,
    since: str | datetime | None = None,
    until: str | datetime | None = None,
) -> Replay:
    """Run stored parts through `recipe`, and list the verdicts that would change.

    It takes the records of the recipe named `of`. It changes nothing, and the station may run.
    """
    history, search = History(Path(records)), period(since, until)
    result = Replay(_whose_records(history, of, recipe_name(Path(recipe))))
    loaded, reported = load_recipe(recipe), time.monotonic()
    for row in history.all(search):
        if row["recipe"] in (result.of, None):
            _replay(row, loaded, history.folder, result)
        else:
            result.other_recipes[row["recipe"]] += 1
        if time.monotonic() > reported + _PROGRESS_SECONDS:
            reported = time.monotonic()
            log.info("At record %s, with %s changed.", row["id"], len(result.changed))
    return result


def _whose_records(history: History, of: str | None, name: str) -> str:
    names = history.recipe_names()
    if (of or name) in names:
        return of or name
    if not of and len(names) == 1:
        return names[0]
    raise FlawspotError(
        f"{history.folder}: has no recipe named '{of or name}'; "
        f"say whose records to take with --of: {', '.join(names)}"
    )


def _replay(row: sqlite3.Row, recipe: Recipe, folder: Path, result: Replay) -> None:
    try:
        if row["found"] is None:
            raise ImageError(f"no recipe judged it: {', '.join(json.loads(row['causes']))}")
        encoded = load_picture(folder, row["image_file"], row["image_crc"])
    except ImageError as error:
        result.skipped.append(Skipped(row["id"], str(error)))
        return
    now, was = recipe.inspect(encoded, row["name"]), row["found"]
    truth: Verdict | None = row["reviewed"] or ("NG" if row["master"] else None)
    result.replayed += 1
    if now.verdict != was:
        when = iso_time(row["time"])
        result.changed.append(Change(row["id"], when, row["serial"], was, now, truth))
    if truth in ("OK", "NG"):
        tally = result.known.setdefault(truth, {"parts": 0, "passed_before": 0, "passed_now": 0})
        tally["parts"] += 1
        tally["passed_before"] += was == "OK"
        tally["passed_now"] += now.verdict == "OK"

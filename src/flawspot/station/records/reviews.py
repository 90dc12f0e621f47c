"""What a person says of a record. Every review is kept, and so is the station's own verdict."""

import json
import sqlite3
import time
from collections import Counter
from typing import Annotated, Any, Self

from pydantic import Field, StringConstraints, model_validator

from flawspot.errors import FlawspotError
from flawspot.inspection.rules import Rules
from flawspot.inspection.verdict import Verdict
from flawspot.labelling.labels import Box, Strict
from flawspot.station.records.history import History, NoSuchRecord
from flawspot.station.records.record import iso_time
from flawspot.station.records.store import Store

Person = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]


class Review(Strict):
    reviewer: Person
    verdict: Verdict
    note: str = Field("", max_length=2000)
    boxes: tuple[Box, ...] | None = Field(
        None,
        max_length=5000,
        description="every defect and every stud in the picture; without, it is not for training",
    )

    @model_validator(mode="after")
    def _can_teach(self) -> Self:
        if self.verdict == "ERROR" and self.boxes is not None:
            raise ValueError("a picture that cannot be judged is not for training; give no boxes")
        return self


def add_review(store: Store, history: History, id: int, review: Review) -> None:
    record, boxes = history.row(id), None
    if review.boxes is not None:
        _check_boxes(record, review.boxes)
        if review.verdict == "NG":
            rules = history.rules(record["version"]) if record["version"] else None
            _check_fault_is_shown(record, review.boxes, rules)
        boxes = json.dumps([{"label": box.label, "box": box.box} for box in review.boxes])
    with store.writing() as database:
        change = "UPDATE records SET reviewed = ? WHERE id = ?"
        if not database.execute(change, (review.verdict, id)).rowcount:
            raise NoSuchRecord(f"record {id} has passed its retention")
        database.execute(
            "INSERT INTO reviews VALUES (NULL, ?, ?, ?, ?, ?, ?)",
            (id, time.time(), review.reviewer, review.verdict, review.note, boxes),
        )


def reviews_of(history: History, id: int) -> list[dict[str, Any]]:
    """Oldest first."""
    rows = history.query(
        """SELECT time, reviewer, verdict, note, ifnull(boxes, 'null') AS boxes
        FROM reviews WHERE record = ? ORDER BY id""",
        (id,),
    )
    return [{**r, "time": iso_time(r["time"]), "boxes": json.loads(r["boxes"])} for r in rows]


def _check_boxes(record: sqlite3.Row, boxes: tuple[Box, ...]) -> None:
    if not (record["image_file"] and record["width"]):
        raise FlawspotError("this record has no picture, so it is not for training")
    for x1, y1, x2, y2 in (box.box for box in boxes):
        if min(x1, y1) < 0 or x2 > record["width"] or y2 > record["height"]:
            raise FlawspotError("a box reaches outside the picture")


def _check_fault_is_shown(record: sqlite3.Row, boxes: tuple[Box, ...], rules: Rules | None) -> None:
    """Training takes whatever has no box as normal, so an unboxed defect would teach escapes."""
    labels = Counter(box.label for box in boxes)
    expected = Counter(stud.label for stud in rules.studs) if rules else Counter()
    harmless = {*expected, *(rules.ignore if rules else ())}
    moved = any(reason["kind"] == "misplaced" for reason in json.loads(record["reasons"]))
    if not (labels.keys() - harmless or moved or any(labels[k] != n for k, n in expected.items())):
        raise FlawspotError(
            "these boxes show a good part; box its defect, or keep the picture out of training"
        )

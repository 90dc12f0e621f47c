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

_OTHERWISE = "or keep the picture out of training"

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
        rules = history.rules(record["version"]) if record["version"] else None
        _check_agreement(record, review.verdict, Counter(box.label for box in review.boxes), rules)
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


def _check_agreement(
    record: sqlite3.Row, verdict: Verdict, labels: Counter[str], rules: Rules | None
) -> None:
    """Training takes whatever has no box as normal, so an unboxed defect would teach escapes."""
    studs = rules.studs if rules else []
    most = Counter(stud.label for stud in studs)
    lacking = Counter(stud.label for stud in studs if not stud.optional) - labels
    if verdict == "OK" and lacking:
        label, number = lacking.most_common(1)[0]
        raise FlawspotError(f"an OK part has {number} more of '{label}'; box each, {_OTHERWISE}")
    surplus = (labels - most).keys() - set(rules.ignore if rules else ())
    moved = any(r["kind"] in ("misplaced", "wrong-type") for r in json.loads(record["reasons"]))
    if verdict == "NG" and not (lacking or surplus or moved):
        raise FlawspotError(f"these boxes show a good part; box its defect, {_OTHERWISE}")

"""One record: as it is stored, and as it is given out."""

import json
import sqlite3
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from flawspot.boxes import centres
from flawspot.inspection.pose import as_points
from flawspot.inspection.verdict import Inspection, Verdict
from flawspot.station.causes import cause_of

SELECT_RECORDS = """
    SELECT records.*, digest, model_sha256 FROM records LEFT JOIN versions ON versions.id = version
"""


class Row(NamedTuple):
    """The columns of `records` that are known when a part is judged."""

    time: float
    master: bool
    recipe: str | None
    version: int | None
    serial: str | None
    origin: str
    name: str
    found: Verdict | None
    width: int | None
    height: int | None
    image_file: str | None
    image_crc: int | None
    timings: str
    verdict: Verdict
    reasons: str
    causes: str
    places: str


def verdict_columns(inspection: Inspection, size: Sequence[int] | None) -> dict[str, Any]:
    return {
        "verdict": inspection.verdict,
        "reasons": json.dumps([reason.to_json() for reason in inspection.reasons]),
        "causes": json.dumps([*dict.fromkeys(map(cause_of, inspection.reasons))]),
        "places": json.dumps(_places(inspection, size) if size else []),
    }


def record_json(row: sqlite3.Row | Mapping[str, Any]) -> dict[str, Any]:
    return {
        "id": row["id"],
        "time": iso_time(row["time"]),
        "image": row["name"],
        "verdict": row["verdict"],
        "reasons": json.loads(row["reasons"]),
        "causes": json.loads(row["causes"]),
        "serial": row["serial"],
        "recipe": row["recipe"],
        "recipe_digest": row["digest"],
        "model_sha256": row["model_sha256"],
        "origin": row["origin"],
        "master": bool(row["master"]),
        "size": [row["width"], row["height"]] if row["width"] else None,
        "image_file": row["image_file"],
        "timings_ms": json.loads(row["timings"]),
        "reviewed": row["reviewed"],
    }


def iso_time(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def _places(inspection: Inspection, size: Sequence[int]) -> list[tuple[str, float, float]]:
    """Where on the part each reason lies, however the part lay in the frame."""
    located = [reason for reason in inspection.reasons if reason.box]
    if not located:
        return []
    points = as_points(centres(np.array([reason.box for reason in located])))
    if inspection.pose:
        points = inspection.pose.back(points)
    return [
        (cause_of(reason), round(point.real / size[0], 3), round(point.imag / size[1], 3))
        for reason, point in zip(located, points.tolist(), strict=True)
    ]

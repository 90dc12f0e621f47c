"""LabelMe: a JSON file for each image. Each shape becomes the box around it."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flawspot.datasets.formats.entries import Entry, Label, Reading, bounds, class_name

_LINE_MARGIN = 1  # pixels; a level line has no area of its own


def read(documents: Mapping[Path, Any]) -> Reading:
    return Reading([_entry(file, document) for file, document in documents.items()])


def _entry(file: Path, document: Any) -> Entry:
    entry = Entry(file, str(document.get("imagePath") or ""))
    with entry.catching_faults():
        entry.size = float(document.get("imageWidth") or 0), float(document.get("imageHeight") or 0)
        entry.labels = [Label(class_name(s["label"]), _box(s)) for s in document["shapes"]]
    return entry


def _box(shape: Any) -> tuple[float, float, float, float]:
    points = [(float(x), float(y)) for x, y in shape["points"]]
    kind = shape.get("shape_type")
    if len(points) < 2:
        raise ValueError(f"a '{shape['label']}' shape is a single point, which has no size")
    margin: float = _LINE_MARGIN if kind in ("line", "linestrip") else 0
    if kind == "circle":  # its centre, then a point on its rim
        margin, points = math.dist(*points), points[:1]
    x1, y1, x2, y2 = bounds(*zip(*points, strict=True))
    return x1 - margin, y1 - margin, x2 + margin, y2 + margin

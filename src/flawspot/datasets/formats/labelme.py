"""LabelMe: a JSON file for each image. Each shape becomes the box around it."""

import math
from pathlib import Path
from typing import Any

from flawspot.datasets.formats.entries import (
    Entry,
    Label,
    Reading,
    class_name,
    items,
    number,
    stated_size,
)
from flawspot.datasets.formats.shapes import around_ellipse, around_line, around_points
from flawspot.detections import Box


def is_document(document: Any) -> bool:
    return isinstance(document, dict) and "shapes" in document


def read(file: Path, document: Any) -> Reading:
    entry = Entry(file, str(document.get("imagePath") or ""))
    with entry.catching_faults():
        entry.size = stated_size(document.get("imageWidth"), document.get("imageHeight"))
        entry.labels = [Label(class_name(s["label"]), _box(s)) for s in items(document, "shapes")]
        entry.doubt_tags([flag for flag, on in (document.get("flags") or {}).items() if on])
    return Reading([entry])


def _box(shape: Any) -> Box:
    points = [(number(x), number(y)) for x, y in shape["points"]]
    kind = shape.get("shape_type")
    if kind == "circle":
        centre, rim = points
        radius = math.dist(centre, rim)
        return around_ellipse(*centre, radius, radius, 0)
    return around_line(points) if kind in ("line", "linestrip") else around_points(points)

"""Box geometry. A box is always `[x1, y1, x2, y2]` in pixels, measured from the top-left corner."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]


def sides(boxes: Floats) -> Floats:
    """(N, 2) widths and heights."""
    return boxes[..., 2:] - boxes[..., :2]


def centres(boxes: Floats) -> Floats:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def areas(boxes: Floats) -> Floats:
    extent = sides(boxes)
    return extent[..., 0] * extent[..., 1]


def clip(boxes: Floats, width: float, height: float) -> Floats:
    return np.minimum(np.maximum(boxes, 0), np.array([width, height] * 2, boxes.dtype))


def intersections(a: Floats, b: Floats) -> Floats:
    """(len(a), len(b)) shared areas."""
    extent = np.minimum(a[:, None, 2:], b[:, 2:]) - np.maximum(a[:, None, :2], b[:, :2])
    overlap: Floats = np.maximum(extent, 0)
    return overlap[..., 0] * overlap[..., 1]


def iou(a: Floats, b: Floats) -> Floats:
    """(len(a), len(b)) intersection over union."""
    shared = intersections(a, b)
    return np.asarray(shared / np.maximum(areas(a)[:, None] + areas(b) - shared, 1e-12))


def share_inside(a: Floats, b: Floats) -> Floats:
    """(len(a), len(b)) the part of each box of `a` that lies in each box of `b`."""
    return intersections(a, b) / np.maximum(areas(a)[:, None], 1e-12)

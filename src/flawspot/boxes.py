"""Box geometry. A box is always `[x1, y1, x2, y2]` in pixels, measured from the top-left corner."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]

_MOST_COMPARED = 40_000  # pairs at once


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
    width, height = (
        np.maximum(
            np.minimum(a[:, i + 2, None], b[:, i + 2]) - np.maximum(a[:, i, None], b[:, i]), 0
        )
        for i in (0, 1)
    )
    return np.asarray(width * height)


def iou(a: Floats, b: Floats) -> Floats:
    """(len(a), len(b)) intersection over union."""
    shared = intersections(a, b)
    return np.asarray(shared / np.maximum(areas(a)[:, None] + areas(b) - shared, 1e-12))


def pairs(a: Floats, b: Floats, min_iou: float) -> tuple[Ints, Ints]:
    """Places in `a` and in `b` of all pairs whose IoU is above `min_iou`.

    Many boxes are halved by position again and again, so the work grows in step with their number.
    """
    if len(a) * len(b) <= _MOST_COMPARED or len(a) < 2:
        in_a, in_b = np.nonzero(iou(a, b) > min_iou)
        return in_a, in_b
    middles, found = centres(a), []
    for half in np.array_split(middles[:, np.ptp(middles, axis=0).argmax()].argsort(), 2):
        around = np.append(a[half, :2].min(axis=0), a[half, 2:].max(axis=0))
        near = np.flatnonzero(intersections(around[None], b)[0])
        in_half, in_near = pairs(a[half], b[near], min_iou)
        found.append((half[in_half], near[in_near]))
    in_a, in_b = np.hstack(found)
    return in_a, in_b


def share_inside(a: Floats, b: Floats) -> Floats:
    """(len(a), len(b)) the part of each box of `a` that lies in each box of `b`."""
    return intersections(a, b) / np.maximum(areas(a)[:, None], 1e-12)

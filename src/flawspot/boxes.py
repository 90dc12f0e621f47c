"""Box geometry. A box is always `[x1, y1, x2, y2]` in pixels, measured from the top-left corner."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]

_MOST_COMPARED = 100_000  # pairs at once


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
    # (4, len(a), 1) and (4, 1, len(b)). NumPy is quicker along an unbroken row.
    rows, columns = a.T[:, :, None], np.ascontiguousarray(b.T)[:, None]
    extent = np.minimum(rows[2:], columns[2:], order="C")
    extent -= np.maximum(rows[:2], columns[:2], order="C")
    np.maximum(extent, 0, out=extent)
    return np.asarray(extent[0] * extent[1])


def iou(a: Floats, b: Floats) -> Floats:
    """(len(a), len(b)) intersection over union."""
    shared = intersections(a, b)
    return np.asarray(shared / np.maximum(areas(a)[:, None] + areas(b) - shared, 1e-12))


def pairs(a: Floats, b: Floats, min_iou: float) -> tuple[Ints, Ints]:
    """Places in `a` and in `b` of all pairs whose IoU is above `min_iou`.

    Many boxes are halved by position again and again, so the work grows in step with their number.
    """
    if len(a) * len(b) <= _MOST_COMPARED or len(a) < 2:
        in_a, in_b = np.divmod(np.flatnonzero(iou(a, b) > min_iou), max(len(b), 1))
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

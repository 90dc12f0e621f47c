"""Joining the pieces of an object that is longer than the network can see at once.

Along a long scratch the network's box slides from cell to cell, so its candidates form an unbroken
chain of well-overlapping boxes. Separate objects, even touching ones, give separate clusters.
"""

from collections.abc import Iterator

import numpy as np

from flawspot.boxes import Floats, Ints, share_inside, sides
from flawspot.detections import Detections
from flawspot.runtime.merging import SUPPORT, overlapping

PIECE_SCORE = 0.2  # the least for a piece and for a firm link
# Firm links show that an object is long. Loose ones then follow it where it grows faint,
# or where a thin box steps from one row of cells to the next.
_FIRM_IOU, _LOOSE_IOU = 0.45, 0.2
_LONG = 1.5  # crops; the loose boxes of one ordinary object can span a little more than one
_ON_PIECES = 0.6  # share of a box


def join_pieces(found: Detections, candidates: Detections, crop: int) -> Detections:
    """Replace the detections on each chain well past `crop` by the box around them."""
    pieces = found.select(found.scores >= PIECE_SCORE)  # the first of `found`, which is by score
    if len(pieces) < 2 or len(overlapping(pieces, pieces, 0)[0]) <= len(pieces):
        return found
    is_long = np.zeros(len(pieces), bool)
    for members in _chains(pieces, candidates, PIECE_SCORE, _FIRM_IOU):
        is_long[members] = sides(_around(pieces.boxes[members])).max() > _LONG * crop
    if not is_long.any():
        return found

    boxes, kept = found.boxes.copy(), np.ones(len(found), bool)
    for members in _chains(pieces, candidates, PIECE_SCORE * SUPPORT, _LOOSE_IOU):
        if is_long[members].any():
            strongest = members[0]
            # Weaker boxes that lie on the pieces are the same object too.
            weaker = np.flatnonzero(found.class_ids == found.class_ids[strongest])
            weaker = weaker[weaker > strongest]
            shares = share_inside(found.boxes[weaker], found.boxes[members])
            kept[weaker[shares.sum(axis=1) > _ON_PIECES]] = False
            boxes[strongest], kept[strongest] = _around(found.boxes[members]), True
    return found.with_boxes(boxes).select(kept)


def _chains(
    pieces: Detections, candidates: Detections, min_score: float, min_iou: float
) -> Iterator[Ints]:
    """Each group of two or more pieces that overlapping candidates connect."""
    links = Detections.concatenate([pieces, candidates.select(candidates.scores >= min_score)])
    a, b = overlapping(links, links, min_iou)  # each pair comes both ways
    lowest = np.arange(len(links))  # ends as the lowest link that each is connected to
    while not np.array_equal(lowest[a], lowest[b]):
        np.minimum.at(lowest, lowest[a], lowest[b])
        while not np.array_equal(lowest, further := lowest[lowest]):
            lowest = further
    groups = lowest[: len(pieces)]
    for first in np.flatnonzero(np.bincount(groups) > 1):
        yield np.flatnonzero(groups == first)


def _around(boxes: Floats) -> Floats:
    return np.append(boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0))

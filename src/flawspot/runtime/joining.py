"""Joining the pieces of an object that is longer than the network can see at once.

Along a long scratch the network's box slides from cell to cell, so its candidates form an unbroken
chain of well-overlapping boxes. Separate objects, even touching ones, give separate clusters.
"""

import numpy as np

from flawspot.boxes import Ints, share_inside, sides
from flawspot.detections import Detections
from flawspot.runtime.merging import overlapping

PIECE_SCORE = 0.2  # the least for a link of a chain
_LINK_IOU = 0.45
_ON_PIECES = 0.6  # share of a box


def join_pieces(found: Detections, candidates: Detections, crop: int) -> Detections:
    """Replace the detections on each chain longer than `crop` by the box around them."""
    pieces = found.select(found.scores >= PIECE_SCORE)  # the first of `found`, which is by score
    if len(pieces) < 2 or len(overlapping(pieces, pieces, 0)[0]) <= len(pieces):
        return found
    links = Detections.concatenate([pieces, candidates.select(candidates.scores >= PIECE_SCORE)])
    chains = _components(len(links), *overlapping(links, links, _LINK_IOU))[: len(pieces)]
    boxes, kept = found.boxes.copy(), np.ones(len(found), bool)
    for strongest in np.flatnonzero(np.bincount(chains) > 1):
        members = np.flatnonzero(chains == strongest)
        whole = np.append(boxes[members, :2].min(axis=0), boxes[members, 2:].max(axis=0))
        if sides(whole).max() > crop:
            # Weaker boxes that lie on the pieces are the same object too.
            weaker = np.flatnonzero(found.class_ids == found.class_ids[strongest])
            weaker = weaker[weaker > strongest]
            shares = share_inside(found.boxes[weaker], found.boxes[members])
            kept[weaker[shares.sum(axis=1) > _ON_PIECES]] = False
            boxes[strongest], kept[strongest] = whole, True
    return found.with_boxes(boxes).select(kept)


def _components(count: int, a: Ints, b: Ints) -> Ints:
    """For each node, the lowest node that it is connected to. Edges are listed both ways."""
    lowest = np.arange(count)
    while not np.array_equal(lowest[a], lowest[b]):
        np.minimum.at(lowest, lowest[a], lowest[b])
        while not np.array_equal(lowest, further := lowest[lowest]):
            lowest = further
    return lowest

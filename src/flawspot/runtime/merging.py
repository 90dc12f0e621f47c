"""From many overlapping candidates to one box an object."""

import cv2
import numpy as np

from flawspot.boxes import Ints, pairs, sides
from flawspot.detections import Detections

SUPPORT = 0.5  # a candidate has a say in a detection from this share of the detection's score
_VOTE_IOU = 0.55
_MOST_AT_ONCE = 400  # OpenCV compares each candidate with every box that it has kept


def suppress(found: Detections, max_iou: float) -> Detections:
    """Greedy non-maximum suppression within each class."""
    if len(found) < 2:
        return found
    if len(found) > _MOST_AT_ONCE:
        halves = np.array_split(np.argsort(-found.scores, kind="stable"), 2)
        strong, weak = suppress(found.select(halves[0]), max_iou), found.select(halves[1])
        weak = weak.select(np.delete(np.arange(len(weak)), overlapping(weak, strong, max_iou)[0]))
        return Detections.concatenate([strong, suppress(weak, max_iou)])
    rectangles = np.hstack([found.boxes[:, :2], sides(found.boxes)], dtype=np.float64)
    kept = cv2.dnn.NMSBoxesBatched(
        rectangles,  # type: ignore[arg-type]
        found.scores,  # type: ignore[arg-type]
        found.class_ids.astype(np.int32),  # type: ignore[arg-type]
        0,
        max_iou,
    )
    return found.select(np.asarray(kept, np.intp))


def vote(winners: Detections, candidates: Detections) -> Detections:
    """Move each box to the mean of the candidates that agree with it, weighted by score squared.

    `candidates` includes the winners. Neighbouring cells err differently, so the mean fits better.
    """
    if not len(winners):
        return winners
    winner, voter = overlapping(winners, candidates, _VOTE_IOU)
    scores = candidates.scores[voter].astype(np.float64)
    weights = scores**2 * (scores >= SUPPORT * winners.scores[winner])
    edges, votes = winner[:, None] * 4 + np.arange(4), candidates.boxes[voter] * weights[:, None]
    sums = np.bincount(edges.ravel(), votes.ravel(), 4 * len(winners)).reshape(-1, 4)
    totals = np.bincount(winner, weights, len(winners))[:, None]
    # A box without area overlaps nothing, not even itself, and stays as it is.
    return winners.with_boxes(np.divide(sums, totals, out=winners.boxes.copy(), where=totals > 0))


def overlapping(a: Detections, b: Detections, min_iou: float) -> tuple[Ints, Ints]:
    """Places in `a` and in `b` of all pairs of one class whose IoU is above `min_iou`."""
    in_a, in_b = pairs(a.boxes, b.boxes, min_iou)
    alike = a.class_ids[in_a] == b.class_ids[in_b]
    return in_a[alike], in_b[alike]

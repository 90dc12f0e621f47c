"""Pairing detections with labels, by the rules of the COCO evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flawspot.boxes import Flags, Floats, Ints, iou, pairs, share_inside
from flawspot.datasets.dataset import Sample
from flawspot.detections import Detections

IOU_LEVELS = np.linspace(0.5, 0.95, 10)
UNMATCHED, IGNORED = -1, -2


@dataclass(frozen=True, eq=False)
class ScoredImage:
    sample: Sample
    truth_ids: Ints  # (labels,) the class of each
    found: Detections
    matches: Ints  # (IoU levels, detections): the label that each hit, UNMATCHED or IGNORED

    def shown(self, thresholds: Floats) -> Flags:
        """The detections that reach their class's threshold."""
        return np.asarray(self.found.scores >= thresholds[self.found.class_ids])

    def false_alarms(self, thresholds: Floats) -> Ints:
        return np.flatnonzero(self.shown(thresholds) & (self.matches[0] == UNMATCHED))

    def misses(self, thresholds: Floats) -> Ints:
        hit = self.matches[0, self.shown(thresholds)]
        return np.setdiff1d(np.flatnonzero(~self.sample.crowd), hit)


def score_image(sample: Sample, found: Detections, classes: Sequence[str]) -> ScoredImage:
    """`classes` starts with the detector's own, and goes on with any that only labels have."""
    truth_ids = sample.class_ids(classes)
    narrowest = np.min_scalar_type(IGNORED - len(truth_ids))  # these are kept for every image
    matches = np.full((len(IOU_LEVELS), len(found)), UNMATCHED, narrowest)
    for class_id in np.unique(truth_ids):
        mine = np.flatnonzero(found.class_ids == class_id)
        boxes = found.boxes[mine].astype(np.float64)
        truth = np.flatnonzero((truth_ids == class_id) & ~sample.crowd)
        if len(close := np.unique(pairs(boxes, sample.boxes[truth], 0.9 * IOU_LEVELS[0])[0])):
            hits = _greedy(iou(boxes[close], sample.boxes[truth]))
            matches[:, mine[close]] = np.where(hits >= 0, truth[hits], UNMATCHED)
        crowds = sample.boxes[(truth_ids == class_id) & sample.crowd]
        if len(crowds):
            in_crowd = share_inside(boxes, crowds).max(axis=1) >= IOU_LEVELS[:, None]
            unmatched = matches[:, mine] == UNMATCHED
            matches[:, mine] = np.where(in_crowd & unmatched, IGNORED, matches[:, mine])
    return ScoredImage(sample, truth_ids, found, matches)


def _greedy(overlaps: Floats) -> Ints:
    """In order of score, each detection takes the free label that it overlaps most."""
    detections, labels = overlaps.shape
    levels = np.arange(len(IOU_LEVELS))
    hits = np.full((len(levels), detections), UNMATCHED)
    free = np.ones((len(levels), labels), bool)
    for detection in np.flatnonzero(overlaps.max(axis=1) >= IOU_LEVELS[0]):
        offers = overlaps[detection] * free
        best = labels - 1 - offers[:, ::-1].argmax(axis=1)  # COCO gives a tie to the last label
        good = offers[levels, best] >= IOU_LEVELS
        hits[good, detection] = best[good]
        free[good, best[good]] = False
    return hits

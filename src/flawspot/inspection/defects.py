"""Which detections count as defects: regions, least sizes and allowed numbers."""

from collections.abc import Iterator

import numpy as np

from flawspot.boxes import Flags, Floats, share_inside, sides
from flawspot.detections import Detections
from flawspot.inspection.pose import Pose, as_pairs, as_points
from flawspot.inspection.rules import Rules
from flawspot.inspection.verdict import Check, Doubt, Reason

_WHOLLY = 0.9  # of a box, for a region to excuse it: a crack that runs out of the region counts


def ignored(found: Detections, rules: Rules, pose: Pose | None) -> Flags:
    return _excused(len(found), rules, _shares(found, rules, pose))


def _excused(detections: int, rules: Rules, shares: list[Floats]) -> Flags:
    excused = np.zeros(detections, bool)
    for region, inside in zip(rules.regions, shares, strict=True):
        excused |= region.ignore & (inside >= _WHOLLY)
    return excused


def defect_doubts(found: Detections, rules: Rules, pose: Pose | None) -> Iterator[Doubt]:
    """The strongest first. A strict region excuses nothing, whatever its size and number."""
    shares = _shares(found, rules, pose)
    counted = ~_excused(len(found), rules, shares)
    strict = {
        int(index): region.name
        for region, inside in zip(rules.regions, shares, strict=True)
        if region.threshold
        for index in np.flatnonzero((inside > 0) & (found.scores >= region.threshold))
    }
    # Defects of a class stand together once there are too many, so the first too many decides.
    ceilings = {}
    for label, rule in rules.defects.items():
        if rule.allowed or rule.least_size or rule.least_size_mm:
            least = rule.least_size or (rule.least_size_mm or 0) / (rules.mm_per_pixel or 1)
            mine = found.class_ids == found.classes.index(label)
            counted &= ~mine | (sides(found.boxes).max(axis=1) >= least)
            too_many = found.scores[mine & counted][rule.allowed :]
            ceilings[label] = float(too_many.max(initial=0))
    for index, detection in enumerate(found):
        if detection.label not in rules.defects:
            continue
        if index in strict:
            remark = f", in {strict[index] or 'a strict region'}"
            yield Doubt(Reason.for_detection("defect", detection, remark))
        elif counted[index]:
            score = min(detection.score, ceilings.get(detection.label, 1))
            check = Check("defects", detection.label, "threshold")
            yield Doubt(Reason.for_detection("defect", detection), check, score)


def _shares(found: Detections, rules: Rules, pose: Pose | None) -> list[Floats]:
    """For each region, the share of each detection that lies in it. Regions move with the part."""
    if not rules.regions:
        return []
    boxes = found.boxes
    if pose:
        corners = as_pairs(pose.back(as_points(boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]])))
        boxes = np.hstack([corners.min(axis=1), corners.max(axis=1)])
    return [
        share_inside(boxes, np.array([region.box]))[:, 0]
        * np.array([region.covers(label) for label in found.labels])
        for region in rules.regions
    ]

"""Testing whether a model reports a stud that is not there, from its surroundings alone."""

import logging

import cv2
import numpy as np

from flawspot.boxes import centres, sides
from flawspot.errors import PoseError
from flawspot.images import Pixels
from flawspot.inspection.layout import NONE, Layout
from flawspot.inspection.pose import as_points
from flawspot.inspection.rules import ExpectRule
from flawspot.runtime.model import Model
from flawspot.wording import some

log = logging.getLogger(__name__)

_MARGIN = 0.1  # of score, above the strongest ghost
_FAINTEST = 0.02
_PASSES = 3  # each erases every third stud, so that the neighbours still stand


def above_ghosts(
    pixels: Pixels, model: Model, layout: Layout, rules: dict[str, ExpectRule]
) -> dict[str, ExpectRule]:
    """`rules`, asking more in a stud's place than the model gives there with the stud erased."""
    least = dict.fromkeys(rules, _FAINTEST)
    try:
        placed = layout.match(model.detect(pixels, least))
    except PoseError:
        return rules
    ghosts = np.zeros(len(layout.studs))
    for first in range(_PASSES):
        studs = np.flatnonzero(placed.taken != NONE)[first::_PASSES]
        boxes, hole = placed.found.boxes[placed.taken[studs]], np.zeros(pixels.shape[:2], np.uint8)
        for centre, size in zip(
            centres(boxes).tolist(), (1.1 * sides(boxes)).tolist(), strict=True
        ):
            cv2.ellipse(hole, (centre, size, 0), (255,), -1)
        bare = np.asarray(cv2.inpaint(pixels, hole, 3, cv2.INPAINT_NS), np.uint8)
        found = model.detect(bare, least)
        points, labels = as_points(centres(found.boxes)), np.array(found.labels, object)
        for stud in studs:
            there = np.abs(points - placed.places[stud]) <= layout.tolerances[stud]
            ghosts[stud] = found.scores[there & (labels == layout.studs[stud].label)].max(initial=0)

    raised = {}
    for label, rule in rules.items():
        mine = {s.name: g for s, g in zip(layout.studs, ghosts, strict=True) if s.label == label}
        erased = round(float(max(mine.values())), 2)
        # From half of a weak stud's score, to halfway between that stud and an erased one.
        in_place = min(round(rule.in_place + max(erased - rule.erased, 0) / 2, 5), 0.99)
        rule = rule.model_copy(update={"erased": erased, "in_place": in_place})
        if rule.in_place < least_in_place(rule):
            log.warning(
                "The model still sees %s once erased, so a %s must score %.2f. "
                "If that rejects good parts, train the model longer or anew.",
                some(
                    [name for name, ghost in mine.items() if ghost + _MARGIN > rule.in_place - 0.01]
                ),
                label,
                least_in_place(rule),
            )
        raised[label] = rule.model_copy(
            update={"in_place": max(rule.in_place, least_in_place(rule))}
        )
    return raised


def least_in_place(rule: ExpectRule) -> float:
    return round(min(rule.erased + _MARGIN, 0.99), 2)

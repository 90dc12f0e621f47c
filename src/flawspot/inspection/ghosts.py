"""Testing whether a model reports a stud that is not there, from its surroundings alone."""

import logging

import cv2
import numpy as np

from flawspot.boxes import Floats, centres, sides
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
_SMEAR, _DEPTH = 0.04, 0.6  # of a stud's size, and of its darkness
_MOST_ASKED = 0.85  # of the weakest stud's score: a made-up mark may look just like a dark stud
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
    present = placed.taken != NONE
    ghosts, marks, whole = np.zeros((3, len(layout.studs)))
    whole[present] = placed.found.scores[placed.taken[present]]
    for first in range(min(_PASSES, present.sum())):
        studs = np.flatnonzero(present)[first::_PASSES]
        boxes = placed.found.boxes[placed.taken[studs]]
        for scores, image in zip((ghosts, marks), _erased(pixels, boxes), strict=True):
            found = model.detect(image, least)
            points, labels = as_points(centres(found.boxes)), np.array(found.labels, object)
            for stud in studs:
                there = np.abs(points - placed.places[stud]) <= layout.tolerances[stud]
                there &= labels == layout.studs[stud].label
                scores[stud] = found.scores[there].max(initial=0)

    raised = {}
    for label, rule in rules.items():
        mine = {s.name: g for s, g in zip(layout.studs, ghosts, strict=True) if s.label == label}
        erased = round(float(max(mine.values())), 2)
        # From half of a weak stud's score, to halfway between that stud and an erased one.
        in_place = min(round(rule.in_place + max(erased - rule.erased, 0) / 2, 5), 0.99)
        own = np.array([stud.label == label for stud in layout.studs]) & (whole >= rule.in_place)
        rule = rule.model_copy(update={"erased": erased, "in_place": in_place})
        if own.any():
            rule = _above_marks(rule, label, float(whole[own].min()), float(marks[own].max()))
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


def _above_marks(rule: ExpectRule, label: str, weakest: float, marked: float) -> ExpectRule:
    """Halfway between a mark and the weakest stud. Calibration may go down to the mark."""
    if marked > (most := _MOST_ASKED * weakest):
        log.warning(
            "The model scores a dark mark %.2f and the weakest %s %.2f, so one that broke off may "
            "pass. Train it longer, and try the recipe on such parts.",
            *(marked, label, weakest),
        )
    in_place = max(rule.in_place, round(min((weakest + marked) / 2, most), 2))
    erased = max(rule.erased, round(min(marked, most) - _MARGIN, 2))
    return rule.model_copy(update={"erased": erased, "in_place": in_place})


def _erased(pixels: Pixels, boxes: Floats) -> tuple[Pixels, Pixels]:
    """Cleanly, and leaving the dark mark of a stud that broke off: its own shadow, smeared."""
    hole = np.zeros(pixels.shape[:2], np.uint8)
    for centre, size in zip(centres(boxes).tolist(), (1.1 * sides(boxes)).tolist(), strict=True):
        cv2.ellipse(hole, (centre, size, 0), (255,), -1)
    bare = np.asarray(cv2.inpaint(pixels, hole, 3, cv2.INPAINT_NS), np.uint8)
    smear = _SMEAR * float(np.median(sides(boxes)))
    shadows = cv2.GaussianBlur(cv2.subtract(bare, pixels), (0, 0), smear)
    return bare, np.asarray(cv2.addWeighted(bare, 1, shadows, -_DEPTH, 0), np.uint8)


def least_in_place(rule: ExpectRule) -> float:
    return round(min(rule.erased + _MARGIN, 0.99), 2)

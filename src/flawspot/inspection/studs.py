"""What is wrong with a part's studs, once they are matched: each fault with its name and place."""

from collections.abc import Iterator, Mapping

import numpy as np

from flawspot.boxes import Flags, centres
from flawspot.detections import Box, Detection
from flawspot.errors import PoseError
from flawspot.inspection.layout import NONE, Layout, Placement
from flawspot.inspection.pose import as_points
from flawspot.inspection.rules import ExpectRule, Stud
from flawspot.inspection.verdict import Check, Doubt, Reason, spot
from flawspot.wording import some

_STRAY_TOLERANCES = 4  # a stud further than this from an empty place is an extra one
_EDGE = 0.1  # of its size: a stud this near the frame's edge may be unseen for being cut


def stud_doubts(
    layout: Layout,
    placement: Placement,
    rules: Mapping[str, ExpectRule],
    frame: tuple[int, int],
    ignored: Flags,
    surely_there: float,
) -> Iterator[Doubt]:
    """`ignored` marks the detections that are never extra. `frame` is its width and height.

    A stud that scores `surely_there` or more raises no doubt.
    """
    found, taken = list(placement.found), placement.taken.tolist()
    _check_in_view(layout, placement, frame)
    spare = [index for index in placement.spare.tolist() if not ignored[index]]
    doubtful = [
        number
        for number, (stud, index) in enumerate(zip(layout.studs, taken, strict=True))
        if index == NONE or found[index].label != stud.label or found[index].score < surely_there
    ]
    strays = _strays(layout, placement, rules, doubtful, spare)
    for number in doubtful:
        stud, place = layout.studs[number], complex(placement.places[number])
        there = None if taken[number] == NONE else found[taken[number]]
        if there and there.label != stud.label:
            message = f"{stud.name} at {spot(there.box)} is a {there.label}, not a {stud.label}"
            yield Doubt(
                Reason("wrong-type", message, stud.label, there.score, there.box, stud.name)
            )
        elif number in strays:
            yield Doubt(_misplaced(stud, place, found[strays[number]]))
        elif not stud.optional:
            score = there.score if there else 0.0
            box = _box(stud, place, abs(placement.pose.factor))
            message = f"{stud.name} is missing at {spot(box)}"
            reason = Reason("missing", message, stud.label, score, box, stud.name)
            yield Doubt(reason, Check("expect", stud.label, "in_place"), score)
    for extra in (found[index] for index in spare if index not in strays.values()):
        reason = Reason.for_detection("extra", extra)
        yield Doubt(reason, Check("expect", extra.label, "extra"), extra.score)


def _check_in_view(layout: Layout, placement: Placement, frame: tuple[int, int]) -> None:
    x, y = placement.places.real, placement.places.imag
    room = np.minimum(np.minimum(x, frame[0] - x), np.minimum(y, frame[1] - y))
    hidden = [
        stud.name
        for stud, edge, index in zip(layout.studs, room.tolist(), placement.taken, strict=True)
        if not stud.optional and edge < (_EDGE * min(stud.size) if index == NONE else 0)
    ]
    if hidden:
        raise PoseError(f"the place of {some(hidden)} is outside the frame")


def _strays(
    layout: Layout,
    placement: Placement,
    rules: Mapping[str, ExpectRule],
    doubtful: list[int],
    spare: list[int],
) -> dict[int, int]:
    """For studs whose place is empty, a sure detection of their class nearby: the nearest first."""
    found, labels = placement.found, placement.found.labels
    sure = [index for index in spare if found.scores[index] >= rules[labels[index]].threshold]
    empty = [
        number
        for number in doubtful
        if (index := placement.taken[number]) == NONE
        or found.scores[index] < rules[labels[index]].threshold
    ]
    strays: dict[int, int] = {}
    if not (sure and empty):
        return strays
    apart = np.abs(placement.places[empty, None] - as_points(centres(found.boxes[sure])))
    apart /= layout.tolerances[empty, None]
    near = np.argwhere(apart <= _STRAY_TOLERANCES)
    for row, column in near[np.argsort(apart[tuple(near.T)], kind="stable")].tolist():
        number, index = empty[row], sure[column]
        free = number not in strays and index not in strays.values()
        stud = layout.studs[number]
        # Where the part is NG either way, what would not pass for the stud is not called it.
        gone = placement.taken[number] == NONE and not stud.optional
        faint = found.scores[index] < rules[stud.label].in_place
        if free and labels[index] == stud.label and not (gone and faint):
            strays[number] = index
    return strays


def _misplaced(stud: Stud, place: complex, stray: Detection) -> Reason:
    x1, y1, x2, y2 = stray.box
    error = abs(complex(x1 + x2, y1 + y2) / 2 - place)
    message = (
        f"{stud.name} is at {spot(stray.box)}, {error:.0f} px from its place; "
        f"{stud.tolerance:g} are allowed"
    )
    return Reason("misplaced", message, *stray, stud.name)


def _box(stud: Stud, place: complex, scale: float) -> Box:
    x, y = (side * scale / 2 for side in stud.size)
    return place.real - x, place.imag - y, place.real + x, place.imag + y

"""The matcher on simulated detections."""

import numpy as np
import pytest
from helpers import detections
from hypothesis import given
from hypothesis import strategies as st

from flawspot.errors import PoseError
from flawspot.inspection.layout import NONE, Layout
from flawspot.inspection.learning import learn_layout
from flawspot.inspection.rules import ExpectRule, PoseRange, Stud
from flawspot.inspection.studs import stud_doubts
from flawspot.inspection.verdict import Check
from flawspot.synthetic.layouts import FRAME, SHAPES, make_layout, make_part

CLASSES = ("stud", "nut")
RULES = dict.fromkeys(CLASSES, ExpectRule(threshold=0.3, in_place=0.15, extra=0.6))
LIMITS = {
    Check("expect", label, key): getattr(rule, key)
    for label, rule in RULES.items()
    for key in ("in_place", "extra")
}
GRID = [(100 + 50 * x, 100 + 50 * y) for y in range(4) for x in range(5)]
ODD = [(100, 100), (260, 130), (420, 90), (150, 300), (330, 260), (450, 340)]


def layout(points, shift=80, turn=10, optional=()):
    studs = [
        Stud(
            name=f"S{n}",
            label="stud",
            at=[*at],
            size=[20, 20],
            tolerance=10,
            optional=n in optional,
        )
        for n, at in enumerate(points)
    ]
    limits = PoseRange(shift=shift, turn=turn, scale=0.1, perspective=0.02)
    return Layout(studs, limits, dict.fromkeys(CLASSES, 0.3))


def seen(points, *others, moved=(0, 0)):
    """Studs at `points`, and `others` as (class, score, x, y)."""
    rows = [*((0, 0.9, x, y) for x, y in points), *others]
    boxes = [np.array([x, y] * 2) + moved * 2 + (-10, -10, 10, 10) for *_, x, y in rows]
    return detections([(*row[:2], box) for row, box in zip(rows, boxes, strict=True)], CLASSES)


def reasons(matcher, found, witness=None):
    placed = matcher.match(found, witness)
    doubts = stud_doubts(matcher, placed, RULES, (640, 480), np.zeros(len(found), bool), 0.3)
    return [(d.reason.kind, d.reason.name) for d in doubts if d.stands(LIMITS)]


@given(st.sampled_from(SHAPES), st.integers(4, 120), st.floats(0, 0.3), st.integers(0, 10**6))
def test_learnt_layouts_name_exactly_what_is_missing(shape, count, share, seed):
    random = np.random.default_rng(seed)
    simulated = make_layout(random, shape, count)
    good = [make_part(random, simulated, 0, 0, 0).found for _ in range(5)]
    learnt = learn_layout(good, {"stud": 0.25}, FRAME)
    count = len(simulated.points)
    assert len(learnt.studs) == count
    part = make_part(random, simulated, int(share * count), count // 10, 0.3)
    placed = Layout(learnt.studs, learnt.limits, {"stud": 0.25}).match(part.found)
    truth = np.abs((part.places @ [1, 1j])[:, None] - placed.places)
    assert truth.min(axis=0).max() < simulated.size
    empty = (placed.taken == NONE) | (placed.found.scores[placed.taken] < 0.5)
    assert sorted(truth.argmin(axis=0)[empty]) == part.missing


@pytest.mark.parametrize(
    ("instead", "expected"),
    [
        ([(0, 0.9, 334, 257)], []),
        ([], [("missing", "S4")]),
        ([(0, 0.2, 330, 260)], []),  # the second look
        ([(0, 0.1, 330, 260)], [("missing", "S4")]),
        ([(0, 0.9, 344, 260)], [("misplaced", "S4")]),
        ([(0, 0.9, 330, 420)], [("missing", "S4"), ("extra", None)]),
        ([(1, 0.9, 330, 260)], [("wrong-type", "S4")]),
        ([(1, 0.9, 330, 260), (0, 0.5, 331, 260)], [("wrong-type", "S4")]),
        ([(0, 0.9, 330, 260), (1, 0.85, 331, 260)], [("wrong-type", "S4")]),
        ([(0, 0.2, 330, 260), (1, 0.25, 331, 260)], []),
        ([(0, 0.9, 330, 260), (1, 0.7, 331, 260)], []),
        ([(0, 0.9, 330, 260), (0, 0.9, 352, 260)], [("extra", None)]),
        ([(0, 0.9, 330, 260), (0, 0.5, 200, 200)], []),
    ],
)
def test_each_kind_of_fault(instead, expected):
    assert reasons(layout(ODD), seen(ODD[:4] + ODD[5:], *instead, moved=(25, -30))) == expected


@pytest.mark.parametrize("count", [4, 5, 6])
@pytest.mark.parametrize("move", [(13, 0), (0, -13), (-18, 18)])
def test_the_pose_of_a_small_layout_does_not_absorb_a_misplaced_stud(count, move):
    points = [ODD[index] for index in (0, 2, 3, 5, 1, 4)[:count]]
    assert reasons(layout(points), seen([np.add(points[0], np.divide(move, 3)), *points[1:]])) == []
    found = seen([np.add(points[0], move), *points[1:]])
    assert reasons(layout(points), found) == [("misplaced", "S0")]


@pytest.mark.parametrize(("optional", "kind"), [([], "missing"), ([4], "misplaced")])
def test_a_faint_detection_nearby_is_not_the_missing_stud(monkeypatch, optional, kind):
    monkeypatch.setitem(RULES, "stud", ExpectRule(threshold=0.3, in_place=0.5, extra=0.6))
    found = seen(ODD[:4] + ODD[5:], (0, 0.35, 360, 260))
    assert reasons(layout(ODD, optional=optional), found) == [(kind, "S4")]


def test_an_optional_stud_may_be_absent_but_not_astray():
    matcher = layout(ODD, optional=[5])
    assert reasons(matcher, seen(ODD[:5])) == reasons(matcher, seen(ODD)) == []
    assert reasons(matcher, seen([*ODD[:5], (470, 340)])) == [("misplaced", "S5")]


def test_a_grid_without_its_first_row_needs_the_range_or_the_look():
    class Witness:
        def likeness(self, pose):
            return 0.9 if abs(pose.shift) < 10 else 0.5

    row = [("missing", f"S{n}") for n in range(5)]
    with pytest.raises(PoseError, match="2 poses equally well"):
        reasons(layout(GRID), seen(GRID[5:]))
    assert reasons(layout(GRID, shift=20), seen(GRID[5:])) == row
    assert reasons(layout(GRID), seen(GRID[5:]), Witness()) == row
    assert reasons(layout(GRID), seen(GRID[4:], moved=(50, 50))) == row[:4]


def test_a_square_that_may_lie_any_way_round_passes_only_when_complete():
    square = [(200, 150), (400, 150), (200, 350), (400, 350)]
    assert reasons(layout(square, turn=180), seen(square)) == []
    with pytest.raises(PoseError, match="4 poses equally well"):
        reasons(layout(square, turn=180), seen(square[1:]))


@pytest.mark.parametrize(
    ("found", "cause"),
    [
        (seen([]), "not found"),
        (seen(np.random.default_rng(0).uniform(0, 480, (12, 2))), "not found"),
        (seen(ODD, moved=(140, 0)), "past the recipe's range"),
        (seen(ODD[1:], moved=(-105, 0)), "S0 is outside the frame"),
    ],
)
def test_what_cannot_be_named_is_an_error(found, cause):
    with pytest.raises(PoseError, match=cause):
        reasons(layout(ODD, shift=110), found)


def test_the_majority_decides_what_belongs_even_if_no_part_shows_it_all():
    parts = [seen(ODD[:n] + ODD[n + 1 :], moved=(3 * n, 0)) for n in range(6)]
    parts[0] = seen([*ODD[1:], (560, 200)])
    studs = learn_layout(parts, {"stud": 0.3}, (640, 480)).studs
    np.testing.assert_allclose([stud.at for stud in studs], np.add(ODD, (7.5, 0)), atol=1)
    assert [stud.name for stud in studs] == [f"S0{n}" for n in range(1, 7)]

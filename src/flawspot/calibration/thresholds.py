"""Choosing all of a recipe's thresholds at once, so that the bound on escapes stays exact.

A part's evidence on a check is the logit of its score, signed so that more is worse. The good
parts alone set the checks' levels against each other. The bad parts then choose one number, the
shift of all levels together, and for one number an order statistic gives an exact bound.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from flawspot.boxes import Flags, Floats, Ints
from flawspot.calibration.bounds import most_failures

_QUIET = float(logit(0.02))  # fainter evidence on good parts says nothing about a check's noise
_TAIL = 0.1  # the share of good parts whose evidence is a check's level
_WIDEST_GAP = 5.0
_ROOM = 1.0  # above the worst good part, where a threshold is tightened for free


class BadParts(NamedTuple):
    photos: Floats  # (photos, checks) evidence
    starts: Ints  # (parts,) the first photo of each

    def turn_at(self, levels: Floats) -> Floats:
        """The shift past which each part escapes: in any one of its photos."""
        return np.minimum.reduceat((self.photos - levels).max(axis=1), self.starts)


class Choice(NamedTuple):
    limits: Floats  # (checks,) evidence from which a part is NG
    pinned: Flags  # (checks,) those that were left at their usual limits


class Problem(NamedTuple):
    """All but the good parts. Evidence of infinity is a fault at any threshold."""

    bad: BadParts
    must: BadParts  # these prove nothing, but are caught if they can be
    usual: Floats  # (checks,) the limits that hold without calibration
    max_escape: float
    steady: Sequence[Sequence[int]] = ()  # sets of checks that had best stay at their usual limits


def choose(good: Floats, problem: Problem) -> Choice:
    """A faint scratch must not drag the checks of studs along, if those are clear either way."""
    bad, must, usual = problem.bad, problem.must, problem.usual
    barely = np.asarray(((bad.photos >= usual) & (bad.photos < usual + _ROOM)).any(axis=0))
    allowed = max(most_failures(len(bad.starts), problem.max_escape), 0)
    options = []
    for checks in (*(list(some) for some in problem.steady if not barely[list(some)].any()), []):
        pinned = np.isin(np.arange(len(usual)), checks)
        fixed = [BadParts(_pin(photos, pinned, usual), starts) for photos, starts in (bad, must)]
        limits = _shifted(_pin(good, pinned, usual), fixed[0], fixed[1], usual, problem.max_escape)
        limits = np.where(pinned, usual, limits)
        escapes = [(parts.turn_at(limits) < 0).sum() for parts in (bad, must)]
        merit = max(escapes[0], allowed), escapes[1], (good >= limits).any(axis=1).sum()
        options.append((merit, Choice(limits, pinned)))
    return min(options, key=lambda option: option[0])[1]


def _tail(good: Floats) -> int:
    return max(round(_TAIL * len(good)), 3)


def _pin(evidence: Floats, pinned: Flags, usual: Floats) -> Floats:
    return np.where(pinned, np.where(evidence >= usual, np.inf, -np.inf), evidence)


def _shifted(
    good: Floats, bad: BadParts, must: BadParts, usual: Floats, max_escape: float
) -> Floats:
    good = good[~np.isposinf(good).any(axis=1)]  # rejected whatever is chosen
    levels = usual
    if len(good):
        worst = np.sort(np.maximum(good, _QUIET), axis=0)[::-1]
        levels = worst[: _tail(good)].mean(axis=0)
    of_good = (np.maximum(good, _QUIET) - levels).max(axis=1)
    of_bad, of_must = np.sort(bad.turn_at(levels)), must.turn_at(levels)

    # The faintest bad parts may escape, as far as the target can still be shown without them.
    spared = max(most_failures(len(of_bad), max_escape), np.isneginf(of_bad).sum())
    ceiling = min(
        of_bad[spared:].min(initial=np.inf), of_must[of_must > -np.inf].min(initial=np.inf)
    )
    # No good part below the ceiling need be rejected. Beyond that, no bad part need escape.
    passed = (good - levels).max(axis=1)
    floor = np.append(passed[passed < ceiling], of_good[of_good < ceiling]).max(initial=-np.inf)
    faintest = min(of_bad[of_bad > floor].min(initial=np.inf), ceiling)
    if floor == -np.inf:
        shift = min(faintest - _ROOM, 0)
    else:
        shift = floor + min(faintest - floor, _WIDEST_GAP) / 2
    limits = levels + shift
    # A part with many faults shows only its plainest, so a wide gap must not loosen any check
    # past what the model would do by itself. Tightening can only lower the escapes.
    kept = np.maximum(good[passed < shift], _QUIET).max(axis=0, initial=_QUIET)
    limits = np.minimum(limits, np.maximum(usual, kept + _ROOM))
    # Nor may good parts alone loosen a check on which no bad part was caught.
    scored = bad.photos[~np.isposinf(bad.photos).all(axis=1)]
    tried = (scored >= limits).any(axis=0)
    return np.asarray(np.where(tried, limits, np.minimum(limits, usual)))


def rejected_if_left_out(good: Floats, problem: Problem) -> int:
    """Good parts that are rejected when each is judged by a choice made without it.

    Several levels fit the good parts a little better than they will fit new ones.
    """
    rejected = np.asarray((good >= choose(good, problem).limits).any(axis=1))
    if good.shape[1] > 1:
        in_a_tail = np.argsort(-good, axis=0)[: _tail(good)]
        for part in np.unique(in_a_tail):
            limits = choose(np.delete(good, part, axis=0), problem).limits
            rejected[part] |= (good[part] >= limits).any()
    return int(rejected.sum())


def margins(good: Floats, bad: BadParts, choice: Choice) -> tuple[Floats, Floats]:
    """For each good and bad part, how far the limits that moved could rise with it still NG."""
    pinned = choice.pinned & ~choice.pinned.all()
    good, photos = (_pin(evidence, pinned, choice.limits) for evidence in (good, bad.photos))
    return (good - choice.limits).max(axis=1), BadParts(photos, bad.starts).turn_at(choice.limits)

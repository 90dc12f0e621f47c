"""From examined parts to a recipe's new thresholds, and the rates that those can claim."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from flawspot.boxes import Floats
from flawspot.calibration.bounds import most_failures, parts_needed, upper_bound
from flawspot.calibration.parts import Part
from flawspot.calibration.tally import Provenance, Tally, refused, tally
from flawspot.calibration.thresholds import BadParts, Problem, choose, margins, rejected_if_left_out
from flawspot.inspection.ghosts import least_in_place
from flawspot.inspection.recipe import Examination, Recipe
from flawspot.inspection.recipefile import fingerprints_as_text
from flawspot.inspection.rules import CalibrationRecord, Rules
from flawspot.inspection.verdict import Check
from flawspot.runtime.model import Model

FAINTEST = 0.001  # no threshold is set below this score, nor this close to 1


@dataclass(frozen=True)
class Calibrated:
    tally: Tally
    thresholds: dict[Check, float]
    max_escape: float
    proven: bool
    parts_needed: int  # bad ones, to prove the target with no more escapes than now
    unshown: list[str]  # classes in which no bad part was caught
    # For the trade-off: how many logits looser the thresholds could be with each part still NG.
    good_margins: Floats
    bad_margins: Floats


def calibrate_parts(
    recipe: Recipe,
    parts: Sequence[Part],
    trained: Sequence[Part],
    max_escape: float,
    provenance: Provenance,
) -> Calibrated:
    """`trained` are not counted, but no bad one among them is let through."""
    checks = list(recipe.checks)
    signs = np.array([-1 if check.wants_high_scores else 1 for check in checks])
    usual = signs * logit([_usual(recipe, check) for check in checks])

    def good_rows(some: Sequence[Part]) -> Floats:
        """A good part is as bad as its worst photo."""
        rows = [np.max([_evidence(p.seen, checks) for p in s], axis=0) for s in some if s[0].good]
        return np.array(rows).reshape(-1, len(checks))

    def bad_rows(each: Sequence[Sequence[Examination]]) -> BadParts:
        rows = np.array([_evidence(photo, checks) for part in each for photo in part])
        return BadParts(rows.reshape(-1, len(checks)), np.cumsum([0, *map(len, each)])[:-1])

    bad_parts = [part for part in parts if not part[0].good and not refused(part)]
    good, bad = good_rows(parts), bad_rows([[p.on_faults for p in part] for part in bad_parts])
    must = [[photo.seen for photo in part] for part in trained if not part[0].good]
    # Where a fault is not seen at all, a false alarm may still stop its part.
    unseen = [
        [p.seen for p in part] for part in bad_parts if not all(p.on_faults.doubts for p in part)
    ]
    must += unseen if len(unseen) > most_failures(len(bad_parts), max_escape) else []
    noise = good if len(good) else good_rows(trained)
    of_studs = [place for place, check in enumerate(checks) if check.table == "expect"]
    steady = [of_studs, [place for place in of_studs if checks[place].key == "extra"]]
    problem = Problem(bad, bad_rows(must), usual, max_escape, steady if of_studs else ())
    choice = choose(noise, problem)
    good_margins, bad_margins = margins(good, bad, choice)
    scores = expit(signs * choice.limits).clip(FAINTEST, 1 - FAINTEST)
    thresholds = {
        check: round(float(score), 5) for check, score in zip(checks, scores, strict=True)
    }
    for label, rule in recipe.rules.expect.items():
        check = Check("expect", label, "in_place")
        thresholds[check] = max(thresholds[check], least_in_place(rule))

    counted = tally(parts, thresholds, provenance)
    # A part that is stopped only by a false alarm is luck, and earns nothing in the bound.
    caught = [[photo.on_faults.reasons(thresholds) for photo in part] for part in bad_parts]
    escapes = sum(not all(part) for part in caught)
    overkills = max(counted.overkill.count, rejected_if_left_out(good, problem))
    escape = counted.escape.model_copy(update={"upper": upper_bound(escapes, len(bad_parts))})
    overkill = counted.overkill.model_copy(update={"upper": upper_bound(overkills, len(good))})
    shown = {reason.label for part in caught for reasons in part for reason in reasons}
    return Calibrated(
        tally=replace(counted, escape=escape, overkill=overkill),
        thresholds=thresholds,
        max_escape=max_escape,
        proven=escape.upper <= max_escape,
        parts_needed=parts_needed(max_escape, escapes),
        unshown=sorted({check.label for check in checks} - shown),
        good_margins=good_margins,
        bad_margins=bad_margins,
    )


def with_calibration(
    rules: Rules, result: Calibrated, parts: Sequence[Part], model: Model
) -> Rules:
    fields = rules.model_dump()
    for (table, label, key), threshold in result.thresholds.items():
        fields[table][label][key] = threshold
    prints = (photo.fingerprint for part in parts for photo in part)
    fields["learnt"]["calibrated_on"] = fingerprints_as_text(prints)
    rules = Rules.model_validate(fields)
    record = CalibrationRecord(
        max_escape=result.max_escape,
        proven=result.proven,
        escape=result.tally.escape,
        overkill=result.tally.overkill,
        rules=rules.digest(),
        arithmetic=model.arithmetic(),
    )
    return rules.model_copy(update={"calibration": record})


def _usual(recipe: Recipe, check: Check) -> float:
    """A defect's comes from the model, so that an earlier calibration cannot have loosened it."""
    return (
        recipe.model.thresholds[check.label] if check.table == "defects" else recipe.checks[check]
    )


def _evidence(seen: Examination, checks: Sequence[Check]) -> Floats:
    row = np.full(len(checks), -np.inf)
    for doubt in seen.doubts:
        if not doubt.check:
            return np.full(len(checks), np.inf)
        if doubt.badness > 1.1 * FAINTEST:
            place = checks.index(doubt.check)
            row[place] = max(row[place], logit(doubt.badness))
    return row

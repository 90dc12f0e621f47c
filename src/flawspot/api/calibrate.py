"""`flawspot calibrate`."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from flawspot.api.imagefiles import Images
from flawspot.api.parts import PartsSource
from flawspot.calibration.calibrating import FAINTEST, calibrate_parts, with_calibration
from flawspot.calibration.report import write_verdict_report
from flawspot.calibration.tally import Tally
from flawspot.datasets.dataset import Format, Unlabelled
from flawspot.errors import FlawspotError
from flawspot.files import PathLike, check_output, check_report
from flawspot.inspection.ghosts import above_ghosts
from flawspot.inspection.recipe import Recipe, model_of, recipe_for
from flawspot.inspection.recipefile import read_recipe_file, refer_to, rewrite_recipe_file
from flawspot.inspection.rules import FORMAT_VERSION, DefectRule, Rules
from flawspot.runtime.model import load_model
from flawspot.wording import some

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Calibration(Tally):
    recipe: Path
    report: Path
    thresholds: dict[str, float]  # by their keys in the recipe, such as defects.dent.threshold
    max_escape: float
    proven: bool
    parts_needed: int  # bad ones, to prove `max_escape` with no more escapes than now

    def to_json(self) -> dict[str, Any]:
        own = ("thresholds", "max_escape", "proven", "parts_needed")
        return super().to_json() | {key: getattr(self, key) for key in own}


def calibrate(
    recipe: PathLike,
    parts: PathLike | None = None,
    *,
    out: PathLike,
    good: Images | None = None,
    bad: Images | None = None,
    max_escape: float = 0.01,
    model: PathLike | None = None,
    part: str | None = None,
    report: PathLike | None = None,
    images: PathLike | None = None,
    format: Format | None = None,
    unlabelled: Unlabelled | None = None,
) -> Calibration:
    """Set a recipe's thresholds to meet `max_escape` with the least overkill.

    `parts` is labelled data; or give `good` and `bad` photos. `part` is a regular expression for
    what names a physical part in a file's name. `model` moves the recipe to another model.
    The recipe is written even if the parts are too few: see `proven`.
    """
    if not 1e-6 <= max_escape < 1:
        raise FlawspotError(f"--max-escape must be a rate such as 0.01 or 1%, not {max_escape:g}")
    source, out = Path(recipe), Path(out)
    known = PartsSource(parts, good, bad, part, images, format, unlabelled)
    report = Path(report) if report else out.with_name(f"{out.stem}-calibration.html")
    rules = read_recipe_file(source).model_copy(update={"calibration": None})
    loaded = (
        _moved(source, rules, Path(model))
        if model
        else recipe_for(source, rules, model_of(source, rules))
    )
    before, inputs = source.read_bytes(), [loaded.model.path, *([Path(parts)] if parts else [])]
    check_output(out, inputs)
    check_report(report, [source, *inputs])
    if report.resolve() == out.resolve():
        raise FlawspotError(f"{report}: cannot be both the recipe and the report")

    counted, trained, provenance = known.examine(loaded, FAINTEST)
    provenance = replace(provenance, set_thresholds=0)  # earlier thresholds play no part
    for line in provenance.describe():
        log.info("%s", line)
    complete = (p for part in (*counted, *trained) for p in part if p.good and p.seen.pose)
    if model and loaded.layout and (photo := next(complete, None)):
        expect = above_ghosts(
            loaded.model.read(photo.path), loaded.model, loaded.layout, loaded.rules.expect
        )
        loaded = Recipe(loaded.rules.model_copy(update={"expect": expect}), loaded.model)
    result = calibrate_parts(loaded, counted, trained, max_escape, provenance)
    if result.unshown:
        log.warning(
            "No bad part showed a fault in %s: nothing is proven there.", some(result.unshown)
        )
    reference = refer_to(loaded.model.path, loaded.model.sha256, out)
    rules = loaded.rules.model_copy(update={"model": reference, "format_version": FORMAT_VERSION})
    rules = with_calibration(rules, result, counted, loaded.model)
    if source.read_bytes() != before:
        raise FlawspotError(f"{source}: was edited while it was being calibrated; run this again")
    rewrite_recipe_file(source, out, rules)
    final = Recipe(rules, loaded.model)
    write_verdict_report(report, out, out.read_bytes(), final, counted, result.tally, result)
    return Calibration(
        **vars(result.tally),
        recipe=out,
        report=report,
        thresholds={".".join(check): score for check, score in result.thresholds.items()},
        max_escape=max_escape,
        proven=result.proven,
        parts_needed=result.parts_needed,
    )


def _moved(path: Path, rules: Rules, model_file: Path) -> Recipe:
    """The recipe with another model, whose new classes are defects. The old model may be gone."""
    model = load_model(model_file)
    named = {*rules.defects, *rules.expect, *rules.ignore}
    new = {c: DefectRule(threshold=t) for c, t in model.thresholds.items() if c not in named}
    if new:
        log.warning("New in the model, and judged as defects: %s.", ", ".join(new))
    ignore = [label for label in rules.ignore if label in model.classes]
    changes = {"defects": rules.defects | new, "ignore": ignore}
    return recipe_for(path, rules.model_copy(update=changes), model)

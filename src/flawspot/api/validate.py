"""`flawspot validate`."""

import hashlib
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flawspot.api.imagefiles import Images
from flawspot.api.parts import PartsSource
from flawspot.calibration.tally import Tally, tally
from flawspot.datasets.dataset import Format, Unlabelled
from flawspot.files import PathLike, check_report
from flawspot.inspection.recipe import Status, load_recipe

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Validation(Tally):
    status: Status  # of the recipe's calibration
    recipe_sha256: str
    model_sha256: str

    def to_json(self) -> dict[str, Any]:
        own = ("status", "recipe_sha256", "model_sha256")
        return super().to_json() | {key: getattr(self, key) for key in own}


def validate(
    recipe: PathLike,
    parts: PathLike | None = None,
    *,
    good: Images | None = None,
    bad: Images | None = None,
    part: str | None = None,
    report: PathLike | None = None,
    images: PathLike | None = None,
    format: Format | None = None,
    unlabelled: Unlabelled | None = None,
) -> Validation:
    """Count a recipe's wrong verdicts on known parts, and change nothing. See `calibrate`."""
    path, known = Path(recipe), PartsSource(parts, good, bad, part, images, format, unlabelled)
    loaded = load_recipe(path)
    content = path.read_bytes()
    if report:
        check_report(Path(report), [path, loaded.model.path, *([Path(parts)] if parts else [])])
    counted, _, provenance = known.examine(loaded, None)
    for line in provenance.describe():
        log.log(logging.WARNING if provenance.set_thresholds else logging.INFO, "%s", line)
    counts = tally(counted, loaded.checks, provenance)
    if report:
        from flawspot.calibration.report import write_verdict_report  # Matplotlib is slow to import

        write_verdict_report(Path(report), path, content, loaded, counted, counts)
    return Validation(
        **vars(counts),
        status=loaded.status,
        recipe_sha256=hashlib.sha256(content).hexdigest(),
        model_sha256=loaded.model.sha256,
    )

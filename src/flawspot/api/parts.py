"""The `PARTS` argument: labelled data, or folders of good and of bad parts."""

import logging
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from flawspot.api.data import read_data, require_images
from flawspot.api.imagefiles import Images, find_images
from flawspot.calibration.parts import Known, Part, examine, gather
from flawspot.calibration.tally import Provenance, trace
from flawspot.datasets.dataset import Dataset, Format, Sample, Unlabelled, count_labels
from flawspot.datasets.names import part_name, part_pattern
from flawspot.errors import DataError, FlawspotError
from flawspot.evaluation.selection import select
from flawspot.files import PathLike
from flawspot.inspection.recipe import Recipe
from flawspot.runtime.manifest import TrainingRecord
from flawspot.runtime.overlap import overlapped
from flawspot.wording import count, some

log = logging.getLogger(__name__)


class Examined(NamedTuple):
    parts: list[Part]
    trained: list[Part]  # of photos that trained the model
    provenance: Provenance


@dataclass(frozen=True)
class PartsSource:
    data: PathLike | None
    good: Images | None
    bad: Images | None
    part: str | None
    images: PathLike | None
    format: Format | None
    unlabelled: Unlabelled | None

    def __post_init__(self) -> None:
        if bool(self.data) == bool(self.good or self.bad):
            raise FlawspotError("give either labelled data, or --good and --bad folders")

    def examine(self, recipe: Recipe, faintest: float | None) -> Examined:
        """With `faintest` it is for calibration, which never takes the test split.

        An unreadable photo is an error: a bound must not rest on a part that nobody looked at.
        """
        pattern = part_pattern(self.part)
        record, calibrating = recipe.model.manifest.training, bool(faintest)
        if self.data:
            dataset = self._dataset(recipe)
            taken, samples, spoilt = _choose(dataset, record, pattern, calibrating)
            fresh = [sample for sample in samples if sample.fingerprint not in spoilt]
            known = [Known(sample.path, sample) for sample in fresh or samples]
            skipped = len(samples) - len(known)
        else:
            taken, spoilt, skipped = "the good and bad folders", set(record.trained_on), 0
            known = [
                Known(file.path, good)
                for good, folders in ((True, self.good), (False, self.bad))
                for file in (find_images(folders) if folders else ())
            ]
        photos = list(overlapped(partial(examine, recipe=recipe, faintest=faintest), known))
        if calibrating and (test := set(record.kept_for_test) & {p.fingerprint for p in photos}):
            log.warning("Left for `validate`: %s of the test split.", count(len(test), "photo"))
            photos = [photo for photo in photos if photo.fingerprint not in test]
        parts, trained = list[Part](), list[Part]()
        for part in gather(photos, pattern):  # one photo that trained the model spoils its part
            (trained if any(photo.fingerprint in spoilt for photo in part) else parts).append(part)
        spoilt = {photo.fingerprint for part in trained for photo in part}
        counted = sum(photo.fingerprint not in spoilt for photo in photos)
        return Examined(parts, trained, trace(recipe, taken, len(photos) + skipped, counted, parts))

    def _dataset(self, recipe: Recipe) -> Dataset:
        assert self.data
        dataset = read_data(self.data, self.images, self.format, self.unlabelled)
        require_images(dataset)
        labelled = count_labels(dataset.samples)
        if absent := [label for label in recipe.rules.expect if not labelled[label]]:
            raise DataError(
                f"{Path(self.data)}: no image has a label '{absent[0]}', so its labels cannot say "
                "which parts are complete; sort the photos into --good and --bad folders"
            )
        if unknown := [label for label in labelled if label not in recipe.model.classes]:
            log.warning("The model has no class %s; parts with it count as bad.", some(unknown))
        return dataset


def _choose(
    dataset: Dataset, record: TrainingRecord, pattern: re.Pattern[str] | None, calibrating: bool
) -> tuple[str, list[Sample], set[str]]:
    """What is taken, in words; its images; and the pictures of parts that trained the model."""
    if calibrating:
        tested = {*record.kept_for_test, *(s.fingerprint for s in dataset.split("test"))}
        taken = "all but the test split" if tested else "all the data"
        if not (samples := [s for s in dataset.samples if s.fingerprint not in tested]):
            raise DataError(f"{dataset.source}: has only test images, which are for `validate`")
    else:
        samples, selection = select(dataset, record, None)
        taken = selection.taken
    spoilt = set(record.trained_on)
    if pattern:
        names = {part_name(s.path, pattern) for s in dataset.samples if s.fingerprint in spoilt}
        spoilt |= {s.fingerprint for s in samples if part_name(s.path, pattern) in names}
    return taken, samples, spoilt

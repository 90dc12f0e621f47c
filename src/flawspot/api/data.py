"""The `DATA` argument: reading it, and telling the user what was and was not read."""

import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path

from flawspot.datasets.checks import survey
from flawspot.datasets.dataset import Dataset, Format, Kind, Unlabelled
from flawspot.datasets.discovery import FORMAT_NAMES
from flawspot.datasets.loading import load_dataset
from flawspot.errors import DataError, FlawspotError
from flawspot.files import PathLike
from flawspot.wording import count

log = logging.getLogger(__name__)

_SHOWN_OF_A_KIND = 3


def read_data(
    data: PathLike,
    images: PathLike | None,
    format: Format | None,
    unlabelled: Unlabelled | None,
    thorough: bool = False,
) -> Dataset:
    if format not in (None, *FORMAT_NAMES):
        raise FlawspotError(f"format must be one of {', '.join(FORMAT_NAMES)}, not '{format}'")
    if unlabelled not in (None, "good", "skip"):
        raise FlawspotError(f"unlabelled must be 'good' or 'skip', not '{unlabelled}'")
    dataset = load_dataset(Path(data), Path(images) if images else None, format, unlabelled)
    if dataset.unlabelled_good:
        log.warning(
            "Taken as good parts: %s with no label file. If they are just not labelled yet, "
            "leave them out with --unlabelled skip.",
            count(dataset.unlabelled_good, "image"),
        )
    if dataset.unlabelled_skipped:
        log.warning(
            "Left out: %s with no label file or entry. If they are good parts, "
            "take them in with --unlabelled good.",
            count(dataset.unlabelled_skipped, "image"),
        )
    return replace(dataset, problems=(*dataset.problems, *survey(dataset, thorough)))


def require_images(dataset: Dataset) -> None:
    """Name what `check` would, in short, and stop if no image is left."""
    problems = dataset.shown_problems()
    if not dataset.samples:
        cause = (
            f"; the first of {count(len(problems), 'problem')}: {problems[0]}" if problems else ""
        )
        raise DataError(f"{dataset.source}: holds no usable labelled image{cause}")
    seen, unsaid = Counter[Kind](), []
    for problem in problems:
        seen[problem.kind] += 1
        if seen[problem.kind] <= _SHOWN_OF_A_KIND:
            log.warning("%s", problem)
        else:
            unsaid.append(problem)
    if unsaid:
        log.warning(
            "Not shown: %s, of which %d cost an image or its labels. `flawspot check` lists all.",
            count(len(unsaid), "more problem"),
            sum(problem.left_out for problem in unsaid),
        )

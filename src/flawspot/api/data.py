"""The `DATA` argument: reading it, and telling the user what was and was not read."""

import logging
from pathlib import Path

from flawspot.datasets.dataset import Dataset, Format, Unlabelled
from flawspot.datasets.discovery import FORMAT_NAMES
from flawspot.datasets.loading import load_dataset
from flawspot.errors import DataError, FlawspotError
from flawspot.files import PathLike
from flawspot.wording import count

log = logging.getLogger(__name__)

_PROBLEMS_SHOWN = 5


def read_data(
    data: PathLike, images: PathLike | None, format: Format | None, unlabelled: Unlabelled | None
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
    return dataset


def require_images(dataset: Dataset) -> None:
    """Name what had to be left out, and stop if that was everything."""
    lost = [problem for problem in dataset.problems if problem.left_out]
    if not dataset.samples:
        cause = f"; the first of {count(len(lost), 'problem')}: {lost[0]}" if lost else ""
        raise DataError(f"{dataset.source}: holds no usable labelled image{cause}")
    for problem in lost[:_PROBLEMS_SHOWN]:
        log.warning("%s", problem)
    if len(lost) > _PROBLEMS_SHOWN:
        log.warning(
            "%d more were left out; `flawspot check` lists all.", len(lost) - _PROBLEMS_SHOWN
        )

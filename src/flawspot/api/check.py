"""`flawspot check`."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from flawspot.api.data import read_data
from flawspot.datasets.dataset import Dataset, Format, Problem, Sample, Unlabelled, count_labels
from flawspot.files import PathLike


@dataclass(frozen=True)
class DataCheck:
    format: Format
    images: int
    boxes: int
    classes: dict[str, int]  # boxes of each
    splits: dict[str, int]  # images in each of the data's own
    good: int  # images without boxes
    unlabelled_good: int  # those of them that have no label file
    unlabelled_skipped: int
    problems: tuple[Problem, ...]

    def to_json(self) -> dict[str, Any]:
        problems = [{**vars(problem), "file": str(problem.file)} for problem in self.problems]
        return {**vars(self), "problems": problems}


def check(
    data: PathLike,
    *,
    images: PathLike | None = None,
    format: Format | None = None,
    unlabelled: Unlabelled | None = None,
) -> DataCheck:
    """Read labelled data as `train` would, and say what is in it and what is wrong with it."""
    dataset = read_data(data, images, format, unlabelled)
    counts = count_labels(dataset.samples)
    return DataCheck(
        format=dataset.format,
        images=len(dataset.samples),
        boxes=counts.total(),
        classes={name: counts[name] for name in dataset.classes},
        splits=dict(Counter(sample.split for sample in dataset.samples if sample.split).items()),
        good=sum(not sample.labels for sample in dataset.samples),
        unlabelled_good=dataset.unlabelled_good,
        unlabelled_skipped=dataset.unlabelled_skipped,
        problems=(*dataset.problems, *_copies(dataset)),
    )


def _copies(dataset: Dataset) -> Iterator[Problem]:
    first: dict[str, Sample] = {}
    for sample in dataset.samples:
        if (original := first.setdefault(sample.fingerprint, sample)) is not sample:
            yield Problem(sample.path, f"the same picture as {original.path}")

"""`flawspot check`."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from flawspot.api.data import read_data
from flawspot.datasets.checks import divided_parts
from flawspot.datasets.dataset import Format, Problem, Unlabelled, count_labels
from flawspot.datasets.names import part_pattern
from flawspot.files import PathLike, check_report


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
        return {**vars(self), "problems": [problem.to_json() for problem in self.problems]}


def check(
    data: PathLike,
    *,
    report: PathLike | None = None,
    part: str | None = None,
    images: PathLike | None = None,
    format: Format | None = None,
    unlabelled: Unlabelled | None = None,
) -> DataCheck:
    """Read labelled data as `train` would, and say what is in it and what is wrong with it.

    With `report`, write an HTML page with the labels drawn on the pictures. `part` is a regular
    expression that finds a physical part in a file's name; a part in two splits is then a problem.
    """
    pattern = part_pattern(part)
    if report:
        check_report(Path(report), [Path(data)])
    dataset = read_data(data, images, format, unlabelled, thorough=True)
    if pattern:
        dataset = replace(dataset, problems=(*dataset.problems, *divided_parts(dataset, pattern)))
    if report:
        from flawspot.evaluation.data_report import write_data_report

        write_data_report(Path(report), dataset)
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
        problems=dataset.shown_problems(),
    )

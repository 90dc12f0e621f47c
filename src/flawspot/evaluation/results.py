"""Another detector's output, read from a COCO results file."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PureWindowsPath
from typing import Annotated

import numpy as np
from pydantic import BaseModel, FailFast, Field, TypeAdapter, ValidationError

from flawspot.datasets.dataset import Dataset, Sample
from flawspot.datasets.documents import naming, read_json
from flawspot.datasets.formats.coco import without_bulk
from flawspot.detections import Detections
from flawspot.errors import DataError, describe_invalid
from flawspot.wording import count, some

log = logging.getLogger(__name__)

_Number = Annotated[float, Field(ge=-1e12, le=1e12)]  # so that sums and products stay finite
_Side = Annotated[_Number, Field(ge=0)]


class Result(BaseModel):
    image_id: int | str
    category_id: int | str
    bbox: tuple[_Number, _Number, _Side, _Side]
    score: _Number  # DPM's are not from 0 to 1
    file_name: str | None = None


def read_results(path: Path) -> list[Result]:
    with naming(path):
        document = read_json(path, object_hook=without_bulk)
    try:
        return TypeAdapter[list[Result]](Annotated[list[Result], FailFast()]).validate_python(
            document
        )
    except ValidationError as error:
        raise DataError(f"{path}: not a COCO results file: {describe_invalid(error)}") from error


def detections_by_image(
    path: Path, results: Sequence[Result], dataset: Dataset, samples: Sequence[Sample], chosen: bool
) -> list[Detections]:
    """One for each of `samples`. Results for the data's other images are passed over.

    `chosen` says that the user named the split.
    """
    scored, others = _by_name(samples), _by_name(dataset.samples)
    name_of = _Categories(path, results, dataset)
    rows: dict[Sample, list[tuple[float, ...]]] = defaultdict(list)
    elsewhere = 0
    lowest, highest = (end((r.score for r in results), default=0) for end in (min, max))
    if stretched := lowest < 0 or highest > 1:
        log.info("Scores from %g to %g are mapped to 0 to 1; that changes no AP.", lowest, highest)
    for result in results:
        name = PureWindowsPath(result.file_name).name if result.file_name else str(result.image_id)
        matches = scored.get(name, [])
        if len(matches) > 1:
            raise DataError(f"{path}: image {name} could be {some([s.path for s in matches])}")
        if matches:
            x, y, width, height = result.bbox
            score = (result.score - lowest) / (highest - lowest or 1) if stretched else result.score
            class_id = dataset.classes.index(name_of(str(result.category_id), matches[0]))
            rows[matches[0]].append((x, y, x + width, y + height, score, class_id))
        elif name in others:
            elsewhere += 1
        else:
            raise DataError(f"{path}: image {name} is not among the images of {dataset.source}")
    if elsewhere and not rows:
        raise DataError(f"{path}: has results only for another split; choose it with --split")
    if elsewhere:
        log.warning("Passed over: %s for images of another split.", count(elsewhere, "result"))
    if not chosen and rows and (other := _same_ids(rows, dataset, samples)):
        raise DataError(f"{path}: its image ids fit the {other} split too; choose one with --split")
    if without := len(samples) - len(rows):
        message = "Without any result, so that their labels count as missed: %d of %s."
        log.warning(message, without, count(len(samples), "image"))
    return [_detections(rows[sample], dataset.classes) for sample in samples]


def _same_ids(rows: Iterable[Sample], dataset: Dataset, samples: Sequence[Sample]) -> str | None:
    """Another held-out split that has all these ids, as where each COCO file counts from 0."""
    ids = {sample.coco.image for sample in rows if sample.coco}
    for split in {"val", "test"} - {sample.split for sample in samples}:
        if ids and ids <= {s.coco.image for s in dataset.samples if s.split == split and s.coco}:
            return split
    return None


def _by_name(samples: Sequence[Sample]) -> dict[str, list[Sample]]:
    """An image goes by its name, its stem, and its COCO id or else the number in its stem."""
    named = defaultdict(list)
    for sample in samples:
        stem = sample.path.stem
        names = {sample.path.name}
        if sample.coco:  # a stem such as 7 must not be taken for the id 7
            names |= {sample.coco.image} | (set() if stem.isdecimal() else {stem})
        else:
            names |= {stem, str(int(stem)) if stem.isdecimal() else stem}
        for name in names:
            named[name].append(sample)
    return named


class _Categories:
    """A category is a COCO id, a class's name, or else its place, counted from 0 or from 1."""

    def __init__(self, path: Path, results: Sequence[Result], dataset: Dataset) -> None:
        self._path, classes = path, dataset.classes
        self._names = {name: name for name in classes}
        numbers = {r.category_id for r in results if isinstance(r.category_id, int)}
        if dataset.format == "coco" or not numbers:
            return
        if (0 in numbers) == (len(classes) in numbers):
            raise DataError(
                f"{path}: its category ids could count from 0 or from 1, and {dataset.source} "
                "is not COCO data, which would say; write class names in their place"
            )
        places = {str(place): name for place, name in enumerate(classes, 0 not in numbers)}
        log.info("Category ids: %s.", ", ".join(f"{k} is {v}" for k, v in places.items()))
        self._names |= places

    def __call__(self, category: str, sample: Sample) -> str:
        own = sample.coco.categories if sample.coco else {}
        if name := own.get(category) or self._names.get(category):
            return name
        raise DataError(f"{self._path}: category {category} is not among the data's classes")


def _detections(rows: list[tuple[float, ...]], classes: tuple[str, ...]) -> Detections:
    table = np.array(sorted(rows, key=lambda row: -row[4])).reshape(-1, 6)
    return Detections(table[:, :4], table[:, 4], table[:, 5].astype(np.intp), classes)

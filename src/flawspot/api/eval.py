"""`flawspot eval`."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from flawspot.api.data import read_data, require_images
from flawspot.boxes import Floats
from flawspot.datasets.dataset import Format, Sample, Unlabelled, count_labels
from flawspot.errors import DataError
from flawspot.evaluation.matching import ScoredImage, score_image
from flawspot.evaluation.metrics import MIN_SCORE, Metrics, measure
from flawspot.evaluation.results import detections_by_image, read_results
from flawspot.evaluation.selection import Selection, SplitChoice, select
from flawspot.evaluation.stress import CONDITIONS
from flawspot.evaluation.thresholds import ANY_SCORES, choose_thresholds
from flawspot.files import PathLike, check_report
from flawspot.images import ImageSource
from flawspot.runtime.model import Model, load_model
from flawspot.runtime.overlap import THREADS, overlapped
from flawspot.wording import some

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation(Metrics):
    scored: Selection
    stress: dict[str, Metrics]  # by condition; empty unless asked for

    def to_json(self) -> dict[str, Any]:
        stress = {name: metrics.to_json() for name, metrics in self.stress.items()}
        return {**super().to_json(), **vars(self.scored), **({"stress": stress} if stress else {})}


def eval(
    model: PathLike,
    data: PathLike,
    *,
    report: PathLike | None = None,
    split: SplitChoice | None = None,
    stress: bool = False,
    images: PathLike | None = None,
    format: Format | None = None,
    unlabelled: Unlabelled | None = None,
) -> Evaluation:
    """Score a model, or any detector's COCO results in a `.json` file, on labelled data.

    With `report`, write an HTML page about it. With `stress`, also score the images dimmed,
    backlit, with glare, blurred and noisy.
    """
    path = Path(model)
    if report:
        check_report(Path(report), [path, Path(data)])
    loaded = (
        None
        if path.suffix.lower() == ".json"
        else load_model(path, threads=1 if stress else THREADS)
    )
    if stress and not loaded:
        raise DataError(f"{path}: --stress needs a model, to run it on changed images")
    results = [] if loaded else read_results(path)
    dataset = read_data(data, images, format, unlabelled)
    require_images(dataset)
    samples, selection = select(dataset, loaded.manifest.training if loaded else None, split)
    log.log(logging.WARNING if selection.trained_on else logging.INFO, "%s", selection.describe())
    if loaded:
        classes = _classes(loaded, samples, dataset.source)
        thresholds = np.array([loaded.thresholds.get(name, 1) for name in classes], np.float32)
        scored = list(overlapped(partial(_score, loaded, classes), samples))
    else:
        classes, found = (
            dataset.classes,
            detections_by_image(path, results, dataset, samples, bool(split)),
        )
        scored = [score_image(s, f, classes) for s, f in zip(samples, found, strict=True)]
        thresholds = choose_thresholds(scored, len(classes), ANY_SCORES)
    metrics = measure(scored, classes, thresholds)
    stressed = _stressed(loaded, samples, classes, thresholds) if loaded and stress else {}
    if report:
        from flawspot.evaluation.report import write_report  # Matplotlib is slow to import

        write_report(
            Path(report),
            path.name,
            loaded,
            dataset.source,
            selection,
            scored,
            metrics,
            thresholds,
            stressed,
        )
    return Evaluation(**vars(metrics), scored=selection, stress=stressed)


def _score(model: Model, classes: Sequence[str], sample: Sample, image: ImageSource) -> ScoredImage:
    pixels = model.read(image, str(sample.path))
    return score_image(sample, model.detect(pixels, MIN_SCORE), classes)


def _stressed(
    model: Model, samples: Sequence[Sample], classes: Sequence[str], thresholds: Floats
) -> dict[str, Metrics]:
    scored = defaultdict(list)
    for sample in samples:
        pixels, random = model.read(sample.path), np.random.default_rng(int(sample.fingerprint, 16))
        for name, spoil in CONDITIONS.items():
            scored[name].append(_score(model, classes, sample, spoil(pixels, random)))
    return {name: measure(images, classes, thresholds) for name, images in scored.items()}


def _classes(model: Model, samples: Sequence[Sample], data: Path) -> tuple[str, ...]:
    """The model's, then any that only the labels have."""
    labelled = count_labels(samples)
    if unknown := [name for name in labelled if name not in model.classes]:
        if len(unknown) == len(labelled):
            raise DataError(
                f"{data}: none of its classes ({some(unknown)}) is among "
                f"the model's ({some(model.classes)})"
            )
        log.warning("The model has no class %s, so those labels count as missed.", some(unknown))
    return (*model.classes, *unknown)

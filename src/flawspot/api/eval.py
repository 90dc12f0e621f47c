"""`flawspot eval`."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from flawspot.api.data import read_data, require_images
from flawspot.datasets.dataset import Format, Unlabelled, count_labels
from flawspot.errors import DataError
from flawspot.evaluation.matching import score_image
from flawspot.evaluation.metrics import MIN_SCORE, Metrics, measure
from flawspot.evaluation.selection import Selection, SplitChoice, select
from flawspot.files import PathLike, check_output, write_atomically
from flawspot.runtime.model import load_model
from flawspot.wording import some

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation(Metrics):
    scored: Selection

    def to_json(self) -> dict[str, Any]:
        return {**super().to_json(), **vars(self.scored)}


def eval(
    model: PathLike,
    data: PathLike,
    *,
    report: PathLike | None = None,
    split: SplitChoice | None = None,
    images: PathLike | None = None,
    format: Format | None = None,
    unlabelled: Unlabelled | None = None,
) -> Evaluation:
    """Score a model on labelled data, and with `report` write an HTML page about it."""
    if report:
        check_output(Path(report), [Path(model), Path(data)])
    loaded = load_model(model)
    dataset = read_data(data, images, format, unlabelled)
    require_images(dataset)
    samples, selection = select(dataset, loaded.manifest.training, split)

    labelled = count_labels(samples)
    if unknown := [name for name in labelled if name not in loaded.classes]:
        if len(unknown) == len(labelled):
            raise DataError(
                f"{data}: none of its classes ({some(unknown)}) is among "
                f"the model's ({some(loaded.classes)})"
            )
        log.warning("The model has no class %s, so those labels count as missed.", some(unknown))
    classes = (*loaded.classes, *unknown)
    thresholds = np.array([loaded.thresholds.get(name, 1) for name in classes], np.float32)
    log.log(logging.WARNING if selection.trained_on else logging.INFO, "%s", selection.describe())
    scored = [score_image(s, loaded.detect(s.path, MIN_SCORE), classes) for s in samples]
    metrics = measure(scored, classes, thresholds)
    if report:
        from flawspot.evaluation.report import render_report  # Matplotlib is slow to import

        page = render_report(loaded, dataset.source, selection, scored, metrics, thresholds)
        write_atomically(Path(report), page.encode(errors="replace"))
    return Evaluation(**vars(metrics), scored=selection)

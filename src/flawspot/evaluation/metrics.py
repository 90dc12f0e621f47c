"""Average precision, and precision and recall at the thresholds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from flawspot.boxes import Floats, Ints
from flawspot.evaluation.matching import IGNORED, UNMATCHED, ScoredImage

MIN_SCORE = 0.005  # AP needs faint detections too
RECALL_LEVELS = np.linspace(0, 1, 101)
_COCO_MOST = 100  # detections of one class in one image that count towards AP


@dataclass(frozen=True, eq=False)
class Ranking:
    """One class's detections over all images, the highest score first."""

    scores: Floats
    matches: Ints  # (IoU levels, detections)
    counted: np.typing.NDArray[np.bool_]  # within COCO's limit for its image
    labels: int

    def precision_curves(self) -> Floats:
        """(IoU levels, recall levels): the best precision at that recall or more."""
        curves = np.zeros((len(self.matches), len(RECALL_LEVELS)))
        for curve, matches in zip(curves, self.matches[:, self.counted], strict=True):
            hits = np.cumsum(matches[matches != IGNORED] >= 0)
            precision = np.append(hits / np.arange(1, len(hits) + 1), 0)
            envelope = np.maximum.accumulate(precision[::-1])[::-1]
            curve[:] = envelope[np.searchsorted(hits / max(self.labels, 1), RECALL_LEVELS)]
        return curves

    def counts(self, thresholds: Floats) -> tuple[Ints, Ints]:
        """Hits and false alarms at IoU 0.5, for each threshold."""
        shown = np.searchsorted(-self.scores, -thresholds.astype(self.scores.dtype), side="right")
        hits = np.append(0, np.cumsum(self.matches[0] >= 0))
        false_alarms = np.append(0, np.cumsum(self.matches[0] == UNMATCHED))
        return hits[shown], false_alarms[shown]


@dataclass(frozen=True)
class ClassMetrics:
    """`ap50`, `ap`, `recall` and `f1` are None for a class with no label among the images."""

    ap50: float | None
    ap: float | None
    precision: float
    recall: float | None
    f1: float | None
    threshold: float
    labels: int
    found: int
    false_alarms: int
    curve: tuple[float, ...] = field(repr=False)  # precision at RECALL_LEVELS and IoU 0.5


@dataclass(frozen=True)
class Rate:
    count: int
    of: int


@dataclass(frozen=True)
class Metrics:
    ap50: float | None  # None when no image has a label
    ap: float | None
    classes: dict[str, ClassMetrics]
    good_flagged: Rate  # images without labels in which something was detected
    bad_passed: Rate  # images with labels in which nothing was

    def to_json(self) -> dict[str, Any]:
        return {
            "ap50": self.ap50,
            "ap": self.ap,
            "classes": {
                name: {key: value for key, value in vars(row).items() if key != "curve"}
                for name, row in self.classes.items()
            },
            "good_flagged": vars(self.good_flagged),
            "bad_passed": vars(self.bad_passed),
        }


def rank(images: Sequence[ScoredImage], class_id: int) -> Ranking:
    scores, matches, counted, labels = [], [], [], 0
    for image in images:
        mine = np.flatnonzero(image.found.class_ids == class_id)
        here = int(((image.truth_ids == class_id) & ~image.sample.crowd).sum())
        scores.append(image.found.scores[mine])
        matches.append(image.matches[:, mine])
        # The limit is lifted where it would put some labels out of any detector's reach.
        counted.append((np.arange(len(mine)) < _COCO_MOST) | (here > _COCO_MOST))
        labels += here
    order = np.argsort(-np.concatenate(scores), kind="stable")
    return Ranking(
        np.concatenate(scores)[order],
        np.hstack(matches)[:, order],
        np.concatenate(counted)[order],
        labels,
    )


def measure(images: Sequence[ScoredImage], classes: Sequence[str], thresholds: Floats) -> Metrics:
    rows = {
        name: _measure_class(rank(images, class_id), float(thresholds[class_id]))
        for class_id, name in enumerate(classes)
    }
    good = [image.shown(thresholds).any() for image in images if not image.sample.labels]
    bad = [not image.shown(thresholds).any() for image in images if image.sample.labels]
    return Metrics(
        ap50=_mean([row.ap50 for row in rows.values()]),
        ap=_mean([row.ap for row in rows.values()]),
        classes=rows,
        good_flagged=Rate(int(sum(good)), len(good)),
        bad_passed=Rate(int(sum(bad)), len(bad)),
    )


def _measure_class(ranking: Ranking, threshold: float) -> ClassMetrics:
    curves, labels = ranking.precision_curves(), ranking.labels
    hits, false_alarms = (int(count[0]) for count in ranking.counts(np.array([threshold])))
    return ClassMetrics(
        ap50=float(curves[0].mean()) if labels else None,
        ap=float(curves.mean()) if labels else None,
        precision=hits / max(hits + false_alarms, 1),
        recall=hits / labels if labels else None,
        f1=2 * hits / (hits + false_alarms + labels) if labels else None,
        threshold=round(threshold, 6),
        labels=labels,
        found=hits,
        false_alarms=false_alarms,
        curve=tuple(curves[0].tolist()),
    )


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None

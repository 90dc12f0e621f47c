"""Default score thresholds, chosen from validation results to favour catching defects."""

from collections.abc import Sequence

import numpy as np

from flawspot.boxes import Floats
from flawspot.evaluation.matching import ScoredImage
from flawspot.evaluation.metrics import Ranking, rank

_CANDIDATES = np.arange(5, 51) / 100  # no class ever needs more than even odds to be reported
UNMEASURED = 0.25  # for a class that validation says too little about
_ENOUGH_LABELS = 20
_BETA = 2  # F2: a miss weighs four times as much as a false alarm


def choose_thresholds(images: Sequence[ScoredImage], class_count: int) -> Floats:
    """A class with few labels takes the threshold of all classes together, if that is lower."""
    rankings = [rank(images, class_id) for class_id in range(class_count)]
    common = _best(rankings)
    if sum(ranking.labels for ranking in rankings) < _ENOUGH_LABELS:
        common = min(common, UNMEASURED)
    chosen = [
        _best([r]) if r.labels >= _ENOUGH_LABELS else min(_best([r]), common) for r in rankings
    ]
    return np.array(chosen, np.float32)


def _best(rankings: Sequence[Ranking]) -> float:
    labels = sum(ranking.labels for ranking in rankings)
    if not labels:
        return UNMEASURED
    hits, false_alarms = np.sum([ranking.counts(_CANDIDATES) for ranking in rankings], axis=0)
    if not hits.any():
        return float(_CANDIDATES[0])
    quality = (1 + _BETA**2) * hits / (_BETA**2 * labels + hits + false_alarms)
    # The middle of the good range, not its peak: the peak sits against one faint defect.
    good = _CANDIDATES[quality >= quality.max() - 0.005]
    return float(good[(len(good) - 1) // 2])

"""What a detector gets wrong at its thresholds: confusions, misses and false alarms."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from flawspot.boxes import Floats, Ints, iou
from flawspot.evaluation.matching import ScoredImage


class Mistake(NamedTuple):
    image: ScoredImage
    box: Floats
    label: str
    score: float  # for a miss: the best score of any detection that touches it


def confusion(images: Sequence[ScoredImage], thresholds: Floats) -> Ints:
    """Rows are labels and columns are detections; the last of each stands for nothing."""
    nothing = len(thresholds)
    counts = np.zeros((nothing + 1, nothing + 1), int)
    for image in images:
        hits = image.found.class_ids[image.shown(thresholds) & (image.matches[0] >= 0)]
        np.add.at(counts, (hits, hits), 1)
        missed, alarms = image.misses(thresholds), image.false_alarms(thresholds)
        rows = image.truth_ids[missed]
        unclaimed = np.ones(len(missed), bool)
        overlaps = iou(image.found.boxes[alarms], image.sample.boxes[missed])
        for column, overlap in zip(image.found.class_ids[alarms], overlaps, strict=True):
            offers = overlap * unclaimed
            if offers.max(initial=0) >= 0.5:  # found, under another class's name
                unclaimed[offers.argmax()] = False
                counts[rows[offers.argmax()], column] += 1
            else:
                counts[nothing, column] += 1
        np.add.at(counts[:, nothing], rows[unclaimed], 1)
    return counts


def misses(images: Sequence[ScoredImage], thresholds: Floats) -> list[Mistake]:
    """The least noticed first: those are the ones that let a bad part through."""
    found = []
    for image in images:
        for index in image.misses(thresholds):
            box = image.sample.boxes[index]
            touching = iou(box[None], image.found.boxes)[0] > 0.1
            score = float(image.found.scores[touching].max(initial=0))
            found.append(Mistake(image, box, image.sample.labels[index], score))
    return sorted(found, key=lambda mistake: mistake.score)


def false_alarms(images: Sequence[ScoredImage], thresholds: Floats) -> list[Mistake]:
    """The most confident first."""
    found = [
        Mistake(image, np.array(detection.box), detection.label, detection.score)
        for image in images
        for detection in image.found.select(image.false_alarms(thresholds))
    ]
    return sorted(found, key=lambda mistake: -mistake.score)

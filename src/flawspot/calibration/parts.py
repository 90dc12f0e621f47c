"""Photos of parts whose truth is known, examined, and gathered by physical part."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from flawspot.boxes import Floats, iou, pairs
from flawspot.datasets.dataset import Sample
from flawspot.datasets.names import part_name
from flawspot.detections import Detections
from flawspot.errors import DataError, PoseError
from flawspot.images import ImageSource, Pixels, as_grey
from flawspot.inspection.defects import defect_doubts
from flawspot.inspection.recipe import Examination, Recipe
from flawspot.inspection.verdict import Check, Doubt, Inspection, Reason
from flawspot.runtime.geometry import resize

_SKETCH_SIDE, _SAME_SKETCH = 96, 5  # pixels, and grey levels
_MOST_FAINT = 5  # doubts on one check, for the report to draw. The worst alone decides a verdict


class Known(NamedTuple):
    """A photo with its labels, or with only the word that it is good or bad."""

    path: Path
    truth: Sample | bool  # True: good


@dataclass(frozen=True, eq=False)
class Photo:
    path: Path
    fingerprint: str
    good: bool
    seen: Examination
    on_faults: Examination  # without any doubt that the labels show to be a false alarm
    sketch: Pixels

    def judged(self, thresholds: dict[Check, float]) -> Inspection:
        return Inspection(str(self.path), self.seen.reasons(thresholds), self.seen.pose)


Part = list[Photo]  # all good or all bad


def examine(known: Known, image: ImageSource, recipe: Recipe, faintest: float | None) -> Photo:
    pixels, fingerprint = recipe.model.read_with_fingerprint(image, str(known.path))
    whole = recipe.examine(pixels, str(known.path), faintest)
    on_faults = seen = thinned(whole, recipe.checks)
    if isinstance(good := known.truth, Sample):
        faults = _labelled_faults(good, recipe, whole)
        good = not faults
        on_faults = thinned(Examination(_real(whole.doubts, faults)), recipe.checks)
    sketch = cv2.blur(as_grey(resize(pixels, (_SKETCH_SIDE, _SKETCH_SIDE))), (2, 2))
    return Photo(known.path, fingerprint, good, seen, on_faults, np.asarray(sketch))


def thinned(seen: Examination, thresholds: Mapping[Check, float]) -> Examination:
    """The same verdict at any thresholds, and the same reasons at these, in far less memory."""
    kept, counts = set(), Counter[Check | None]()
    for place, doubt in sorted(enumerate(seen.doubts), key=lambda pair: -pair[1].badness):
        counts[doubt.check] += 1
        if counts[doubt.check] <= _MOST_FAINT or doubt.stands(thresholds):
            kept.add(place)
    return seen._replace(doubts=[seen.doubts[place] for place in sorted(kept)])


def _labelled_faults(sample: Sample, recipe: Recipe, seen: Examination) -> list[Reason]:
    """What the recipe's rules make of the labels themselves."""
    rules, classes = recipe.rules, tuple(dict.fromkeys([*recipe.model.classes, *sample.labels]))
    labels = Detections(
        sample.boxes, np.ones(len(sample.boxes)), sample.class_ids(classes), classes
    )
    doubts = list(defect_doubts(labels, rules, seen.pose))
    unknown = [label for label in labels if label.label not in recipe.model.classes]
    faults = [Reason.for_detection("defect", label) for label in unknown]
    try:
        doubts += recipe.match_studs(labels, (sample.width, sample.height))[1]
    except PoseError:  # too few labels to place, so only their number can tell
        for label in rules.expect:
            mine = [stud for stud in rules.studs if stud.label == label]
            if not sum(not s.optional for s in mine) <= sample.labels.count(label) <= len(mine):
                faults.append(Reason("missing", "too few or too many labels", label))
    # A label is drawn too loosely to say that its stud is misplaced.
    return faults + [r for r in Examination(doubts).reasons(recipe.checks) if r.kind != "misplaced"]


def _real(doubts: Sequence[Doubt], faults: Sequence[Reason]) -> list[Doubt]:
    boxes = np.array([fault.box for fault in faults if fault.box]).reshape(-1, 4)
    own = np.array([doubt.reason.box or (0, 0, 0, 0) for doubt in doubts], float).reshape(-1, 4)
    touching, names = set(pairs(own, boxes, 0)[0].tolist()), {f.name for f in faults if f.name}

    def is_real(place: int, reason: Reason) -> bool:
        unplaced = reason.kind != "defect" and len(boxes) < len(faults)
        return not reason.box or unplaced or reason.name in names or place in touching

    return [doubt for place, doubt in enumerate(doubts) if is_real(place, doubt.reason)]


def gather(photos: Sequence[Photo], pattern: re.Pattern[str] | None) -> list[Part]:
    """One part for each name that `pattern` finds or, without one, for each distinct picture."""
    first: dict[str, Photo] = {}
    for photo in photos:
        if (twin := first.setdefault(photo.fingerprint, photo)).good != photo.good:
            raise DataError(
                f"{photo.path}: is the same picture as {twin.path}, but only one is good"
            )
    parts: list[Part] = []
    for good in (True, False):
        mine = [photo for photo in first.values() if photo.good == good]
        parts += _by_name(mine, pattern) if pattern else _by_look(mine)
    return parts


def _by_name(photos: Iterable[Photo], pattern: re.Pattern[str]) -> list[Part]:
    parts = defaultdict(list)
    for photo in photos:
        parts[part_name(photo.path, pattern)].append(photo)
    return list(parts.values())


def _by_look(photos: Sequence[Photo]) -> list[Part]:
    """A part that was photographed again without being moved, or a photo that was saved again."""
    parts: list[Part] = []
    coarse = np.zeros((len(photos), 64), np.int16)
    for photo in photos:
        coarse[len(parts)] = own = cv2.resize(
            photo.sketch, (8, 8), interpolation=cv2.INTER_AREA
        ).ravel()
        close = np.flatnonzero(np.abs(coarse[: len(parts)] - own).max(axis=1) <= _SAME_SKETCH)
        if part := next((parts[i] for i in close if _same(parts[i][0], photo)), None):
            part.append(photo)
        else:
            parts.append([photo])
    return parts


def _same(a: Photo, b: Photo) -> bool:
    if cv2.norm(a.sketch, b.sketch, cv2.NORM_INF) > _SAME_SKETCH:
        return False
    # A fault may be too small for a sketch, so bad parts must also be doubted in the same place.
    first, second = (_plainest(photo) for photo in (a, b))
    return a.good or bool(len(first) and len(second) and iou(first, second).any())


def _plainest(photo: Photo) -> Floats:
    doubts = [doubt for doubt in photo.on_faults.doubts if doubt.reason.box]
    doubts.sort(key=lambda doubt: -doubt.badness)
    return np.array([doubt.reason.box for doubt in doubts[:1]], float)

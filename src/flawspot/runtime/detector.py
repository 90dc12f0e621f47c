"""The one path from pixels to detections: resize, tile, run, merge."""

from dataclasses import dataclass

import numpy as np

from flawspot.boxes import Floats, Ints, centres, clip
from flawspot.detections import Detections
from flawspot.errors import ModelError
from flawspot.images import Pixels, as_rgb
from flawspot.runtime.backends import Backend
from flawspot.runtime.geometry import Preprocessing, Span, resize, tiles
from flawspot.runtime.joining import PIECE_SCORE, join_pieces
from flawspot.runtime.merging import SUPPORT, suppress, vote

_LEAST_SCORE = 1e-6
_FAINT, _MOST_FAINT = 0.025, 500  # below half of any threshold that training chooses
_MOST_AT_FIXED_SIZE = 1000  # a steep focal loss leaves every anchor well above faint


@dataclass(frozen=True)
class Detector:
    backend: Backend
    classes: tuple[str, ...]
    preprocessing: Preprocessing
    nms_iou: float

    def __call__(self, pixels: Pixels, min_scores: Floats | float) -> Detections:
        """`min_scores` is one number, or one for each class. It only filters: no box moves."""
        height, width = pixels.shape[:2]
        size = self.preprocessing.input_size(width, height)
        thresholds = np.full(len(self.classes), min_scores, np.float32)
        may_join = max(size) > self.preprocessing.crop
        floors = thresholds.clip(_LEAST_SCORE, PIECE_SCORE if may_join else 1)
        found = self._find(resize(pixels, size), floors)
        found = found.select(found.scores >= thresholds[found.class_ids])
        back = np.array([width / size[0], height / size[1]] * 2, np.float32)
        return found.with_boxes(clip(found.boxes * back, width, height))

    def _find(self, scaled: Pixels, floors: Floats) -> Detections:
        height, width = scaled.shape[:2]
        cuts = tiles(width, height, self.preprocessing)
        seen = [self._look(scaled, *cut, floors * SUPPORT) for cut in cuts]
        kept = [suppress(s.select(s.scores >= floors[s.class_ids]), self.nms_iou) for s in seen]
        candidates, found = seen[0], kept[0]
        if len(cuts) > 1:
            candidates = Detections.concatenate(seen)
            found = suppress(Detections.concatenate(kept), self.nms_iou)
        found = vote(found, candidates)
        if max(width, height) > self.preprocessing.crop:
            found = join_pieces(found, candidates, self.preprocessing.crop)
        return found

    def _look(self, scaled: Pixels, x: Span, y: Span, floors: Floats) -> Detections:
        """The candidates whose centres lie in the part of the image that one tile answers for."""
        tile = np.ascontiguousarray(as_rgb(scaled[y.start : y.stop, x.start : x.stop]))
        boxes, scores = self.backend(tile)
        if boxes.shape[1:] != (4,) or scores.shape != (len(boxes), len(self.classes)):
            raise ModelError("its graph does not give a box and each class's score for each cell")
        if not len(boxes):
            raise ModelError("its graph gives no cells")
        # NaN fails every comparison, so unchecked it would look like a part without defects.
        if not (np.isfinite(scores).all() and np.isfinite(boxes).all()):
            raise ModelError("the model gave scores or boxes that are not finite numbers")
        places = _candidates(scores, floors)[
            : _MOST_AT_FIXED_SIZE if self.preprocessing.size else None
        ]
        cells, class_ids = np.divmod(places, scores.shape[1])
        boxes = boxes[cells] + np.array([x.start, y.start] * 2, np.float32)
        found = Detections(boxes, scores[cells, class_ids], class_ids, self.classes)
        if tile.shape[:2] == scaled.shape[:2]:
            return found
        # Two tiles may place one centre on either side of a seam: both keep it.
        slack, middle = self.preprocessing.crop / 8, centres(boxes)
        after = middle + slack >= (x.first, y.first)
        before = middle - slack <= (x.last, y.last)
        return found.select(np.flatnonzero((after & before).all(axis=1)))


def _candidates(scores: Floats, floors: Floats) -> Ints:
    """Flat places in `scores`. Of many, the strongest come first and faint ones are limited."""
    places = np.flatnonzero(scores >= floors.min())  # quicker than a floor for each column
    places = places[scores.ravel()[places] >= floors[places % len(floors)]]
    if len(places) <= _MOST_FAINT:
        return places
    values = scores.ravel()[places]
    return places[np.argsort(-values, kind="stable")[: (values >= _FAINT).sum() + _MOST_FAINT]]

"""The one path from pixels to detections: resize, tile, run, merge."""

from dataclasses import dataclass

import numpy as np

from flawspot.boxes import Floats, Ints, centres, clip
from flawspot.detections import Detections
from flawspot.errors import ModelError
from flawspot.images import Pixels, as_rgb
from flawspot.runtime.backends import Backend
from flawspot.runtime.geometry import Preprocessing, Span, resize, tiles
from flawspot.runtime.merging import suppress

_FAINT, _MOST_FAINT = 0.05, 500


@dataclass(frozen=True)
class Detector:
    backend: Backend
    classes: tuple[str, ...]
    preprocessing: Preprocessing
    nms_iou: float

    def __call__(self, pixels: Pixels, min_scores: Floats | float) -> Detections:
        """`min_scores` is one number, or one for each class."""
        height, width = pixels.shape[:2]
        size = self.preprocessing.input_size(width, height)
        scaled = resize(pixels, size)
        parts = [self._look(scaled, *tile, min_scores) for tile in tiles(*size, self.preprocessing)]
        found = parts[0]
        if len(parts) > 1:
            columns = zip(*((p.boxes, p.scores, p.class_ids) for p in parts), strict=True)
            boxes, scores, class_ids = map(np.concatenate, columns)
            found = suppress(Detections(boxes, scores, class_ids, self.classes), self.nms_iou)
        back = np.array([width / size[0], height / size[1]] * 2, np.float32)
        boxes = clip(found.boxes * back, width, height)
        return Detections(boxes, found.scores, found.class_ids, self.classes)

    def _look(self, scaled: Pixels, x: Span, y: Span, min_scores: Floats | float) -> Detections:
        """The objects whose centres lie in the part of the image that one tile answers for."""
        tile = np.ascontiguousarray(as_rgb(scaled[y.start : y.stop, x.start : x.stop]))
        boxes, scores = self.backend(tile)
        # NaN fails every comparison, so unchecked it would look like a part without defects.
        if not (np.isfinite(scores).all() and np.isfinite(boxes).all()):
            raise ModelError("the model gave scores or boxes that are not finite numbers")
        cells, class_ids = np.divmod(_candidates(scores, min_scores), scores.shape[1])
        boxes = boxes[cells] + np.array([x.start, y.start] * 2, np.float32)
        found = Detections(boxes, scores[cells, class_ids], class_ids, self.classes)
        if tile.shape[:2] != scaled.shape[:2]:
            # Two tiles may place one centre on either side of a seam: both keep it.
            slack = self.preprocessing.crop / 8
            middle = centres(boxes)
            inside = (middle >= (x.first - slack, y.first - slack)) & (
                middle <= (x.last + slack, y.last + slack)
            )
            found = found.select(inside.all(axis=1))
        return suppress(found, self.nms_iou)


def _candidates(scores: Floats, min_scores: Floats | float) -> Ints:
    """Flat places in `scores`. Faint ones are limited, since a weak model gives thousands."""
    places = np.flatnonzero(scores >= min_scores)
    if len(places) <= _MOST_FAINT:
        return places
    values = scores.ravel()[places]
    return places[np.argsort(-values, kind="stable")[: (values >= _FAINT).sum() + _MOST_FAINT]]

"""From many overlapping candidates to one box an object."""

import cv2
import numpy as np

from flawspot.boxes import sides
from flawspot.detections import Detections


def suppress(found: Detections, max_iou: float) -> Detections:
    """Greedy non-maximum suppression within each class."""
    if len(found) < 2:
        return found
    rectangles = np.hstack([found.boxes[:, :2], sides(found.boxes)], dtype=np.float64)
    kept = cv2.dnn.NMSBoxesBatched(
        rectangles,  # type: ignore[arg-type]
        found.scores,  # type: ignore[arg-type]
        found.class_ids.astype(np.int32),  # type: ignore[arg-type]
        0,
        max_iou,
    )
    return found.select(np.asarray(kept, np.intp))

"""One crop made of two, so that a network cannot learn whole pictures by heart."""

from typing import Any

import numpy as np
import torch

from flawspot.boxes import areas
from flawspot.training.cutting import Crop, Seam

_LEAST_LEFT = 0.3  # of its area, for an object on the seam to be asked for


def spliced(first: Crop, seam: Seam, second: Crop) -> Crop:
    """The pixels become a tensor, on the device where they were."""
    (axis, at), along = seam, 1 - seam.axis
    before, after = (torch.as_tensor(c.pixels).tensor_split([at], along) for c in (first, second))
    pixels: Any = torch.cat([before[0], after[1]], along)
    whole, count = np.concatenate([first.boxes, second.boxes]), len(first.boxes)
    boxes = whole.copy()
    boxes[:count, axis::2] = whole[:count, axis::2].clip(max=at)
    boxes[count:, axis::2] = whole[count:, axis::2].clip(min=at)
    left = areas(boxes) / areas(whole)
    ignored = np.concatenate([first.ignored, second.ignored]) | (left < _LEAST_LEFT)
    class_ids, shown = np.concatenate([first.class_ids, second.class_ids]), left > 0
    return first._replace(
        pixels=pixels,
        boxes=boxes[shown],
        class_ids=class_ids[shown],
        ignored=ignored[shown],
        beyond=(seam, second),
    )

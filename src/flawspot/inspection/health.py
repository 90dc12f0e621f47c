"""Whether a frame shows anything at all. A detector finds no defect in a blank one."""

from collections.abc import Iterable

import cv2

from flawspot.images import Pixels

_BLANK = 8.0  # grey levels; sensor noise, averaged as in `contrast`, stays below this


def contrast(pixels: Pixels) -> float:
    """Grey levels from the darkest to the brightest of 16 x 16 patches."""
    sample = cv2.resize(pixels, (128, 128), interpolation=cv2.INTER_NEAREST)
    if sample.ndim == 3:
        sample = cv2.cvtColor(sample, cv2.COLOR_RGB2GRAY)
    darkest, brightest, *_ = cv2.minMaxLoc(
        cv2.resize(sample, (16, 16), interpolation=cv2.INTER_AREA)
    )
    return brightest - darkest


def least_contrast(of_good_parts: Iterable[float]) -> float:
    """Well below every good part, so that an evenly lit, plain part is not taken for a blank."""
    return min(_BLANK, min(of_good_parts) / 2)

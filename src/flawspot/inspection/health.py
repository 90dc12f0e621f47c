"""Whether a frame shows anything at all. A detector finds no defect in a blank one."""

import statistics
from collections.abc import Collection

import cv2

from flawspot.images import Pixels

BLANK = 8.0  # grey levels; sensor noise, averaged as in `contrast`, stays below this


def contrast(pixels: Pixels) -> float:
    """Grey levels from the darkest to the brightest of 16 x 16 patches."""
    sample = cv2.resize(pixels, (128, 128), interpolation=cv2.INTER_NEAREST)
    if sample.ndim == 3:
        sample = cv2.cvtColor(sample, cv2.COLOR_RGB2GRAY)
    darkest, brightest, *_ = cv2.minMaxLoc(
        cv2.resize(sample, (16, 16), interpolation=cv2.INTER_AREA)
    )
    return brightest - darkest


def least_contrast(of_good_parts: Collection[float]) -> float:
    """Lower only for parts that are plain as a rule. A stray blank frame does not lower it."""
    return min(BLANK, statistics.median_high(of_good_parts) / 4)

"""What a frame is like, measured on small grey copies of it."""

from functools import cached_property
from typing import Any

import cv2
import numpy as np

from flawspot.boxes import Floats
from flawspot.images import Pixels, as_grey
from flawspot.runtime.geometry import Preprocessing, halve_towards, resize

SMALL_SIDE = 160
_DARK = 16  # grey levels added before a logarithm, so that noise in the dark counts for little
_LOGARITHM = np.log(np.arange(256, dtype=np.float32) + _DARK)
_BLOWN_OUT = 250
_PLAIN = 0.006  # relative change from one small pixel to the next
_CURVATURE = np.array([[1, -2, 1]], np.float32)
_PATCHES = 12  # along each side


class Frame:
    def __init__(self, pixels: Pixels, preprocessing: Preprocessing) -> None:
        self.size = width, height = pixels.shape[1], pixels.shape[0]
        # Blur matters at the resolution that the network sees.
        seen = halve_towards(pixels, preprocessing.input_size(width, height))
        grey = as_grey(seen)
        fine = _halve(grey) if max(grey.shape) >= 2 * SMALL_SIDE else grey
        shrink = SMALL_SIDE / max(width, height)
        self.small = resize(fine, (_even(width * shrink), _even(height * shrink)))
        # Fine structure against coarse, which contrast does not change.
        sharp, coarse = _curvatures(fine), _curvatures(_halve(_halve(fine)))
        self.sharpness = _ratio(sharp, coarse, 1).tolist()  # across, and down
        # In the softest quarter. A little of the whole is mixed in, so that an empty one is sharp.
        sharp, coarse = (v + 0.03 * v.sum(axis=1, keepdims=True) for v in (sharp, coarse))
        self.local_sharpness = float(_ratio(sharp, coarse, 0).min())

    @cached_property
    def contrast(self) -> float:
        """Grey levels from the darkest to the brightest of 16 x 16 patches."""
        darkest, brightest, *_ = cv2.minMaxLoc(_pool(self.small, 16))
        return brightest - darkest

    @cached_property
    def brightness(self) -> float:
        return float(cv2.mean(self.small)[0])

    @cached_property
    def tones(self) -> Floats:
        """(256,) the share of the picture at each grey level."""
        counts = cv2.calcHist([self.small], [0], None, [256], [0, 256])
        return np.asarray(counts).ravel() / self.small.size

    @property
    def blown_out(self) -> float:
        return float(self.tones[_BLOWN_OUT:].sum())

    @cached_property
    def edges(self) -> Floats:
        """The relative change of brightness at each small pixel, which dim light leaves alone."""
        levels = cv2.LUT(self.small, _LOGARITHM)
        across, down = (cv2.Sobel(levels, -1, d, 1 - d, scale=1 / 8) for d in (1, 0))
        return np.asarray(cv2.magnitude(across, down))

    @cached_property
    def detail(self) -> float:
        return float(cv2.mean(self.edges)[0])

    @cached_property
    def plain(self) -> float:
        """The share of the picture that shows no structure, as a cover does."""
        return float((_pool(self.edges, _PATCHES) < _PLAIN).mean())


def _even(side: float) -> int:
    return max(2 * round(side / 2), 16)


def _halve(grey: Pixels) -> Pixels:
    return resize(grey, (max(grey.shape[1] // 2, 1), max(grey.shape[0] // 2, 1)))


def _pool(values: Pixels | Floats, patches: int) -> np.typing.NDArray[Any]:
    """Through a whole multiple of `patches`, for which OpenCV has a quick way."""
    even = cv2.resize(values, (8 * patches, 8 * patches))
    return np.asarray(cv2.resize(even, (patches, patches), interpolation=cv2.INTER_AREA))


def quarters(values: np.typing.NDArray[Any]) -> list[np.typing.NDArray[Any]]:
    y, x = values.shape[0] // 2, values.shape[1] // 2
    return [values[:y, :x], values[:y, x:], values[y:, :x], values[y:, x:]]


def _curvatures(grey: Pixels) -> Floats:
    """(2, 4) mean squared second differences: across and down, in each quarter."""
    seconds = (cv2.filter2D(grey, cv2.CV_16S, kernel) for kernel in (_CURVATURE, _CURVATURE.T))
    sums = [[cv2.norm(part, cv2.NORM_L2SQR) for part in quarters(second)] for second in seconds]
    return np.asarray(np.array(sums) * (4 / grey.size))


def _ratio(sharp: Floats, coarse: Floats, axis: int) -> Floats:
    return np.asarray(np.sqrt((sharp.sum(axis) + 1e-3) / (coarse.sum(axis) + 1e-3)))

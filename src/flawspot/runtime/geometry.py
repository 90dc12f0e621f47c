"""How an image is brought to the network: its scale, and the tiles it is cut into."""

import math
from itertools import product
from typing import NamedTuple, Self

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from flawspot.decoding.depth import Levels
from flawspot.images import Pixels


class Preprocessing(BaseModel):
    """All lengths are in network pixels: pixels of the image after scaling."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    # One of the two: network pixels for each pixel of the original, or the side of the square
    # that every image is stretched to.
    scale: float | None = Field(default=None, gt=0, le=4)
    size: int | None = Field(default=None, ge=32, le=2048)
    multiple: int = Field(ge=1, le=128)  # the input's sides are multiples of this
    crop: int = Field(ge=32, le=2048)  # the side of the crops that the network learnt from
    tile: int = Field(ge=64, le=8192)  # a larger image than `tile` squared is cut up
    levels: Levels | None = None  # of the 16-bit images that it learnt from, if there were any

    @model_validator(mode="after")
    def _scale_or_size(self) -> Self:
        if (self.scale is None) == (self.size is None):
            raise ValueError("either scale or size must be given")
        if self.levels and not 0 <= self.levels[0] < self.levels[1] < 2**16:
            raise ValueError("levels must rise, within 16 bits")
        return self

    def input_size(self, width: int, height: int) -> tuple[int, int]:
        """Each scaled side goes to the nearest multiple, so that nothing needs padding."""
        if self.scale is None:
            assert self.size
            return self.size, self.size
        columns, rows = (
            max(1, int(side * self.scale / self.multiple + 0.5)) for side in (width, height)
        )
        return columns * self.multiple, rows * self.multiple


class Span(NamedTuple):
    """A tile along one axis: it sees `start` to `stop` and answers for `first` to `last`."""

    start: int
    stop: int
    first: float
    last: float


def halved_size(whole: tuple[int, int], size: tuple[int, int]) -> tuple[int, int]:
    while whole[0] >= 2 * size[0] and whole[1] >= 2 * size[1]:
        whole = whole[0] // 2, whole[1] // 2
    return whole


def halve_towards(pixels: Pixels, size: tuple[int, int]) -> Pixels:
    """Halve while that stays at or above `size`. One bilinear step would skip thin lines."""
    width, _ = halved_size((pixels.shape[1], pixels.shape[0]), size)
    while pixels.shape[1] > width:
        pixels = np.asarray(cv2.resize(pixels, (pixels.shape[1] // 2, pixels.shape[0] // 2)))
    return pixels


def resize(pixels: Pixels, size: tuple[int, int]) -> Pixels:
    pixels = halve_towards(pixels, size)
    return pixels if pixels.shape[1::-1] == size else np.asarray(cv2.resize(pixels, size))


def tiles(width: int, height: int, settings: Preprocessing) -> list[tuple[Span, Span]]:
    """(columns, rows) of equal tiles. Each sees half a crop beyond the part it answers for."""
    if width * height <= settings.tile**2:
        return [(Span(0, width, -math.inf, math.inf), Span(0, height, -math.inf, math.inf))]
    return list(product(_spans(width, settings), _spans(height, settings)))


def _spans(length: int, settings: Preprocessing) -> list[Span]:
    # Counted in multiples, so that every tile's cells lie on the grid of the whole image.
    unit = settings.multiple
    cells, overlap = length // unit, math.ceil(settings.crop / unit)
    longest = max(settings.tile // unit, 2 * overlap)
    count = max(1, math.ceil((cells - overlap) / (longest - overlap)))
    side = math.ceil((cells + (count - 1) * overlap) / count)
    starts = [unit * (i * (cells - side) // max(count - 1, 1)) for i in range(count)]
    side *= unit
    seams = [(starts[i] + side + starts[i + 1]) / 2 for i in range(count - 1)]
    seams = [-math.inf, *seams, math.inf]
    return [Span(start, start + side, seams[i], seams[i + 1]) for i, start in enumerate(starts)]

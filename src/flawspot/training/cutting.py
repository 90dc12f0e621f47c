"""What every sampler shares: decoded images, and cutting one with its labels by a transform."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from flawspot.boxes import Flags, Floats, Ints, areas, centres, clip, sides
from flawspot.datasets.dataset import Sample
from flawspot.images import Pixels, read_image
from flawspot.runtime.geometry import Preprocessing, halve_towards, halved_size

_LEAST_VISIBLE = 0.4  # of its area, for a cut object to be asked for
_CACHE_BYTES = 1536 << 20  # images past this are decoded each time they are needed
FILL = 114  # the grey beyond an image's edge


class Seam(NamedTuple):
    axis: int  # 0: at an x
    at: int


class Crop(NamedTuple):
    pixels: Pixels  # (side, side, 3) by the time that it leaves a sampler
    boxes: Floats
    class_ids: Ints
    ignored: Flags
    image: int  # which sample it was cut from
    transform: Floats  # (2, 3), from the sample's pixels to the crop's
    beyond: "tuple[Seam, Crop] | None" = None  # what shows from that seam on

    def origin(self, point: Floats) -> tuple[int, Floats]:
        """The sample that a point of the crop shows, and the place in it."""
        if self.beyond and point[self.beyond[0].axis] >= self.beyond[0].at:
            return self.beyond[1].origin(point)
        place = np.linalg.solve(self.transform[:, :2], point - self.transform[:, 2])
        return self.image, np.asarray(place)


class Cutter:
    def __init__(
        self, samples: Sequence[Sample], classes: Sequence[str], preprocessing: Preprocessing
    ) -> None:
        self._samples, self._preprocessing = samples, preprocessing
        self.class_ids = [sample.class_ids(classes) for sample in samples]
        sizes = [(sample.width, sample.height) for sample in samples]
        self.source_sizes = np.array([halved_size(s, preprocessing.input_size(*s)) for s in sizes])
        self._cache: dict[int, Pixels] = {}
        self._cached_bytes = 0

    def cut(self, image: int, transform: Floats, side: int) -> Crop:
        warp, fill = self.warp(image, transform), (FILL,) * 3
        pixels = cv2.warpAffine(self.source(image), warp, (side, side), borderValue=fill)
        return self.labelled(np.asarray(pixels, np.uint8), image, transform)

    def warp(self, image: int, transform: Floats) -> Floats:
        """The same transform for the pixels of `source`."""
        sample = self._samples[image]
        linear = transform[:, :2] * ((sample.width, sample.height) / self.source_sizes[image])
        # Boxes count from pixel corners, and OpenCV from pixel centres.
        return np.column_stack([linear, transform[:, 2] + linear.sum(axis=1) / 2 - 0.5])

    def labelled(self, pixels: Pixels, image: int, transform: Floats) -> Crop:
        sample, side = self._samples[image], len(pixels)
        # The box of the ellipse in each box: unlike that of its corners, a turn does not swell it.
        middle = centres(sample.boxes) @ transform[:, :2].T + transform[:, 2]
        half = np.sqrt(sides(sample.boxes) ** 2 @ transform[:, :2].T ** 2) / 2
        whole = np.hstack([middle - half, middle + half])
        boxes = clip(whole, side, side)
        # An object longer than a crop can only ever be seen in pieces, and each piece counts.
        piece = sides(boxes).max(axis=1) >= side / 2
        piece &= sides(whole).max(axis=1) > side
        piece &= sides(boxes).min(axis=1) >= np.minimum(sides(whole).min(axis=1), side) / 2
        sliver = (areas(boxes) < _LEAST_VISIBLE * areas(whole)) & ~piece
        shown = areas(boxes) > 0
        ignored = (sliver | sample.crowd)[shown]
        return Crop(pixels, boxes[shown], self.class_ids[image][shown], ignored, image, transform)

    def source(self, image: int) -> Pixels:
        """Halved as the runtime halves it, so that one bilinear step is left, as it is there."""
        if (pixels := self._cache.get(image)) is None:
            sample = self._samples[image]
            size = self._preprocessing.input_size(sample.width, sample.height)
            pixels = halve_towards(read_image(sample.path, self._preprocessing.levels), size)
            if pixels.ndim == 3 and (pixels == pixels[..., :1]).all():  # grey, saved as colour
                pixels = pixels[..., 0].copy()
            if self._cached_bytes + pixels.nbytes <= _CACHE_BYTES:
                self._cache[image] = pixels
                self._cached_bytes += pixels.nbytes
        return pixels

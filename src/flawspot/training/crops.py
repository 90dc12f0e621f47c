"""Training batches: augmented crops around objects, past false alarms and random places."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from flawspot.boxes import Flags, Floats, Ints, areas, centres, clip, sides
from flawspot.datasets.dataset import Sample
from flawspot.images import Pixels, as_rgb, read_image
from flawspot.runtime.geometry import Preprocessing, halve_towards
from flawspot.training.config import TrainConfig

_ON_OBJECTS, _ON_FALSE_ALARMS = 0.62, 0.23  # shares of the crops; the rest fall anywhere
_LEAST_VISIBLE = 0.4  # of its area, for a cut object to be asked for
_CACHE_BYTES = 1536 << 20  # images past this are decoded each time they are needed
_BATCH_PIXELS, _LEAST_BATCH = 32 * 96 * 96, 12
_FEW_OBJECTS = 500
_REMEMBERED = 2048  # false alarms
# From here on, crops are not mirrored and hardly zoomed. The network then learns the objects'
# true sizes and the labeller's habits, such as more margin on one side.
_SETTLE_FROM = 0.75
_FILL = (114, 114, 114)


class Crop(NamedTuple):
    pixels: Pixels  # (side, side, 3)
    boxes: Floats
    class_ids: Ints
    ignored: Flags
    image: int  # which sample it was cut from
    transform: Floats  # (2, 3), from the sample's pixels to the crop's


class CropSampler:
    def __init__(
        self,
        samples: Sequence[Sample],
        classes: Sequence[str],
        preprocessing: Preprocessing,
        config: TrainConfig,
        seed: int,
    ) -> None:
        self._samples, self._preprocessing, self._config = samples, preprocessing, config
        self._random = np.random.default_rng(seed)
        self.batch_size = config.batch or max(_BATCH_PIXELS // preprocessing.crop**2, _LEAST_BATCH)
        self._class_ids = [sample.class_ids(classes) for sample in samples]
        self._cache: dict[int, Pixels] = {}
        self._cached_bytes = 0
        self._false_alarms: deque[tuple[int, Floats]] = deque(maxlen=_REMEMBERED)
        self._urgency: deque[float] = deque(maxlen=_REMEMBERED)  # one for each of those
        self._objects = [(i, box) for i, sample in enumerate(samples) for box in sample.boxes]
        # A few objects are each seen hundreds of times, and would be learnt by heart.
        self._few = len(self._objects) < _FEW_OBJECTS
        zoom, lighting = (1.5, 0.3) if self._few else (1.2, 0.2)
        self._zoom = config.zoom or zoom
        self._lighting = lighting if config.lighting is None else config.lighting
        # Rare classes come up more often than their share, by the square root of their rarity.
        class_ids = np.concatenate(self._class_ids)
        counts = np.bincount(class_ids)[class_ids]
        self._repeats = np.minimum(np.sqrt(counts.max() / counts), 10)
        self._due: list[int] = []

    def batch(self, progress: float) -> list[Crop]:
        """`progress` runs from 0 to 1 over the training."""
        settling = progress >= _SETTLE_FROM and not self._few
        return [self._cut(*self._pick(), settling) for _ in range(self.batch_size)]

    def revisit(self, crop: Crop, point: Floats, score: float) -> None:
        """Remember a place in `crop` where the network saw an object that is not there."""
        place = np.linalg.solve(crop.transform[:, :2], point - crop.transform[:, 2])
        self._false_alarms.append((crop.image, np.tile(place, 2)))
        self._urgency.append(score**4)

    def _pick(self) -> tuple[int, Floats | None]:
        """An image, and a box that the crop should show."""
        draw = self._random.random()
        if draw < _ON_OBJECTS:
            if not self._due:  # every object has its turn before any has another
                repeats = (self._repeats + self._random.random(len(self._repeats))).astype(int)
                turns = np.repeat(np.arange(len(repeats)), repeats)
                self._due = self._random.permutation(turns).tolist()
            return self._objects[self._due.pop()]
        if draw < _ON_OBJECTS + _ON_FALSE_ALARMS and len(self._false_alarms) > 16:
            # Strong ones first. One that is still false on its next visit comes back by itself.
            urgency = np.cumsum(self._urgency)
            chosen = int(np.searchsorted(urgency, self._random.random() * urgency[-1]))
            place = self._false_alarms[chosen]
            del self._false_alarms[chosen], self._urgency[chosen]
            return place
        return int(self._random.integers(len(self._samples))), None

    def _cut(self, image: int, focus: Floats | None, settling: bool) -> Crop:
        sample, side = self._samples[image], self._preprocessing.crop
        transform = self._place(sample, focus, settling)
        source = self._pixels(image)
        shrunk = np.array([sample.width, sample.height]) / source.shape[1::-1]
        linear = transform[:, :2] * shrunk
        # Boxes count from pixel corners, and OpenCV from pixel centres.
        warp = np.column_stack([linear, transform[:, 2] + linear.sum(axis=1) / 2 - 0.5])
        pixels = np.asarray(cv2.warpAffine(source, warp, (side, side), borderValue=_FILL), np.uint8)

        corners = sample.boxes.reshape(-1, 2, 2) @ transform[:, :2].T + transform[:, 2]
        whole = np.hstack([corners.min(axis=1), corners.max(axis=1)])
        boxes = clip(whole, side, side)
        # An object longer than a crop can only ever be seen in pieces, and each piece counts.
        piece = sides(boxes).max(axis=1) >= side / 2
        piece &= sides(whole).max(axis=1) > side
        piece &= sides(boxes).min(axis=1) >= np.minimum(sides(whole).min(axis=1), side) / 2
        sliver = (areas(boxes) < _LEAST_VISIBLE * areas(whole)) & ~piece
        shown = areas(boxes) > 0
        return Crop(
            self._relight(pixels),
            boxes[shown],
            self._class_ids[image][shown],
            (sliver | sample.crowd)[shown],
            image,
            transform,
        )

    def _place(self, sample: Sample, focus: Floats | None, settling: bool) -> Floats:
        """A random zoom, position and mirroring, as a transform to the crop's pixels."""
        random, config, side = self._random, self._config, self._preprocessing.crop
        size = np.array([sample.width, sample.height])
        most = self._zoom**0.25 if settling else self._zoom
        zoom = most ** (random.uniform(-1, 1) + random.uniform(-0.3, 0.3, 2))
        scale = zoom * self._preprocessing.input_size(sample.width, sample.height) / size
        room = size * scale - side  # negative where the image is smaller than the crop
        if focus is None:
            # Drawn past the edges and pushed back, or the image's rim would seldom be seen.
            start = random.random(2) * (room + side / 2) - side / 4
        else:
            play = np.abs(side - sides(focus) * scale) * 0.45
            start = centres(focus) * scale - side / 2 + random.uniform(-1, 1, 2) * play
        start = np.where(room > 0, np.clip(start, 0, np.abs(room)), random.random(2) * room)
        transform = np.column_stack([np.diag(scale), -start])
        if settling:
            return transform
        for axis in (0, 1):
            if config.flip and random.random() < 0.5:
                transform[axis] = (0, 0, side) - transform[axis]
        return transform[::-1] if config.transpose and random.random() < 0.5 else transform

    def _relight(self, pixels: Pixels) -> Pixels:
        gain, gamma, lift = self._random.uniform(-1, 1, 3) * self._lighting
        levels = np.linspace(0, 1, 256) ** np.exp(gamma) * np.exp(gain) + lift / 4
        if pixels.ndim == 3:
            cast = self._random.uniform(-0.2, 0.2, 3) * self._lighting
            levels = levels[:, None, None] * (1 + cast)
        table = np.clip(levels * 255 + 0.5, 0, 255).astype(np.uint8)
        return as_rgb(np.asarray(cv2.LUT(pixels, table)))

    def _pixels(self, image: int) -> Pixels:
        """Halved as the runtime halves it, so that one bilinear step is left, as it is there."""
        if (pixels := self._cache.get(image)) is None:
            sample = self._samples[image]
            size = self._preprocessing.input_size(sample.width, sample.height)
            pixels = halve_towards(read_image(sample.path), size)
            if pixels.ndim == 3 and (pixels == pixels[..., :1]).all():  # grey, saved as colour
                pixels = pixels[..., 0].copy()
            if self._cached_bytes + pixels.nbytes <= _CACHE_BYTES:
                self._cache[image] = pixels
                self._cached_bytes += pixels.nbytes
        return pixels

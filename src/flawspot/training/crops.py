"""Training batches: augmented crops around objects, past false alarms and random places."""

from collections import deque
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch

from flawspot.boxes import Floats, centres, sides
from flawspot.datasets.dataset import Sample
from flawspot.images import Pixels, as_rgb
from flawspot.runtime.geometry import Preprocessing
from flawspot.training.config import FastConfig
from flawspot.training.cutting import Crop, Cutter, Seam
from flawspot.training.painting import Painter
from flawspot.training.scenery import badly_lit, fixtures, rearranged, washed_out
from flawspot.training.splicing import spliced

_ON_OBJECTS, _ON_FALSE_ALARMS = 0.62, 0.23  # shares of the crops; the rest fall anywhere
_BATCH_PIXELS, _LEAST_BATCH = 32 * 96 * 96, 12
_FEW_OBJECTS, _FEW_IMAGES = 500, 20
_REMEMBERED = 2048  # false alarms
# From here on, crops are not mirrored and hardly zoomed. The network then learns the objects'
# true sizes and the labeller's habits, such as more margin on one side.
_SETTLE_FROM = 0.75
_RAMP = np.linspace(0, 1, 256)


class _Shot(NamedTuple):
    """All that is random about a crop."""

    image: int
    transform: Floats
    tones: Pixels  # (256, 3), the new value of each value
    seed: int  # for what is done to its scenery


class CropSampler:
    def __init__(
        self,
        samples: Sequence[Sample],
        classes: Sequence[str],
        preprocessing: Preprocessing,
        config: FastConfig,
        seed: int,
    ) -> None:
        self._samples, self._preprocessing, self._config = samples, preprocessing, config
        self._random = np.random.default_rng(seed)
        self.batch_size = config.batch or max(_BATCH_PIXELS // preprocessing.crop**2, _LEAST_BATCH)
        self._cutter = Cutter(samples, classes, preprocessing)
        self._false_alarms: deque[tuple[int, Floats]] = deque(maxlen=_REMEMBERED)
        self._urgency: deque[float] = deque(maxlen=_REMEMBERED)  # one for each of those
        self._objects = [(i, box) for i, sample in enumerate(samples) for box in sample.boxes]
        # A few objects are each seen hundreds of times, and would be learnt by heart.
        self._few = len(self._objects) < _FEW_OBJECTS
        lighting = 0.3 if self._few else 0.2
        self._lighting = lighting if config.lighting is None else config.lighting
        # A handful of photos shows one pose and one light, so all others must be made up.
        turn, poor_light = (12, 0.5) if len(samples) <= _FEW_IMAGES else (0, 0)
        self._turn = turn if config.turn is None else config.turn
        self._poor_light = poor_light if config.poor_light is None else config.poor_light
        self._belongs = (belongs := fixtures(samples, classes)) & config.rearrange
        # A long run learns a picture by heart if every crop shows most of it.
        pixels = np.median([np.prod(preprocessing.input_size(s.width, s.height)) for s in samples])
        splice = 0.6 if preprocessing.crop**2 > pixels / 2 else 0
        splice = splice if config.splice is None else config.splice
        self._splice = 0 if belongs.any() else splice  # half a stud is no stud
        self._zoom = config.zoom or (1.5 if self._few or self._splice else 1.2)
        # Rare classes come up more often than their share, by the square root of their rarity.
        class_ids = np.concatenate(self._cutter.class_ids)
        counts = np.bincount(class_ids)[class_ids]
        self._repeats = np.minimum(np.sqrt(counts.max() / counts), 10)
        self._due: list[int] = []
        self._painter: Painter | None = None
        # An epoch shows every object once.
        self.steps_an_epoch = len(self._objects) / _ON_OBJECTS / self.batch_size

    def batch(self, progress: float, share: slice = slice(None)) -> list[Crop]:
        """`progress` runs from 0 to 1 over the training."""
        settling = progress >= _SETTLE_FROM and not self._few
        shots = [self._shot(settling) for _ in range(self.batch_size)]
        if settling or not self._splice:
            return self._crops(shots[share])
        seams, own = [self._seam() for _ in shots], range(self.batch_size)[share]
        crops = self._crops([*shots[share], shots[own.stop % self.batch_size]])
        return [
            spliced(crop, seam, following) if seam else crop
            for (crop, following), seam in zip(pairwise(crops), seams[share], strict=True)
        ]

    def _crops(self, shots: Sequence[_Shot]) -> list[Crop]:
        if not self._painter:
            return [self._cut(shot) for shot in shots]
        images, _, tones, _ = zip(*shots, strict=True)
        warps = [self._cutter.warp(*shot[:2]) for shot in shots]
        painted: Any = self._painter(images, warps, tones, self._preprocessing.crop)
        return [self._cutter.labelled(p, *shot[:2]) for p, shot in zip(painted, shots, strict=True)]

    def paint_on(self, device: torch.device, most_bytes: int) -> None:
        """Unless the images take more room there, or their scenery has to be changed."""
        fits = 3 * self._cutter.source_sizes.prod(axis=1).sum() <= most_bytes
        if fits and not (self._belongs.any() or self._poor_light):
            self._painter = Painter(self._cutter, device)

    def revisit(self, image: int, place: Floats, score: float) -> None:
        """Remember a place, in the image's own pixels, where the network saw what is not there."""
        self._false_alarms.append((image, np.tile(place, 2)))
        self._urgency.append(score**4)

    def state(self) -> dict[str, Any]:
        return {
            "random": self._random.bit_generator.state,
            "due": self._due,
            "false_alarms": [(image, box.tolist()) for image, box in self._false_alarms],
            "urgency": list(self._urgency),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._random.bit_generator.state, self._due = state["random"], state["due"]
        self._false_alarms.clear()
        self._urgency.clear()
        self._false_alarms.extend((image, np.array(box)) for image, box in state["false_alarms"])
        self._urgency.extend(state["urgency"])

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

    def _shot(self, settling: bool) -> _Shot:
        image, focus = self._pick()
        transform = self._place(self._samples[image], focus, settling)
        return _Shot(image, transform, self._tones(), int(self._random.integers(2**63)))

    def _seam(self) -> Seam | None:
        draw, axis, place = self._random.uniform((0, 0, 0.3), (1, 2, 0.7))
        seam = Seam(int(axis), int(place * self._preprocessing.crop))
        return seam if draw < self._splice else None

    def _cut(self, shot: _Shot) -> Crop:
        crop = self._cutter.cut(shot.image, shot.transform, self._preprocessing.crop)
        random = np.random.default_rng(shot.seed)
        if self._belongs[crop.class_ids].any():
            crop = rearranged(crop, self._belongs, random)
        table = shot.tones[:, None] if crop.pixels.ndim == 3 else shot.tones[:, 1].copy()
        pixels = as_rgb(np.asarray(cv2.LUT(crop.pixels, table)))
        if random.random() < self._poor_light:
            crop = crop._replace(pixels=(pixels := badly_lit(pixels, random)))
            crop = crop._replace(ignored=crop.ignored | washed_out(crop, self._belongs))
        return crop._replace(pixels=pixels)

    def _place(self, sample: Sample, focus: Floats | None, settling: bool) -> Floats:
        """A random zoom, position, turn and mirroring, as a transform to the crop's pixels."""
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
        if self._turn:
            turn = cv2.getRotationMatrix2D(
                (side / 2, side / 2), random.uniform(-1, 1) * self._turn, 1
            )
            transform = np.asarray(turn @ np.vstack([transform, (0, 0, 1)]))
        for axis in (0, 1):
            if config.flip and random.random() < 0.5:
                transform[axis] = (0, 0, side) - transform[axis]
        return transform[::-1] if config.transpose and random.random() < 0.5 else transform

    def _tones(self) -> Pixels:
        """Brightness, gamma and a colour cast. A grey image takes green's, which has no cast."""
        gain, gamma, lift, red, blue = self._random.uniform(-1, 1, 5) * self._lighting
        levels = _RAMP ** np.exp(gamma) * np.exp(gain) + lift / 4
        cast = 1 + 0.25 * np.array([red, 0, blue])
        return np.asarray(np.clip(levels[:, None] * cast * 255 + 0.5, 0, 255), np.uint8)

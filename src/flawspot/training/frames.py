"""Training batches for the published methods: whole images, stretched to a square."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from flawspot.boxes import Floats
from flawspot.datasets.dataset import Sample
from flawspot.images import as_rgb
from flawspot.runtime.geometry import Preprocessing
from flawspot.training.config import YoloConfig
from flawspot.training.cutting import Crop, Cutter

LARGEST_SIZE = 1.4  # times the input size, where that varies; the smallest is its inverse
_BATCHES_A_SIZE = 10


class FrameSampler:
    def __init__(
        self,
        samples: Sequence[Sample],
        classes: Sequence[str],
        preprocessing: Preprocessing,
        config: YoloConfig,
        seed: int,
    ) -> None:
        self._samples, self._config = samples, config
        self._cutter = Cutter(samples, classes, preprocessing)
        self._random = np.random.default_rng(seed)
        self.batch_size = config.batch
        self.steps_an_epoch = len(samples) / config.batch
        self._due: list[int] = []
        self._batches, self._side = 0, config.size

    def batch(self, progress: float, share: slice = slice(None)) -> list[Crop]:
        """Every image has its turn before any has another."""
        if self._config.vary_size and self._batches % _BATCHES_A_SIZE == 0:
            self._side = max(32 * round(self._config.size * self._factor(LARGEST_SIZE) / 32), 64)
        self._batches += 1
        shots = []
        for _ in range(self.batch_size):
            self._due = self._due or self._random.permutation(len(self._samples)).tolist()
            image = self._due.pop()
            shots.append((image, self._place(self._samples[image]), self._colours()))
        return [
            _recoloured(self._cutter.cut(image, transform, self._side), *colours)
            for image, transform, colours in shots[share]
        ]

    def state(self) -> dict[str, Any]:
        random = self._random.bit_generator.state
        return {"random": random, "due": self._due, "batches": self._batches, "side": self._side}

    def restore(self, state: dict[str, Any]) -> None:
        self._random.bit_generator.state, self._due = state["random"], state["due"]
        self._batches, self._side = state["batches"], state["side"]

    def _place(self, sample: Sample) -> Floats:
        """Each edge moves in or out by up to `trim`, and all together by up to `shift`."""
        random, config = self._random, self._config
        size = np.array([sample.width, sample.height])
        window = np.array([[0, 0], [1, 1]]) + random.uniform(-1, 1, (2, 2)) * config.trim
        start, stop = (window + random.uniform(-1, 1, 2) * config.shift) * size
        if config.flip and random.random() < 0.5:
            start[0], stop[0] = stop[0], start[0]
        scale = self._side / (stop - start)
        return np.column_stack([np.diag(scale), -start * scale])

    def _colours(self) -> tuple[float, tuple[float, float]]:
        config = self._config
        turn = self._random.uniform(-1, 1) * config.hue * 180  # OpenCV's hue runs to 180
        return turn, (self._factor(config.saturation), self._factor(config.exposure))

    def _factor(self, most: float) -> float:
        return float(most ** self._random.uniform(-1, 1))


def _recoloured(crop: Crop, turn: float, gains: tuple[float, float]) -> Crop:
    pixels, levels = crop.pixels, np.arange(256)
    columns = [(levels + round(turn)) % 180, *((levels * g + 0.5).clip(0, 255) for g in gains)]
    table = np.dstack(columns).astype(np.uint8)
    if pixels.ndim == 2:
        pixels = as_rgb(np.asarray(cv2.LUT(pixels, table[..., 2].copy())))
    elif turn or gains != (1, 1):
        changed = cv2.LUT(cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV), table)
        pixels = np.asarray(cv2.cvtColor(changed, cv2.COLOR_HSV2RGB))
    return crop._replace(pixels=pixels)

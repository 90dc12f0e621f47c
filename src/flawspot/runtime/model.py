"""A trained model, ready to run."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from flawspot.detections import Detections
from flawspot.errors import FlawspotError, ModelError
from flawspot.files import PathLike
from flawspot.images import ImageSource, Pixels, as_rgb, fingerprint, read_image
from flawspot.runtime.backends import Device, open_backend
from flawspot.runtime.detector import Detector
from flawspot.runtime.manifest import Manifest
from flawspot.runtime.modelfile import read_model_file

_PROBE_SIDE, _PROBES = 448, 16  # many pixels, since few values lie halfway between two levels


class Model:
    """Made by `load_model`. Several threads may share one."""

    def __init__(
        self,
        path: PathLike,
        sha256: str,
        manifest: Manifest,
        graph: bytes,
        device: Device,
        threads: int,
    ) -> None:
        self.path = Path(path)
        self.sha256 = sha256
        self.manifest = manifest
        self.classes = manifest.classes
        self.device = device
        try:
            backend = open_backend(graph, device, threads)
        except ModelError as error:
            raise ModelError(f"{path}: {error}") from error
        self._detector = Detector(backend, self.classes, manifest.preprocessing, manifest.nms_iou)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy for another process carries the graph, so that process needs no file."""
        file, sha256 = read_model_file(self.path)
        if sha256 != self.sha256:
            raise ModelError(f"{self.path}: has changed since it was opened")
        return Model, (str(self.path), sha256, self.manifest, file.graph, self.device, 1)

    @property
    def thresholds(self) -> dict[str, float]:
        """The least score that is reported by default, for each class."""
        return dict(zip(self.classes, self.manifest.thresholds, strict=True))

    def read(self, image: ImageSource, name: str | None = None) -> Pixels:
        """8-bit pixels. 16-bit values are scaled as they were in training."""
        return read_image(image, self.manifest.preprocessing.levels, name)

    def read_with_fingerprint(
        self, image: ImageSource, name: str | None = None
    ) -> tuple[Pixels, str]:
        """The fingerprint is the one that labelled data has, whatever this model's scaling."""
        pixels = self.read(image, name)
        return pixels, fingerprint(
            read_image(image, name=name) if self.manifest.preprocessing.levels else pixels
        )

    def detect(
        self, image: ImageSource, min_score: float | Mapping[str, float] | None = None
    ) -> Detections:
        """Find objects in a path, encoded bytes, a PIL image, or a NumPy array (RGB or grey).

        `min_score` replaces the model's thresholds: one number for all, or some by class name.
        """
        min_scores = self.min_scores(min_score)
        pixels = self.read(image)
        try:
            return self._detector(pixels, min_scores)
        except ModelError as error:
            raise ModelError(f"{self.path}: {error}") from error

    def arithmetic(self) -> list[float] | None:
        """What an int8 graph makes of some fixed pictures. Its rounding may differ by machine."""
        if self.manifest.precision != "int8":
            return None
        side, sums = self.manifest.preprocessing.size or _PROBE_SIDE, []
        for number in range(_PROBES):  # patches and grain, of varying size and contrast
            noise = hashlib.shake_128(bytes([number])).digest(side**2)
            grain, patch = np.frombuffer(noise, np.uint8).reshape(side, side), 4 << number % 4
            patches = grain[::patch, ::patch].repeat(patch, axis=0).repeat(patch, axis=1)
            picture = (patches // 8 * 7 + grain // 8) // (1 + number % 3)
            _, scores = self._detector.backend(as_rgb(picture))
            sums.append(round(float(np.log(scores.clip(1e-4), dtype=np.float64).sum()), 4))
        return sums

    def min_scores(
        self, min_score: float | Mapping[str, float] | None
    ) -> np.typing.NDArray[np.float32]:
        """The threshold of each class, given `detect`'s argument."""
        chosen = self.thresholds
        if isinstance(min_score, Mapping):
            chosen.update(min_score)
        elif min_score is not None:
            chosen = dict.fromkeys(chosen, min_score)
        for name, score in chosen.items():
            if name not in self.classes:
                raise FlawspotError(f"{self.path}: has no class '{name}'")
            if not 0 <= score <= 1:
                raise FlawspotError(f"the least score must be from 0 to 1, not {score}")
        return np.array(list(chosen.values()), np.float32)


def load_model(path: PathLike, *, device: Device = "cpu", threads: int = 1) -> Model:
    """Open a model file. Needs no PyTorch, and may be called from several threads.

    Where several `threads` will keep it busy, giving their number gets more images a second, though
    each takes longer.
    """
    file, sha256 = read_model_file(Path(path))
    return Model(path, sha256, file.manifest, file.graph, device, max(threads, 1))

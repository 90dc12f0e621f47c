"""A trained model, ready to run."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from flawspot.detections import Detections
from flawspot.errors import FlawspotError, ModelError
from flawspot.files import PathLike
from flawspot.images import ImageSource, Pixels, fingerprint, read_image
from flawspot.runtime.backends import OpenVinoBackend
from flawspot.runtime.detector import Detector
from flawspot.runtime.manifest import Manifest
from flawspot.runtime.modelfile import read_model_file


class Model:
    """Made by `load_model`. Several threads may share one."""

    def __init__(self, path: Path, sha256: str, manifest: Manifest, detector: Detector) -> None:
        self.path = path
        self.sha256 = sha256
        self.manifest = manifest
        self.classes = manifest.classes
        self._detector = detector

    @property
    def thresholds(self) -> dict[str, float]:
        """The least score that is reported by default, for each class."""
        return dict(zip(self.classes, self.manifest.thresholds, strict=True))

    def read(self, image: ImageSource) -> Pixels:
        """8-bit pixels. 16-bit values are scaled as they were in training."""
        return read_image(image, self.manifest.preprocessing.levels)

    def read_with_fingerprint(self, path: Path) -> tuple[Pixels, str]:
        """The fingerprint is the one that labelled data has, whatever this model's scaling."""
        pixels = self.read(path)
        return pixels, fingerprint(
            read_image(path) if self.manifest.preprocessing.levels else pixels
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


def load_model(path: PathLike) -> Model:
    """Open a model file. Needs no PyTorch, and may be called from several threads."""
    path = Path(path)
    file, sha256 = read_model_file(path)
    manifest = file.manifest
    try:
        backend = OpenVinoBackend(file.graph)
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from error
    detector = Detector(backend, manifest.classes, manifest.preprocessing, manifest.nms_iou)
    return Model(path, sha256, manifest, detector)

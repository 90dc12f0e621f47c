"""`flawspot detect`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from flawspot.api.imagefiles import Drawings, Images, find_images
from flawspot.api.sweep import sweep
from flawspot.detections import Detections
from flawspot.drawing import Canvas
from flawspot.errors import ImageError, ModelError
from flawspot.files import PathLike
from flawspot.images import ImageSource
from flawspot.runtime.backends import Device
from flawspot.runtime.model import Model, load_model
from flawspot.runtime.overlap import THREADS


@dataclass(frozen=True)
class ImageResult:
    """Either `detections` or `error` is None."""

    image: str
    detections: Detections | None
    error: str | None = None

    def to_json(self) -> dict[str, Any]:
        if self.detections is None:
            return {"image": self.image, "error": self.error}
        return {"image": self.image, "detections": self.detections.to_json()}


def detect(
    model: PathLike,
    images: Images,
    *,
    min_score: float | None = None,
    draw: PathLike | None = None,
    device: Device = "cpu",
    cluster: str | None = None,
) -> list[ImageResult]:
    """Find objects in image files and folders. An unreadable image gives a result with `error`.

    `cluster` is the address of a Dask scheduler whose workers are to do it.
    """
    return list(detect_each(model, images, min_score, draw, device, cluster))


def detect_each(
    model: PathLike,
    images: Images,
    min_score: float | None = None,
    draw: PathLike | None = None,
    device: Device = "cpu",
    cluster: str | None = None,
) -> Iterator[ImageResult]:
    files = find_images(images)
    drawings = Drawings(draw, files) if draw else None
    loaded = load_model(model, device=device, threads=min(len(files), THREADS))
    return sweep(partial(_detect, loaded, min_score, bool(draw)), files, drawings, cluster)


def _detect(
    model: Model, min_score: float | None, draw: bool, name: str, image: ImageSource
) -> tuple[ImageResult, bytes | None]:
    try:
        pixels = model.read(image, name)
        found = model.detect(pixels, min_score)
    except (ImageError, ModelError) as error:
        return ImageResult(name, None, str(error)), None
    if not draw:
        return ImageResult(name, found), None
    canvas = Canvas(pixels)
    canvas.detections(found, model.classes)
    return ImageResult(name, found), canvas.to_jpeg()

"""`flawspot detect`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from flawspot.api.imagefiles import Drawings, Images, find_images
from flawspot.detections import Detections
from flawspot.drawing import Canvas
from flawspot.errors import ImageError, ModelError
from flawspot.files import PathLike
from flawspot.runtime.model import load_model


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
    model: PathLike, images: Images, *, min_score: float | None = None, draw: PathLike | None = None
) -> list[ImageResult]:
    """Find objects in image files and folders. An unreadable image gives a result with `error`."""
    return list(detect_each(model, images, min_score=min_score, draw=draw))


def detect_each(
    model: PathLike, images: Images, *, min_score: float | None = None, draw: PathLike | None = None
) -> Iterator[ImageResult]:
    files = find_images(images)
    drawings = Drawings(draw, files) if draw else None
    loaded = load_model(model)
    for file in files:
        try:
            pixels = loaded.read(file.path)
            found = loaded.detect(pixels, min_score)
        except (ImageError, ModelError) as error:
            yield ImageResult(str(file.path), None, str(error))
            continue
        if drawings:
            canvas = Canvas(pixels)
            canvas.detections(found, loaded.classes)
            drawings.save(file, canvas.to_jpeg())
        yield ImageResult(str(file.path), found)
    if drawings:
        drawings.finish()

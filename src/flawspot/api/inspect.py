"""`flawspot inspect`."""

from collections.abc import Iterator

import numpy as np

from flawspot.api.imagefiles import Drawings, Images, find_images
from flawspot.drawing import Canvas
from flawspot.errors import ImageError
from flawspot.files import PathLike
from flawspot.images import read_image
from flawspot.inspection.recipe import load_recipe
from flawspot.inspection.verdict import Inspection, Reason


def inspect(recipe: PathLike, images: Images, *, draw: PathLike | None = None) -> list[Inspection]:
    """Give each image file, and each image in the folders, a verdict."""
    return list(inspect_each(recipe, images, draw=draw))


def inspect_each(
    recipe: PathLike, images: Images, *, draw: PathLike | None = None
) -> Iterator[Inspection]:
    files = find_images(images)
    drawings = Drawings(draw, files) if draw else None
    loaded = load_recipe(recipe)
    for file in files:
        try:
            pixels = read_image(file.path)
            result = loaded.inspect(pixels, str(file.path))
        except ImageError as error:
            # Drawn all the same, so that an earlier run's OK does not stay in its place.
            pixels = np.zeros((300, 400), np.uint8)
            result = Inspection(str(file.path), (Reason("image", str(error)),))
        if drawings:
            canvas = Canvas(pixels)
            defects = filter(None, (reason.detection for reason in result.reasons))
            canvas.detections(defects, loaded.model.classes)
            canvas.verdict(result.verdict)
            drawings.save(file, canvas.to_jpeg())
        yield result
    if drawings:
        drawings.finish()

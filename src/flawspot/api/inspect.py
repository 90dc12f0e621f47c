"""`flawspot inspect`."""

from collections.abc import Iterator

import numpy as np

from flawspot.api.imagefiles import Images, find_images
from flawspot.drawing import Canvas
from flawspot.errors import ImageError
from flawspot.files import PathLike, write_atomically
from flawspot.images import read_image
from flawspot.inspection.recipe import load_recipe
from flawspot.inspection.verdict import Inspection, Reason


def inspect(recipe: PathLike, images: Images, *, draw: PathLike | None = None) -> list[Inspection]:
    """Give each image file, and each image in the folders, a verdict."""
    return list(inspect_each(recipe, images, draw=draw))


def inspect_each(
    recipe: PathLike, images: Images, *, draw: PathLike | None = None
) -> Iterator[Inspection]:
    files = find_images(images, draw)
    loaded = load_recipe(recipe)
    for path, drawing in files:
        try:
            pixels = read_image(path)
            result = loaded.inspect(pixels, str(path))
        except ImageError as error:
            # Drawn all the same, so that an earlier run's OK does not stay in its place.
            pixels = np.zeros((300, 400), np.uint8)
            result = Inspection(str(path), (Reason("image", str(error)),))
        if drawing:
            canvas = Canvas(pixels)
            defects = filter(None, (reason.detection for reason in result.reasons))
            canvas.detections(defects, loaded.model.classes)
            canvas.verdict(result.verdict)
            write_atomically(drawing, canvas.to_jpeg(), sync=False)
        yield result

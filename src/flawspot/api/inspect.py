"""`flawspot inspect`."""

import logging
from collections.abc import Iterator

import numpy as np

from flawspot.api.imagefiles import Drawings, Images, find_images
from flawspot.errors import ImageError
from flawspot.files import PathLike
from flawspot.inspection.marking import draw_verdict
from flawspot.inspection.recipe import load_recipe
from flawspot.inspection.verdict import Inspection, Reason

log = logging.getLogger(__name__)


def inspect(recipe: PathLike, images: Images, *, draw: PathLike | None = None) -> list[Inspection]:
    """Give each image file, and each image in the folders, a verdict."""
    return list(inspect_each(recipe, images, draw=draw))


def inspect_each(
    recipe: PathLike, images: Images, *, draw: PathLike | None = None
) -> Iterator[Inspection]:
    files = find_images(images)
    drawings = Drawings(draw, files) if draw else None
    loaded = load_recipe(recipe)
    if loaded.status != "proven":
        log.info("%s is %s: its escape rate is not bounded.", recipe, loaded.status)
    for file in files:
        try:
            pixels = loaded.model.read(file.path)
            result = loaded.inspect(pixels, str(file.path))
        except ImageError as error:
            # Drawn all the same, so that an earlier run's OK does not stay in its place.
            pixels = np.zeros((300, 400), np.uint8)
            result = Inspection(str(file.path), (Reason("image", str(error)),))
        if drawings:
            canvas = draw_verdict(pixels, result, loaded.rules, loaded.model.classes)
            drawings.save(file, canvas.to_jpeg())
        yield result
    if drawings:
        drawings.finish()

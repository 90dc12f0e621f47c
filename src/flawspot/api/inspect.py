"""`flawspot inspect`."""

import logging
from collections.abc import Iterator
from functools import partial

import numpy as np

from flawspot.api.imagefiles import Drawings, Images, find_images
from flawspot.api.sweep import sweep
from flawspot.errors import ImageError
from flawspot.files import PathLike
from flawspot.images import ImageSource
from flawspot.inspection.marking import draw_verdict
from flawspot.inspection.recipe import Recipe, load_recipe
from flawspot.inspection.verdict import Inspection, Reason
from flawspot.runtime.backends import Device
from flawspot.runtime.overlap import THREADS

log = logging.getLogger(__name__)


def inspect(
    recipe: PathLike,
    images: Images,
    *,
    draw: PathLike | None = None,
    device: Device = "cpu",
    cluster: str | None = None,
) -> list[Inspection]:
    """Give each image file, and each image in the folders, a verdict.

    `cluster` is the address of a Dask scheduler whose workers are to do it.
    """
    return list(inspect_each(recipe, images, draw, device, cluster))


def inspect_each(
    recipe: PathLike,
    images: Images,
    draw: PathLike | None = None,
    device: Device = "cpu",
    cluster: str | None = None,
) -> Iterator[Inspection]:
    files = find_images(images)
    drawings = Drawings(draw, files) if draw else None
    loaded = load_recipe(recipe, device=device, threads=min(len(files), THREADS))
    if loaded.status != "proven":
        log.info("%s is %s: its escape rate is not bounded.", recipe, loaded.status)
    return sweep(partial(_inspect, loaded, bool(draw)), files, drawings, cluster)


def _inspect(
    recipe: Recipe, draw: bool, name: str, image: ImageSource
) -> tuple[Inspection, bytes | None]:
    try:
        pixels = recipe.model.read(image, name)
        result = recipe.inspect(pixels, name)
    except ImageError as error:
        # Drawn all the same, so that an earlier run's OK does not stay in its place.
        pixels = np.zeros((300, 400), np.uint8)
        result = Inspection(name, (Reason("image", str(error)),))
    if not draw:
        return result, None
    return result, draw_verdict(pixels, result, recipe.rules, recipe.model.classes).to_jpeg()

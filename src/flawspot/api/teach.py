"""`flawspot teach`."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from flawspot.api.imagefiles import Images, find_images
from flawspot.errors import ImageError, RecipeError
from flawspot.files import PathLike, check_output
from flawspot.images import read_image
from flawspot.inspection.health import BLANK, contrast, least_contrast
from flawspot.inspection.recipefile import (
    DefectRule,
    ImageRules,
    ModelReference,
    RecipeFile,
    write_recipe_file,
)
from flawspot.runtime.model import load_model
from flawspot.wording import count, some

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Teaching:
    recipe: Path
    thresholds: dict[str, float]
    images: int  # that were read
    rejected: tuple[Path, ...]  # given as good, but not OK under this recipe
    errors: tuple[str, ...]  # one for each image that could not be read


def teach(
    model: PathLike, good_images: Images, *, out: PathLike, ignore: str | Iterable[str] = ()
) -> Teaching:
    """Write a recipe in which every class but those in `ignore` is a defect.

    The thresholds are the model's. They are never raised to let `good_images` pass.
    """
    out = Path(out)
    paths = list(dict.fromkeys(file.path for file in find_images(good_images)))
    check_output(out, [Path(model), *paths])
    loaded = load_model(model)
    ignored = [ignore] if isinstance(ignore, str) else list(dict.fromkeys(ignore))
    if unknown := [name for name in ignored if name not in loaded.classes]:
        raise RecipeError(f"{model}: has no class '{unknown[0]}', only {', '.join(loaded.classes)}")
    thresholds = {name: score for name, score in loaded.thresholds.items() if name not in ignored}
    if not thresholds:
        raise RecipeError(f"{model}: with all its classes ignored, every part would be OK")

    contrasts, with_defects, errors = {}, set(), []
    images_with: Counter[str] = Counter()
    for path in paths:
        try:
            pixels = read_image(path)
        except ImageError as error:
            errors.append(str(error))
            continue
        contrasts[path] = contrast(pixels)
        if defects := set(loaded.detect(pixels).labels).intersection(thresholds):
            images_with.update(defects)
            with_defects.add(path)
    if not contrasts:
        raise ImageError(f"no good image could be read: {errors[0]}")

    limit = least_contrast(contrasts.values())
    rejected = [path for path, seen in contrasts.items() if path in with_defects or seen < limit]
    rules = RecipeFile(
        ignore=ignored,
        model=ModelReference.between(out, loaded.path, loaded.sha256),
        image=ImageRules(least_contrast=limit),
        defects={name: DefectRule(threshold=score) for name, score in thresholds.items()},
    )
    write_recipe_file(out, rules)
    if limit < BLANK:
        log.warning("The good images are nearly plain, so a blank frame may be called OK.")
    if rejected:
        log.warning(
            "This recipe does not pass %d of the %s: %s. It was not loosened for them; "
            "`inspect --draw` shows what was found.",
            len(rejected),
            count(len(contrasts), "good image"),
            some(rejected),
        )
    for name, images in sorted(images_with.items()):
        if images == len(contrasts):
            log.warning("'%s' shows on every good image. If it belongs there, use --ignore.", name)
    return Teaching(out, thresholds, len(contrasts), tuple(rejected), tuple(errors))

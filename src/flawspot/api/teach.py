"""`flawspot teach`."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from flawspot.api.imagefiles import Images, find_images
from flawspot.errors import ImageError, RecipeError
from flawspot.files import PathLike, check_output, write_atomically
from flawspot.images import DRAWN
from flawspot.inspection.ghosts import above_ghosts
from flawspot.inspection.health import BLANK
from flawspot.inspection.marking import draw_map
from flawspot.inspection.recipe import Recipe
from flawspot.inspection.recipefile import refer_to, write_recipe_file
from flawspot.inspection.rules import Rules
from flawspot.inspection.teaching import blind_spots, observe, teach_rules
from flawspot.inspection.verdict import Inspection
from flawspot.runtime.model import load_model
from flawspot.wording import count, some

log = logging.getLogger(__name__)

_REASONS_SHOWN = 10


@dataclass(frozen=True)
class Teaching:
    recipe: Path
    thresholds: dict[str, float]  # of the defects
    images: int  # that were read
    rejected: tuple[Path, ...]  # given as good, but not OK under this recipe
    errors: tuple[str, ...]  # one for each image that could not be read
    studs: tuple[str, ...]  # their names
    map: Path | None  # None where parts have neither a layout nor one look


def teach(
    model: PathLike,
    good_images: Images,
    *,
    out: PathLike,
    expect: str | Iterable[str] = (),
    ignore: str | Iterable[str] = (),
) -> Teaching:
    """Write a recipe from photos of good parts.

    Classes in `expect` must be where the good parts have them, those in `ignore` are not judged,
    and all others are defects.
    """
    out, picture = Path(out), Path(out).with_name(f"{Path(out).stem}-map{DRAWN}")
    paths = list(dict.fromkeys(file.path for file in find_images(good_images)))
    for target in (out, picture):
        check_output(target, [Path(model), *paths])
    loaded = load_model(model)
    expected, ignored = (
        [c] if isinstance(c, str) else [*dict.fromkeys(c)] for c in (expect, ignore)
    )
    if unknown := [name for name in (*expected, *ignored) if name not in loaded.classes]:
        raise RecipeError(f"{model}: has no class '{unknown[0]}', only {', '.join(loaded.classes)}")
    if both := set(expected) & set(ignored):
        raise RecipeError(f"'{min(both)}' cannot be both expected and ignored")
    if len(ignored) == len(loaded.classes):
        raise RecipeError(f"{model}: with all its classes ignored, every part would be OK")

    parts, errors = {}, []
    for path in paths:
        try:
            parts[path] = observe(path, loaded, expected)
        except ImageError as error:
            errors.append(str(error))
    if not parts:
        raise ImageError(f"no good image could be read: {errors[0]}")
    reference = refer_to(loaded.path, loaded.sha256, out)
    rules = teach_rules(list(parts.values()), loaded, reference, expected, ignored)
    recipe = Recipe(rules, loaded)
    results = {path: recipe.inspect(path) for path in parts}
    shown, best = min(results.items(), key=lambda pair: (not pair[1].pose, len(pair[1].reasons)))
    pixels = loaded.read(shown)
    if recipe.layout:
        stricter = above_ghosts(pixels, loaded, recipe.layout, rules.expect)
        taught, rules = recipe.checks, rules.model_copy(update={"expect": stricter})
        if (recipe := Recipe(rules, loaded)).checks != taught:
            results = {path: recipe.inspect(path) for path in parts}
    if out.exists():  # it may hold a person's edits
        write_atomically(backup := out.with_name(f"{out.name}.bak"), out.read_bytes())
        log.warning("The earlier %s is kept as %s.", out.name, backup)
    write_recipe_file(out, rules)
    if missed := blind_spots(recipe, pixels):
        log.warning(
            "The good images vary so much that a frame can be judged although it is %s.",
            " or ".join(missed),
        )
    if best.pose:
        write_atomically(picture, draw_map(pixels, best.pose, rules).to_jpeg())
    rejected = {path: result for path, result in results.items() if result.reasons}
    _warn(rules, rejected, len(parts))
    return Teaching(
        recipe=out,
        thresholds=recipe.thresholds,
        images=len(parts),
        rejected=tuple(rejected),
        errors=tuple(errors),
        studs=tuple(stud.name for stud in rules.studs),
        map=picture if best.pose else None,
    )


def _warn(rules: Rules, rejected: dict[Path, Inspection], images: int) -> None:
    if rules.image.least_contrast < BLANK:
        log.warning("The good images are nearly plain, so a blank frame may be called OK.")
    if not rules.learnt.look:
        log.warning(
            "%s, so another kind of part is noticed only if its tones or texture differ.",
            "The good parts have no one look" if images > 1 else "One image shows no usual look",
        )
    if rejected:
        log.warning(
            "This recipe does not pass %d of the %s. It was not loosened for them:",
            len(rejected),
            count(images, "good image"),
        )
    for path, result in list(rejected.items())[:_REASONS_SHOWN]:
        causes = [reason.message.removeprefix(f"{path}: ") for reason in result.reasons]
        log.warning("  %s: %s", path, some(causes))

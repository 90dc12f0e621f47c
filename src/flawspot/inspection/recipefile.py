"""The recipe as a TOML file that a person reads and edits."""

import os
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit
from pydantic import BaseModel, ValidationError

from flawspot.errors import RecipeError, describe_invalid
from flawspot.files import read_toml, write_atomically
from flawspot.inspection.rules import FORMAT_VERSION, READABLE_VERSIONS, ModelReference, Rules

_NOTES = {
    "ignore": "classes that are not judged",
    "defects.threshold": "NG from this score; lower catches more, and rejects more good parts",
    "expect.threshold": "from this score, a detection helps to find the part",
    "expect.in_place": "the least score where a stud belongs",
    "expect.extra": "NG from this score where none belongs",
    "expect.erased": "what an erased stud scored; calibration keeps in_place above this",
    "pose.shift": "pixels from the map's position; beyond this range the verdict is ERROR",
    "pose.turn": "degrees either way",
    "pose.scale": "larger or smaller, as a share",
    "pose.perspective": "usual distortion, as a share of the layout's radius",
    "image.least_contrast": "grey levels. A frame outside any limit in this table is ERROR",
    "image.sizes_between": "sizes between these two pass too",
    "image.brightness": "mean grey level",
    "image.usual_brightness": "not a limit: dimmer and brighter frames are corrected towards it",
    "image.most_blown_out": "share of the frame",
    "image.most_plain": "share of the frame without structure",
    "image.least_sharpness": "across, down",
    "image.least_local_sharpness": "in the softest quarter",
    "image.detail": "mean strength of edges",
    "image.most_of_tones": "shares of the frame, in bands from black to white",
    "image.least_likeness": "to the taught parts, from 0 to 1",
    "image.least_likeness_by_quarter": "in reading order; 0 is not judged",
}
_HEADING = "# A flawspot recipe: what makes one kind of part OK. Lengths are in pixels."
_EXAMPLES = """
# A defect's table also takes least_size (or least_size_mm), and allowed, a number that is still OK.
# A region either ignores what lies in it, or judges defects by a stricter threshold:
# [[regions]]
# name = "clamp"
# box = [0, 0, 80, 60]  # left, top, right, bottom
# ignore = true  # or: threshold = 0.1
"""


def refer_to(model: Path, sha256: str, recipe: Path) -> ModelReference:
    model = model.parent.resolve() / model.name
    with suppress(ValueError):  # there is no relative path to another Windows drive
        model = Path(os.path.relpath(model, recipe.parent.resolve()))
    return ModelReference(path=model.as_posix(), sha256=sha256)


def fingerprints_as_text(fingerprints: Iterable[str]) -> str:
    return textwrap.fill(" ".join(sorted(set(fingerprints))), 100)


def read_recipe_file(path: Path) -> Rules:
    fields = read_toml(path, RecipeError)
    if "format_version" not in fields:
        raise RecipeError(f"{path}: has no format_version, so it is not a recipe")
    if fields["format_version"] not in READABLE_VERSIONS:
        raise RecipeError(
            f"{path}: has recipe format {fields['format_version']}, and this flawspot reads "
            f"up to {FORMAT_VERSION}; upgrade flawspot"
        )
    try:
        return Rules.model_validate(fields)
    except ValidationError as error:
        raise RecipeError(f"{path}: {describe_invalid(error)}") from error


def write_recipe_file(path: Path, rules: Rules) -> None:
    write_atomically(path, "\n".join(_lines(rules)).encode())


def rewrite_recipe_file(source: Path, target: Path, rules: Rules) -> None:
    """Save `rules` by changing only the values that differ, so that the user's comments stay."""
    document = tomlkit.parse(source.read_text(encoding="utf-8-sig"))
    _update(document, read_recipe_file(source).model_dump(), rules.model_dump())
    newline = "\r\n" if b"\r\n" in source.read_bytes() else "\n"
    write_atomically(target, tomlkit.dumps(document).replace("\n", newline).encode())


def _update(table: Any, old: dict[str, Any], new: dict[str, Any]) -> None:
    for key, value in new.items():
        if value == old.get(key):
            continue
        if value is None:
            del table[key]
        elif isinstance(value, dict):
            table.setdefault(key, tomlkit.table())
            _update(table[key], old.get(key) or {}, value)
        else:
            table[key] = _item(value)


def _item(value: object) -> Any:
    if isinstance(value, str) and "\n" in value:
        return tomlkit.string(value, multiline=True)
    return tomlkit.item(value)


def _lines(rules: Rules) -> Iterator[str]:
    yield _HEADING
    yield f"format_version = {rules.format_version}"
    yield _line("ignore", rules.ignore, "ignore")
    yield "# mm_per_pixel = 0.1"
    if rules.studs:
        yield "\n# Rename them, set how far each may stray, or make one optional."
        yield "studs = ["
        for stud in rules.studs:
            yield f"  {{ {', '.join(_line(key, value) for key, value in stud)} }},"
        yield "]"
    for kind in ("defects", "expect"):
        for label, rule in getattr(rules, kind).items():
            yield from _table(f"{kind}.{tomlkit.key(label).as_string()}", rule, kind)
    yield _EXAMPLES.rstrip()
    for name in ("pose", "image", "model", "learnt"):
        if table := getattr(rules, name):
            yield from _table(name, table, name)
    yield ""


def _table(heading: str, table: BaseModel, kind: str) -> Iterator[str]:
    yield f"\n[{heading}]"
    for key, value in table.model_dump(exclude_defaults=True).items():
        yield _line(key, value, f"{kind}.{key}")


def _line(key: str, value: object, place: str = "") -> str:
    note = f"  # {_NOTES[place]}" if place in _NOTES else ""
    return f"{key} = {_item(value).as_string()}{note}"

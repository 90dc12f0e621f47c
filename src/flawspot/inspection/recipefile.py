"""The recipe as a TOML file that a person reads and edits."""

import os
from contextlib import suppress
from pathlib import Path
from typing import cast

import tomlkit
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from tomlkit.items import Item

from flawspot.errors import RecipeError, describe_invalid
from flawspot.files import read_toml, write_atomically
from flawspot.runtime.manifest import Threshold

FORMAT_VERSION = 1


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class ModelReference(_Table):
    path: str
    sha256: str

    @classmethod
    def between(cls, recipe: Path, model: Path, sha256: str) -> "ModelReference":
        model = model.parent.resolve() / model.name
        with suppress(ValueError):  # there is no relative path to another Windows drive
            model = Path(os.path.relpath(model, recipe.parent.resolve()))
        return cls(path=model.as_posix(), sha256=sha256)


class DefectRule(_Table):
    threshold: Threshold


class ImageRules(_Table):
    least_contrast: float = Field(ge=0, le=255)


class RecipeFile(_Table):
    format_version: int = FORMAT_VERSION
    ignore: list[str] = []
    model: ModelReference
    image: ImageRules
    defects: dict[str, DefectRule] = Field(min_length=1)


def read_recipe_file(path: Path) -> RecipeFile:
    fields = read_toml(path, RecipeError)
    if "format_version" not in fields:
        raise RecipeError(f"{path}: has no format_version, so it is not a recipe")
    if fields["format_version"] != FORMAT_VERSION:
        raise RecipeError(
            f"{path}: has recipe format {fields['format_version']}, and this flawspot reads "
            f"format {FORMAT_VERSION}; upgrade flawspot"
        )
    try:
        return RecipeFile.model_validate(fields)
    except ValidationError as error:
        raise RecipeError(f"{path}: {describe_invalid(error)}") from error


def write_recipe_file(path: Path, recipe: RecipeFile) -> None:
    document = tomlkit.document()
    document.add(tomlkit.comment("A flawspot recipe: what makes one kind of part OK."))
    document.add(tomlkit.comment("A defect that scores its threshold or more makes the part NG."))
    document.add(tomlkit.comment("A lower threshold catches more, and rejects more good parts."))
    document.update(recipe.model_dump())
    cast(Item, document.item("ignore")).comment("classes that are not defects")
    limit = document["image"]["least_contrast"]
    limit.comment("grey levels; a flatter frame is blank, and ERROR")
    write_atomically(path, tomlkit.dumps(document).encode())

"""The recipes that are live, and changing one between two parts."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from flawspot.errors import FlawspotError, RecipeError
from flawspot.inspection.recipe import Recipe, load_recipe
from flawspot.inspection.recipefile import read_recipe_file
from flawspot.runtime.backends import Device
from flawspot.station.records.store import Store
from flawspot.wording import as_text


@dataclass(frozen=True, eq=False)
class Live:
    """A part keeps the one that it started with."""

    name: str
    path: Path
    recipe: Recipe
    version: int  # its row in the database
    digest: str
    studs: tuple[str, ...]


def recipe_name(path: Path) -> str:
    return as_text(path.stem)


def load_all(paths: Sequence[Path], device: Device) -> dict[Path, Recipe]:
    names = [recipe_name(path) for path in paths]
    if not names:
        raise FlawspotError("no recipe was given")
    for path, name in zip(paths, names, strict=True):
        if names.count(name) > 1:
            raise RecipeError(f"{path}: two recipes would be named '{name}'; rename one file")
    return {path: _load(path, device) for path in paths}


class Recipes:
    def __init__(self, loaded: dict[Path, Recipe], store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self.live: dict[str, Live] = {}
        self.failures: dict[str, str] = {}  # why the last request to reload a recipe failed
        for path, recipe in loaded.items():
            self._go_live(path.absolute(), recipe, None)

    def choose(self, name: str | None) -> Live:
        if not name and len(self.live) == 1:
            return next(iter(self.live.values()))
        if name not in self.live:
            fault = f"there is no recipe '{name}'" if name else "no recipe was chosen"
            raise RecipeError(f"{fault}; this station has {', '.join(self.live)}")
        return self.live[name]

    def reload(self, name: str, by: str) -> Live:
        """Read its file again. If that fails or cannot be recorded, the old one goes on."""
        with self._lock:
            old = self.choose(name)
            try:
                self._go_live(old.path, _load(old.path, old.recipe.model.device), by)
            except FlawspotError as error:
                message = as_text(f"{name} was not reloaded, and its old version goes on: {error}")
                self.failures[name] = message
                with suppress(FlawspotError):
                    self._store.add_event("recipe-refused", message, name, by)
                raise RecipeError(message) from error
            self.failures.pop(name, None)
            return self.live[name]

    def edited(self) -> list[str]:
        """Those whose file no longer says what is running."""

        def differs(live: Live) -> bool:
            try:
                return read_recipe_file(live.path) != live.recipe.rules
            except RecipeError:
                return True

        return [live.name for live in self.live.values() if differs(live)]

    def _go_live(self, path: Path, recipe: Recipe, by: str | None) -> None:
        name, rules = recipe_name(path), recipe.rules
        version, digest = self._store.add_version(rules), rules.digest()
        facts = f"version {digest}, model {recipe.model.sha256[:16]}, {recipe.status}"
        self._store.add_event("recipe", f"{name} is live: {facts}", name, by)
        studs = tuple(stud.name for stud in rules.studs)
        self.live[name] = Live(name, path, recipe, version, digest, studs)


def _load(path: Path, device: Device) -> Recipe:
    """The model is run once: that proves it, and spares the first part the wait for compiling."""
    recipe = load_recipe(path, device=device)
    for width, height in recipe.rules.image.sizes or ():
        recipe.model.detect(np.zeros((height, width), np.uint8))
    return recipe

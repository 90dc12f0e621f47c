"""The commands that read labelled data and need no model."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import flawspot
from flawspot.cli.options import NewCommand, add_data, add_json
from flawspot.cli.terminal import say, say_table, show
from flawspot.wording import count

if TYPE_CHECKING:
    from flawspot.api.check import DataCheck


def add_commands(command: NewCommand) -> None:
    check = command("check", "show what is read from labelled data, and what is wrong with it")
    add_data(check)
    add_json(check)


def _check(json: bool = False, **options: Any) -> int:
    show(result := flawspot.check(**options), _summarise, json, None)
    return 2 if any(problem.left_out for problem in result.problems) else 0


def _summarise(result: "DataCheck") -> None:
    from flawspot.datasets.discovery import FORMAT_NAMES

    images, boxes = count(result.images, "image"), count(result.boxes, "box")
    say(f"{FORMAT_NAMES[result.format]}: {images} ({result.good} without boxes), {boxes}.")
    splits = ", ".join(f"{name} {images}" for name, images in result.splits.items())
    say(f"Splits: {splits or 'none of its own'}.")
    say_table([("class", "boxes"), *result.classes.items()])
    say(f"{count(len(result.problems), 'problem')}{':' if result.problems else '.'}")
    for problem in result.problems:
        say(f"  {problem}")


COMMANDS: dict[str, Callable[..., int]] = {"check": _check}

"""The commands that read labelled data and need no model."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import flawspot
from flawspot.cli.options import NewCommand, add_data, add_json, add_part
from flawspot.cli.terminal import say, say_table, show
from flawspot.wording import count

if TYPE_CHECKING:
    from flawspot.api.check import DataCheck
    from flawspot.api.convert import Conversion


def add_commands(command: NewCommand) -> None:
    check = command("check", "show what is read from labelled data, and what is wrong with it")
    add_data(check)
    check.add_argument(
        "--report", metavar="FILE.html", help="write a page with the labels drawn on the pictures"
    )
    add_part(check)
    add_json(check)

    convert = command("convert", "write labelled data in another format")
    add_data(convert)
    convert.add_argument("--to", required=True, choices=("coco", "yolo", "voc"), help="the format")
    convert.add_argument("--out", required=True, metavar="DIR", help="a new or empty folder")
    add_json(convert)


def _check(json: bool = False, **options: Any) -> int:
    show(result := flawspot.check(**options), _summarise, json, options.get("report"))
    return _status(result)


def _convert(json: bool = False, **options: Any) -> int:
    show(result := flawspot.convert(**options), _summarise_conversion, json, None)
    return _status(result)


def _status(result: "DataCheck | Conversion") -> int:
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


def _summarise_conversion(result: "Conversion") -> None:
    say(f"Wrote {count(result.images, 'image')} and {count(result.boxes, 'box')} to {result.out}.")
    if lost := sum(problem.left_out for problem in result.problems):
        say(f"Something was left out for {count(lost, 'problem')}; `flawspot check` lists them.")


COMMANDS: dict[str, Callable[..., int]] = {"check": _check, "convert": _convert}

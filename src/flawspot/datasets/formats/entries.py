"""What every reader gives back, and the values that they all read."""

import math
import re
import reprlib
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from flawspot.datasets.dataset import CocoIds, Problem, Split

_MOST_FRACTION = 1.5  # tools let a box overhang a little; more than this is a pixel value
_MOST_NUMBER = 1e9
_LONGEST_NAME = 255
_THOUSANDS = re.compile(r"\s*[1-9],\d{3}\s*")
_SURROGATE = re.compile("[\ud800-\udfff]")
_GOOD_TAGS = ("good", "ok")


class Label(NamedTuple):
    name: str
    box: Sequence[float]  # two opposite corners
    crowd: bool = False


@dataclass(slots=True)
class Entry:
    """What one label file says about one image."""

    file: Path
    image_name: str = ""  # as the file has it: often a path on another computer
    labels: list[Label] = field(default_factory=list)
    size: tuple[float, float] | None = None  # of the image, as the file has it
    fractions: bool = False  # boxes are fractions of the image's sides
    listed: bool = False  # the file speaks of many images, so its own name says nothing
    # For a photo that EXIF turns: its boxes are on the picture of `size`, the upright one, or both.
    frame: Literal["stated", "upright", "mixed"] = "stated"
    split: Split | None = None
    fault: str | None = None  # why the labels could not be read
    coco: CocoIds | None = None

    @contextmanager
    def catching_faults(self, place: str = "") -> Iterator[None]:
        """Note a malformed label, so that its image is left out and never taken for a good part."""
        try:
            with well_formed():
                yield
        except ValueError as error:
            self.fault = self.fault or f"{place}{error}"

    def doubt_tags(self, tags: Collection[str]) -> None:
        """A class given to the whole picture may be a defect that nobody drew."""
        if not self.labels and (bad := [t for t in tags if t.casefold() not in _GOOD_TAGS]):
            raise ValueError(f"the picture is tagged '{bad[0]}' but has no box")


@dataclass
class Reading:
    entries: list[Entry] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)  # those declared, in their order
    problems: list[Problem] = field(default_factory=list)

    def extend(self, other: "Reading") -> None:
        self.entries += other.entries
        self.classes += other.classes
        self.problems += other.problems


@contextmanager
def well_formed() -> Iterator[None]:
    """Turn what a document of the wrong shape raises into a `ValueError`."""
    try:
        yield
    except KeyError as error:
        raise ValueError(f"{error} is missing") from error
    except (TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise ValueError(f"a value is of the wrong kind ({error})") from error


def items(parent: Any, key: str) -> list[Any]:
    """Empty text or an empty object in a list's place must not pass for no labels."""
    if not isinstance(found := parent[key], list):
        raise ValueError(f"`{key}` is not a list")
    return found


def class_name(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int) or not str(value).strip():
        raise ValueError("a label has no class name")
    name = unicodedata.normalize("NFC", str(value).strip()).replace("\N{NO-BREAK SPACE}", " ")
    if len(name) > _LONGEST_NAME:
        raise ValueError(f"a class name is longer than the limit of {_LONGEST_NAME} characters")
    if _SURROGATE.search(name):
        raise ValueError("a class name is not valid Unicode")
    return name


def number(value: Any) -> float:
    """With a decimal point or a decimal comma."""
    if isinstance(value, str) and "," in value and _THOUSANDS.fullmatch(value):
        raise ValueError(f"the comma in {value.strip()} could mark decimals or thousands")
    if not abs(result := _decimal(value)) <= _MOST_NUMBER:
        raise ValueError(f"{result} is not a usable number")
    return result


def fraction(value: Any) -> float:
    if not abs(result := _decimal(value)) <= _MOST_FRACTION:
        hint = "; it may be in pixels" if math.isfinite(result) else ""
        raise ValueError(f"coordinates must be fractions from 0 to 1, and one is {result:g}{hint}")
    return result


def stated_size(width: Any, height: Any) -> tuple[float, float] | None:
    """Tools write 0 or nothing where they do not know it."""
    size = [number(side) if str(side or "").strip() else 0 for side in (width, height)]
    return (size[0], size[1]) if all(size) else None


def _decimal(value: Any) -> float:
    try:
        return float(value.replace(",", ".") if isinstance(value, str) else value)
    except (ValueError, TypeError, OverflowError):
        raise ValueError(f"{reprlib.repr(value)} is not a number") from None

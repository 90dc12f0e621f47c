"""YOLO and Darknet: a text file for each image, with class numbers and fractions of the picture."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from flawspot.datasets.dataset import Problem
from flawspot.datasets.documents import MOST_TEXT, read_lines
from flawspot.datasets.formats.descriptions import ClassList, Description
from flawspot.datasets.formats.entries import Entry, Label, Reading, fraction, number
from flawspot.datasets.formats.shapes import around_centre, around_points
from flawspot.detections import Box
from flawspot.errors import DataError

_ROW = re.compile(r"\d[\d.,]*([ \t;]+[-+\d.,eE]+){4}")
Row = tuple[int, int, Box]  # line, class number, box


def is_document(start: str) -> bool:
    return bool(_ROW.match(start))


def read(files: Sequence[Path], description: Description) -> Reading:
    reading = Reading([Entry(file, fractions=True) for file in files])
    tables = [_rows(entry, description.keypoints) for entry in reading.entries]
    used = {class_id for rows in tables for _, class_id, _ in rows}
    if description.class_lists:
        names = _names(description.class_lists, used)
    else:
        names = {class_id: str(class_id) for class_id in sorted(used)}
        message = "no data.yaml or classes.txt names the classes, so their numbers serve as names"
        reading.problems.append(Problem(files[0].parent, message, "class"))
    reading.classes = list(names.values())
    for entry, rows in zip(reading.entries, tables, strict=True):
        if unknown := next((row for row in rows if row[1] not in names), None):
            entry.fault = "line {}: class {} is not among the class names".format(*unknown)
        else:
            entry.labels = [Label(names[class_id], box) for _, class_id, box in rows]
    return reading


def _names(lists: Iterable[ClassList], used: set[int]) -> dict[int, str]:
    """labelImg leaves a list in each folder, and a later one may have grown."""
    names: dict[int, tuple[str, Path]] = {}
    for declared in lists:
        for class_id, name in _numbered(declared, used).items():
            other, file = names.setdefault(class_id, (name, declared.file))
            if other != name:
                raise DataError(
                    f"{declared.file}: its class {class_id} is '{name}', but '{other}' in {file}"
                )
    return {class_id: names[class_id][0] for class_id in sorted(names)}


def _numbered(declared: ClassList, used: set[int]) -> dict[int, str]:
    """A blank line is a slip, or holds the place of an unused number. The labels may tell which."""
    closed = dict(enumerate(declared.names.values()))
    if not declared.by_line or not used <= declared.names.keys():
        return closed if declared.by_line else declared.names
    if used <= closed.keys() and any(closed[i] != declared.names[i] for i in used):
        raise DataError(
            f"{declared.file}: a blank line may or may not count as a class; "
            "remove it, or write a name on it"
        )
    return declared.names


def _rows(entry: Entry, keypoints: bool) -> list[Row]:
    rows = []
    with entry.catching_faults():
        for line, text in enumerate(read_lines(entry.file, MOST_TEXT), 1):
            try:
                if words := _words(text):
                    rows.append((line, *_row(words[:5] if keypoints else words)))
            except ValueError as error:
                raise ValueError(f"line {line}: {error}") from None
    return [] if entry.fault else rows


def _words(text: str) -> list[str]:
    """A comma within a word is a decimal one, unless only commas part a row with decimal points."""
    words = [bare for word in text.replace(";", " ").split() if (bare := word.strip(","))]
    return text.replace(",", " ").split() if "." in text and len(words) < 3 else words


def _row(words: list[str]) -> tuple[int, Box]:
    if not (class_id := number(words[0])).is_integer() or class_id < 0:
        raise ValueError(f"class {class_id:g} is not a whole number from 0")
    if len(words) < 5 or len(words) % 2 == 0:
        raise ValueError(f"{len(words)} numbers are neither a box (5) nor a polygon (7, 9, ...)")
    place = [fraction(word) for word in words[1:]]
    if len(place) == 4:
        return int(class_id), around_centre(*place)
    return int(class_id), around_points(list(zip(place[::2], place[1::2], strict=True)))

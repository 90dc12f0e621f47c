"""Putting an entry's boxes on its picture, and checking them against it."""

from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np

from flawspot.boxes import Floats, clip, sides
from flawspot.datasets.dataset import Kind, Problem, Sample
from flawspot.datasets.formats.entries import Entry, Label
from flawspot.decoding.jpeg import TURNS
from flawspot.wording import count

_OVERHANG = 1.5  # pixels; rounding, and VOC files that count from 0, give up to 1
_DECIMALS = 6  # of a pixel. Boxes then survive any number of conversions exactly
# EXIF orientations that swap width and height: after the swap, whether x and y run backwards.
SIDEWAYS = {key: (columns < 0, rows < 0) for key, (swap, rows, columns) in TURNS.items() if swap}


def states_sideways(entry: Entry, picture: Sample) -> bool:
    return entry.size == (picture.height, picture.width) and picture.width != picture.height


def fits_only_upright(entry: Entry, picture: Sample) -> bool:
    """Whether the boxes show that a tool which states the stored size drew on the upright one."""
    if entry.fractions or not entry.labels:
        return False
    reach = _corners(entry.labels).max(axis=0)[2:] - _OVERHANG
    size = np.array([picture.width, picture.height])
    return bool((reach <= size).all() and (reach > size[::-1]).any())


def place(entry: Entry, picture: Sample, orientation: int) -> tuple[Sample | None, list[Problem]]:
    """`orientation` is the photo's EXIF value if the entry states its size sideways, or else 1."""
    name, size, problems = picture.path.name, (picture.width, picture.height), []

    def note(kind: Kind, message: str) -> None:
        problems.append(Problem(entry.file, message, kind, images=(picture.path,)))

    turned = orientation in SIDEWAYS and entry.frame == "stated"
    boxes = _corners(entry.labels)
    if entry.fractions:
        boxes = boxes * np.tile(size[::-1] if turned else size, 2)
    if turned and entry.labels:
        boxes = turn_upright(boxes, orientation, size)
        note("size", f"{name} was labelled without its EXIF rotation, so its boxes were turned")
    inside = clip(boxes, *size).round(_DECIMALS)
    usable = np.asarray((sides(inside) > 0).all(axis=1))

    if fault := _fault(entry, picture, orientation, boxes, bool(usable.any())):
        return None, [_left_out(entry, picture.path, *fault)]
    placed = (
        Label(label.name, tuple(box), label.crowd)
        for label, box in zip(entry.labels, inside.tolist(), strict=True)
    )
    labels = list(dict.fromkeys(compress(placed, usable)))
    if repeats := int(usable.sum()) - len(labels):
        note("box", f"{name} has {count(repeats, 'repeated box')}; each counts once")
    if dropped := int((~usable).sum()):  # a slip of the mouse; the others keep the part a bad one
        note("box", f"dropped from {name}: {count(dropped, 'box')} with no area inside the picture")
    if (overhang := np.abs(boxes - inside)[usable].max(initial=0)) > _OVERHANG:
        note("box", f"a box of {name} reaches {overhang:.0f} px outside the picture and is clipped")
    sample = replace(
        picture,
        boxes=_corners(labels),
        labels=tuple(label.name for label in labels),
        crowd=np.array([label.crowd for label in labels], bool),
        labelled=True,
        coco=entry.coco,
    )
    return sample, problems


def turn_upright(boxes: Floats, orientation: int, size: tuple[int, int]) -> Floats:
    """From the stored picture to the upright one, which has `size`."""
    corners = boxes.reshape(-1, 2, 2)[..., ::-1]
    return _ordered(np.where(SIDEWAYS[orientation], size - corners, corners))


def _corners(labels: list[Label]) -> Floats:
    return _ordered(np.array([label.box for label in labels], float).reshape(-1, 2, 2))


def _ordered(corners: Floats) -> Floats:
    return np.sort(corners, axis=1).reshape(-1, 4)


def _fault(
    entry: Entry, picture: Sample, orientation: int, boxes: Floats, any_usable: bool
) -> tuple[Kind, str] | None:
    if orientation not in SIDEWAYS and entry.size not in (None, (picture.width, picture.height)):
        stated = "{:g} x {:g}".format(*entry.size or ())
        return "size", f"labelled at {stated}, but the image is {picture.width} x {picture.height}"
    if orientation in SIDEWAYS and entry.frame == "mixed":
        return "size", "this export misplaces polygons on a photo with EXIF rotation; export JSON"
    if not len(boxes):
        return None
    if not any_usable:
        return "box", "its boxes are outside the picture or have no area"
    if not entry.fractions and boxes.max() <= 1 and (boxes % 1).any():
        return "box", "its boxes are fractions of the image, where pixels belong"
    return None


def _left_out(entry: Entry, image: Path, kind: Kind, cause: str) -> Problem:
    return Problem(entry.file, f"{cause} ({image.name} is left out)", kind, True, (image,))

"""CVAT's own XML, for images or for video: one file that lists many images."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from flawspot.datasets.dataset import split_named
from flawspot.datasets.formats.entries import Entry, Label, Reading, class_name, number, stated_size
from flawspot.datasets.formats.shapes import (
    around_ellipse,
    around_line,
    around_points,
    around_turned,
)
from flawspot.detections import Box


def is_document(root: Element) -> bool:
    return root.tag == "annotations" and any(
        root.find(tag) is not None for tag in ("meta", "image", "track")
    )


def read(file: Path, root: Element) -> Reading:
    classes = [
        class_name(label.findtext("name"))
        for label in root.iterfind("meta/*/labels/label")
        if label.findtext("type") != "tag"
    ]
    images = [_image(file, image) for image in root.iterfind("image")]
    return Reading([*images, *_frames(file, root)], classes)


def _new_entry(file: Path, name: str, subset: str | None) -> Entry:
    """A project's export has each subset's images in a folder of its name."""
    path = f"{subset}/{name}" if subset else name
    return Entry(file, path, listed=True, split=split_named(subset or ""))


def _image(file: Path, image: Element) -> Entry:
    entry = _new_entry(file, image.attrib["name"], image.get("subset"))
    with entry.catching_faults():
        entry.size = stated_size(image.get("width"), image.get("height"))
        shapes = [shape for shape in image if shape.tag != "tag"]
        entry.labels = [Label(class_name(shape.get("label")), _box(shape)) for shape in shapes]
        entry.doubt_tags([class_name(tag.get("label")) for tag in image.iterfind("tag")])
    return entry


def _frames(file: Path, root: Element) -> Iterator[Entry]:
    """A track has a shape for every frame that it crosses, and then one that is `outside`."""
    frames: dict[tuple[str | None, str], Entry] = {}
    size = [root.findtext(f"meta//original_size/{side}") for side in ("width", "height")]
    for track in root.iterfind("track"):
        for shape in (shape for shape in track if shape.get("outside") != "1"):
            name, subset = f"frame_{int(shape.attrib['frame']):06}", track.get("subset")
            entry = frames.setdefault((subset, name), _new_entry(file, name, subset))
            with entry.catching_faults():
                entry.size = stated_size(*size)
                entry.labels.append(Label(class_name(track.get("label")), _box(shape)))
    return iter(frames.values())


def _box(shape: Element) -> Box:
    def numbers(*keys: str) -> list[float]:
        return [number(shape.attrib[key]) for key in keys]

    turn = number(shape.get("rotation") or 0)
    if shape.tag == "box":
        x1, y1, x2, y2 = numbers("xtl", "ytl", "xbr", "ybr")
        return around_turned((x1, y1, x2, y2), turn)
    if shape.tag == "ellipse":
        x, y, radius_x, radius_y = numbers("cx", "cy", "rx", "ry")
        return around_ellipse(x, y, radius_x, radius_y, turn)
    if shape.tag == "mask":
        x, y, width, height = numbers("left", "top", "width", "height")
        return x, y, x + width, y + height
    if shape.tag not in ("polygon", "polyline", "points"):
        raise ValueError(f"a <{shape.tag}> is not a shape that can be made a box")
    pairs = [pair.split(",") for pair in shape.attrib["points"].split(";")]
    if any(len(pair) != 2 for pair in pairs):
        raise ValueError("`points` must be x,y pairs with decimal points, parted by semicolons")
    points = [(number(x), number(y)) for x, y in pairs]
    return around_line(points) if shape.tag == "polyline" else around_points(points)

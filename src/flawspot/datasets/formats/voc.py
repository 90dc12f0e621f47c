"""Pascal VOC: an XML file for each image. It counts pixels from 1 and includes the last."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from flawspot.datasets.formats.entries import Entry, Label, Reading, class_name, number, stated_size
from flawspot.datasets.formats.shapes import around_centre, around_turned
from flawspot.detections import Box

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def is_document(root: Element) -> bool:
    return root.tag == "annotation"


def read(file: Path, root: Element) -> Reading:
    entry = Entry(file, (root.findtext("filename") or "").strip())
    with entry.catching_faults():
        entry.size = stated_size(root.findtext("size/width"), root.findtext("size/height"))
        for item in root.iter("object"):  # a `difficult` defect is still one
            boxes, crowd = list(_boxes(item)), item.findtext("iscrowd", "").strip() == "1"
            entry.labels += [Label(class_name(item.findtext("name")), box, crowd) for box in boxes]
        if not entry.labels and root.find(".//xmin") is not None:
            raise ValueError("a box is not inside an <object>")
        if not entry.labels and root.findtext("segmented", "").strip() == "1":  # CVAT's polygons
            raise ValueError("it is `segmented` but has no box; export masks as COCO or CVAT XML")
    return Reading([entry])


def _boxes(item: Element) -> Iterator[Box]:
    if (turned := item.find("robndbox")) is not None:  # roLabelImg's, in radians
        x, y, width, height, angle = _numbers(turned, ("cx", "cy", "w", "h", "angle"))
        yield around_turned(around_centre(x, y, width, height), math.degrees(angle))
        return
    attributes = {a.findtext("name"): a.findtext("value") for a in item.iter("attribute")}  # CVAT's
    for box in item.findall("bndbox") or [Element("bndbox")]:
        xmin, ymin, xmax, ymax = _numbers(box, _CORNERS)
        (x1, x2), (y1, y2) = _span(xmin, xmax), _span(ymin, ymax)
        yield around_turned((x1, y1, x2, y2), number(attributes.get("rotation") or 0))


def _span(first: float, last: float) -> tuple[float, float]:
    """In a box thinner than a pixel, `first` is rightly the greater."""
    return (first - 1, last) if first - 1 < last else (last - 1, first)


def _numbers(parent: Element, keys: Iterable[str]) -> Iterator[float]:
    for key in keys:
        if (text := parent.findtext(key)) is None:
            raise KeyError(f"{parent.tag}/{key}")
        yield number(text)


def encode(labels: Iterable[Label], folder: str, image_name: str, size: tuple[int, int]) -> bytes:
    root = Element("annotation")
    _add(root, folder=folder, filename=image_name)
    _add(ElementTree.SubElement(root, "size"), width=size[0], height=size[1], depth=3)
    for name, (x1, y1, x2, y2), crowd in labels:
        item = ElementTree.SubElement(root, "object")
        _add(item, name=name, difficult=int(crowd), **({"iscrowd": 1} if crowd else {}))
        corners = (f"{corner:.13g}" for corner in (x1 + 1, y1 + 1, x2, y2))
        _add(ElementTree.SubElement(item, "bndbox"), **dict(zip(_CORNERS, corners, strict=True)))
    ElementTree.indent(root)
    return f"{ElementTree.tostring(root, encoding='unicode')}\n".encode()


def _add(parent: Element, **children: object) -> None:
    for tag, value in children.items():
        ElementTree.SubElement(parent, tag).text = str(value)

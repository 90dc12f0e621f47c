"""Pascal VOC: an XML file for each image."""

from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath
from xml.etree.ElementTree import Element

from flawspot.datasets.dataset import split_named
from flawspot.datasets.formats.entries import Entry, Label, Reading, class_name, read_lines


def read(documents: Mapping[Path, Element], files: Sequence[Path]) -> Reading:
    reading = Reading([_entry(file, root) for file, root in documents.items()])
    for file in files:
        listed = file.parent.name == "Main" and file.stem in ("train", "val", "test")
        if listed and (split := split_named(file.stem)):
            for line in read_lines(file):
                reading.split_by_name.setdefault(PureWindowsPath(line).name, split)
    return reading


def _entry(file: Path, root: Element) -> Entry:
    entry = Entry(file, (root.findtext("filename") or "").strip())
    with entry.catching_faults():
        width, height = (root.findtext(f"size/{side}", "").strip() for side in ("width", "height"))
        entry.size = (float(width or 0), float(height or 0))
        for item in root.findall("object"):
            x1, y1, x2, y2 = (_corner(item, key) for key in ("xmin", "ymin", "xmax", "ymax"))
            # VOC counts pixels from 1 and includes the last. A `difficult` defect is still one.
            box = (min(x1, x2) - 1, min(y1, y2) - 1, max(x1, x2), max(y1, y2))
            entry.labels.append(Label(class_name(item.findtext("name")), box))
    return entry


def _corner(item: Element, key: str) -> float:
    if (text := item.findtext(f"bndbox/{key}")) is None:
        raise KeyError(f"bndbox/{key}")
    return float(text)

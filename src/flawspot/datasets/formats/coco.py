"""COCO: one JSON file that lists many images."""

from pathlib import Path
from typing import Any

from flawspot.datasets.dataset import CocoIds, Problem
from flawspot.datasets.formats.entries import (
    Entry,
    Label,
    Reading,
    class_name,
    items,
    number,
    stated_size,
)
from flawspot.datasets.formats.shapes import around_points, around_turned
from flawspot.detections import Box


def is_document(document: Any) -> bool:
    return isinstance(document, dict) and "images" in document and "annotations" in document


def read(file: Path, document: Any) -> Reading:
    names: dict[str, str] = {}
    for item in items(document, "categories"):
        if names.setdefault(_id(item["id"]), name := class_name(item["name"])) != name:
            raise ValueError(f"two categories have the id {item['id']}")
    info = document.get("info")
    # It states a turned photo's stored size and scales polygons by that, but not rectangles.
    label_studio = isinstance(info, dict) and info.get("contributor") == "Label Studio"
    entries = {}
    for image in items(document, "images"):
        if (ids := CocoIds(_id(image["id"]), names)).image in entries:
            raise ValueError(f"two images have the id {ids.image}")
        entry = Entry(file, str(image["file_name"]), listed=True, coco=ids)
        entry.frame = "upright" if label_studio else "stated"
        with entry.catching_faults():
            entry.size = stated_size(image.get("width"), image.get("height"))
        entries[ids.image] = entry

    unlisted = {}
    for item in items(document, "annotations"):
        if (owner := entries.get(image_id := _id(item["image_id"]))) is None:
            message = f"a box belongs to image {image_id}, which the file does not list"
            unlisted[image_id] = Problem(file, message, "no-image", left_out=True)
            continue
        with owner.catching_faults():
            if (category := _id(item["category_id"])) not in names:
                raise ValueError(f"category {category} is not among the file's categories")
            crowd = bool(number(item.get("iscrowd") or 0))
            owner.labels.append(Label(names[category], _box(item), crowd))
            if label_studio and item.get("segmentation"):
                owner.frame = "mixed"
    for entry in entries.values():
        if unlisted and not entry.labels and not entry.fault:
            entry.fault = "the boxes of an unlisted image may belong to one that has none"
    return Reading(list(entries.values()), list(names.values()), list(unlisted.values()))


def without_bulk(item: dict[str, Any]) -> dict[str, Any]:
    """Applied while JSON is parsed: outlines are most of a COCO file."""
    if item.get("bbox") and item.get("segmentation"):
        item["segmentation"] = True
    return item


def _id(value: Any) -> str:
    """Some tools write an id as 7 in one place, and as "7" or 7.0 in another."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _box(item: Any) -> Box:
    if not item.get("bbox") and isinstance(outlines := item.get("segmentation"), list) and outlines:
        values = [number(value) for outline in outlines for value in outline]
        return around_points(list(zip(values[::2], values[1::2], strict=False)))
    if len(box := items(item, "bbox")) != 4:
        raise ValueError(f"a `bbox` has {len(box)} numbers, and not x, y, width and height")
    x, y, width, height = map(number, box)
    attributes = item.get("attributes")  # CVAT's
    turn = number(attributes.get("rotation") or 0) if isinstance(attributes, dict) else 0
    return around_turned((x, y, x + width, y + height), turn)

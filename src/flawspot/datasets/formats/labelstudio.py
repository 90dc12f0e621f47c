"""Label Studio's JSON and JSON-MIN: a list of tasks, with places in percent of the picture."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from flawspot.datasets.formats.entries import (
    Entry,
    Label,
    Reading,
    class_name,
    items,
    number,
    stated_size,
)
from flawspot.datasets.formats.shapes import around_ellipse, around_points, around_turned
from flawspot.detections import Box
from flawspot.images import has_image_name

_PLACES = {"x", "points", "rle", "vertices", "imageDataURL"}  # a region has one of these
_MOST_PERCENT = 150
Region = dict[str, Any]  # a result's `value`, with the result's other keys


def is_document(document: Any) -> bool:
    return any(
        isinstance(task, dict) and (_is_full(task) or "annotation_id" in task)
        for task in _as_list(document)[:100]
    )


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _is_full(task: Any) -> bool:
    return "data" in task and ("annotations" in task or "completions" in task)


def read(file: Path, document: Any) -> Reading:
    reading = Reading()
    for task in _as_list(document):
        names = list(dict.fromkeys(_image_names(task["data"] if _is_full(task) else task)))
        names = [name for name in names if "/" in name] or names  # a bare one is then a caption
        if not names:
            raise ValueError(f"task {task.get('id')} names no image file")
        entries = [Entry(file, name, fractions=True, listed=True) for name in names]
        with (entry := entries[0]).catching_faults():
            if not (annotations := _annotations(task) if _is_full(task) else _flat(task)):
                continue  # nobody has labelled it yet, and a model's predictions are no labels
            if len(entries) > 1:
                raise ValueError("its task has several images, so a box could be on any of them")
            first, *others = (_labels(regions, entry) for regions in annotations)
            if any(sorted(other) != sorted(first) for other in others):
                raise ValueError(
                    "it has annotations that differ; keep one, or make it ground truth"
                )
            entry.labels = first
            entry.doubt_tags([tag for region in annotations[0] for tag in _tags(region)])
        for other_image in entries[1:]:
            other_image.fault = entry.fault
        reading.entries += entries
    return reading


def _image_names(data: Any) -> Iterator[str]:
    """From uploads, local storage (`?d=path`), cloud storage and plain addresses."""
    for value in data.values():
        for text in (text for text in _as_list(value) if isinstance(text, str)):
            try:
                address = urlsplit(text)
            except ValueError:  # some other text
                continue
            paths = (path for key, path in parse_qsl(address.query) if key in ("d", "filepath"))
            names = (*paths, unquote(address.path), text)
            if name := next((name for name in names if has_image_name(Path(name))), None):
                yield name


def _annotations(task: Any) -> list[list[Region]]:
    given = items(task, "annotations" if "annotations" in task else "completions")
    given = [each for each in given if not (each.get("was_cancelled") or each.get("skipped"))]
    chosen = [each for each in given if each.get("ground_truth")] or given
    return [_regions(items(annotation, "result")) for annotation in chosen]


def _regions(results: list[Any]) -> list[Region]:
    """A shape and its class may be two results, with one id and one place."""
    regions: dict[object, Region] = {}
    for index, result in enumerate(results):
        if result.get("type") != "relation":
            region = {**result, **result["value"]}
            place = repr([region.get(key) for key in (*_PLACES, "y", "width", "height")])
            key = (region["id"], place) if region.get("id") else index
            regions[key] = region | regions.get(key, {})
    return list(regions.values())


def _flat(task: Any) -> list[list[Region]]:
    """JSON-MIN has one annotation a row, with each control's regions under the control's name."""
    lists = [value for value in task.values() if isinstance(value, list)]
    regions = [r for found in lists for r in found if isinstance(r, dict) and _PLACES & r.keys()]
    # A choice cannot be told from the task's other text, so a row without regions says nothing.
    return [regions] if regions else []


def _tags(region: Region) -> list[str]:
    paths = region.get("taxonomy", ())
    return [class_name(tag) for tag in (*region.get("choices", ()), *(path[-1] for path in paths))]


def _labels(regions: list[Region], entry: Entry) -> list[Label]:
    labels = []
    for region in regions:
        keys = [key for key in region if key.endswith("labels")]
        if not keys and not _PLACES & region.keys():
            continue
        size = stated_size(region.get("original_width"), region.get("original_height"))
        entry.size = size or entry.size
        # A `Rectangle` control, unlike `RectangleLabels`, has no class but its own name.
        names = [name for key in keys for name in items(region, key)]
        names = names or [None if keys else region.get("from_name")]
        box = _box(region, size)
        labels += [Label(class_name(name), box) for name in names]
    return labels


def _box(region: Region, size: tuple[float, float] | None) -> Box:
    """In fractions of the picture. Shapes turn in pixels, so they are worked out in pixels."""
    turn = number(region.get("rotation") or 0)
    if not size and (turn or "rle" in region):
        raise ValueError("a turned or painted region lacks `original_width` or `original_height`")
    width, height = size or (1, 1)

    def pixels(x: Any, y: Any) -> tuple[float, float]:
        if (most := max(number(x), number(y))) > _MOST_PERCENT:
            raise ValueError(f"coordinates must be percentages from 0 to 100, not pixels: {most:g}")
        return number(x) * width / 100, number(y) * height / 100

    if "rle" in region:
        box = _around_brush(bytes(items(region, "rle")), round(width))
    elif "points" in region:
        box = around_points([pixels(x, y) for x, y in region["points"]])
    elif "radiusX" in region:
        radii = pixels(region["radiusX"], region["radiusY"])
        box = around_ellipse(*pixels(region["x"], region["y"]), *radii, turn)
    elif "height" in region:
        (x, y), (w, h) = pixels(region["x"], region["y"]), pixels(region["width"], region["height"])
        box = around_turned((x, y, x + w, y + h), turn, pivot=(x, y))
    else:
        raise ValueError("a region is a point, or another shape that cannot be made a box")
    return box[0] / width, box[1] / height, box[2] / width, box[3] / height


def _around_brush(encoded: bytes, width: int) -> Box:
    """The code is a stream of bits: runs of equal or of literal values, four values a pixel."""
    bits, position = f"{int.from_bytes(encoded):0{8 * len(encoded)}b}", 0

    def take(size: int) -> int:
        nonlocal position
        if (position := position + size) > len(bits):
            raise ValueError("a brush mask is cut short")
        return int(bits[position - size : position], 2)

    values, value_bits = take(32), take(5) + 1
    length_bits = [take(4) + 1 for _ in range(4)]
    start, corners = 0, list[tuple[float, float]]()
    while start < values:
        equal, length = take(1), take(length_bits[take(2)]) + 1
        for run in [length] if equal else [1] * length:
            first, last = start // 4, (start + run) // 4 - 1  # pixels whose alpha is in the run
            if take(value_bits) and first <= last:
                (top, left), (bottom, right) = divmod(first, width), divmod(last, width)
                left, right = (left, right) if top == bottom else (0, width - 1)
                corners += [(left, top), (right + 1, bottom + 1)]
            start += run
    return around_points(corners) if corners else (0, 0, 0, 0)

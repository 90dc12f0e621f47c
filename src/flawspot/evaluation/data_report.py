"""One self-contained HTML page about labelled data, with the labels drawn on the pictures."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from flawspot.boxes import centres, intersections, sides
from flawspot.datasets.dataset import SPLITS, Dataset, Kind, Problem, Sample, count_labels
from flawspot.datasets.discovery import FORMAT_NAMES
from flawspot.drawing import Canvas, class_colour
from flawspot.errors import ImageError
from flawspot.images import read_image
from flawspot.pages.render import write_page

_HEADINGS: dict[Kind, str] = {
    "unreadable": "Files that cannot be read",
    "no-image": "Labels without images",
    "ambiguous": "Labels that may belong to another image",
    "size": "Sizes and rotation",
    "box": "Boxes",
    "duplicate": "Duplicates",
    "class": "Classes",
    "split": "Splits",
}
_LISTED, _DRAWN = 200, 6  # problems of each kind
_EXAMPLES, _MOST_EXAMPLES = 6, 120  # of each class, and of all classes
_SIDE, _MOST_BOXES = 420, 300  # of one picture
_MOST_CAPTIONS = 8  # more would hide the picture, so then each class gets one
_LEAST_SHOWN = 12  # pixels on the page; an example with a smaller box is enlarged


class Picture(NamedTuple):
    jpeg: bytes
    name: str
    note: str


def write_data_report(path: Path, dataset: Dataset) -> None:
    by_path = {sample.path: sample for sample in dataset.samples}
    sections: dict[Kind, list[tuple[Problem, list[Picture]]]] = defaultdict(list)
    for problem in dataset.shown_problems():
        pictures = []
        for image in problem.images[:2] if len(sections[problem.kind]) < _DRAWN else ():
            sample = by_path.get(image)
            pictures += _picture(sample, dataset.classes) if sample else _left_out(image)
        sections[problem.kind].append((problem, pictures))

    by_class = defaultdict(list)
    for sample in dataset.samples:
        for label in dict.fromkeys(sample.labels):
            by_class[label].append(sample)
    shown = [name for name in dataset.classes if name in by_class][:_MOST_EXAMPLES]
    each = min(_EXAMPLES, _MOST_EXAMPLES // max(len(shown), 1))
    good = [sample for sample in dataset.samples if not sample.labels]

    def gallery(samples: Sequence[Sample], most: int, label: str | None = None) -> list[Picture]:
        spread = np.unique(np.linspace(0, len(samples) - 1, min(most, len(samples))).astype(int))
        return [p for i in spread for p in _picture(samples[i], dataset.classes, label)]

    write_page(
        path,
        "data.html",
        name=dataset.source.resolve().name,
        format=FORMAT_NAMES[dataset.format],
        dataset=dataset,
        boxes=count_labels(dataset.samples),
        splits={s: count_labels(dataset.split(s)) for s in SPLITS if dataset.split(s)},
        images={name: len(samples) for name, samples in by_class.items()},
        good=len(good),
        sections={text: sections[kind] for kind, text in _HEADINGS.items() if kind in sections},
        listed=_LISTED,
        examples={name: gallery(by_class[name], each, name) for name in shown},
        marked_good=gallery([sample for sample in good if sample.labelled], _EXAMPLES),
        taken_as_good=gallery([sample for sample in good if not sample.labelled], 2 * _EXAMPLES),
    )


def _picture(sample: Sample, classes: tuple[str, ...], label: str | None = None) -> list[Picture]:
    """The whole picture, or the surroundings of a box of `label` that would be too small to see."""
    window = size = np.array([sample.width, sample.height])
    start = np.zeros(2, int)
    if label:
        box = sample.boxes[sample.labels.index(label)]
        if (longest := sides(box).max()) * _SIDE / size.max() < _LEAST_SHOWN:
            window = np.minimum(size * max(8 * longest, _SIDE / 2) / size.max(), size)
            window = np.ceil(window).astype(int)
            start = np.clip(centres(box) - window / 2, 0, size - window).astype(int)
    (x1, y1), (x2, y2) = start, start + window
    canvas = Canvas(read_image(sample.path)[y1:y2, x1:x2], _SIDE / window.max())
    seen = np.flatnonzero(intersections(sample.boxes, np.array([[x1, y1, x2, y2]])))[:_MOST_BOXES]
    last = {sample.labels[index]: index for index in seen}
    for index in sorted(seen, key=lambda index: last[sample.labels[index]] == index):
        name = sample.labels[index]
        caption = name if len(seen) <= _MOST_CAPTIONS or last[name] == index else ""
        box = sample.boxes[index] - np.tile(start, 2)
        canvas.box(box.tolist(), class_colour(name, classes), caption)
    notes = [sample.split, "a detail" if (window < size).any() else None]
    return [Picture(canvas.to_jpeg(), sample.path.name, ", ".join(filter(None, notes)))]


def _left_out(image: Path) -> list[Picture]:
    try:
        pixels = read_image(image)
    except ImageError:
        return []
    return [
        Picture(Canvas(pixels, _SIDE / max(pixels.shape[:2])).to_jpeg(), image.name, "left out")
    ]

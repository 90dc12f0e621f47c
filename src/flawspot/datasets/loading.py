"""From a folder or a zip to a `Dataset`: every image decoded once, every box checked."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from flawspot.datasets.archives import is_zip, unpacked
from flawspot.datasets.dataset import (
    Dataset,
    Format,
    Problem,
    Sample,
    Unlabelled,
    count_labels,
    in_archives,
)
from flawspot.datasets.discovery import discover
from flawspot.datasets.formats.entries import Entry
from flawspot.datasets.index import ImageIndex
from flawspot.datasets.lookalikes import sketch
from flawspot.datasets.pairing import pair
from flawspot.datasets.placing import SIDEWAYS, fits_only_upright, place, states_sideways
from flawspot.decoding.formats import FORMATS
from flawspot.errors import DataError, ImageError
from flawspot.images import fingerprint, read_image, read_values

_DECODERS = 4  # each holds one decoded image
_ONE_AT_A_TIME = 30_000_000  # pixels, or bytes
_NO_BOXES, _NO_FLAGS = np.zeros((0, 4)), np.zeros(0, bool)


def load_dataset(
    source: Path,
    image_folder: Path | None = None,
    format: Format | None = None,
    unlabelled: Unlabelled | None = None,
) -> Dataset:
    """An image whose labels cannot all be read is left out, and named among the problems."""
    folders = {}
    for path in filter(None, (source, image_folder)):
        if not path.exists():
            raise DataError(f"{path}: no such file or folder")
        folders[path] = unpacked(path) if is_zip(path) else path
    archives = {folder: path for path, folder in folders.items() if folder != path}
    root, inside = folders[source], folders[source] if folders[source] in archives else None
    try:
        found = discover(
            _only_folder(root) if inside else root,
            image_folder and folders[image_folder],
            format,
            inside,
            with_neighbours=unlabelled == "good",
        )
    except DataError as error:
        raise DataError(in_archives(str(error), archives)) from error
    index = ImageIndex(found)
    pairing = pair(found, index, unlabelled)
    problems = [*found.description.problems, *found.reading.problems, *index.problems]
    problems += pairing.problems

    pictures = _decode(sorted([*pairing.entries, *pairing.good]), problems)
    samples = _without_false_goods(_label(pictures, pairing.entries, problems), problems)
    splits = [index.split_of(s.path, pairing.entries.get(s.path)) for s in samples]
    if len(set(splits)) > 1:  # one split alone divides nothing
        samples = [replace(s, split=split) for s, split in zip(samples, splits, strict=True)]
    classes = tuple(dict.fromkeys([*found.reading.classes, *sorted(count_labels(samples))]))
    return Dataset(
        source, found.format, classes, tuple(samples), tuple(problems), pairing.skipped, archives
    )


def _only_folder(root: Path) -> Path:
    """A zip of one folder is that folder, whose name is then no split's."""
    inner = [path for path in root.iterdir() if path.name[0] != "." and path.name != "__MACOSX"]
    return inner[0] if len(inner) == 1 and inner[0].is_dir() else root


def _decode(images: Sequence[Path], problems: list[Problem]) -> dict[Path, Sample]:
    """Each as a sample without labels."""
    huge = threading.Lock()

    def decode(image: Path) -> Sample | Problem:
        try:
            with huge if _is_huge(image) else nullcontext():
                return _unlabelled(image)
        except ImageError as error:
            return Problem(image, str(error).removeprefix(f"{image}: "), "unreadable", True)

    with ThreadPoolExecutor(_DECODERS) as pool:
        decoded = list(pool.map(decode, images))
    problems += [each for each in decoded if isinstance(each, Problem)]
    return {each.path: each for each in decoded if isinstance(each, Sample)}


def _unlabelled(image: Path) -> Sample:
    pixels = read_image(values := read_values(image))
    height, width = pixels.shape[:2]
    return Sample(
        path=image,
        width=width,
        height=height,
        fingerprint=fingerprint(pixels),
        boxes=_NO_BOXES,
        labels=(),
        crowd=_NO_FLAGS,
        labelled=False,
        sketch=sketch(pixels),
        span=(int(values.min()), int(values.max())) if values.dtype == np.uint16 else None,
    )


def _is_huge(image: Path) -> bool:
    with suppress(Exception):  # decoding it will say what is wrong
        if image.stat().st_size < _ONE_AT_A_TIME:
            with Image.open(image, formats=FORMATS) as header:
                return header.width * header.height > _ONE_AT_A_TIME
    return True


def _orientation(image: Path) -> int:
    with Image.open(image, formats=FORMATS) as header:
        value = header.getexif().get(ExifTags.Base.Orientation)
    return next((orientation for orientation in SIDEWAYS if orientation == value), 1)


def _label(
    pictures: dict[Path, Sample], entries: dict[Path, Entry], problems: list[Problem]
) -> list[Sample]:
    pairs = [(entries[image], picture) for image, picture in pictures.items() if image in entries]
    turns = {p.path: _orientation(p.path) for entry, p in pairs if states_sideways(entry, p)}
    # One tool made the data, so what one photo shows of its habits holds for all.
    upright = any(fits_only_upright(e, p) for e, p in pairs if turns.get(p.path) in SIDEWAYS)
    samples: dict[Path, Sample | None] = dict(pictures)
    for entry, picture in pairs:
        if upright and entry.frame == "stated":
            entry.frame = "upright"
        samples[picture.path], faults = place(entry, picture, turns.get(picture.path, 1))
        problems += faults
    return [sample for sample in samples.values() if sample]


def _without_false_goods(samples: list[Sample], problems: list[Problem]) -> list[Sample]:
    """A copy of a bad part's photo is no good part, although it has no boxes."""
    bad = {sample.fingerprint: sample.path for sample in samples if sample.labels}
    for sample in samples:
        if not sample.labels and (original := bad.get(sample.fingerprint)):
            message = f"has no boxes but is a copy of {original}, so it is left out"
            problems.append(
                Problem(sample.path, message, "duplicate", images=(sample.path, original))
            )
    return [sample for sample in samples if sample.labels or sample.fingerprint not in bad]

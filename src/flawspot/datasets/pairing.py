"""Giving each image its labels, and finding those whose labels are in doubt."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from flawspot.datasets.dataset import Problem, Unlabelled
from flawspot.datasets.discovery import Discovery
from flawspot.datasets.formats.entries import Entry
from flawspot.datasets.index import ImageIndex
from flawspot.datasets.names import loosely

# Their tools write no file for an image without objects. The others describe every finished image.
_NO_FILE_MEANS_GOOD = ("yolo", "labelme")


@dataclass(frozen=True)
class Pairing:
    entries: dict[Path, Entry]  # readable labels, by image
    good: list[Path]  # images without labels that are taken as good parts
    skipped: int  # images without labels that are not
    problems: list[Problem]


def pair(found: Discovery, index: ImageIndex, unlabelled: Unlabelled | None) -> Pairing:
    claims, problems, strays = defaultdict(list), [], list(found.unused)
    for entry in found.reading.entries:
        images = index.images_for(entry)
        if len(images) == 1 and not entry.fault:
            claims[images[0]].append(entry)
        else:
            problems.append(_unpaired(entry, images))
            strays += [] if images else [entry]
    side = index.split_of_entry
    for image, (first, *others) in claims.items():
        if other := next((e for e in others if sorted(e.labels) != sorted(first.labels)), None):
            where = f"{first.file} and {other.file}" if first.file != other.file else first.file
            message = f"has two different sets of labels in {where}, so it is left out"
            problems.append(Problem(image, message, "ambiguous", True, (image,)))
        elif other := next((e for e in others if side(e) != side(first)), None):
            message = f"is listed across splits, in {first.file} and {other.file}; the first counts"
            problems.append(Problem(image, message, "split", images=(image,)))
    unusable = {image for problem in problems if problem.left_out for image in problem.images}
    entries = {image: claim[0] for image, claim in claims.items() if image not in unusable}

    bare = [image for image in found.images if image not in claims and image not in unusable]
    doubts = {problem.file: problem for problem in _doubts(bare, strays, entries)}
    good = bare = [image for image in bare if image not in doubts]
    if unlabelled is None and found.format in _NO_FILE_MEANS_GOOD:
        # A folder without a single label file has most likely not been labelled at all.
        labelled_folders = {image.parent for image in (*claims, *unusable)}
        good = [image for image in bare if image.parent in labelled_folders]
    elif unlabelled != "good":
        good = []
    return Pairing(entries, good, len(bare) - len(good), [*problems, *doubts.values()])


def _unpaired(entry: Entry, images: list[Path]) -> Problem:
    if entry.fault:
        name = images[0].name if images else entry.image_name
        message = f"{entry.fault} ({name} is left out)" if name else entry.fault
        return Problem(entry.file, message, "unreadable", True, tuple(images))
    if not images:
        message = f"its image {entry.image_name or entry.file.stem} was not found"
        return Problem(entry.file, message, "no-image", True)
    message = f"its labels could belong to {images[0]} or {images[1]}, so both are left out"
    return Problem(entry.file, message, "ambiguous", True, tuple(images))


def _doubts(
    bare: list[Path], strays: Iterable[Entry], entries: dict[Path, Entry]
) -> Iterator[Problem]:
    """Images without labels, that labels of nearly their name may have been meant for."""
    if not bare:
        return
    stray_files = {
        loosely(PureWindowsPath(e.image_name).name if e.listed else e.file.stem): e.file
        for e in strays
        if e.labels or e.fault or not e.listed
    }
    paired, label_folders = {}, defaultdict(set)
    for image, entry in entries.items():
        if not entry.listed:
            paired[entry.file.parent, image.stem] = image
            label_folders[image.parent].add(entry.file.parent)
    for image in bare:
        # Its own label file would have had the same name in the same folder.
        twins = (paired.get((folder, image.stem)) for folder in label_folders[image.parent])
        if twin := next(filter(None, twins), None):
            cause = f"{twin} has the same stem, and {entries[twin].file} may be meant for both"
        elif file := stray_files.get(loosely(image.stem)):
            cause = f"{file} was not used and may hold its labels"
        else:
            continue
        yield Problem(image, f"is left out, since {cause}", "ambiguous", True, (image,))

"""Recognising the label format of a folder, and reading its label files."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from flawspot.datasets.dataset import SPLITS, Format
from flawspot.datasets.formats import coco, labelme, voc, yolo
from flawspot.datasets.formats.entries import Entry, Reading
from flawspot.errors import DataError
from flawspot.files import walk
from flawspot.images import has_image_name

FORMAT_NAMES: dict[Format, str] = {
    "voc": "Pascal VOC",
    "yolo": "YOLO",
    "coco": "COCO",
    "labelme": "LabelMe",
}


@dataclass(frozen=True)
class Discovery:
    format: Format
    roots: list[Path]  # the folders that were searched
    images: list[Path]
    reading: Reading
    unread: list[Path]  # label files in other formats


def discover(source: Path, image_folder: Path | None, wanted: Format | None) -> Discovery:
    """`source` is a folder, a `data.yaml` or a COCO file."""
    for path in (source, image_folder):
        if path and not path.exists():
            raise DataError(f"{path}: no such file or folder")
    roots = _roots(source)
    files = _files_below(roots)
    image_files = walk(image_folder) if image_folder else files
    images = [file for file in image_files if has_image_name(file)]
    if source.suffix.lower() == ".json" and source.is_file():
        files, wanted = [source], "coco"
    elif source.is_file():
        files = [source, *(f for f in files if f.suffix.lower() not in yolo.YAML_SUFFIXES)]
        wanted = "yolo"

    image_names = {name.casefold() for image in images for name in (image.stem, image.name)}
    documents, broken = _sort_label_files(files, image_names)
    kind = _choose_format(source, documents, broken, wanted)
    if not images:
        raise DataError(
            f"{image_folder or source}: no images found; name their folder with --images"
        )
    if kind == "yolo":
        reading = yolo.read(list(documents[kind]), files)
    elif kind == "voc":
        reading = voc.read(documents[kind], files)
    else:
        reading = (coco if kind == "coco" else labelme).read(documents[kind])
    suffix = {"voc": ".xml", "coco": ".json", "labelme": ".json"}.get(kind)
    for entry in (entry for entry in broken if entry.file.suffix.lower() == suffix):
        if kind == "coco":  # it may hold a whole split
            raise DataError(f"{entry.file}: {entry.fault}")
        reading.entries.append(entry)
    unread = [file for other, found in documents.items() if other != kind for file in found]
    unread += [entry.file for entry in broken if entry.file.suffix.lower() != suffix]
    return Discovery(kind, [*roots, *filter(None, [image_folder])], images, reading, unread)


def _roots(source: Path) -> list[Path]:
    if source.is_file() and source.suffix.lower() == ".json":
        in_own_folder = source.absolute().parent.name.lower() == "annotations"
        return [source.absolute().parent.parent if in_own_folder else source.parent]
    if source.is_file() and source.suffix.lower() not in yolo.YAML_SUFFIXES:
        raise DataError(
            f"{source}: expected a folder of labelled images, a data.yaml or a COCO file"
        )
    folder, described = (
        (source, source / "data.yaml") if source.is_dir() else (source.parent, source)
    )
    settings = yolo.read_settings(described) if described.is_file() else {}
    if source.is_file() and not settings:
        raise DataError(f"{source}: has no `names`, so it does not describe YOLO data")
    named = [path for split in SPLITS for path in yolo.named_paths(described, settings, split)]
    folders = dict.fromkeys(path if path.is_dir() else path.parent for path in named)
    # Images may lie anywhere, and their labels then lie in `labels` where they lie in `images`.
    elsewhere = [
        next((p.parent for p in (path, *path.parents) if p.name == "images"), path)
        for path in folders
        if not path.is_relative_to(folder.resolve())
    ]
    return [folder.resolve(), *dict.fromkeys(elsewhere)] if elsewhere else [folder]


def _files_below(roots: Iterable[Path]) -> list[Path]:
    return list(dict.fromkeys(file for root in roots for file in walk(root)))


def _sort_label_files(
    files: Iterable[Path], image_names: set[str]
) -> tuple[dict[Format, dict[Path, Any]], list[Entry]]:
    """Parsed label files by format, and the XML and JSON files that cannot be parsed."""
    documents: dict[Format, dict[Path, Any]] = {kind: {} for kind in FORMAT_NAMES}
    broken = []
    for file in files:
        suffix = file.suffix.lower()
        beside_image = file.stem.casefold() in image_names
        in_labels = "labels" in (file.parent.name, file.parent.parent.name)
        try:
            if suffix == ".xml":
                if (root := ElementTree.parse(file).getroot()).tag == "annotation":
                    documents["voc"][file] = root
                elif beside_image:
                    raise ValueError("its root element is not <annotation>")
            elif suffix == ".json":
                document = json.loads(file.read_bytes())
                keys = document if isinstance(document, dict) else {}
                if "shapes" in keys:
                    documents["labelme"][file] = {**document, "imageData": None}
                elif "images" in keys and "annotations" in keys:
                    documents["coco"][file] = document
                elif beside_image:
                    raise ValueError("it has no `shapes`")
            elif suffix == ".txt" and not yolo.is_name_list(file) and (beside_image or in_labels):
                documents["yolo"][file] = None
        except (OSError, ValueError, LookupError, ElementTree.ParseError, RecursionError) as error:
            broken.append(
                Entry(file, fault=f"cannot be read as {suffix[1:].upper()} labels: {error}")
            )
    return documents, broken


def _choose_format(
    source: Path,
    documents: dict[Format, dict[Path, Any]],
    broken: list[Entry],
    wanted: Format | None,
) -> Format:
    present = [kind for kind, found in documents.items() if found and wanted in (None, kind)]
    if len(present) > 1:
        examples = " and ".join(f"{FORMAT_NAMES[k]} ({next(iter(documents[k]))})" for k in present)
        raise DataError(f"{source}: holds labels in {examples}; choose one with --format")
    if present:
        return present[0]
    if broken:
        raise DataError(f"{broken[0].file}: {broken[0].fault}")
    looked_for = FORMAT_NAMES[wanted] if wanted else "Pascal VOC, YOLO, COCO or LabelMe"
    raise DataError(f"{source}: no {looked_for} labels found")

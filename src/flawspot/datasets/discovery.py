"""Recognising the label format of a folder, and reading its label files."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from flawspot.datasets.dataset import Format
from flawspot.datasets.documents import MOST_XML, parse_xml, read_bytes, read_json, read_start
from flawspot.datasets.formats import coco, cvat, labelme, labelstudio, openimages, voc, yolo
from flawspot.datasets.formats.descriptions import (
    SETTINGS_SUFFIXES,
    Description,
    describe,
    describe_voc,
    is_class_list,
    is_main_file,
)
from flawspot.datasets.formats.entries import Entry, Reading, well_formed
from flawspot.datasets.names import folded
from flawspot.errors import DataError
from flawspot.files import walk
from flawspot.images import has_image_name

FORMAT_NAMES: dict[Format, str] = {
    "voc": "Pascal VOC",
    "yolo": "YOLO",
    "coco": "COCO",
    "labelme": "LabelMe",
    "cvat": "CVAT",
    "labelstudio": "Label Studio",
    "openimages": "Open Images",
}
_PARSERS: dict[str, Callable[[Path], Any]] = {
    ".xml": lambda file: parse_xml(read_bytes(file, MOST_XML)),
    ".json": lambda file: read_json(file, object_hook=coco.without_bulk),
    ".csv": read_start,
    ".tsv": read_start,
}
_READERS: dict[Format, tuple[tuple[str, ...], Any]] = {
    "voc": ((".xml",), voc),
    "cvat": ((".xml",), cvat),
    "labelme": ((".json",), labelme),
    "coco": ((".json",), coco),
    "labelstudio": ((".json",), labelstudio),
    "openimages": ((".csv", ".tsv"), openimages),
}
_FILE_FOR_EACH_IMAGE = ("voc", "labelme", "yolo")
_MASK_FOLDERS = {"SegmentationClass", "SegmentationObject"}  # VOC's; named like their photos
_RUNS = {("runs", task) for task in ("detect", "segment", "obb", "pose")}  # Ultralytics' output


@dataclass(frozen=True)
class Discovery:
    format: Format
    roots: list[Path]  # the folders that were searched
    images: list[Path]
    reading: Reading
    description: Description
    unused: list[Entry]  # of other formats and files; they may show that an image is no good part


def discover(
    source: Path,
    image_folder: Path | None,
    wanted: Format | None,
    inside: Path | None = None,
    with_neighbours: bool = False,
) -> Discovery:
    """`source` is a folder or its main file. No path in a file may lead out of `inside`.

    With `with_neighbours`, the label files around a main file are read too, as unused ones.
    """
    suffix = source.suffix.lower() if source.is_file() else None
    if suffix is not None and suffix not in (*_PARSERS, *SETTINGS_SUFFIXES, ".txt"):
        raise DataError(f"{source}: expected a folder of labelled images, its main file or a zip")
    main = source if suffix in SETTINGS_SUFFIXES else None
    roots, files = _search(source, main, inside)
    images = [
        file
        for file in (_files(image_folder) if image_folder else files)
        if has_image_name(file) and file.parent.name not in _MASK_FOLDERS
    ]
    image_names = {folded(name) for image in images for name in (image.stem, image.name)}

    neighbours = []
    if suffix in _PARSERS:
        found = _LabelFiles([source], image_names)
        if with_neighbours:
            neighbours = _LabelFiles([f for f in files if f != source], image_names).entries()
    else:
        found, wanted = _LabelFiles(files, image_names), "yolo" if suffix else wanted
    kind = found.choose(source, wanted)
    if not images:
        raise DataError(
            f"{image_folder or source}: no images found; name their folder with --images"
        )
    description = Description()
    if kind == "yolo":
        description = describe(files, main, inside)
        reading = yolo.read(sorted(found.texts + found.lone_texts), description)
    else:
        reading = found.take(kind)
    if kind == "voc":
        description = describe_voc(files)
        reading.classes += [n for each in description.class_lists for n in each.names.values()]
    if kind == "openimages":
        openimages.name_classes(reading, files)
    roots += [image_folder] if image_folder else []
    return Discovery(kind, roots, images, reading, description, found.entries(kind) + neighbours)


def data_folder(source: Path) -> Path:
    """The folder itself, or the one in which a main file's images are sought."""
    if not source.is_file():
        return source
    own = source.parent.resolve()
    in_own_folder = source.suffix.lower() in _PARSERS and own.name.lower() == "annotations"
    return own.parent if in_own_folder else source.parent


def _files(root: Path) -> list[Path]:
    """Without a model's predictions, which look just like labelled images."""
    depth = len(root.parts)
    return [file for file in walk(root) if _RUNS.isdisjoint(pairwise(file.parts[depth:]))]


def _search(source: Path, main: Path | None, inside: Path | None) -> tuple[list[Path], list[Path]]:
    """The folders that hold the data, and their files."""
    files = _files(folder := data_folder(source))
    if source.suffix.lower() in _PARSERS and source.is_file():
        return [folder], files
    top = [file for file in files if len(file.parts) == len(folder.parts) + 1]
    if main or any(is_main_file(file) or file.name.lower() == "train.txt" for file in top):
        named = describe(top, main, inside).folders({file.name for file in files}, inside)
        # Images may lie anywhere, and their labels then lie in `labels` where they lie in `images`.
        own = folder.resolve()
        elsewhere = {
            next((p.parent for p in (path, *path.parents) if p.name == "images"), path): None
            for path in named
            if not path.is_relative_to(own)
        }
        if elsewhere:
            roots = [own, *elsewhere]
            return roots, list(dict.fromkeys(file for root in roots for file in _files(root)))
    return [folder], files


class _LabelFiles:
    """Files sorted by format. All but YOLO's are read at once, so that no document is kept."""

    def __init__(self, files: Iterable[Path], image_names: Set[str]) -> None:
        self._image_names = image_names
        self._readings: dict[Format, Reading] = defaultdict(Reading)
        self._examples: dict[Format, Path] = {}
        self._broken: list[tuple[Entry, Format | None]] = []
        self.texts: list[Path] = []
        self.lone_texts: list[Path] = []  # like YOLO labels, but without an image or their folder
        for file in files:
            if (suffix := file.suffix.lower()) in _PARSERS:
                self._add_document(file, suffix)
            elif is_class_list(file) and self._has_image(file):  # labelImg writes over its labels
                self._broken.append((Entry(file, fault="is named like an image's labels"), None))
            elif suffix == ".txt" and not is_class_list(file):
                self._add_text(file)

    def _add_text(self, file: Path) -> None:
        if has_image := self._has_image(file):
            self.texts.append(file)
            if "yolo" in self._examples:
                return
        start = read_start(file)
        in_labels = "labels" in (file.parent.name.lower(), file.parent.parent.name.lower())
        if (has_image or in_labels) and (yolo.is_document(start) or not start):
            self._examples.setdefault("yolo", file)
            self.texts += [] if has_image else [file]
        elif yolo.is_document(start):
            self.lone_texts.append(file)

    def _add_document(self, file: Path, suffix: str) -> None:
        entry, kind = Entry(file), None
        with entry.catching_faults():
            document = _PARSERS[suffix](file)
            for name, (suffixes, reader) in _READERS.items():
                if suffix in suffixes and reader.is_document(document):
                    kind = name
                    self._examples.setdefault(kind, file)
                    self._readings[kind].extend(_read(kind, file, document))
                    return
            if self._has_image(file) and suffix in (".xml", ".json"):
                raise ValueError("is named like an image's labels, but is in no known format")
            if suffix == ".csv" and "annotations-bbox" in file.name.lower():
                raise ValueError("is named like Open Images boxes, but lacks their header row")
        if entry.fault:
            self._broken.append((entry, kind))

    def _has_image(self, file: Path) -> bool:
        return folded(file.stem) in self._image_names

    def choose(self, source: Path, wanted: Format | None) -> Format:
        present = [kind for kind in FORMAT_NAMES if kind in self._examples]
        present = [kind for kind in present if wanted in (None, kind)]
        if len(present) > 1:
            examples = " and ".join(f"{FORMAT_NAMES[k]} ({self._examples[k]})" for k in present)
            raise DataError(f"{source}: holds labels in {examples}; choose one with --format")
        if present:
            return present[0]
        if (self.texts or (self.lone_texts and not self._broken)) and wanted in (None, "yolo"):
            return "yolo"
        if self._broken:
            raise DataError(f"{self._broken[0][0].file}: {self._broken[0][0].fault}")
        looked_for = FORMAT_NAMES[wanted] if wanted else _either(list(FORMAT_NAMES.values()))
        raise DataError(f"{source}: no {looked_for} labels found")

    def take(self, kind: Format) -> Reading:
        """With the files that may be in this format but cannot be read."""
        reading = self._readings[kind]
        for entry, known in self._broken:
            if known not in (None, kind) or entry.file.suffix.lower() not in _READERS[kind][0]:
                continue
            if kind in _FILE_FOR_EACH_IMAGE:
                reading.entries.append(entry)
            elif known or not self._has_image(entry.file):  # it may hold a whole split
                raise DataError(f"{entry.file}: {entry.fault}")
        return reading

    def entries(self, without: Format | None = None) -> list[Entry]:
        read = [reading.entries for kind, reading in self._readings.items() if kind != without]
        texts = [] if without == "yolo" else map(Entry, self.texts)
        return [*(e for entries in read for e in entries), *texts, *(e for e, _ in self._broken)]


def _read(kind: Format, file: Path, document: Any) -> Reading:
    try:
        with well_formed():
            reading: Reading = _READERS[kind][1].read(file, document)
    except ValueError as error:
        raise ValueError(f"not a valid {FORMAT_NAMES[kind]} file: {error}") from error
    return reading


def _either(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} or {names[-1]}"

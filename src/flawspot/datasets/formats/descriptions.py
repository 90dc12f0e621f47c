"""The files that name classes and splits: `data.yaml`, Darknet's `obj.data`, and plain lists."""

import os
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from flawspot.datasets.dataset import SPLITS, Problem, Split, split_in_name, split_named
from flawspot.datasets.documents import (
    MOST_LIST,
    MOST_TEXT,
    MOST_YAML,
    naming,
    read_lines,
    read_start,
    read_yaml,
)
from flawspot.datasets.formats.entries import class_name
from flawspot.datasets.names import folded
from flawspot.errors import DataError
from flawspot.images import has_image_name

SETTINGS_SUFFIXES = (".yaml", ".yml", ".data")
_MOST_TAILS = 16  # of a stale path, that are tried


class ClassList(NamedTuple):
    file: Path
    names: dict[int, str]
    by_line: bool  # numbered by their lines, blank ones included


class ImageList(NamedTuple):
    file: Path
    split: Split
    names: list[str]  # often paths on another computer


@dataclass
class Description:
    class_lists: list[ClassList] = field(default_factory=list)
    image_lists: list[ImageList] = field(default_factory=list)
    split_folders: dict[Path, Split] = field(default_factory=dict)  # resolved
    bases: list[Path] = field(default_factory=list)  # that relative paths may start from
    keypoints: bool = False
    problems: list[Problem] = field(default_factory=list)

    def folders(self, at_hand: Set[str], inside: Path | None) -> list[Path]:
        """Where it says that the images are. Listed ones with a name `at_hand` are not sought."""
        folders = list(self.split_folders)
        for file, _, names in self.image_lists:
            paths = [(*name.replace("\\", "/").rpartition("/"), name) for name in names]
            one_a_folder = {folder: path for folder, _, name, path in paths if name not in at_hand}
            bases = [file.parent, *self.bases, file.parent.parent]
            found = (_locate(path, bases, inside) for path in one_a_folder.values())
            folders += [image.parent for image in found if image and has_image_name(image)]
        return folders


def is_class_list(file: Path) -> bool:
    name = file.name.lower()
    return name in ("classes.txt", "_classes.txt") or name.endswith((".names", ".labels"))


def is_main_file(file: Path) -> bool:
    return file.name.lower() in ("data.yaml", "data.yml", "dataset.yaml", "obj.data")


def describe(files: Sequence[Path], main: Path | None, inside: Path | None) -> Description:
    """What YOLO data says of itself. With `inside`, no path that leaves that folder is followed."""
    description, unreadable = Description(), []
    candidates = [main] if main else [f for f in files if f.suffix.lower() in SETTINGS_SUFFIXES]
    for file in candidates:
        try:
            with naming(file):
                if settings := _settings(file):
                    _add_settings(description, file, settings, inside)
                elif main:
                    raise ValueError("has no `names`, so it does not describe YOLO data")
        except DataError as error:
            if main or is_main_file(file):
                raise
            unreadable.append((file, error))
    if not description.class_lists:
        description.class_lists = _class_lists(files)
    for file, fault in unreadable:  # it may be some other program's
        if not description.class_lists:
            raise fault
        description.problems.append(Problem(file, str(fault.__cause__), "unreadable"))
    if not description.image_lists and not description.split_folders:
        description.image_lists = [
            _image_list(file, split)
            for file in files
            if file.suffix.lower() == ".txt" and (split := split_in_name(file.stem))
            if _is_image_list(file)
        ]
    return description


def describe_voc(files: Sequence[Path]) -> Description:
    return Description(
        _class_lists(file for file in files if file.name.lower() == "classes.txt"),
        [
            _image_list(file, split)
            for file in files
            if file.suffix.lower() == ".txt" and (split := split_named(file.stem))
            if file.parent.name.lower() in ("main", "imagesets")
        ],
    )


def _is_image_list(file: Path) -> bool:
    first = (read_start(file).splitlines() or [""])[0]
    return has_image_name(Path(first.strip().strip('"')))


def _image_list(file: Path, split: Split) -> ImageList:
    with naming(file):
        lines = (line.strip().strip('"') for line in read_lines(file, MOST_LIST))
        return ImageList(file, split, list(dict.fromkeys(line for line in lines if line)))


def _class_lists(files: Iterable[Path]) -> list[ClassList]:
    found = (_class_list(file) for file in files if is_class_list(file))
    return [each for each in found if each.names]


def _class_list(file: Path) -> ClassList:
    with naming(file):
        lines = enumerate(read_lines(file, MOST_YAML))
        return ClassList(file, {i: class_name(line) for i, line in lines if line.strip()}, True)


def _settings(file: Path) -> dict[str, Any]:
    """Empty for another program's file."""
    if file.suffix.lower() == ".data":
        if "names" not in read_start(file):
            return {}
        pairs = (line.partition("=") for line in read_lines(file, MOST_TEXT))
        return {key.strip(): value.strip() for key, _, value in pairs}
    settings = read_yaml(file)
    known = isinstance(settings, dict) and ("names" in settings or {"nc", "train"} <= {*settings})
    return settings if known else {}


def _add_settings(
    description: Description, file: Path, settings: dict[str, Any], inside: Path | None
) -> None:
    if not isinstance(root := settings.get("path", ""), str):
        raise ValueError("`path` is not a path")
    # An absolute `path` may be that of the original, of which this folder is a copy.
    bases = [file.parent / root.replace("\\", "/"), file.parent]
    bases = bases[::-1] if PureWindowsPath(root).root else bases
    description.bases += bases
    names = settings.get("names")
    if isinstance(names, str):
        if (path := _locate(names, bases, inside)) and path.is_file():
            description.class_lists.append(_class_list(path))
        elif file.suffix.lower() != ".data":
            raise ValueError("`names` is neither a list nor a file")
    elif names:
        description.class_lists.append(ClassList(file, dict(_numbered(names)), False))
    description.keypoints |= "kpt_shape" in settings

    for split, written in sorted(_splits(settings), key=lambda pair: SPLITS.index(pair[0])):
        if not (path := _locate(written, bases, inside)):
            message = f"its {split} split, {written}, was not found"
            description.problems.append(Problem(file, message, "split"))
        elif path.is_dir():
            description.split_folders.setdefault(path, split)
        elif all(path != known.file for known in description.image_lists):
            description.image_lists.append(_image_list(path, split))


def _numbered(names: list[Any] | dict[str, Any]) -> Iterator[tuple[int, str]]:
    for key, name in names.items() if isinstance(names, dict) else enumerate(names):
        if not str(key).isdecimal():
            raise ValueError(f"`names` must go from numbers to names, and '{key}' is no number")
        yield int(key), class_name(name)


def _splits(settings: dict[str, Any]) -> Iterator[tuple[Split, str]]:
    for key, value in settings.items():
        if split := split_named(key):
            for written in value if isinstance(value, list) else [value]:
                if not isinstance(written, str):
                    raise ValueError(f"`{key}` is not a path or a list of paths")
                if written not in ("", "null", "~"):
                    yield split, written


def _locate(name: str, folders: Sequence[Path], inside: Path | None) -> Path | None:
    """A path is often another computer's, so its start is cut off until the rest is found."""
    written = Path(name.replace("\\", "/"))
    cuts = range(1, len(written.parts))[-_MOST_TAILS:]
    tails = [Path(*written.parts[cut:]) for cut in cuts]
    tails = [tail for tail in tails if tail != Path("images")]  # that would be every split
    # Roboflow writes `../train/images` for a folder that lies beside the file.
    first = [tails[0]] if tails and written.parts[0] == ".." else []
    for place in (folder / tail for tail in (*first, written, *tails) for folder in folders):
        # Tested first, since on Windows merely looking at `//host/share` opens a connection.
        allowed = not inside or Path(os.path.normpath(place)).is_relative_to(inside)
        if allowed and (found := _in_any_case(place)):
            return found.resolve()
    return None


def _in_any_case(place: Path) -> Path | None:
    """On Windows, `train.txt` opens `Train.TXT`. Images are found by their index."""
    with suppress(OSError, ValueError):
        if place.exists():
            return place
        others = () if has_image_name(place) else place.parent.iterdir()
        return next((other for other in others if folded(other.name) == folded(place.name)), None)
    return None

"""YOLO: a text file for each image, and class names in `data.yaml` or `classes.txt`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from flawspot.datasets.dataset import SPLITS, Problem
from flawspot.datasets.formats.entries import Entry, Label, Reading, bounds, class_name, read_lines
from flawspot.errors import DataError

YAML_SUFFIXES = (".yaml", ".yml")
_MOST_FRACTION = 1.5  # tools let a box overhang a little; more than this is a pixel value


def is_name_list(file: Path) -> bool:
    return file.name.lower() == "classes.txt" or file.suffix.lower() in (".names", ".labels")


def read_settings(file: Path) -> dict[str, Any]:
    """The keys of a `data.yaml`; none for another kind of YAML file."""
    try:
        # BaseLoader keeps every value as text: a class may be called `no`, `off` or `01`.
        settings = yaml.load(file.read_bytes(), yaml.BaseLoader)
    except (OSError, yaml.YAMLError, RecursionError) as error:
        raise DataError(f"{file}: not valid YAML: {' '.join(str(error).split())}") from error
    return settings if isinstance(settings, dict) and "names" in settings else {}


def named_paths(file: Path, settings: dict[str, Any], key: str) -> list[Path]:
    """The folders, or the listed images, that a split's key names and that can be found."""
    value, base = settings.get(key) or [], file.parent / str(settings.get("path", ""))
    paths = []
    for name in value if isinstance(value, list) else [value]:
        path = _locate(str(name), [base, file.parent])
        if path and path.is_file():
            paths += [_locate(line, [path.parent, base]) for line in read_lines(path) if line]
        else:
            paths.append(path)
    return [path.resolve() for path in paths if path]


def _locate(name: str, folders: Sequence[Path]) -> Path | None:
    """A path is often another computer's, so its start is cut off until the rest is found."""
    # Roboflow writes `../train/images` for a folder that lies beside the file.
    written = Path(name.replace("\\", "/"))
    tails = [Path(*written.parts[cut:]) for cut in range(1, len(written.parts))]
    tails = [tail for tail in tails if tail != Path("images")]  # that would be every split
    first = [tails[0]] if tails and written.parts[0] == ".." else []
    places = (folder / tail for tail in (*first, written, *tails) for folder in folders)
    return next((place for place in places if os.path.exists(place)), None)  # noqa: PTH110


def read(label_files: Sequence[Path], files: Sequence[Path]) -> Reading:
    """`files` is searched for class names and splits."""
    reading = Reading()
    described = {
        f: s for f in files if f.suffix.lower() in YAML_SUFFIXES and (s := read_settings(f))
    }
    for file, settings in described.items():
        for split in SPLITS:
            paths = named_paths(file, settings, split)
            if settings.get(split) and not paths:
                message = f"its {split} split, {settings[split]}, was not found"
                reading.problems.append(Problem(file, message))
            for path in paths:
                reading.split_by_path.setdefault(path, split)
    lists = {file: _names(file, settings["names"]) for file, settings in described.items()}
    lists = lists or {file: _names(file, None) for file in files if is_name_list(file)}
    names = next(iter(lists.values()), None)
    for file, other in lists.items():
        if other != names:
            raise DataError(f"{file}: its class names differ from those in {next(iter(lists))}")
    if names is None:
        message = "no data.yaml or classes.txt names the classes, so their numbers serve as names"
        reading.problems.append(Problem(label_files[0].parent, message))
    keypoints = any("kpt_shape" in settings for settings in described.values())
    reading.classes = list((names or {}).values())
    reading.entries = [_entry(file, names, keypoints) for file in label_files]
    return reading


def _names(file: Path, declared: Any) -> dict[int, str]:
    try:
        if declared is None:
            declared = read_lines(file)
        if not isinstance(declared, list | dict):
            raise ValueError("`names` is not a list")
        pairs = declared.items() if isinstance(declared, dict) else enumerate(declared)
        return {int(number): class_name(name) for number, name in pairs}
    except (OSError, ValueError) as error:
        raise DataError(f"{file}: the class names cannot be read: {error}") from error


def _entry(file: Path, names: dict[int, str] | None, keypoints: bool) -> Entry:
    entry = Entry(file, fractions=True)
    with entry.catching_faults():
        for number, line in enumerate(file.read_text(encoding="utf-8-sig").splitlines(), 1):
            try:
                if values := [float(word) for word in line.split()]:
                    entry.labels.append(_label(values[:5] if keypoints else values, names))
            except ValueError as error:
                raise ValueError(f"line {number}: {error}") from None
    return entry


def _label(values: list[float], names: dict[int, str] | None) -> Label:
    class_id, *place = values
    if not class_id.is_integer() or class_id < 0 or (names and int(class_id) not in names):
        raise ValueError(f"class {class_id:g} is not among the class names")
    if len(place) < 4 or len(place) % 2:
        raise ValueError(f"{len(values)} numbers are neither a box (5) nor a polygon (7, 9, ...)")
    if not all(abs(value) <= _MOST_FRACTION for value in place):
        raise ValueError("coordinates must be fractions of the image, from 0 to 1")
    name = names[int(class_id)] if names else str(int(class_id))
    if len(place) > 4:
        return Label(name, bounds(place[::2], place[1::2]))
    x, y, width, height = place
    return Label(name, (x - width / 2, y - height / 2, x + width / 2, y + height / 2))

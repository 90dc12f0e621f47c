"""Labelled images, whatever format they came from."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from flawspot.boxes import Flags, Floats, sides

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")
Format = Literal["voc", "yolo", "coco", "labelme", "cvat", "labelstudio", "openimages"]
Unlabelled = Literal["good", "skip"]
Kind = Literal["unreadable", "no-image", "ambiguous", "size", "box", "duplicate", "class", "split"]

_SPLIT_NAME = re.compile(r"(?P<train>train(ing)?)|(?P<val>val(id|idation)?)|(?P<test>test(ing)?)")


class CocoIds(NamedTuple):
    """What a COCO file calls an image and its classes. Each file has ids of its own."""

    image: str
    categories: Mapping[str, str]


@dataclass(frozen=True, eq=False)
class Sample:
    """One readable image with all its labels. Without boxes it is a good part."""

    path: Path
    width: int
    height: int
    fingerprint: str
    boxes: Floats  # (N, 4)
    labels: tuple[str, ...]
    crowd: Flags  # (N,) COCO's `iscrowd`: an area where a detection is neither right nor wrong
    split: Split | None = None
    labelled: bool = True  # False: no label file or entry, and so taken as good by convention
    coco: CocoIds | None = None
    sketch: bytes = field(default=b"", repr=False)  # for finding near-duplicates
    span: tuple[int, int] | None = None  # the lowest and highest value of a 16-bit image

    def class_ids(self, classes: Sequence[str]) -> np.typing.NDArray[np.intp]:
        return np.array([classes.index(label) for label in self.labels], np.intp)

    def shapes(self, size: int | None = None) -> Floats:
        """(N, 2) widths and heights without crowds, in the image stretched to `size` squared."""
        stretch = (size / self.width, size / self.height) if size else (1, 1)
        return np.asarray(sides(self.boxes[~self.crowd]) * np.array(stretch))


@dataclass(frozen=True)
class Problem:
    file: Path
    message: str
    kind: Kind
    left_out: bool = False  # whether it cost an image or its labels
    images: tuple[Path, ...] = ()  # those that show it

    def __str__(self) -> str:
        return f"{self.file}: {self.message}"

    def to_json(self) -> dict[str, Any]:
        fields = {"message": self.message, "kind": self.kind, "left_out": self.left_out}
        return {"file": str(self.file), **fields}


@dataclass(frozen=True)
class Dataset:
    source: Path
    format: Format
    classes: tuple[str, ...]
    samples: tuple[Sample, ...]
    problems: tuple[Problem, ...]
    unlabelled_skipped: int  # images without a label file that are not among `samples`
    archives: Mapping[Path, Path] = field(default_factory=dict)  # the zip that a folder came from

    @property
    def unlabelled_good(self) -> int:
        return sum(not sample.labelled for sample in self.samples)

    def split(self, name: Split | None) -> list[Sample]:
        return [sample for sample in self.samples if sample.split == name]

    def shown_problems(self) -> tuple[Problem, ...]:
        """Those that cost something first, and with paths as the user knows them."""
        return tuple(
            replace(
                problem,
                file=Path(in_archives(str(problem.file), self.archives)),
                message=in_archives(problem.message, self.archives),
            )
            for problem in sorted(self.problems, key=lambda problem: not problem.left_out)
        )


def in_archives(text: str, archives: Mapping[Path, Path]) -> str:
    """The same text, with paths as the user knows them: `export.zip/labels/a.txt`."""
    for folder, archive in archives.items():
        text = text.replace(str(folder), str(archive))
    return text


def count_labels(samples: Iterable[Sample]) -> Counter[str]:
    return Counter(label for sample in samples for label in sample.labels)


def split_named(name: str) -> Split | None:
    """The split that a name such as `valid` or `train2017` stands for."""
    match = _SPLIT_NAME.fullmatch(name.lower().rstrip("0123456789"))
    return next((split for split in SPLITS if match and match[split]), None)


def split_in_name(name: str) -> Split | None:
    """The split that a word of a name such as `instances_val2017` stands for."""
    return next(filter(None, map(split_named, reversed(re.split(r"[\W_]", name)))), None)

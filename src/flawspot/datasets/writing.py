"""A dataset as the files of a COCO, YOLO or Pascal VOC folder."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import yaml

from flawspot.boxes import centres, sides
from flawspot.datasets.dataset import Dataset, Sample
from flawspot.datasets.formats import voc
from flawspot.datasets.formats.entries import Label
from flawspot.datasets.names import folded
from flawspot.errors import DataError

Target = Literal["coco", "yolo", "voc"]
Files = Iterator[tuple[str, bytes | Path]]  # a relative path, and its content or a file to copy
Sides = dict[str, list[tuple[str, Sample]]]  # stems and samples by split; '' without splits

_NOT_IN_NAMES = re.compile('[<>:"/\\\\|?*\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]')
_NOT_IN_XML = re.compile("[\x00-\x08\x0a-\x1f\x85\u2028\u2029\ufffe\uffff]")  # or in a line
# Windows' devices, and stems whose label file would be taken for a list of classes.
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)|_?classes$", re.IGNORECASE)
_LONGEST_STEM = 230  # bytes


def files_for(dataset: Dataset, target: Target) -> Files:
    """Images in no split go with the training images, as they do in training."""
    has_splits = any(sample.split for sample in dataset.samples)
    by_split: Sides = defaultdict(list)
    for stem, sample in zip(_stems(dataset.samples), dataset.samples, strict=True):
        by_split[sample.split or ("train" if has_splits else "")].append((stem, sample))
    return WRITERS[target](dataset, by_split)


def _stems(samples: Sequence[Sample]) -> list[str]:
    """Each image's own where it can be, but unique and legal on every system."""
    stems = []
    for sample in samples:
        stem = _NOT_IN_NAMES.sub("_", sample.path.stem).strip() or "_"
        stem = stem.encode()[:_LONGEST_STEM].decode(errors="ignore")
        stems.append(f"_{stem}_" if _RESERVED.match(stem) or stem[0] == "." else stem)
    taken = set(map(folded, stems))
    # A list of stems could not tell `a.png.png` from `a.png`.
    last = {folded(sample.path.name): 2 for sample in samples}
    for index, stem in enumerate(stems):
        if (key := folded(stem)) in last:
            while f"{key}-{last[key]}" in taken:
                last[key] += 1
            stems[index] = f"{stem}-{last[key]}"
            taken.add(folded(stems[index]))
        last.setdefault(key, 2)
    return stems


def _labels(sample: Sample) -> Iterator[Label]:
    return map(Label, sample.labels, sample.boxes.tolist(), sample.crowd.tolist())


def _coco(dataset: Dataset, by_split: Sides) -> Files:
    """A folder for each split, with its file beside its images. Ids are unique across splits."""
    ids = {name: number for number, name in enumerate(dataset.classes, 1)}
    image_id = box_id = 0
    for split, named in by_split.items():
        images, annotations = [], []
        for stem, sample in named:
            image_id, name = image_id + 1, stem + sample.path.suffix
            yield f"{split or '.'}/{name}", sample.path
            size = {"width": sample.width, "height": sample.height}
            images.append({"id": image_id, "file_name": name, **size})
            for label, (x1, y1, x2, y2), crowd in _labels(sample):
                box_id, width, height = box_id + 1, round(x2 - x1, 9), round(y2 - y1, 9)
                annotations.append(
                    {
                        "id": box_id,
                        "image_id": image_id,
                        "category_id": ids[label],
                        "bbox": [x1, y1, width, height],
                        "area": width * height,
                        "iscrowd": int(crowd),
                    }
                )
        categories = [{"id": number, "name": name} for name, number in ids.items()]
        document = {"images": images, "annotations": annotations, "categories": categories}
        content = json.dumps({"info": {}, "licenses": [], **document}).encode()
        yield f"{split or '.'}/_annotations.coco.json", content


def _yolo(dataset: Dataset, by_split: Sides) -> Files:
    ids = {name: number for number, name in enumerate(dataset.classes)}
    for split, named in by_split.items():
        for stem, sample in named:
            yield f"images/{split}/{stem}{sample.path.suffix}", sample.path
            size = (sample.width, sample.height)
            rows = np.hstack([centres(sample.boxes) / size, sides(sample.boxes) / size])
            lines = (
                f"{ids[label]} {' '.join(map(_decimal, row))}\n"
                for label, row in zip(sample.labels, rows, strict=True)
            )
            yield f"labels/{split}/{stem}.txt", "".join(lines).encode()
    folders = {split or "train": f"images/{split}".rstrip("/") for split in by_split}
    settings = {**folders, "nc": len(ids), "names": list(ids)}
    yield "data.yaml", yaml.safe_dump(settings, sort_keys=False).encode()


def _decimal(fraction: float) -> str:
    """Exact to a millionth of a pixel, and without an exponent, which some readers lack."""
    return np.format_float_positional(fraction, 13, trim="0")


def _voc(dataset: Dataset, by_split: Sides) -> Files:
    if name := next((name for name in dataset.classes if _NOT_IN_XML.search(name)), None):
        raise DataError(f"{dataset.source}: VOC cannot hold the control character in {name!r}")
    yield "classes.txt", "".join(f"{name}\n" for name in dataset.classes).encode()
    for split, named in by_split.items():
        for stem, sample in named:
            name, size = stem + sample.path.suffix, (sample.width, sample.height)
            yield f"JPEGImages/{name}", sample.path
            yield f"Annotations/{stem}.xml", voc.encode(_labels(sample), "JPEGImages", name, size)
        stems = "".join(f"{stem}\n" for stem, _ in named)
        yield f"ImageSets/Main/{split or 'trainval'}.txt", stems.encode()


WRITERS: dict[Target, Callable[[Dataset, Sides], Files]] = {
    "coco": _coco,
    "yolo": _yolo,
    "voc": _voc,
}

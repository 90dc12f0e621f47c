"""Fuzz a parser with Atheris. Anything but a result or a FlawspotError is a finding.

    pip install atheris
    python benchmarks/fuzz.py --list
    python benchmarks/fuzz.py coco --minutes 10

The corpus and any finding are kept in benchmarks/.work/fuzz. Give a finding's file after the
target's name to run it once more. To add a target, decorate a function with `@target`.
"""

import argparse
import io
import json
import logging
import math
import os
import random
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import atheris
from figures import WORK

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

with atheris.instrument_imports(include=["flawspot"]):
    import exports

    from flawspot.datasets import archives
    from flawspot.datasets.loading import load_dataset
    from flawspot.errors import FlawspotError
    from flawspot.evaluation.results import detections_by_image, read_results

Run = Callable[[bytes], object]
# Put in the place of a value, so that most runs get past the syntax.
_VALUES = [
    None,
    True,
    0,
    -1,
    0.5,
    1e308,
    10**400,
    math.nan,
    "",
    "0,5",
    "\ud800",
    "\0",
    [],
    {},
    [[]],
]


class Target(NamedTuple):
    prepare: Callable[[Path], tuple[list[bytes], Run]]  # from an empty folder: seeds, and the run
    is_json: bool


TARGETS: dict[str, Target] = {}


def target(name: str, is_json: bool = False) -> Callable[[Any], Any]:
    return lambda prepare: TARGETS.setdefault(name, Target(prepare, is_json))


def label_target(name: str, writer: str, file: str, more_seeds: tuple[str, ...] = ()) -> None:
    """One file of a small export is replaced, and the whole folder is read."""

    @target(name, file.endswith(".json"))
    def prepare(folder: Path) -> tuple[list[bytes], Run]:
        exports.write(getattr(exports, writer), folder, {"a": exports.TWO_BOXES})

        def run(content: bytes) -> None:
            (folder / file).write_bytes(content)
            for sample in load_dataset(folder).samples:
                (x1, y1, x2, y2), labels = sample.boxes.T, sample.labels
                assert ((x1 >= 0) & (x1 < x2) & (x2 <= sample.width)).all()
                assert ((y1 >= 0) & (y1 < y2) & (y2 <= sample.height)).all()
                assert len(labels) == len(x1) == len(sample.crowd)
                assert all(label.encode() for label in labels)

        return [(folder / file).read_bytes(), *(seed.encode() for seed in more_seeds)], run


label_target("voc", "voc", "Annotations/a.xml", (exports.VOC_SHAPES,))
label_target("cvat", "cvat", "annotations.xml", (exports.CVAT_SHAPES, exports.CVAT_TRACKS))
label_target("coco", "coco", "labels.json", (exports.COCO_SHAPES,))
label_target("labelme", "labelme", "a.json", (exports.LABELME_SHAPES,))
label_target(
    "labelstudio", "labelstudio", "project.json", (exports.STUDIO_SHAPES, exports.STUDIO_MIN)
)
label_target("openimages", "openimages", "annotations/boxes.csv")
label_target("yolo", "yolo", "labels/a.txt", ("1 .1 .1 .5 .1 .5 .5\n0;0,5;0,5;0,1;0,1",))
label_target("data-yaml", "ultralytics", "data.yaml", ("a: &a [x]\nval: *a\nnames: {0: a, 1: b}",))


@target("darknet")
def darknet(folder: Path) -> tuple[list[bytes], Run]:
    """Its three small files at once, parted by form feeds."""
    exports.write(exports.darknet, folder, {"a": exports.TWO_BOXES})
    files = [folder / name for name in ("obj.data", "obj.names", "train.txt")]

    def run(content: bytes) -> None:
        for file, part in zip(files, [*content.split(b"\f"), b"", b""], strict=False):
            file.write_bytes(part)
        load_dataset(folder)

    return [b"\f".join(file.read_bytes() for file in files)], run


@target("zip")
def archive(folder: Path) -> tuple[list[bytes], Run]:
    seeds = []
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        with zipfile.ZipFile(packed := io.BytesIO(), "w", method) as members:
            for name in ("a/b.txt", "a/é.txt", "c"):
                members.writestr(name, "0 0 0 0")
        seeds.append(packed.getvalue())

    def run(content: bytes) -> None:
        (file := folder / "data.zip").write_bytes(content)
        with tempfile.TemporaryDirectory(dir=folder) as unpacked:
            archives.unpack(file, Path(unpacked))
        assert list(folder.iterdir()) == [file]

    return seeds, run


@target("results", is_json=True)
def results(folder: Path) -> tuple[list[bytes], Run]:
    dataset = load_dataset(exports.write(exports.yolo, folder / "data", {"7": exports.TWO_BOXES}))
    row = {"image_id": 7, "category_id": 0, "bbox": [1, 2, 3, 4], "score": 0.5}

    def run(content: bytes) -> None:
        (file := folder / "results.json").write_bytes(content)
        (found,) = detections_by_image(file, read_results(file), dataset, dataset.samples, False)
        assert ((found.scores >= 0) & (found.scores <= 1)).all()

    return [json.dumps([row, row | {"file_name": "x/7.png", "score": -3}]).encode()], run


def mutate_json(content: bytes, most: int, seed: int) -> bytes:
    """Half the time, replace, copy or remove one value. Otherwise change bytes as usual."""
    chance = random.Random(seed)
    with suppress(ValueError, RecursionError):
        if chance.random() < 0.5:
            places = list(_places(root := [json.loads(content)]))
            (parent, key), (other, other_key) = chance.choices(places, k=2)
            if chance.random() < 0.2 and parent is not root:
                del parent[key]
            else:
                value = other[other_key] if chance.random() < 0.4 else chance.choice(_VALUES)
                parent[key] = json.loads(json.dumps(value))
            return json.dumps(root[0]).encode()[:most]
    return atheris.Mutate(content, most)


def _places(parent: Any) -> Any:
    for key, value in parent.items() if isinstance(parent, dict) else enumerate(parent):
        yield parent, key
        if isinstance(value, dict | list):
            yield from _places(value)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("target", nargs="?", choices=TARGETS)
    parser.add_argument("finding", nargs="?")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--list", action="store_true")
    options = parser.parse_args()
    if options.list or not options.target:
        print(*TARGETS, sep="\n")
        return
    logging.disable()
    chosen, home = TARGETS[options.target], WORK / "fuzz" / options.target
    (corpus := home / "corpus").mkdir(parents=True, exist_ok=True)
    # libFuzzer ends the process itself, so nothing could remove a temporary folder.
    shutil.rmtree(folder := home / "files", ignore_errors=True)
    folder.mkdir()
    seeds, run = chosen.prepare(folder)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)

    def run_once(content: bytes) -> None:
        with suppress(FlawspotError):
            run(content)

    flags = {
        "max_total_time": round(60 * options.minutes),
        "timeout": 60,
        "rss_limit_mb": 2048,
        "print_final_stats": 1,
        "artifact_prefix": f"{home}{os.sep}",
    }
    arguments = [sys.argv[0], *(f"-{key}={value}" for key, value in flags.items())]
    mutator = {"custom_mutator": mutate_json} if chosen.is_json else {}
    atheris.Setup([*arguments, options.finding or str(corpus)], run_once, **mutator)
    atheris.Fuzz()


if __name__ == "__main__":
    main()

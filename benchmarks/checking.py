"""Does `flawspot check` take time in proportion to the data? It runs on N and on 10 N images.

    python benchmarks/checking.py [--images 100000] [--format yolo|voc|coco]

The pictures are generated, 48 x 48, under a fixed camera, so that all of them look alike. A fifth
are for validation, and one in a hundred of those is a training picture saved again.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from capped import run_flawspot
from figures import Figure, report

import flawspot

SIDE = 48


def generate(folder: Path, images: int) -> int:
    """Gives the number of near-duplicates."""
    random = np.random.default_rng(0)
    scene = cv2.resize(random.uniform(40, 215, (3, 3)), (SIDE, SIDE))
    for kind in ("images", "labels"):
        for split in ("train", "val"):
            (folder / kind / split).mkdir(parents=True)
    (folder / "classes.txt").write_text("dent\npit\nscratch\n")
    for number in range(images):
        if not (copy := number % 500 == 4):
            pixels = scene + cv2.resize(random.normal(0, 12, (12, 12)), (SIDE, SIDE))
            rows = [(random.integers(3), *random.uniform(0.2, 0.8, 2)) for _ in range(2)]
        split = "val" if number % 5 == 4 else "train"
        grey = pixels.clip(0, 255).astype(np.uint8)[..., None]
        encoded = simplejpeg.encode_jpeg(grey, 75 if copy else 92, "GRAY")
        (folder / "images" / split / f"{number}.jpg").write_bytes(encoded)
        text = "".join(f"{label} {x:.6f} {y:.6f} 0.1 0.1\n" for label, x, y in rows)
        (folder / "labels" / split / f"{number}.txt").write_text(text)
    return len(range(4, images, 500))


def measure(most_images: int, format: str) -> Iterator[Figure]:
    seconds = []
    for images in (most_images // 10, most_images):
        with tempfile.TemporaryDirectory() as temporary:
            planted = generate(data := Path(temporary, "yolo"), images)
            if format != "yolo":
                data = flawspot.convert(data, to=format, out=Path(temporary, format)).out
            run = run_flawspot("check", data, "--json")
        result = json.loads(run.output)
        assert result["images"] == images
        seconds.append(run.processor_seconds)
        yield Figure(f"{images:,} images: seconds", run.seconds)
        yield Figure(f"{images:,} images: processor seconds", run.processor_seconds)
        yield Figure(f"{images:,} images: peak MiB", run.peak_mib)
        found = len(result["problems"])
        yield Figure(f"{images:,} images: near-duplicates", found, 0.95 * planted, planted)
    yield Figure("ratio of processor seconds", seconds[1] / seconds[0], most=12)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", type=int, default=100_000)
    parser.add_argument("--format", choices=("yolo", "voc", "coco"), default="yolo")
    options = parser.parse_args()
    sys.exit(report({options.format: measure(options.images, options.format)}))

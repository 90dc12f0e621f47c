"""Does training take time in proportion to the data? One epoch on N images, and on 10 N.

    python benchmarks/training_scale.py [--images 20000]

The images are generated, in colour and 640 x 480, each with one dark spot. Linux only.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from capped import run_flawspot
from figures import Figure, report

SIZE = np.array([640, 480])


def generate(folder, images):
    random = np.random.default_rng(0)
    (folder / "classes.txt").write_text("spot")
    for number in range(images):
        pixels = cv2.resize(random.integers(110, 200, (12, 16, 3), np.uint8), SIZE)
        place = random.integers(20, SIZE - 20)
        cv2.circle(pixels, place, 16, (60, 60, 60), -1)
        (folder / f"{number}.jpg").write_bytes(simplejpeg.encode_jpeg(pixels))
        (folder / f"{number}.txt").write_text("0 {} {} {} {}".format(*place / SIZE, *33 / SIZE))


def measure(most_images):
    seconds = []
    for images in (most_images // 10, most_images):
        with tempfile.TemporaryDirectory() as temporary:
            generate(folder := Path(temporary), images)
            run = run_flawspot("train", folder, "--out", folder / "m", "--epochs", 1)
        assert run.status == 0, run.messages
        seconds.append(run.seconds)
        yield Figure(f"{images:,} images: seconds", run.seconds)
        yield Figure(f"{images:,} images: peak MiB", run.peak_mib, most=4096)
    yield Figure("ratio of seconds", seconds[1] / seconds[0], most=11)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", type=int, default=20_000)
    sys.exit(report({"generated": measure(parser.parse_args().images)}))

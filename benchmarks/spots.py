"""Generated pictures of any size: dark spots on cloudy metal."""

import cv2
import numpy as np
import simplejpeg
from figures import WORK

import flawspot


def write_spotted(path, size, spots, seed, side=10, labels=False):
    """A JPEG of (width, height), with spots that do not touch. Gives their centres."""
    random, size = np.random.default_rng(seed), np.array(size)
    clouds = np.random.default_rng(0).integers(120, 200, (*(size[::-1] // 40 + 2), 3), np.uint8)
    pixels = cv2.resize(clouds, size)  # alike in all pictures of a size, as parts of one kind are
    pixels[np.arange(size[1]) % 50 < 6] = pixels[:, np.arange(size[0]) % 70 < 6] = 240  # ribs
    pixels += random.integers(0, 12, (*size[::-1], 1), np.uint8)
    columns, rows = size // (2 * side)
    cells = np.column_stack(np.divmod(random.choice(columns * rows, spots, replace=False), rows))
    centres = (2 * cells + 1) * side + random.integers(-side // 4, side // 4 + 1, (spots, 2))
    for centre in centres:
        cv2.circle(pixels, centre, side // 2, (60, 60, 60), -1, cv2.LINE_AA)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(simplejpeg.encode_jpeg(pixels))
    if labels:
        lines = ("0 {} {} {} {}\n".format(*(c + 0.5) / size, *side / size) for c in centres)
        path.with_suffix(".txt").write_text("".join(lines))
        path.with_name("classes.txt").write_text("spot")
    return centres


def spot_model():
    """It learns spots of 10 px, and so sees images at full scale. It is kept for reuse."""
    if not (model := WORK / "spots.flawspot").exists():
        for number in range(60):
            write_spotted(
                WORK / "spots" / f"{number}.jpg", (320, 320), number % 12, number, labels=True
            )
        flawspot.train(WORK / "spots", out=model, steps=150)
    return model

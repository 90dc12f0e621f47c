"""Trains on the two sets with fixed places, and holds the named studs against the targets.

    python benchmarks/studs.py DATA_ROOT [screws] [stud-panel] [--minutes N] [--reuse]

`stud-panel` is one real panel; its faults, moves and poor light are made here.
Exits with 1 if a target is missed. Models and recipes stay in benchmarks/.work.
"""

import statistics
import sys
import time

import cv2
import numpy as np
from figures import WORK, Figure, train_and_report

import flawspot
from flawspot.boxes import centres, sides
from flawspot.datasets.loading import load_dataset
from flawspot.evaluation.stress import backlit, blurred, dimmed
from flawspot.images import as_rgb, read_image

LIGHTS = {
    "as photographed": lambda pixels, random: pixels,
    "at half the brightness": lambda pixels, random: dimmed(pixels, random, 0.5),
    "under a gradient of light": backlit,
}


def taught(data, good, label, minutes):
    model = WORK / f"{label}.flawspot"
    if minutes:
        flawspot.train(data, out=model, minutes=minutes)
    recipe = flawspot.teach(model, good, out=model.with_suffix(".toml"), expect=label).recipe
    return flawspot.load_recipe(recipe)


def names(result):
    return sorted((reason.kind, reason.name or "") for reason in result.reasons)


def screws(root, minutes):
    folder = root / "screws"
    recipe = taught(folder / "labelled", folder / "labelled" / "*_1111.jpg", "screw", minutes)
    parts, right = sorted((folder / "parts").glob("*.jpg")), 0
    for part in parts:
        absent = [n for n, digit in enumerate(part.stem[-4:], 1) if digit == "0"]
        right += names(recipe.inspect(part)) == [("missing", f"S0{n}") for n in absent]
    yield Figure(f"of {len(parts)} parts, with exactly the right screws named", right, len(parts))
    yield refusals(recipe, read_image(folder / "parts" / "20_1111.jpg"), root / "stud-panel/good")


def refusals(recipe, good, other_parts):
    random, half = np.random.default_rng(0), good.shape[1] // 2
    other = cv2.resize(as_rgb(read_image(min(other_parts.glob("*.jpg")))), good.shape[1::-1])
    card = random.normal(120, 3, good.shape).astype(np.uint8)
    frames = [
        good // 16,
        cv2.convertScaleAbs(good, alpha=3, beta=60),
        blurred(good, random, max(good.shape) / 200),
        *(np.hstack([cover[:, :half], good[:, half:]]) for cover in (card, other, good * 0)),
        cv2.resize(good, None, fx=0.9, fy=0.9),
        card,
        other,
    ]
    errors = sum(recipe.inspect(frame).verdict == "ERROR" for frame in frames)
    return Figure(f"of {len(frames)} unfit frames, ERROR", errors, len(frames))


def erased(pixels, centre, radius, way):
    """Neither way is one of training's: Poisson blending, and a fitted surface."""
    (x, y), reach = np.round(centre).astype(int), radius + 5
    padded = cv2.copyMakeBorder(pixels, *[reach + 2] * 4, cv2.BORDER_REFLECT)
    x, y = x + reach + 2, y + reach + 2
    down, across = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    hole = np.hypot(across, down) <= radius
    if way == 0:
        flat = np.zeros((*hole.shape, 3), np.uint8)
        padded = cv2.seamlessClone(
            flat, padded, hole.astype(np.uint8) * 255, (x, y), cv2.NORMAL_CLONE
        )
    else:
        patch = padded[y - reach : y + reach + 1, x - reach : x + reach + 1]
        terms = np.stack([across**0, across, down, across * down], axis=-1)
        surface = np.linalg.lstsq(terms[~hole], patch[~hole])[0]
        patch[hole] = (terms[hole] @ surface).clip(0, 255)
    return padded[reach + 2 : -reach - 2, reach + 2 : -reach - 2]


def moved(pixels, studs, random):
    """Up to 20 px and 3 degrees, with every stud in view."""
    while True:
        warp = cv2.getRotationMatrix2D((320, 240), random.uniform(-3, 3), 1)
        warp[:, 2] += random.uniform(-20, 20, 2)
        places = studs @ warp[:, :2].T + warp[:, 2]
        if (
            np.hypot(*(warp @ (320, 240, 1) - (320, 240))) <= 20
            and (places.min(axis=0) > 12).all()
            and (places.max(axis=0) < (628, 468)).all()
        ):
            return cv2.warpAffine(pixels, warp, (640, 480), borderMode=cv2.BORDER_REPLICATE), places


def stud_panel(root, minutes):
    folder, random = root / "stud-panel", np.random.default_rng(0)
    files = sorted((folder / "good").glob("*.jpg"))
    recipe = taught(folder / "reference", files[:5], "stud", minutes)
    (reference,) = load_dataset(folder / "reference").samples
    studs, radii = centres(reference.boxes), np.maximum(sides(reference.boxes).min(axis=1) / 2, 14)
    known = np.array([stud.at for stud in recipe.rules.studs])
    named = [recipe.rules.studs[np.hypot(*(known - at).T).argmin()].name for at in studs]
    yield Figure("studs in the layout", len(known), len(studs), len(studs))

    frames = [read_image(file) for file in files[5:]]
    shifted = [moved(frame, studs, random) for frame in frames]
    good = frames + [moved(frame, studs, random)[0] for frame in frames for _ in range(10)]
    bare = [(60, 200), (200, 180), (200, 270), (440, 220), (520, 280), (300, 80), (420, 320)]
    patched = [erased(f, at, 14, i % 2) for f, _ in shifted for i, at in enumerate(bare)]
    for light, spoil in LIGHTS.items():
        for kind, some in (("good frames", good), ("frames with bare metal erased", patched)):
            passed = sum(recipe.inspect(spoil(frame, random)).verdict == "OK" for frame in some)
            yield Figure(f"of {len(some)} {kind} {light}, OK", passed, len(some))
        right = [
            names(recipe.inspect(spoil(erased(frame, at, int(radius), turn % 2), random)))
            == [("missing", name)]
            for turn, (frame, places) in enumerate(shifted)
            for at, radius, name in zip(places, radii, named, strict=True)
        ]
        yield Figure(f"of {len(right)} erased studs {light}, named alone", sum(right), len(right))
    yield refusals(recipe, frames[0], root / "screws/parts")
    frame, places = shifted[0]
    for kind, pixels in (("good", frame), ("bad", erased(frame, places[5], 14, 0))):
        yield Figure(
            f"ms for layout and image checks, {kind} part", overhead(recipe, pixels), most=2
        )


def overhead(recipe, pixels):
    """The time of `inspect` outside `detect`, with the network still running in between."""
    detect, inside, outside = recipe.model.detect, [], []

    def timed(*arguments):
        start = time.perf_counter()
        found = detect(*arguments)
        inside.append(time.perf_counter() - start)
        return found

    recipe.model.detect = timed
    for _ in range(200):
        start = time.perf_counter()
        recipe.inspect(pixels)
        outside.append(time.perf_counter() - start - inside[-1])
    del recipe.model.detect
    return 1000 * statistics.median(outside)


if __name__ == "__main__":
    sys.exit(train_and_report({"screws": screws, "stud-panel": stud_panel}, __doc__, minutes=5))

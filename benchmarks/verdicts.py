"""Measures escapes and overkill of calibrated recipes on parts that calibration did not see.

    python benchmarks/verdicts.py DATA_ROOT [pcb] [pitting] [--minutes N] [--reuse]

Parts that neither trained the model nor chose its weights are halved 20 times. One half calibrates
and the other is counted. A bad part is caught only by a reason on a labelled fault, and ERROR on a
good part is overkill. Exits with 1 if a target is missed. Files stay in benchmarks/.work.
"""

import json
import sys
from dataclasses import replace

import cv2
import numpy as np
from figures import WORK, Figure, train_and_report

import flawspot
from flawspot.boxes import intersections
from flawspot.calibration.calibrating import FAINTEST, calibrate_parts
from flawspot.calibration.parts import Known, examine
from flawspot.calibration.tally import trace
from flawspot.datasets.loading import load_dataset
from flawspot.images import read_image

HALVINGS = 20
FOLDS = 2


def trained(name, samples, good, minutes):
    """A recipe whose model learnt from `samples`, and chose its weights on some of them."""
    folder, model = WORK / name, WORK / f"{name}.flawspot"
    if minutes:
        classes = sorted({label for sample in samples for label in sample.labels})
        boxes = [
            {"image_id": number, "category_id": classes.index(label), "bbox": [x, y, r - x, b - y]}
            for number, sample in enumerate(samples)
            for label, (x, y, r, b) in zip(sample.labels, sample.boxes.tolist(), strict=True)
        ]
        folder.mkdir(parents=True, exist_ok=True)
        for sample in samples:
            (folder / sample.path.name).write_bytes(sample.path.read_bytes())
        labels = {
            "images": [{"id": n, "file_name": s.path.name} for n, s in enumerate(samples)],
            "annotations": boxes,
            "categories": [{"id": number, "name": name} for number, name in enumerate(classes)],
        }
        (folder / "labels.json").write_text(json.dumps(labels))
        flawspot.train(folder, out=model, minutes=minutes, settings={"validation_share": 0.1})
    recipe = flawspot.teach(model, [s.path for s in good], out=model.with_suffix(".toml")).recipe
    return flawspot.load_recipe(recipe)


def rates(recipe, samples, group_of, max_escape):
    """The mean escape and overkill rates. Samples of one group stay in one half."""
    photos = [examine(Known(s.path, s), s.path, recipe, FAINTEST) for s in samples]
    groups = np.array([group_of(sample) for sample in samples])
    provenance, results = trace(recipe, "", 0, 0, []), []
    for seed in range(HALVINGS):
        names = np.random.default_rng(seed).permutation(np.unique(groups))
        first = np.isin(groups, names[: len(names) // 2])
        parts = [[photo] for photo, taken in zip(photos, first, strict=True) if taken]
        calibrated = calibrate_parts(recipe, parts, [], max_escape, provenance)
        escapes, overkill = [], []
        for index in np.flatnonzero(~first):
            reasons, faults = (
                photos[index].seen.reasons(calibrated.thresholds),
                samples[index].boxes,
            )
            boxes = np.array([reason.box for reason in reasons if reason.box]).reshape(-1, 4)
            if len(faults):
                escapes.append(not intersections(boxes, faults).any())
            else:
                overkill.append(bool(reasons))
        results.append((np.mean(escapes), np.mean(overkill), calibrated.proven))
    return np.mean(results, axis=0)


def figures(name, measured, most_escapes, most_overkill):
    yield Figure(f"{name}: escapes", measured[0], most=most_escapes)
    yield Figure(f"{name}: overkill", measured[1], most=most_overkill)
    yield Figure(f"{name}: halvings that proved the target", measured[2])


def saved(sample, pixels, name, kept=slice(None)):
    path = WORK / "boards" / f"{name}.png"
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(path, pixels)
    labels = tuple(np.array(sample.labels)[kept].tolist())
    return replace(
        sample, path=path, boxes=sample.boxes[kept], labels=labels, crowd=sample.crowd[kept]
    )


def pcb(root, minutes):
    """Thresholded, since compression would give bad boards away."""

    def thresholded(sample):
        grey = np.atleast_3d(read_image(sample.path))[..., 0]
        return saved(sample, np.where(grey >= 128, 255, 0).astype(np.uint8), sample.path.stem)

    def board(sample):
        return sample.path.stem.split("_")[0]

    dataset, random = load_dataset(root / "pcb"), np.random.default_rng(0)
    train, unseen = ([*map(thresholded, dataset.split(split))] for split in ("train", "val"))
    recipe = trained("boards-train", train, [s for s in train if not s.labels], minutes)
    yield from figures("as they are", rates(recipe, unseen, board, 0.01), 0.01, 0.02)

    good = {board(sample): sample for sample in unseen if not sample.labels}
    singles = []
    for bad in (sample for sample in unseen if sample.labels and board(sample) in good):
        index = random.integers(len(bad.labels))
        x1, y1, x2, y2 = bad.boxes[index].round().astype(int)
        pixels = read_image(good[board(bad)].path)
        pixels[y1:y2, x1:x2] = read_image(bad.path)[y1:y2, x1:x2]
        singles.append(saved(bad, pixels, f"{board(bad)}_single", [index]))
    measured = rates(recipe, [*good.values(), *singles], board, 0.05)
    yield from figures("one defect a board", measured, 0.05, 0.05)


def pitting(root, minutes):
    """In folds by spot, and only on the size of image that has good parts too."""

    def spot(sample):
        return sample.path.stem.split("_")[2]

    samples = load_dataset(root / "pitting").samples
    spots, by_photo, by_spot = sorted(set(map(spot, samples))), [], []
    for fold in range(FOLDS):
        train = [sample for sample in samples if spot(sample) not in spots[fold::FOLDS]]
        good = [sample for sample in train if not sample.labels]
        recipe = trained(f"pitting-fold{fold}", train, good, minutes and minutes / FOLDS)
        unseen = [s for s in samples if spot(s) in spots[fold::FOLDS] and s.width == good[0].width]
        by_photo.append(rates(recipe, unseen, lambda sample: sample.path.name, 0.05))
        by_spot.append(rates(recipe, unseen, spot, 0.05))
    yield from figures("halved by photo", np.mean(by_photo, axis=0), 0.05, 0.1)
    yield from figures("halved by spot", np.mean(by_spot, axis=0), 0.05, 0.1)


if __name__ == "__main__":
    sys.exit(train_and_report({"pcb": pcb, "pitting": pitting}, __doc__, minutes=20))

"""From photos of good parts to a recipe's rules."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from flawspot.detections import Detections
from flawspot.errors import PoseError, RecipeError
from flawspot.images import Pixels
from flawspot.inspection.frame import Frame
from flawspot.inspection.health import frame_fault, learn_image_rules
from flawspot.inspection.layout import Layout
from flawspot.inspection.learning import LearntLayout, learn_layout, usual_range
from flawspot.inspection.likeness import learn_look
from flawspot.inspection.pose import Pose
from flawspot.inspection.recipe import Recipe
from flawspot.inspection.recipefile import fingerprints_as_text
from flawspot.inspection.rules import DefectRule, Learnt, ModelReference, Rules
from flawspot.runtime.model import Model


class GoodPart(NamedTuple):
    fingerprint: str
    frame: Frame
    found: Detections


def observe(path: Path, model: Model, expected: Sequence[str]) -> GoodPart:
    pixels, fingerprint = model.read_with_fingerprint(path)
    found = model.detect(pixels, {label: model.thresholds[label] / 2 for label in expected})
    return GoodPart(fingerprint, Frame(pixels, model.manifest.preprocessing), found)


def teach_rules(
    parts: Sequence[GoodPart],
    model: Model,
    reference: ModelReference,
    expected: Sequence[str],
    ignored: Sequence[str],
) -> Rules:
    """The thresholds of defects are the model's. They are never raised to let `parts` pass."""
    taught_on = fingerprints_as_text(part.fingerprint for part in parts)
    size = Counter(part.frame.size for part in parts).most_common(1)[0][0]
    if expected:  # places are in pixels, so a layout holds for one size of frame
        parts = [part for part in parts if part.frame.size == size]
    image = learn_image_rules([part.frame for part in parts], with_tones=False)
    parts = [part for part in parts if not frame_fault(part.frame, image)] or parts

    defects = {c: t for c, t in model.thresholds.items() if c not in (*expected, *ignored)}
    for label in defects:
        if all(label in part.found.labels for part in parts):
            raise RecipeError(
                f"'{label}' shows on every good image. If it belongs there, use --expect to check "
                "it or --ignore to leave it unjudged; if not, teach on parts without it"
            )

    frames, poses = [part.frame for part in parts], None
    layout = LearntLayout([], usual_range(size), {})
    if expected:
        thresholds = {label: model.thresholds[label] for label in expected}
        layout = learn_layout([part.found for part in parts], thresholds, size)
        frames, poses = _placed(parts, Layout(layout.studs, layout.limits, thresholds))
    look = learn_look(frames, poses, layout.limits) if frames else None
    if look:
        limits = {"least_likeness": look.least, "least_likeness_by_quarter": look.least_by_quarter}
        image = image.model_copy(update=limits)
    else:
        image = learn_image_rules([part.frame for part in parts], with_tones=True)
    return Rules(
        ignore=list(ignored),
        studs=layout.studs,
        model=reference,
        defects={label: DefectRule(threshold=score) for label, score in defects.items()},
        expect=layout.expect,
        pose=layout.limits if expected or look else None,
        image=image,
        learnt=Learnt(look=look.look.to_text() if look else "", taught_on=taught_on),
    )


def blind_spots(recipe: Recipe, good: Pixels) -> list[str]:
    """The kinds of unfit frame, made from a good one, that the recipe would judge all the same."""
    half, blur = good.shape[1] // 2, 3 / (recipe.model.manifest.preprocessing.scale or 1)
    unfit = {
        "half black": np.hstack([good[:, :half] * 0, good[:, half:]]),
        "half grey": np.hstack([good[:, :half] * 0 + 128, good[:, half:]]),
        "blurred": cv2.GaussianBlur(good, (0, 0), blur),
        "blown out": cv2.convertScaleAbs(good, alpha=3, beta=60),
    }
    return [
        k for k, pixels in unfit.items() if recipe.inspect(np.asarray(pixels)).verdict != "ERROR"
    ]


def _placed(parts: Sequence[GoodPart], layout: Layout) -> tuple[list[Frame], list[Pose]]:
    frames, poses = [], []
    for part in parts:
        with suppress(PoseError):
            poses.append(layout.match(part.found).pose)
            frames.append(part.frame)
    return frames, poses

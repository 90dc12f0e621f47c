"""Choosing scale, crop and strides, or anchors, from the sizes of the labels."""

import math
from collections.abc import Sequence

import numpy as np

from flawspot.boxes import Floats, areas, sides
from flawspot.datasets.anchors import cluster
from flawspot.datasets.dataset import Sample
from flawspot.decoding.depth import Levels, levels_for
from flawspot.errors import DataError
from flawspot.runtime.geometry import Preprocessing
from flawspot.runtime.manifest import (
    ANCHORS_A_CELL,
    FastSpec,
    Manifest,
    NetworkSpec,
    Strides,
    YoloSpec,
)
from flawspot.training.config import FastConfig, YoloConfig
from flawspot.wording import count

# All in network pixels.
_TYPICAL_OBJECT = 24  # the median object is shrunk no further than this,
_SMALL_OBJECT = 11  # nor the smallest tenth below this,
_THIN_OBJECT = 4  # nor the thinnest tenth below this width,
_LEAST_IMAGE = 192  # nor the image below this, since texture needs pixels too
_TINY_OBJECT = 8  # images are enlarged to bring the smallest tenth up to this
_LEAST_CROP, _MOST_CROP = 96, 256
_NEEDS_STRIDE_32 = 96
_TILE = 1280


def plan(
    samples: Sequence[Sample],
    config: FastConfig,
    earlier: Manifest | None = None,
    others: Sequence[Sample] = (),
) -> tuple[Preprocessing, NetworkSpec]:
    """What `config` leaves open is chosen from the labels of `samples`.

    A model that is continued keeps its network, and its scale unless the labels need another.
    `others` are images that the model must be able to read too.
    """
    boxes = np.concatenate([sample.boxes[~sample.crowd] for sample in samples])
    image_sides = [max(sample.width, sample.height) for sample in samples]
    scales = [_choose_scale(boxes, float(np.median(image_sides)), d) for d in (config.detail, 1)]
    scale = config.scale or scales[0]
    before = earlier.preprocessing.scale if earlier else None
    if before and not config.scale and any(2 / 3 < own / before < 3 / 2 for own in scales):
        scale = before
    large = float(np.percentile(sides(boxes).max(axis=1), 98)) * scale
    strides = config.strides or ((8, 16, 32) if large > _NEEDS_STRIDE_32 else (8, 16))
    most_crop = 32 * round(_MOST_CROP * max(config.detail, 1) / 32)
    wanted = min(max(32 * math.ceil(1.1 * large / 32), _LEAST_CROP), most_crop)
    whole_image = max(32 * round(max(image_sides) * scale / 32), 64)
    crop = config.crop or min(wanted, whole_image)
    fresh = FastSpec(
        backbone=config.backbone, strides=strides, width=config.width, slim=config.slim
    )
    network = earlier.network if earlier else fresh
    multiple, tile = max(network.strides), max(_TILE, 2 * crop)
    levels = _choose_levels([*samples, *others], earlier)
    return Preprocessing(
        scale=scale, multiple=multiple, crop=crop, tile=tile, levels=levels
    ), network


def plan_yolo(
    samples: Sequence[Sample],
    config: YoloConfig,
    seed: int,
    earlier: Manifest | None = None,
    others: Sequence[Sample] = (),
) -> tuple[Preprocessing, YoloSpec]:
    """Anchors come from the labels as the network sees them. A continued model keeps its own."""
    size, levels = config.size, _choose_levels([*samples, *others], earlier)
    preprocessing = Preprocessing(size=size, multiple=32, crop=size, tile=size, levels=levels)
    if earlier and isinstance(earlier.network, YoloSpec):
        return preprocessing, earlier.network
    strides: Strides = (4, 8, 16, 32) if config.fourth_scale else (8, 16, 32)
    shapes = np.concatenate([sample.shapes(size) for sample in samples])
    wanted = ANCHORS_A_CELL * len(strides)
    anchors = cluster(shapes, wanted, config.anchor_method, config.anchor_distance, seed)
    return preprocessing, YoloSpec(
        strides=strides,
        width=config.width,
        depth=config.depth,
        cbam=config.cbam,
        anchors=tuple((float(f"{w:.4g}"), float(f"{h:.4g}")) for w, h in anchors),
    )


def _choose_levels(samples: Sequence[Sample], earlier: Manifest | None) -> Levels | None:
    """A continued model keeps its own, if they hold the new images."""
    before = earlier.preprocessing.levels if earlier else None
    if not (spans := {sample.path: sample.span for sample in samples if sample.span}):
        return before
    lowest, highest = min(s[0] for s in spans.values()), max(s[1] for s in spans.values())
    holds = before and before[0] <= lowest and highest <= before[1]
    black, white = before if before and holds else levels_for(lowest, highest)
    # A dark frame or two are real. Many come from another pixel format.
    dark = [path for path, span in spans.items() if span[1] - black <= (white - black) / 16]
    if len(dark) > len(spans) / 10 and white > 255:
        raise DataError(
            f"{dark[0]}: its values reach {spans[dark[0]][1]}, and those of other images "
            f"{white}; {count(len(dark), 'image')} would be nearly black. "
            "Save all in one pixel format"
        )
    return black, white


def _choose_scale(boxes: Floats, image_side: float, detail: float) -> float:
    small, typical = np.percentile(np.sqrt(areas(boxes)), [10, 50])
    thin = np.percentile(sides(boxes).min(axis=1), 10)
    needed = max(
        _TYPICAL_OBJECT / typical,
        _SMALL_OBJECT / small,
        _THIN_OBJECT / thin,
        _LEAST_IMAGE / image_side,
    )
    most = min(max(1, _TINY_OBJECT / small, detail * min(_LEAST_IMAGE / image_side, 1)), 2)
    return float(f"{min(needed * detail, most):.2g}")

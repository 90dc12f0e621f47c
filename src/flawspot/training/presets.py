"""The presets, and a user's settings laid over them."""

from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from flawspot.errors import FlawspotError, describe_invalid
from flawspot.files import read_toml
from flawspot.training.budget import Length
from flawspot.training.config import FastConfig, TrainConfig, YoloConfig

Settings = Mapping[str, Any]


class Preset(NamedTuple):
    family: type[TrainConfig]
    length: Length  # where the user gives none
    settings: Settings


PRESETS = {
    "fast": Preset(FastConfig, Length(minutes=5), {}),
    "accurate": Preset(
        FastConfig,
        Length(minutes=30),
        {
            "width": 80,
            "slim": False,
            "freeze_stem": False,
            "detail": 1.5,
            "box_weight": 3,
            "splice": None,
            "second_look": True,
            "nms_iou": 0.5,
        },
    ),
    "yolov3": Preset(YoloConfig, Length(epochs=100), {}),
    "yolov3-all": Preset(
        YoloConfig,
        Length(steps=100_000),
        {
            "fourth_scale": True,
            "cbam": True,
            "anchor_method": "kmeans++",
            "box_loss": "giou",
            "objectness_loss": "focal",
            "background_weight": 0.5,
            "optimiser": "adam",
            "schedule": "constant",
            "learning_rate": 1e-4,
            "flip": False,
            "trim": 0,
            "shift": 0,
            "saturation": 1,
            "exposure": 1,
            "hue": 0,
            "validation_share": 0.1,
            "test_share": 0.1,
        },
    ),
    "yolov3-studs": Preset(
        YoloConfig,
        Length(epochs=100),
        {
            "size": 608,
            "fourth_scale": True,
            "anchor_method": "kmedians",
            "box_weight": 5,
            "objectness_loss": "focal",
            "class_loss": "focal",
            "focal_alpha": 0.95,
            "focal_gamma": 8,
            "background_weight": 0.5,
            "schedule": "constant",
            "exposure": 1,
        },
    ),
}


def load_config(
    preset: str, file: Path | None, settings: Settings, below: Settings | None = None
) -> TrainConfig:
    """The preset's settings, under those in `below`, then in a TOML `file`, then in `settings`."""
    if preset not in PRESETS:
        raise FlawspotError(f"there is no preset '{preset}'; choose from: {', '.join(PRESETS)}")
    family, _, values = PRESETS[preset]
    config = family.model_validate({**values, **(below or {})})
    for source, layer in ((file, read_toml(file) if file else {}), ("--set", settings)):
        for key in layer.keys() - family.model_fields.keys():
            close = get_close_matches(key, family.model_fields, 1)
            hint = f"; did you mean {close[0]}?" if close else ""
            raise FlawspotError(f"{source}: {key}: unknown key for the preset {preset}{hint}")
        try:
            config = family.model_validate({**config.model_dump(exclude_unset=True), **layer})
        except ValidationError as error:
            raise FlawspotError(f"{source}: {describe_invalid(error)}") from error
    return config

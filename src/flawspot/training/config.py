"""Training settings: one typed record, with a row of values for each preset."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from flawspot.errors import FlawspotError, describe_invalid
from flawspot.files import read_toml
from flawspot.runtime.manifest import BackboneName, Strides, check_strides


class TrainConfig(BaseModel):
    """The defaults are the preset `fast`. What is None is chosen from the labels."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    backbone: BackboneName = "mobilenetv4_conv_small"
    width: int = Field(64, ge=8, le=512)
    scale: float | None = Field(None, gt=0, le=4)
    crop: int | None = Field(None, ge=64, le=1024, multiple_of=32)
    strides: Strides | None = Field(None, min_length=1)

    batch: int | None = Field(None, ge=2, le=256)
    optimiser: Literal["muon", "adamw"] = "muon"
    learning_rate: float = Field(2e-3, gt=0, le=1)
    weight_decay: float = Field(0.05, ge=0, le=1)
    box_weight: float = Field(0.6, gt=0, le=100)
    precision: Literal["auto", "f32", "bf16"] = "auto"

    flip: bool = True
    transpose: bool = False
    zoom: float | None = Field(None, ge=1, le=4)
    lighting: float | None = Field(None, ge=0, le=1)

    nms_iou: float = Field(0.4, gt=0, le=1)

    _check_strides = field_validator("strides")(check_strides)


PRESETS: dict[str, dict[str, Any]] = {"fast": {}}


def load_config(preset: str, file: Path | None) -> TrainConfig:
    """The preset's settings, with those in a TOML `file` laid over them."""
    if preset not in PRESETS:
        raise FlawspotError(f"there is no preset '{preset}'; choose from: {', '.join(PRESETS)}")
    try:
        return TrainConfig.model_validate(PRESETS[preset] | (read_toml(file) if file else {}))
    except ValidationError as error:
        raise FlawspotError(f"{file}: {describe_invalid(error)}") from error

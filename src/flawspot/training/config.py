"""Training settings: one typed record for each family of networks."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from flawspot.datasets.anchors import Distance, Method
from flawspot.runtime.manifest import BackboneName, Strides, check_strides

Optimiser = Literal["muon", "adamw", "adam", "sgd"]
Schedule = Literal["linear", "constant", "steps", "cosine"]
ScoreLoss = Literal["cross-entropy", "focal"]
Share = Annotated[float, Field(ge=0, le=1)]


class _Shared(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    optimiser: Optimiser = "muon"
    schedule: Schedule = "linear"
    learning_rate: float = Field(2e-3, gt=0, le=1)
    momentum: float = Field(0.9, ge=0, lt=1)
    weight_decay: Share = 0.05
    precision: Literal["auto", "f32", "bf16"] = "auto"
    flip: bool = True
    fold: bool = True
    nms_iou: float = Field(0.4, gt=0, le=1)
    # For data without splits of its own.
    validation_share: float = Field(0.2, gt=0, le=0.5)
    test_share: float = Field(0, ge=0, le=0.3)


class FastConfig(_Shared):
    """The defaults are the preset `fast`. What is None is chosen from the labels."""

    backbone: BackboneName = "mobilenetv4_conv_small"
    width: int = Field(48, ge=8, le=512)
    slim: bool = True
    freeze_stem: bool = True  # if it is pretrained
    second_look: bool = False  # at the mirror image, unless `flip` is off
    detail: float = Field(1, ge=0.25, le=4)  # times the scale that the labels need
    scale: float | None = Field(None, gt=0, le=4)
    crop: int | None = Field(None, ge=64, le=1024, multiple_of=32)
    strides: Strides | None = Field(None, min_length=1)

    batch: int | None = Field(None, ge=2, le=256)
    box_weight: float = Field(0.6, gt=0, le=100)

    transpose: bool = False
    zoom: float | None = Field(None, ge=1, le=4)
    lighting: float | None = Field(None, ge=0, le=1)
    turn: float | None = Field(None, ge=0, le=45)  # degrees
    poor_light: Share | None = None
    rearrange: bool = True
    splice: Share | None = 0  # of the crops

    _check_strides = field_validator("strides")(check_strides)


class YoloConfig(_Shared):
    """The defaults are the preset `yolov3`. Each change of the two papers is one key."""

    # A continued model cannot change these.
    network_keys: ClassVar = (
        "width",
        "depth",
        "fourth_scale",
        "cbam",
        "size",
        "anchor_method",
        "anchor_distance",
    )

    width: float = Field(1, gt=0, le=1)  # share of the published channels
    depth: float = Field(1, gt=0, le=1)  # share of the residual units
    size: int = Field(416, ge=64, le=1280, multiple_of=32)
    fourth_scale: bool = False
    cbam: bool = False

    anchor_method: Method = "kmeans"
    anchor_distance: Distance = "iou"

    box_loss: Literal["squared", "giou"] = "squared"
    box_weight: float = Field(1, gt=0, le=100)
    objectness_loss: ScoreLoss = "cross-entropy"
    class_loss: ScoreLoss = "cross-entropy"
    focal_alpha: float = Field(0.5, gt=0, lt=1)
    focal_gamma: float = Field(2, ge=0, le=16)
    focal_alpha_for_both: bool = False
    background_weight: float = Field(1, gt=0, le=100)
    ignore_iou: float = Field(1, gt=0, le=1)  # at 1, no prediction is ignored

    optimiser: Optimiser = "sgd"
    schedule: Schedule = "steps"
    learning_rate: float = Field(1e-3, gt=0, le=1)
    weight_decay: Share = 5e-4
    batch: int = Field(16, ge=2, le=256)

    vary_size: bool = False
    trim: float = Field(0.3, ge=0, le=0.4)
    shift: float = Field(0.1, ge=0, le=0.5)
    saturation: float = Field(1.5, ge=1, le=4)
    exposure: float = Field(1.5, ge=1, le=4)
    hue: float = Field(0.1, ge=0, le=0.5)

    nms_iou: float = Field(0.45, gt=0, le=1)

    @model_validator(mode="after")
    def _gamma_has_a_slope(self) -> Self:
        if 0 < self.focal_gamma < 1:
            raise ValueError("focal_gamma must be 0, or 1 or more: between, its slope is infinite")
        return self


TrainConfig = FastConfig | YoloConfig

"""The JSON part of a model file: all that is known about a model besides its graph and weights."""

from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from flawspot.runtime.geometry import Preprocessing

FORMAT_VERSION = 4
READABLE_VERSIONS = (1, 2, 3, 4)  # each only added fields, so the same records read all
ANCHORS_A_CELL = 3

Threshold = Annotated[float, Field(gt=0, lt=1)]
BackboneName = Literal["mobilenetv4_conv_small"]
Strides = tuple[Literal[4, 8, 16, 32], ...]


def check_strides(strides: Strides | None) -> Strides | None:
    if strides and any(stride != strides[0] << level for level, stride in enumerate(strides)):
        raise ValueError("each stride must be twice the one before")
    return strides


class _Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class FastSpec(_Record):
    backbone: BackboneName
    strides: Strides = Field(min_length=1)
    width: int = Field(ge=8, le=512)  # channels of the neck and the head
    slim: bool = False  # the finest level has no 3x3 in the head
    channels: dict[str, PositiveInt] = {}  # of the layers that were pruned, by name

    _check_strides = field_validator("strides")(check_strides)


class YoloSpec(_Record):
    backbone: Literal["darknet53"] = "darknet53"
    strides: Strides = Field(min_length=3)
    width: float = Field(gt=0, le=1)  # share of the published channels
    depth: float = Field(gt=0, le=1)  # share of the residual units
    cbam: bool
    slope: float = Field(default=0.1, ge=0, le=1)  # of the backbone's leaky ReLU
    anchors: tuple[tuple[PositiveFloat, PositiveFloat], ...]  # network pixels, the smallest first

    _check_strides = field_validator("strides")(check_strides)

    @model_validator(mode="after")
    def _three_anchors_a_stride(self) -> Self:
        if len(self.anchors) != ANCHORS_A_CELL * len(self.strides) or self.strides[-1] != 32:
            raise ValueError("strides must end at 32, with three anchors for each")
        return self


# Enough to rebuild the network for further training.
NetworkSpec = Annotated[FastSpec | YoloSpec, Field(discriminator="backbone")]


class Checkpoint(_Record):
    """One validation during training."""

    step: int
    seconds: float
    ap50: float
    ap: float


class TrainingRecord(_Record):
    data: str  # the folder's name, without its path
    preset: str
    seed: int
    settings: dict[str, object]
    pretrained: bool  # the backbone did not start from random weights
    steps: int  # taken when these weights were saved
    # Fingerprints of pictures, those of the models that this one was continued from included.
    trained_on: tuple[str, ...]
    validated_on: tuple[str, ...]
    kept_for_test: tuple[str, ...] = ()
    losses: tuple[tuple[int, float], ...]  # (step, mean loss since the step before)
    checkpoints: tuple[Checkpoint, ...]


class Manifest(_Record):
    format_version: int = FORMAT_VERSION
    written_by: str
    classes: tuple[str, ...] = Field(min_length=1)
    thresholds: tuple[Threshold, ...]  # the least score reported, for each class
    nms_iou: float = Field(gt=0, le=1)
    preprocessing: Preprocessing
    network: NetworkSpec
    precision: Literal["f32", "int8"] = "f32"  # of the graph
    training: TrainingRecord

    @model_validator(mode="after")
    def _one_threshold_a_class(self) -> Self:
        if not len(self.classes) == len(set(self.classes)) == len(self.thresholds):
            raise ValueError("each class needs a name of its own and one threshold")
        return self

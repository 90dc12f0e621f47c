"""The JSON part of a model file: all that is known about a model besides its graph and weights."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from flawspot.runtime.geometry import Preprocessing

FORMAT_VERSION = 1

Threshold = Annotated[float, Field(gt=0, lt=1)]
BackboneName = Literal["mobilenetv4_conv_small"]
Strides = tuple[Literal[4, 8, 16, 32], ...]


def check_strides(strides: Strides) -> Strides:
    if any(stride != strides[0] << level for level, stride in enumerate(strides)):
        raise ValueError("each stride must be twice the one before")
    return strides


class _Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class NetworkSpec(_Record):
    """Enough to rebuild the network for further training."""

    backbone: BackboneName
    strides: Strides = Field(min_length=1)
    width: int = Field(ge=8, le=512)  # channels of the neck and the head

    _check_strides = field_validator("strides")(check_strides)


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
    training: TrainingRecord

    @model_validator(mode="after")
    def _one_threshold_a_class(self) -> Self:
        if not len(self.classes) == len(set(self.classes)) == len(self.thresholds):
            raise ValueError("each class needs a name of its own and one threshold")
        return self

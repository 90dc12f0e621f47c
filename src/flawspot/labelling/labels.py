"""What the user has said about one photo, and its form as a Pascal VOC file."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, model_validator

from flawspot.datasets.documents import parse_xml
from flawspot.datasets.formats import voc
from flawspot.datasets.formats.entries import Label

State = Literal["unlabelled", "proposed", "labelled", "good"]
FINISHED: tuple[State, ...] = ("labelled", "good")  # the states that training takes

_LONGEST_NAME = 100


def clean_class_name(name: str) -> str:
    """The name as the readers will give it back."""
    name = name.strip()
    if not name or len(name) > _LONGEST_NAME or not name.isprintable():
        raise ValueError(f"a class name must have 1 to {_LONGEST_NAME} printable characters")
    return name


ClassName = Annotated[str, AfterValidator(clean_class_name)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Box(Strict):
    label: ClassName
    box: tuple[float, float, float, float]  # corners, in pixels of the upright picture
    score: float | None = None  # set while it is only a model's proposal

    @property
    def sides(self) -> tuple[float, float]:
        return self.box[2] - self.box[0], self.box[3] - self.box[1]

    @model_validator(mode="after")
    def _has_area(self) -> Self:
        if min(self.sides) <= 0:
            raise ValueError("a box has no area")
        return self


class Labels(Strict):
    boxes: tuple[Box, ...] = ()
    good: bool = False  # the user said so. Having no boxes is not enough

    @model_validator(mode="after")
    def _agrees(self) -> Self:
        if self.good and self.boxes:
            raise ValueError("`good` is for an image without boxes")
        return self

    @property
    def state(self) -> State:
        if any(box.score is not None for box in self.boxes):
            return "proposed"
        if self.boxes:
            return "labelled"
        return "good" if self.good else "unlabelled"


def to_voc(labels: Labels, image_name: str, width: int, height: int) -> bytes:
    boxes = [Label(box.label, box.box) for box in labels.boxes]
    return voc.encode(boxes, "images", image_name, (width, height))


def from_voc(file: Path, content: bytes) -> Labels:
    """Through the reader that `train` uses, so that the page shows what training gets."""
    if not voc.is_document(root := parse_xml(content)):
        raise ValueError("its root element is not <annotation>")
    (entry,) = voc.read(file, root).entries
    if entry.fault:
        raise ValueError(entry.fault)
    boxes = [{"label": label.name, "box": label.box} for label in entry.labels]
    return Labels.model_validate({"boxes": boxes, "good": not boxes})

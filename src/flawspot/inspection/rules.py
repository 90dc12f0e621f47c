"""What a recipe holds: the rules that make one kind of part OK, and how they were proven."""

import hashlib
import json
from collections import Counter
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from flawspot.runtime.manifest import Threshold

FORMAT_VERSION = 3
READABLE_VERSIONS = (1, 2, 3)  # each only added keys, so the same tables read all

_MOST_STUDS = 2000
Length = Annotated[float, Field(ge=1e-6, le=1e6)]
Share = Annotated[float, Field(ge=0, le=1)]
Number = Annotated[float, Field(ge=-1e7, le=1e7)]  # past any picture, and far from overflow
Pair = Annotated[list[Number], Field(min_length=2, max_length=2)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class ModelReference(_Table):
    path: str
    sha256: str


class DefectRule(_Table):
    threshold: Threshold
    least_size: Length | None = None  # of the box's longer side, in pixels
    least_size_mm: Length | None = None
    allowed: int = Field(default=0, ge=0)  # so many are still OK

    @model_validator(mode="after")
    def _one_unit(self) -> Self:
        if self.least_size and self.least_size_mm:
            raise ValueError("give either least_size or least_size_mm")
        return self


class ExpectRule(_Table):
    threshold: Threshold  # from here, a detection helps to find the part
    in_place: Threshold  # the second look: enough where one belongs
    extra: Threshold  # too much where none belongs
    erased: Share = 0  # what an erased stud scores; calibration keeps `in_place` above it


class Stud(_Table):
    name: str = Field(min_length=1)
    label: str
    at: Pair  # its centre, in pixels of the map
    size: Annotated[list[Length], Field(min_length=2, max_length=2)]
    tolerance: Length
    optional: bool = False


class PoseRange(_Table):
    shift: float = Field(ge=0, le=1e7)  # pixels
    turn: float = Field(ge=0, le=180)  # degrees
    scale: float = Field(ge=0, le=0.5)
    perspective: float = Field(ge=0, le=0.2)  # usual distortion, as a share of the layout's radius


class Region(_Table):
    name: str = ""
    box: Annotated[list[Number], Field(min_length=4, max_length=4)]  # in pixels of the map
    classes: list[str] | None = None  # None: all
    ignore: bool = False
    threshold: Threshold | None = None

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if self.ignore == (self.threshold is not None):
            raise ValueError("a region needs either ignore = true or a threshold")
        if self.box[0] >= self.box[2] or self.box[1] >= self.box[3]:
            raise ValueError("box must be [left, top, right, bottom]")
        return self

    def covers(self, label: str) -> bool:
        return self.classes is None or label in self.classes


class ImageRules(_Table):
    """What is None is not checked."""

    least_contrast: float = Field(ge=0, le=255)
    sizes: list[Annotated[list[int], Field(min_length=2, max_length=2)]] | None = None
    sizes_between: bool = False
    brightness: Pair | None = None
    usual_brightness: Pair | None = None
    most_blown_out: Share | None = None
    most_plain: Share | None = None
    least_sharpness: Pair | None = None  # across, and down
    least_local_sharpness: float | None = None
    detail: Pair | None = None
    most_of_tones: Annotated[list[Share], Field(min_length=8, max_length=8)] | None = None
    least_likeness: Share | None = None
    least_likeness_by_quarter: Annotated[list[Share], Field(min_length=4, max_length=4)] | None = (
        None
    )


class Rate(_Table):
    count: int
    of: int
    upper: float  # exact one-sided 95% bound


class CalibrationRecord(_Table):
    max_escape: float
    proven: bool
    escape: Rate
    overkill: Rate
    rules: str  # their digest at the time
    arithmetic: list[float] | None = None  # of an int8 model, on the machine that calibrated


class Learnt(_Table):
    """Not for people to read."""

    look: str = ""  # the average good part: small grey pictures in one PNG, in base64
    taught_on: str = ""  # fingerprints of pictures
    calibrated_on: str = ""


class Rules(_Table):
    format_version: int = FORMAT_VERSION
    ignore: list[str] = []
    mm_per_pixel: Length | None = None
    studs: list[Stud] = Field(default=[], max_length=_MOST_STUDS)
    model: ModelReference
    defects: dict[str, DefectRule] = {}
    expect: dict[str, ExpectRule] = {}
    pose: PoseRange | None = None
    image: ImageRules
    regions: list[Region] = []
    calibration: CalibrationRecord | None = None
    learnt: Learnt = Learnt()

    @field_validator("studs")
    @classmethod
    def _names_differ(cls, studs: list[Stud]) -> list[Stud]:
        for name, times in Counter(stud.name for stud in studs).items():
            if times > 1:
                raise ValueError(f"{times} are named '{name}'")
        return studs

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if not (self.defects or self.expect):
            raise ValueError("it has no defects and expects nothing, so every part would be OK")
        for label in {stud.label for stud in self.studs} ^ self.expect.keys():
            raise ValueError(f"'{label}' must be both under expect and the label of some studs")
        if (self.studs or self.learnt.look) and not self.pose:
            raise ValueError("the table [pose] is missing")
        if self.image.least_likeness is not None and not self.learnt.look:
            raise ValueError("image.least_likeness needs learnt.look, which is gone; teach again")
        for name, rule in self.defects.items():
            if rule.least_size_mm and not self.mm_per_pixel:
                raise ValueError(f"defects.{name}.least_size_mm needs mm_per_pixel at the top")
        for name in (name for region in self.regions for name in region.classes or ()):
            if name not in self.defects and name not in self.expect:
                raise ValueError(f"a region names the class '{name}', which no rule has")
        return self

    def digest(self) -> str:
        """Of all that can change a verdict: not names, nor where the model file lies."""
        unimportant = {
            "format_version": True,
            "calibration": True,
            "model": {"path"},
            "studs": {"__all__": {"name"}},
            "regions": {"__all__": {"name"}},
            "learnt": {"taught_on", "calibrated_on"},
        }
        fields = self.model_dump(exclude=unimportant, exclude_defaults=True)  # type: ignore[arg-type]
        fields.get("learnt", {}).update(look="".join(self.learnt.look.split()))
        return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:16]

"""The answers' shapes, for the OpenAPI document."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from flawspot.inspection.verdict import Kind, Verdict
from flawspot.station.records.reviews import Review


class _Shape(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Refusal(_Shape):
    error: str


class Reason(_Shape):
    kind: Kind
    message: str
    name: str | None = Field(None, description="of the stud")
    label: str | None = None
    score: float | None = None
    box: tuple[float, float, float, float] | None = None


class Record(_Shape):
    id: int | None = Field(
        description="null if it could not be recorded; the verdict is then ERROR"
    )
    time: str
    image: str = Field(description="the picture's name at its source")
    verdict: Verdict = Field(description="only OK passes")
    reasons: list[Reason]
    causes: list[str]
    serial: str | None
    recipe: str | None
    recipe_digest: str | None
    model_sha256: str | None
    origin: str
    master: bool
    size: tuple[int, int] | None
    image_file: str | None = Field(description="below the records folder")
    timings_ms: dict[str, float]
    reviewed: Verdict | None = Field(description="the verdict of the latest review")


class PastReview(Review):
    time: str


class LinkHealth(_Shape):
    name: str
    ok: bool
    message: str


class RecipeHealth(_Shape):
    name: str
    digest: str
    model_sha256: str
    status: str
    held: bool
    drift: list[str]


class Health(_Shape):
    ok: bool = Field(description="whether the station can judge parts")
    problems: list[str]
    notices: list[str]
    links: list[LinkHealth]
    recipes: list[RecipeHealth]
    disk_free_bytes: int


def refusals(meanings: dict[int | str, str]) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Refusal, "description": text} for status, text in meanings.items()}

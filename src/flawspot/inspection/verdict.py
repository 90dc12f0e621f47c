"""What an inspection says about one part."""

from dataclasses import dataclass
from typing import Any, Literal

from flawspot.detections import Box, Detection

Verdict = Literal["OK", "NG", "ERROR"]
Kind = Literal["defect", "image"]

_NOT_JUDGED = ("image",)


@dataclass(frozen=True)
class Reason:
    kind: Kind
    message: str
    label: str | None = None
    score: float | None = None
    box: Box | None = None

    @classmethod
    def for_defect(cls, found: Detection) -> "Reason":
        x1, y1, x2, y2 = found.box
        message = (
            f"{found.label} at ({(x1 + x2) / 2:.0f}, {(y1 + y2) / 2:.0f}), score {found.score:.2f}"
        )
        return cls("defect", message, *found)

    @property
    def detection(self) -> Detection | None:
        if self.label is None or self.score is None or self.box is None:
            return None
        return Detection(self.label, self.score, self.box)

    def to_json(self) -> dict[str, Any]:
        located = found.to_json() if (found := self.detection) else {}
        return {"kind": self.kind, **located, "message": self.message}


@dataclass(frozen=True)
class Inspection:
    """The verdict follows from the reasons, so the two cannot disagree."""

    image: str
    reasons: tuple[Reason, ...]

    @property
    def verdict(self) -> Verdict:
        if any(reason.kind in _NOT_JUDGED for reason in self.reasons):
            return "ERROR"
        return "NG" if self.reasons else "OK"

    def to_json(self) -> dict[str, Any]:
        reasons = [reason.to_json() for reason in self.reasons]
        return {"image": self.image, "verdict": self.verdict, "reasons": reasons}

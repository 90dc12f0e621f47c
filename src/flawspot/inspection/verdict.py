"""What an inspection says about one part."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from flawspot.detections import Box, Detection
from flawspot.inspection.pose import Pose

Verdict = Literal["OK", "NG", "ERROR"]
Kind = Literal["defect", "missing", "misplaced", "wrong-type", "extra", "image", "pose"]

NOT_JUDGED = ("image", "pose")


@dataclass(frozen=True)
class Reason:
    kind: Kind
    message: str
    label: str | None = None
    score: float | None = None
    box: Box | None = None
    name: str | None = None  # of the stud, as the recipe has it

    @classmethod
    def for_detection(cls, kind: Kind, found: Detection, remark: str = "") -> "Reason":
        what = found.label if kind == "defect" else f"{kind} {found.label}"
        return cls(kind, f"{what} at {spot(found.box)}, score {found.score:.2f}{remark}", *found)

    @property
    def detection(self) -> Detection | None:
        if self.label is None or self.score is None or self.box is None:
            return None
        return Detection(self.label, self.score, self.box)

    def to_json(self) -> dict[str, Any]:
        named = {"name": self.name} if self.name else {}
        located = found.to_json() if (found := self.detection) else {}
        return {"kind": self.kind, **named, **located, "message": self.message}


class Check(NamedTuple):
    """One threshold of a recipe, by its place in the file."""

    table: Literal["defects", "expect"]
    label: str
    key: Literal["threshold", "in_place", "extra"]

    @property
    def wants_high_scores(self) -> bool:
        return self.key == "in_place"


class Doubt(NamedTuple):
    """A reason that stands if `score` fails its check. Without a check it always stands."""

    reason: Reason
    check: Check | None = None
    score: float = 0

    @property
    def badness(self) -> float:
        """From 0 to 1. Of two doubts on one check, the worse stands whenever the other does."""
        if not self.check:
            return 1
        return 1 - self.score if self.check.wants_high_scores else self.score

    def stands(self, thresholds: Mapping[Check, float]) -> bool:
        if not self.check:
            return True
        reached = self.score >= float(np.float32(thresholds[self.check]))  # as the detector has it
        return reached != self.check.wants_high_scores


@dataclass(frozen=True)
class Inspection:
    """The verdict follows from the reasons, so the two cannot disagree."""

    image: str
    reasons: tuple[Reason, ...]
    pose: Pose | None = field(default=None, compare=False, repr=False)  # where the part was found

    @property
    def verdict(self) -> Verdict:
        if any(reason.kind in NOT_JUDGED for reason in self.reasons):
            return "ERROR"
        return "NG" if self.reasons else "OK"

    def to_json(self) -> dict[str, Any]:
        reasons = [reason.to_json() for reason in self.reasons]
        return {"image": self.image, "verdict": self.verdict, "reasons": reasons}


def spot(box: Box) -> str:
    return f"({(box[0] + box[2]) / 2:.0f}, {(box[1] + box[3]) / 2:.0f})"

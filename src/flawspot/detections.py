"""What a detector found in one image."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from flawspot.boxes import Flags, Floats, Ints

Box = tuple[float, float, float, float]


class Detection(NamedTuple):
    label: str
    score: float
    box: Box

    def to_json(self) -> dict[str, Any]:
        box = [round(edge, 2) for edge in self.box]
        return {"label": self.label, "score": round(self.score, 4), "box": box}


@dataclass(frozen=True, eq=False)
class Detections:
    """Boxes with scores and classes, the highest score first."""

    boxes: Floats  # (N, 4), in pixels of the original image
    scores: Floats  # (N,), from 0 to 1
    class_ids: Ints  # (N,), places in `classes`
    classes: tuple[str, ...]

    @property
    def labels(self) -> list[str]:
        return [self.classes[class_id] for class_id in self.class_ids.tolist()]

    def select(self, which: Flags | Ints) -> "Detections":
        return Detections(
            self.boxes[which], self.scores[which], self.class_ids[which], self.classes
        )

    def with_boxes(self, boxes: Floats) -> "Detections":
        return Detections(boxes, self.scores, self.class_ids, self.classes)

    @classmethod
    def concatenate(cls, parts: Sequence["Detections"]) -> "Detections":
        """In the order given, and so not by score."""
        columns = zip(*((p.boxes, p.scores, p.class_ids) for p in parts), strict=True)
        boxes, scores, class_ids = map(np.concatenate, columns)
        return cls(boxes, scores, class_ids, parts[0].classes)

    def __len__(self) -> int:
        return len(self.scores)

    def __iter__(self) -> Iterator[Detection]:
        boxes = map(tuple, self.boxes.tolist())
        return map(Detection, self.labels, self.scores.tolist(), boxes)

    def to_json(self) -> list[dict[str, Any]]:
        return [detection.to_json() for detection in self]

"""Boxes and verdicts drawn on pictures."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np
import simplejpeg

from flawspot.detections import Detection
from flawspot.images import Pixels, as_rgb

Colour = tuple[int, int, int]

_CLASS_COLOURS: tuple[Colour, ...] = (
    (255, 99, 71),
    (255, 200, 0),
    (80, 190, 255),
    (240, 130, 220),
    (60, 220, 170),
    (255, 150, 40),
    (175, 160, 255),
    (190, 230, 60),
)
_VERDICT_COLOURS = {"OK": (0, 120, 70), "NG": (190, 30, 30), "ERROR": (70, 70, 70)}
_LEAST_SIDE = 400  # smaller pictures are enlarged, or captions would hide them


def class_colour(label: str, classes: Sequence[str]) -> Colour:
    return _CLASS_COLOURS[classes.index(label) % len(_CLASS_COLOURS)]


class Canvas:
    """A copy of an image to draw on. Boxes are given in pixels of the original."""

    def __init__(self, pixels: Pixels, zoom: float | None = None) -> None:
        self._zoom = zoom or -(-_LEAST_SIDE // max(pixels.shape[:2]))
        size = [max(1, round(side * self._zoom)) for side in pixels.shape[1::-1]]
        method = cv2.INTER_AREA if self._zoom < 1 else cv2.INTER_CUBIC
        self.pixels = as_rgb(np.asarray(cv2.resize(pixels, size, interpolation=method)))
        self._line = max(2, round(max(size) / 700))
        self._font = cv2.FontFace("sans")

    def box(self, box: Sequence[float], colour: Colour, caption: str = "") -> None:
        line = self._line
        x1, y1, x2, y2 = (round(edge * self._zoom) for edge in box)
        # Drawn outside the box, so that a small defect stays visible.
        cv2.rectangle(self.pixels, (x1 - line, y1 - line), (x2 + line, y2 + line), colour, line)
        self._caption(caption, colour, x1, y1, y2)

    def ring(self, box: Sequence[float], colour: Colour, caption: str, bold: bool = False) -> None:
        x1, y1, x2, y2 = (round(edge * self._zoom) for edge in box)
        x, y, line = (x1 + x2) // 2, (y1 + y2) // 2, self._line if bold else self._line // 2
        radius = max(x2 - x1, y2 - y1) // 2 + 2 * self._line * bold
        cv2.circle(self.pixels, (x, y), radius, colour, line, cv2.LINE_AA)
        self._caption(caption, colour, x - radius, y - radius, y + radius)

    def outline(self, corners: Sequence[Sequence[float]], colour: Colour, caption: str) -> None:
        points = (np.array(corners) * self._zoom).round().astype(np.int32)
        cv2.polylines(self.pixels, [points], True, colour, self._line // 2, cv2.LINE_AA)
        left, top = points.min(axis=0).tolist()
        self._caption(caption, colour, left, top, int(points[:, 1].max()))

    def rulers(self) -> None:
        """Marks along the top and the left, in pixels of the original."""
        height, width = self.pixels.shape[:2]
        step = 50 * max(round(max(width, height) / self._zoom / 600), 1)
        white, length = (255, 255, 255), 16 * self._line
        for mark in range(step, round(max(width, height) / self._zoom), step):
            place = round(mark * self._zoom)
            cv2.line(self.pixels, (place, 0), (place, length // 2), white, self._line)
            cv2.line(self.pixels, (0, place), (length, place), white, self._line)
            if place < width - length:
                self._caption(str(mark), white, place + self._line, 0, -self._line)
            if place < height:
                self._caption(str(mark), white, 0, place, place)

    def _caption(self, text: str, colour: Colour, left: int, above: int, below: int) -> None:
        if not text:
            return
        line = self._line
        size = 6 * line + 1
        width = cv2.getTextSize((0, 0), text, (0, 0), self._font, size)[2] + 2 * line
        height = size + 2 * line
        left = max(0, min(left - line, self.pixels.shape[1] - width))
        top = above - line - height
        if top < 0:
            top = below + line if below + line + height <= len(self.pixels) else 0
        cv2.rectangle(self.pixels, (left, top), (left + width, top + height), colour, -1)
        cv2.putText(self.pixels, text, (left + line, top + size), (0, 0, 0), self._font, size)

    def detections(
        self, found: Iterable[Detection], classes: Sequence[str], scores: bool = True
    ) -> None:
        for label, score, box in reversed(list(found)):  # the strongest ends on top
            self.box(box, class_colour(label, classes), f"{label} {score:.2f}" if scores else label)

    def verdict(self, verdict: str) -> None:
        """A band below the picture, which leaves the boxes where they are."""
        size = 11 * self._line
        band = np.full(
            (size * 3 // 2, self.pixels.shape[1], 3), _VERDICT_COLOURS[verdict], np.uint8
        )
        cv2.putText(band, verdict, (size // 2, size * 9 // 8), (255, 255, 255), self._font, size)
        self.pixels = np.vstack([self.pixels, band])

    def to_jpeg(self) -> bytes:
        return bytes(simplejpeg.encode_jpeg(self.pixels, quality=90))

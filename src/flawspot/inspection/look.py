"""The look of a good part: where its edges are, and how the light falls on it."""

import base64
import binascii
import io
from collections.abc import Sequence
from functools import cached_property

import cv2
import numpy as np
from PIL import Image

from flawspot.boxes import Floats
from flawspot.images import Pixels
from flawspot.inspection.frame import SMALL_SIDE, Frame, quarters
from flawspot.inspection.pose import Pose
from flawspot.inspection.rules import PoseRange
from flawspot.runtime.geometry import resize

_TURN_STEP = 5  # degrees
_SURE = 0.85  # a likeness at which no other turn is tried
_LEAST_TO_LOCATE = 0.3
_EDGE_LEVELS = 400  # stored grey levels for a strength of 1

View = tuple[Pixels, Floats, Floats]


def edge_map(frame: Frame) -> Floats:
    """Half the small picture's size. The root lets faint edges count beside strong ones."""
    height, width = frame.edges.shape
    return np.asarray(cv2.sqrt(cv2.resize(frame.edges, (width // 2, height // 2))))


class Look:
    def __init__(self, grey: Pixels, edges: Floats, limits: PoseRange) -> None:
        self.grey, self.edges, self.limits = grey, edges, limits
        self.pattern = _pattern(edges)

    @classmethod
    def average(cls, views: Sequence[View], limits: PoseRange) -> "Look":
        """From what `Sighting.view` gives for each good part."""
        greys, edges, seen = (np.array(column, np.float32) for column in zip(*views, strict=True))
        weights = (seen + 1e-3) / (seen + 1e-3).sum(axis=0)
        grey = (greys * weights).sum(axis=0).round().astype(np.uint8)
        return cls(grey, (edges * weights).sum(axis=0), limits)

    @classmethod
    def from_text(cls, text: str, limits: PoseRange) -> "Look":
        try:
            picture = Image.open(io.BytesIO(base64.b64decode(text)), formats=["PNG"])
            if picture.mode != "L" or max(picture.size) > SMALL_SIDE:
                raise ValueError("not a look")
            grey, edges = np.split(np.asarray(picture), 2)
        except (binascii.Error, OSError, SyntaxError, Image.DecompressionBombError) as error:
            raise ValueError(str(error)) from error
        return cls(grey, edges.astype(np.float32) / _EDGE_LEVELS, limits)

    def to_text(self) -> str:
        edges = (self.edges * _EDGE_LEVELS).round().clip(0, 255).astype(np.uint8)
        Image.fromarray(np.vstack([self.grey, edges])).save(png := io.BytesIO(), "PNG")
        return base64.encodebytes(png.getvalue()).decode()


class Sighting:
    """One frame, held against a look."""

    def __init__(self, look: Look, frame: Frame) -> None:
        self.look, self._frame = look, frame
        self._size = look.edges.shape[1], look.edges.shape[0]
        self._cell = np.array(frame.size) / self._size  # pixels of the frame in one of the look
        self._edges = np.asarray(cv2.resize(edge_map(frame), self._size), np.float32)
        self._pattern = _pattern(self._edges)

    def likeness(self, pose: Pose) -> float:
        return self.compare(pose)[0]

    def compare(self, pose: Pose) -> tuple[float, list[float]]:
        """The correlation of edges, from -1 to 1: overall, and in each quarter of the look."""
        warp = self._warp(pose)
        theirs, ours = self._move(self._pattern, warp), self.look.pattern * self._seen(warp)
        sums = np.array([_by_quarter(v) for v in (ours * theirs, ours * ours, theirs * theirs)])
        sums = np.column_stack([sums.sum(axis=1), sums])
        overall, *each = (sums[0] / np.sqrt(sums[1] * sums[2] + 1e-12)).tolist()
        return overall, each

    def view(self, pose: Pose) -> View:
        """The frame's grey and edges where the look has them, and which of that is in view."""
        warp = self._warp(pose)
        grey = resize(self._frame.small, self._size)
        moved = (self._move(layer, warp, cv2.BORDER_REPLICATE) for layer in (grey, self._edges))
        return next(moved).astype(np.uint8), next(moved), self._seen(warp)

    def expected_grey(self, pose: Pose) -> Pixels:
        """The look's grey, moved to where the part lies in this frame."""
        warp = np.asarray(cv2.invertAffineTransform(self._warp(pose)), float)
        return self._move(self.look.grey, warp, cv2.BORDER_REPLICATE).astype(np.uint8)

    def locate(self) -> Pose | None:
        pose, likeness = self.best_pose
        return pose if likeness >= _LEAST_TO_LOCATE else None

    @cached_property
    def best_pose(self) -> tuple[Pose, float]:
        """Every shift is tried at each turn, the smallest turns first."""
        limits, frame = self.look.limits, self._frame
        centre, radius = complex(*frame.size) / 2, max(frame.size) / 2
        x, y = np.minimum(np.ceil(limits.shift / self._cell) + 1, self._size).astype(int).tolist()
        steps = round(limits.turn / _TURN_STEP)
        energy = cv2.norm(self._pattern) * cv2.norm(self.look.pattern) + 1e-12
        best, most = Pose.rigid(centre, radius, 0), -np.inf
        for step in sorted(range(-steps, steps + 1), key=abs):
            factor = complex(np.exp(1j * np.radians(step * _TURN_STEP)))
            upright = self._move(self._pattern, self._warp(Pose.rigid(centre, radius, 0, factor)))
            padded = cv2.copyMakeBorder(upright, y, y, x, x, cv2.BORDER_CONSTANT)
            fits = np.asarray(cv2.matchTemplate(padded, self.look.pattern, cv2.TM_CCORR), float)
            fits /= energy
            _, peak, _, (column, row) = cv2.minMaxLoc(fits)
            if peak > most:
                across, down = (
                    column + _summit(fits[row], column),
                    row + _summit(fits.T[column], row),
                )
                shift = factor * complex((across - x) * self._cell[0], (down - y) * self._cell[1])
                best, most = Pose.rigid(centre, radius, shift, factor), peak
            if most > _SURE:
                break
        return best, self.likeness(best)

    def _warp(self, pose: Pose) -> Floats:
        """(2, 3) from the look's pixels to those of the frame's small copy, without perspective."""
        (across, down), factor = self._cell.tolist(), pose.factor
        first = complex(across, down) / 2
        origin = pose.centre + pose.shift + factor * (first - pose.centre) - first
        columns = factor * across, factor * down * 1j, origin
        return np.array([[c.real / across for c in columns], [c.imag / down for c in columns]])

    def _move(
        self, layer: Floats | Pixels, warp: Floats, border: int = cv2.BORDER_CONSTANT
    ) -> Floats:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return np.asarray(cv2.warpAffine(layer, warp, self._size, flags=flags, borderMode=border))

    def _seen(self, warp: Floats) -> Floats:
        return self._move(np.ones_like(self._edges), warp)


def _pattern(edges: Floats) -> Floats:
    """Smoothed against small errors of pose, and without the slow changes that light brings."""
    return np.asarray(cv2.GaussianBlur(edges, (5, 5), 1) - cv2.blur(edges, (21, 21)))


def _by_quarter(values: Floats) -> list[float]:
    return [cv2.sumElems(quarter)[0] for quarter in quarters(values)]


def _summit(line: Floats, peak: int) -> float:
    """How far from `peak` the parabola through it and its neighbours is highest."""
    if not 0 < peak < len(line) - 1:
        return 0
    before, at, after = line[peak - 1 : peak + 2].tolist()
    return float((after - before) / (2 * (2 * at - before - after) + 1e-12))

"""The upright box around a shape. Angles are in degrees, clockwise on the screen."""

import math
from collections.abc import Sequence

from flawspot.detections import Box

Point = tuple[float, float]

_LINE_MARGIN = 1  # pixels; a level line has no area of its own


def around_points(points: Sequence[Point], margin: float = 0) -> Box:
    if len(points) < 2:
        raise ValueError("a shape is a single point, which has no size")
    xs, ys = zip(*points, strict=True)
    return min(xs) - margin, min(ys) - margin, max(xs) + margin, max(ys) + margin


def around_line(points: Sequence[Point]) -> Box:
    return around_points(points, _LINE_MARGIN)


def around_centre(x: float, y: float, width: float, height: float) -> Box:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def around_turned(box: Box, degrees: float, pivot: Point | None = None) -> Box:
    """For a box that is turned about `pivot`, or else about its centre."""
    if not degrees % 360:
        return box
    x1, y1, x2, y2 = box
    px, py = pivot or ((x1 + x2) / 2, (y1 + y2) / 2)
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    offsets = [(x - px, y - py) for x in (x1, x2) for y in (y1, y2)]
    return around_points([(px + x * cos - y * sin, py + x * sin + y * cos) for x, y in offsets])


def around_ellipse(x: float, y: float, radius_x: float, radius_y: float, degrees: float) -> Box:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    width = 2 * math.hypot(radius_x * cos, radius_y * sin)
    return around_centre(x, y, width, 2 * math.hypot(radius_x * sin, radius_y * cos))

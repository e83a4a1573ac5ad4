"""Conversion of one annotated shape to its axis-aligned xyxy box. Angles are in degrees, clockwise."""

import cmath
import math
from collections.abc import Sequence

XYXY = tuple[float, ...]


def convert_xywh(x: float, y: float, width: float, height: float) -> XYXY:
    """Return the box of `width` and `height` whose top left corner is (`x`, `y`)."""
    return x, y, x + width, y + height


def convert_cxcywh(x: float, y: float, width: float, height: float) -> XYXY:
    """Return the box of `width` and `height` whose centre is (`x`, `y`)."""
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def enclose_points(coordinates: Sequence[float]) -> XYXY:
    """Return the bounding box of `coordinates`, which alternate between x and y."""
    return min(coordinates[::2]), min(coordinates[1::2]), max(coordinates[::2]), max(coordinates[1::2])


def enclose_rotated_box(xyxy: Sequence[float], degrees: float, pivot: Sequence[float] | None = None) -> XYXY:
    """Return the bounding box of `xyxy` rotated by `degrees` about `pivot`, by default its centre.

    >>> enclose_rotated_box((0, 2, 6, 4), 90)
    (2.0, 0.0, 4.0, 6.0)
    """
    x1, y1, x2, y2 = xyxy
    if not degrees:
        return x1, y1, x2, y2
    center = complex(*pivot) if pivot else complex(x1 + x2, y1 + y2) / 2
    rotation = cmath.rect(1, math.radians(degrees))
    points = [center + (complex(x, y) - center) * rotation for x in (x1, x2) for y in (y1, y2)]
    return enclose_points([round(value, 9) for point in points for value in (point.real, point.imag)])


def enclose_ellipse(x: float, y: float, radius_x: float, radius_y: float, degrees: float = 0) -> XYXY:
    """Return the bounding box of the ellipse with `radius_x` and `radius_y`, rotated by `degrees` about (`x`, `y`)."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    half_width, half_height = math.hypot(radius_x * cos, radius_y * sin), math.hypot(radius_x * sin, radius_y * cos)
    return convert_cxcywh(x, y, 2 * half_width, 2 * half_height)

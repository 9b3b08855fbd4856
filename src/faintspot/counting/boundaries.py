"""Counting lines and zones: parsing them, and checking them against the frame."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from faintspot.core.errors import UsageError

type Point = tuple[float, float]
type BoundaryType = Literal["line", "zone"]
type BoundarySpecs = str | ArrayLike | Iterable[str | ArrayLike] | Mapping[str, str | ArrayLike]

MAX_COORDINATE = 1e6
MAX_VERTEX_COUNT = 1000
_FORMATS = {"line": "[NAME=]X1,Y1,X2,Y2", "zone": "[NAME=]X1,Y1,X2,Y2,X3,Y3..."}


@dataclass(frozen=True)
class Boundary:
    """A line segment or a closed polygon, in pixels.

    For a line that runs down the frame, "in" is from left to right. For a zone, it is entering.
    """

    name: str
    type: BoundaryType
    points: tuple[Point, ...]

    @property
    def edges(self) -> list[tuple[Point, Point]]:
        closing_point = self.points[:1] if self.type == "zone" else ()
        return list(pairwise(self.points + closing_point))

    def compute_area(self) -> float:
        return abs(self._compute_signed_area())

    def compute_length(self) -> float:
        offsets = ((x2 - x1, y2 - y1) for (x1, y1), (x2, y2) in self.edges)
        return _sum_in_order(math.sqrt(dx * dx + dy * dy) for dx, dy in offsets)

    def locate_arrow(self, width: int, height: int) -> tuple[Point, Point]:
        """Return the middle of the longest edge within the frame, and its unit "in" normal."""
        segments = _clip_edges(self, width, height)
        start, end = max(segments, key=lambda segment: math.dist(*segment))
        dx, dy = (end - start) / (math.dist(start, end) or 1)
        sign = -1 if self.type == "zone" and self._compute_signed_area() > 0 else 1
        x, y = (start + end) / 2
        return (x, y), (sign * dy, -sign * dx)

    def _compute_signed_area(self) -> float:
        return _sum_in_order(x1 * y2 - x2 * y1 for (x1, y1), (x2, y2) in self.edges) / 2


def _sum_in_order(values: Iterable[float]) -> float:
    """Add without the compensation of `sum`, so that the result equals the page's bit for bit."""
    return float(np.cumsum(list(values))[-1])


def parse_boundaries(lines: BoundarySpecs, zones: BoundarySpecs) -> list[Boundary]:
    """Parse `lines` and `zones`. Those with no name become line1, line2, ... and zone1, ..."""
    boundaries = []
    groups: dict[BoundaryType, BoundarySpecs] = {"line": lines, "zone": zones}
    for boundary_type, specs in groups.items():
        for number, (name, coordinates) in enumerate(_list_specs(specs), 1):
            points = _parse_points(coordinates, boundary_type)
            boundary = Boundary(name or f"{boundary_type}{number}", boundary_type, points)
            _check_extent(boundary)
            boundaries.append(boundary)
    for name, count in Counter(boundary.name for boundary in boundaries).items():
        if count > 1:
            raise UsageError(f"{count} lines or zones are named {name!r}: names must be unique")
    return boundaries


def check_inside_frame(boundary: Boundary, width: int, height: int) -> None:
    """Raise `UsageError` if no edge of `boundary` touches a frame of `width` x `height` pixels."""
    if not _clip_edges(boundary, width, height):
        coordinates = ",".join(f"{value:g}" for point in boundary.points for value in point)
        raise UsageError(
            f"{boundary.type} {boundary.name!r} ({coordinates}) is outside the frame, "
            f"which is {width} x {height} pixels: no track can cross it"
        )


def _clip_edges(boundary: Boundary, width: int, height: int) -> list[NDArray[np.float64]]:
    """Return the parts of the edges that lie in the frame, by the Liang-Barsky algorithm."""
    segments, corner = [], np.array([width - 1, height - 1])
    for start, end in np.array(boundary.edges):
        offset = end - start
        is_moving = offset != 0
        fractions = np.stack([-start, corner - start])[:, is_moving] / offset[is_moving]
        limits = fractions.min(axis=0).max(initial=0), fractions.max(axis=0).min(initial=1)
        if limits[0] < limits[1] and (is_moving | ((start >= 0) & (start <= corner))).all():
            segments.append(start + np.outer(limits, offset))
    return segments


def _list_specs(specs: BoundarySpecs) -> list[tuple[str, str | ArrayLike]]:
    if isinstance(specs, Mapping):
        return [(str(name), coordinates) for name, coordinates in specs.items()]
    items = list(specs) if isinstance(specs, Iterable) and not isinstance(specs, str) else [specs]
    if items and not isinstance(items[0], str) and np.size(items[0]) <= 2:
        return [("", np.asarray(items))]  # One boundary, as coordinates or as points.
    return [_split_name(item) if isinstance(item, str) else ("", item) for item in items]


def _split_name(spec: str) -> tuple[str, str]:
    name, _, coordinates = spec.rpartition("=")
    return name.strip(), coordinates


def _parse_points(coordinates: str | ArrayLike, boundary_type: BoundaryType) -> tuple[Point, ...]:
    error = UsageError(
        f"a {boundary_type} must be {_FORMATS[boundary_type]} in pixels, got {coordinates!r}"
    )
    try:
        fields = coordinates.split(",") if isinstance(coordinates, str) else coordinates
        points = np.asarray(fields, float).reshape(-1, 2)
    except TypeError, ValueError:
        raise error from None
    has_valid_count = len(points) == 2 if boundary_type == "line" else len(points) >= 3
    if not has_valid_count or not np.all(np.abs(points) <= MAX_COORDINATE):
        raise error
    if len(points) > MAX_VERTEX_COUNT:
        raise UsageError(f"a zone has at most {MAX_VERTEX_COUNT} vertices, got {len(points)}")
    return tuple((x, y) for x, y in points.tolist())


def _check_extent(boundary: Boundary) -> None:
    if boundary.type == "line" and boundary.compute_length() == 0:
        raise UsageError(f"line {boundary.name!r} has zero length: its two points are equal")
    if boundary.type == "zone" and boundary.compute_area() == 0:
        raise UsageError(
            f"zone {boundary.name!r} has zero area: list its vertices in order around its outline"
        )
    if np.abs(boundary.points).max() <= 1:
        raise UsageError(
            f"{boundary.type} {boundary.name!r} has coordinates between 0 and 1: "
            "give them in pixels"
        )

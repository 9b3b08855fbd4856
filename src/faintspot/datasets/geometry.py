"""Boxes, polygons and run-length masks, and their rasterisation."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from faintspot.core.detections import NO_TRACK
from faintspot.core.frame import Mask

type Box = tuple[float, float, float, float]
"""Left, top, right and bottom edges in pixels, from the frame's top-left corner."""
type Polygon = NDArray[np.float64]
"""Rows of x and y in pixels, from the frame's top-left corner."""


class RunLengthMask(NamedTuple):
    """A non-empty full-frame mask, as alternating background and target runs in column order."""

    shape: tuple[int, int]
    runs: NDArray[np.int64]

    def compute_box(self) -> tuple[int, int, int, int]:
        """Return the bounding box, in time proportional to the number of runs."""
        rows, lengths = self.shape[0], self.runs[1::2]
        ends = self.runs.cumsum()[1::2][lengths > 0]
        first_x, first_y = np.divmod(ends - lengths[lengths > 0], rows)
        last_x, last_y = np.divmod(ends - 1, rows)
        top, bottom = (0, rows) if (last_x > first_x).any() else (first_y.min(), last_y.max() + 1)
        return int(first_x[0]), int(top), int(last_x[-1] + 1), int(bottom)

    def decode_box(self) -> Mask:
        """Return the pixels within the bounding box."""
        left, top, right, bottom = self.compute_box()
        rows = self.shape[0]
        lengths = np.diff(self.runs.cumsum().clip(left * rows, right * rows), prepend=left * rows)
        columns = np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(-1, rows)
        return columns[:, top:bottom].T.copy()


class Annotation(NamedTuple):
    """One labelled target or ignored region."""

    box: Box
    """A point is a box of zero size."""
    label: str = ""
    track: int = NO_TRACK
    snr: float = math.nan
    polygons: tuple[Polygon, ...] = ()
    run_length_mask: RunLengthMask | None = None
    is_ignored: bool = False
    origin: str = ""
    """Its location and values as written in the label file, for error messages."""


def compute_polygon_box(polygons: tuple[Polygon, ...]) -> Box:
    points = np.concatenate(polygons)
    (left, top), (right, bottom) = points.min(axis=0), points.max(axis=0)
    return left, top, right, bottom


def round_boxes(boxes: NDArray[np.float64], shape: tuple[int, int]) -> NDArray[np.int64]:
    """Return the range of pixels whose centres lie in each box: at least one, inside `shape`."""
    size = np.array(shape[::-1])
    start, end = np.ceil(boxes[:, :2] - 0.5), np.ceil(boxes[:, 2:] - 0.5)
    start = np.where(end > start, start, (boxes[:, :2] + boxes[:, 2:]) // 2).clip(0, size - 1)
    return np.hstack([start, end.clip(start + 1, size)]).astype(np.int64)


def rasterize_polygons(polygons: list[Polygon], pixel_box: NDArray[np.int64]) -> Mask:
    """Return the pixels of `pixel_box` in any polygon, or all of them if there is none.

    Pixel centres are tested by the even-odd rule. `cv2.fillPoly` also fills the boundary, which
    inflates a small target.
    """
    left, top, right, bottom = pixel_box
    mask = np.zeros((bottom - top, right - left), bool)
    for polygon in polygons:
        x, y = np.arange(left, right) + 0.5, np.arange(top, bottom) + 0.5
        inside = np.zeros_like(mask)
        for (x1, y1), (x2, y2) in zip(polygon, np.roll(polygon, 1, axis=0), strict=True):
            rows = (y1 <= y) != (y2 <= y)
            crossings = x1 + (y[rows] - y1) / ((y2 - y1) or 1) * (x2 - x1)
            inside[rows] ^= x < crossings[:, None]
        mask |= inside
    return mask if mask.any() else ~mask

"""Candidates: peaks of change and of local contrast, and single-frame detections."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from faintspot.core.detections import Detections
from faintspot.core.detector import Evidence
from faintspot.core.frame import Image, Mask, ScoreMap
from faintspot.methods.motion.format1.background import Background, BackgroundLayers
from faintspot.methods.motion.format1.features import Columns, compute_features
from faintspot.methods.motion.format1.registration import Vector
from faintspot.methods.motion.format1.sensor import BadPixels
from faintspot.methods.motion.noise import estimate_noise
from faintspot.methods.motion.region_growing import measure_regions
from faintspot.ops.jit import compile_cached

FRAME_DETECTOR_STRIDE = 4
"""The single-frame detector serves nearly stationary targets, so it skips frames."""
MIN_MOVING_CHANGE = 2.0
_MIN_CHANGE = 3.3
_MIN_PROMINENCE = 4.5
_MIN_FRAME_SCORE = 0.1
_LEVEL = 0.35
_CELL = 8


@dataclass(frozen=True, eq=False)
class BackgroundCandidates:
    """The candidates of one frame, a row each."""

    peaks: NDArray[np.intp]
    positions: NDArray[np.float32]
    """The x and y of the centroids."""
    boxes: NDArray[np.float32]
    """The outermost pixels: left, top, right and bottom."""
    features: NDArray[np.float32]
    names: tuple[str, ...]
    camera: Vector

    def __getitem__(self, rows: NDArray[Any]) -> BackgroundCandidates:
        columns = (each[rows] for each in (self.peaks, self.positions, self.boxes, self.features))
        return BackgroundCandidates(*columns, self.names, self.camera)  # type: ignore[call-arg]


class CandidateFinder:
    """Finds the candidates in the successive frames of one sequence."""

    def __init__(self, infer: Callable[[Image], Evidence], shape: tuple[int, int]) -> None:
        self._infer = infer
        self._bad_pixels = BadPixels(shape)
        self._background: Background | None = None
        self._frame_detections, self._frame_detections_camera = Detections.of(shape), np.zeros(2)
        self._count = 0

    def __call__(
        self, image: Image, invalid_mask: Mask | None
    ) -> tuple[BackgroundCandidates, BackgroundLayers]:
        noise_sigma, minimum = estimate_noise(image)
        image = self._bad_pixels.repair(image, noise_sigma)
        scaled = image * np.float32(1 / noise_sigma)
        self._background = self._background or Background(scaled)
        layers = self._background.subtract_frame(scaled, minimum / noise_sigma, invalid_mask)
        if self._count % FRAME_DETECTOR_STRIDE == 0:
            self._frame_detections = self._infer(image).above(_MIN_FRAME_SCORE)
            self._frame_detections_camera = layers.camera
        self._count += 1
        boxes = _shift_boxes(self._frame_detections, self._frame_detections_camera - layers.camera)
        cells = _average_cells(layers.texture)
        clutter = cv2.medianBlur(cells, 5) + np.float32(0.1)
        peaks = _find_peaks(layers.change, layers.temporal_variance, layers.detail, clutter)
        frame_peaks = _find_maxima(layers.smooth, boxes)
        # A target that has moved since that detection leaves no detail in its box.
        peaks = np.concatenate(
            [peaks, frame_peaks[layers.detail[frame_peaks[:, 1], frame_peaks[:, 0]] > 0.3]]
        )
        if invalid_mask is not None:
            peaks = peaks[~invalid_mask[peaks[:, 1], peaks[:, 0]]]
        is_moving = layers.change[peaks[:, 1], peaks[:, 0]] > MIN_MOVING_CHANGE
        measures = measure_regions(layers.image, layers.residual, peaks, is_moving, _LEVEL)
        columns = compute_features(layers, peaks, measures) | _compute_prominence(
            layers, peaks, cells, clutter
        )
        columns["frame_score"] = _get_best_covering_score(
            peaks, boxes, self._frame_detections.score
        )
        features = np.ascontiguousarray(np.array(list(columns.values()), np.float32).T)
        positions, extents = measures[:, :2].astype(np.float32), measures[:, 2:6].astype(np.float32)
        return BackgroundCandidates(
            peaks, positions, extents, features, tuple(columns), layers.camera
        ), layers


def _average_cells(texture: ScoreMap) -> ScoreMap:
    rows, columns = (length // _CELL for length in texture.shape)
    whole = texture[: rows * _CELL, : columns * _CELL]
    return np.asarray(cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA), np.float32)


def _compute_prominence(
    layers: BackgroundLayers, peaks: NDArray[np.intp], cells: ScoreMap, clutter: Any
) -> Columns:
    """Return each peak's ratio to the near and the wide clutter, and its count of peers."""
    x, y = np.minimum(peaks // _CELL, np.subtract(cells.shape[::-1], 1)).T
    detail = layers.detail[peaks[:, 1], peaks[:, 0]]
    similar = np.sort(detail[detail > 3 * clutter[y, x]])
    return {
        "prominence": detail / clutter[y, x],
        "wide_prominence": detail / (cv2.blur(cells, (13, 13))[y, x] + 0.1),
        # One stationary peak may be a hovering target; many similar ones are clutter.
        "similar_count": len(similar) - np.searchsorted(similar, 0.5 * detail),
    }


def _shift_boxes(candidates: Detections, moved: Vector) -> NDArray[np.intp]:
    """Return each detection's left, top, right and bottom pixel, shifted by `moved`."""
    corner = np.column_stack([candidates.left, candidates.top]) + np.rint(moved).astype(np.intp)
    far_corner = corner + np.column_stack([candidates.width, candidates.height]) - 1
    return np.hstack([corner, far_corner]).clip(0, np.tile(candidates.shape[::-1], 2) - 1)


def _find_maxima(image: ScoreMap, boxes: NDArray[np.intp]) -> NDArray[np.intp]:
    windows = (image[top : bottom + 1, left : right + 1] for left, top, right, bottom in boxes)
    inner = np.array([cv2.minMaxLoc(window)[3] for window in windows], np.intp)
    return boxes[:, :2] + inner.reshape(-1, 2)


def _test_containment(
    positions: NDArray[Any], boxes: NDArray[Any], margin: float
) -> NDArray[np.bool_]:
    """Return whether each (x, y) lies in each box grown by `margin`."""
    x, y = positions.T[..., None]
    left, top, right, bottom = boxes.T
    return (
        (x >= left - margin) & (x <= right + margin) & (y >= top - margin) & (y <= bottom + margin)
    )


def _get_best_covering_score(
    peaks: NDArray[np.intp], boxes: NDArray[np.intp], scores: Any
) -> NDArray[Any]:
    return (_test_containment(peaks, boxes, 1) * scores).max(axis=1, initial=0)


@compile_cached()
def _find_peaks(change: Any, temporal_variance: Any, detail: Any, clutter: Any) -> Any:
    """Return the (x, y) of the local maxima of `change` and `detail` above their thresholds."""
    rows, columns = change.shape
    candidates = np.empty((rows * columns // 2, 2), np.intp)
    count = 0
    thresholds, high = np.empty(columns, np.float32), np.empty(columns, np.bool_)
    minimum = np.float32(_MIN_CHANGE)
    for y in range(1, rows - 1):
        if y == 1 or y % _CELL == 0:
            cells = clutter[min(y // _CELL, len(clutter) - 1)]
            for x in range(columns):
                thresholds[x] = _MIN_PROMINENCE * cells[min(x // _CELL, len(cells) - 1)]
        for x in range(columns):
            high[x] = (change[y, x] > minimum) | (detail[y, x] > thresholds[x])
        for x in range(1, columns - 1):
            if high[x]:
                moved = change[y, x] > minimum and change[y, x] ** 2 > 3 * temporal_variance[y, x]
                if (moved and _is_peak(change, x, y)) or (
                    detail[y, x] > thresholds[x]
                    and _is_peak(detail, x, y)
                    and _is_round(detail, x, y)
                ):
                    candidates[count, 0], candidates[count, 1] = x, y
                    count += 1
    return candidates[:count].copy()


@compile_cached()
def _is_round(detail: Any, x: int, y: int) -> bool:
    """Whether `detail` decreases along every line through the pixel, unlike on a ridge."""
    last_row, last_column = detail.shape[0] - 1, detail.shape[1] - 1
    for dx, dy in ((4, 0), (4, 2), (3, 3), (2, 4), (0, 4), (-2, 4), (-3, 3), (-4, 2)):
        ahead = detail[min(y + dy, last_row), min(max(x + dx, 0), last_column)]
        behind = detail[max(y - dy, 0), min(max(x - dx, 0), last_column)]
        if ahead + behind > 0.8 * detail[y, x]:
            return False
    return True


@compile_cached()
def _is_peak(image: Any, x: int, y: int) -> bool:
    """Test for a local maximum. Ties go to the first pixel in raster order."""
    for dx, dy in ((1, 0), (-1, 1), (0, 1), (1, 1)):
        if image[y + dy, x + dx] > image[y, x] or image[y - dy, x - dx] >= image[y, x]:
            return False
    return True

"""Testing whether labelled stills are consecutive frames, from their pixels and their targets."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from faintspot.core.errors import FileError
from faintspot.core.frame import Frame
from faintspot.datasets.items import DatasetItem
from faintspot.datasets.mask_values import interleave
from faintspot.io.frames import read_frame

_THUMBNAIL_SIZE = 32
_MIN_CELL_PIXELS = 2
_MAX_SHIFT_FRACTION = 1 / 8
"""The camera motion between consecutive frames that the scene comparison compensates."""
_MIN_STRUCTURE = 0.4
"""The lag-1 autocorrelation below which a thumbnail is noise, and identifies no scene."""
_MIN_RELATIVE_CORRELATION = 0.75
"""The correlation between frames of one scene, as a fraction of their autocorrelation."""
_MAX_STEP_FRACTION = 0.06
"""A target's displacement or acceleration per frame, as a fraction of the frame's diagonal."""
_MIN_CONTINUOUS_FRACTION = 0.7
_WINDOW_LENGTH = 3
_MIN_WINDOW_COUNT = 3
_MAX_WINDOW_COUNT = 12
_CUT_FACTOR = 5
"""A cut is a change in the scene, or a step in the numbering, this many times the median."""
_CUT_MARGIN = 0.1
_MAX_SCENE_CHANGE = 0.6
"""In standard deviations of a frame. A larger change is always a cut."""


class ContinuityResult(NamedTuple):
    is_continuous: bool
    has_motion: bool
    """Whether some target moved. Without motion, the stills may be copies of one image."""


def measure_continuity(
    runs: Sequence[Sequence[DatasetItem]], *, check_targets: bool = True
) -> ContinuityResult:
    """Test evenly spaced windows of adjacent stills for one scene and smooth target motion."""
    windows = [
        run[start : start + _WINDOW_LENGTH]
        for run in runs
        for start in range(0, len(run) - 1, _WINDOW_LENGTH - 1)
    ]
    votes: list[bool] = []
    has_motion = False
    for count, window in enumerate(interleave(windows, _MAX_WINDOW_COUNT)[:_MAX_WINDOW_COUNT], 1):
        with suppress(FileError):  # The error is raised again when the frame is read.
            frames, truths = zip(*(still.read_still() for still in window), strict=True)
            positions = [np.column_stack([t.targets.x, t.targets.y]) for t in truths]
            max_step = _MAX_STEP_FRACTION * np.hypot(*frames[0].shape)
            is_linear = _compute_acceleration(positions) <= max_step / 2
            pairs = zip(pairwise(frames), pairwise(positions), strict=True)
            for frame_pair, (before, after) in pairs:
                step = _compute_median_distance(before, after) if len(before) and len(after) else 0
                has_motion |= step > 0
                is_smooth = not check_targets or is_linear or step <= max_step
                votes.append(is_smooth and _is_same_scene(*frame_pair))
        if count >= _MIN_WINDOW_COUNT and votes and (not any(votes) or (all(votes) and has_motion)):
            break
    is_continuous = bool(sum(votes) >= _MIN_CONTINUOUS_FRACTION * len(votes))
    return ContinuityResult(is_continuous, has_motion)


def find_cuts(stills: Sequence[DatasetItem], numbers: Sequence[int]) -> list[int]:
    """Return the indices at which the scene changes abruptly or the `numbers` jump."""
    if len(stills) < 2:
        return []
    changes = np.array(
        [
            (before - after).std() if before.shape == after.shape and before.size else 0
            for before, after in pairwise(map(_read_coarse_thumbnail, stills))
        ]
    )
    steps = np.diff(np.array(numbers, float))
    max_change = min(_CUT_FACTOR * np.median(changes) + _CUT_MARGIN, _MAX_SCENE_CHANGE)
    is_cut = (changes > max_change) | (steps > _CUT_FACTOR * np.median(steps))
    return [int(index) + 1 for index in np.flatnonzero(is_cut)]


def _compute_median_distance(points: NDArray[np.float64], queries: NDArray[np.float64]) -> float:
    """Return the median distance from each of `queries` to the nearest of `points`."""
    return float(np.median(np.linalg.norm(queries[:, None] - points, axis=2).min(axis=1)))


def _compute_acceleration(positions: list[NDArray[np.float64]]) -> float:
    """Return the error of a constant-velocity prediction of the third frame's targets."""
    if len(positions) < 3 or not all(map(len, positions)):
        return np.inf
    first, second, third = positions
    nearest = np.linalg.norm(second[:, None] - first, axis=2).argmin(axis=1)
    return _compute_median_distance(2 * second - first[nearest], third)


def _is_same_scene(first: Frame, second: Frame) -> bool:
    if first.shape != second.shape:
        return False
    size = min(_THUMBNAIL_SIZE, min(first.shape) // _MIN_CELL_PIXELS)
    if not (margin := int(size * _MAX_SHIFT_FRACTION)):
        return True
    before, after = (_compute_thumbnail(frame, size) for frame in (first, second))
    # Clipping the extremes keeps a bright target from dominating the correlation.
    before, after = (t.clip(*np.percentile(t, [2, 98]).tolist()) for t in (before, after))
    lowest, highest = sorted(map(_compute_autocorrelation, (before, after)))
    if highest < _MIN_STRUCTURE:
        return True
    centre = before[margin:-margin, margin:-margin]
    correlation = cv2.matchTemplate(after, centre, cv2.TM_CCOEFF_NORMED).max()
    return bool(correlation >= _MIN_RELATIVE_CORRELATION * (lowest + highest) / 2)


def _compute_autocorrelation(thumbnail: NDArray[np.float32]) -> float:
    variance = thumbnail.var()
    differences = min(np.square(np.diff(thumbnail, axis=axis)).mean() for axis in (0, 1))
    return float(1 - differences / (2 * variance)) if variance else 0.0


def _compute_thumbnail(frame: Frame, size: int) -> NDArray[np.float32]:
    """Return `size` x `size` block means, in standard deviations from the frame's mean."""
    pixels = np.nan_to_num(frame.pixels.astype(np.float32), posinf=0, neginf=0)
    mean, std = (value.item() for value in cv2.meanStdDev(pixels))
    block_means = cv2.resize(pixels, (size, size), interpolation=cv2.INTER_AREA)
    return ((block_means - mean) / (std or 1)).astype(np.float32)


def _read_coarse_thumbnail(still: DatasetItem) -> NDArray[np.float32]:
    """Return a thumbnail that hides noise and slow panning; empty if the file is unreadable."""
    try:
        frame = read_frame(still.path)
    except FileError:
        return np.zeros(0, np.float32)
    return _compute_thumbnail(frame, min(_THUMBNAIL_SIZE // 2, max(2, min(frame.shape) // 8)))

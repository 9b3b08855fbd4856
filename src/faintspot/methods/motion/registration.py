"""The camera's motion between two frames, as a similarity transform and a gain.

Only extended texture takes part. Isolated spots and thin strokes are removed by a median filter
before the coarse search, and patches that they dominate are excluded from the refinement. So
neither a flock nor burnt-in text can capture the estimate.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from faintspot.core.frame import Image, Pixels
from faintspot.methods.motion.median import get_median
from faintspot.methods.motion.patch_alignment import (
    PatchStatistics,
    compare_patches,
    refine_transform,
)
from faintspot.methods.motion.patch_selection import select_points
from faintspot.ops.scaling import normalize_range
from faintspot.ops.similarity import IDENTITY, Points, Similarity, convert_to_xy

_MIN_PATCH_COUNT = 5
_MAX_PREDICTION_ERROR = 1.0
_MIN_FOLLOWED_FRACTION = 0.4
_MIN_MOVING_DISTANCE = 0.25
_VISIBLE_RESIDUAL_RATIO = 0.5
_MIN_GAIN_CHANGE = 0.04
_FLOW_WINDOW = (12, 12)
_RANSAC_TOLERANCE = 0.8
_MIN_EXTENT = 0.25
"""The fraction of the frame's size that the patches of a consensus must span."""


class Gain(NamedTuple):
    """The contrast of a scene in one frame, relative to that in another."""

    ratio: float = 1.0
    log_error: float = np.inf
    """The variances include the noise, which can bias the ratio's logarithm by this much."""

    def differs_from(self, expected: float) -> bool:
        return bool(abs(np.log(self.ratio / expected)) > _MIN_GAIN_CHANGE + self.log_error)


@dataclass(frozen=True, eq=False)
class RegistrationImage:
    """One frame, prepared for `estimate_camera_motion`."""

    smoothed: Image
    median: Image
    """`smoothed` at half resolution, without spots."""
    points: Points
    """The centre of the most textured patch of each tile."""

    @classmethod
    def from_image(cls, image: Image) -> RegistrationImage:
        smoothed = np.asarray(cv2.GaussianBlur(image, (5, 5), 1.1), np.float32)
        half = np.ascontiguousarray(smoothed[::2, ::2])
        median = np.asarray(cv2.medianBlur(half, 5), np.float32)
        return cls(smoothed, median, select_points(half, median))

    @cached_property
    def coarse(self) -> Pixels:
        """The texture of `median`, in 8 bits."""
        texture = self.median - cv2.blur(self.median, (15, 15))
        texture /= np.abs(texture) + np.float32(4 * np.abs(texture[::3, ::3]).mean() + 1e-12)
        return cv2.convertScaleAbs(texture, None, 127, 128)


def follow_camera_motion(
    previous: RegistrationImage, current: RegistrationImage, prediction: Similarity
) -> tuple[Similarity, Gain] | None:
    """Return what `estimate_camera_motion` would, faster, if most patches fit `prediction`."""
    points, images = previous.points, (previous.smoothed, current.smoothed)
    if len(points) < _MIN_PATCH_COUNT:
        return None
    transform, moving = refine_transform(*images, points, prediction)
    if measure_distance(transform.compose(prediction.invert()), images[0]) > _MAX_PREDICTION_ERROR:
        return None
    is_moving = _is_better(moving, compare_patches(*images, points, IDENTITY))
    if is_moving.mean() < _MIN_FOLLOWED_FRACTION or not _is_widespread(
        points[is_moving], images[0]
    ):
        return None
    return transform, _estimate_gain(moving)


def estimate_camera_motion(
    previous: RegistrationImage, current: RegistrationImage
) -> tuple[Similarity, Gain]:
    """Return the transform from `previous` to `current` coordinates, and their contrast ratio.

    Where the frames show no common texture, the result is the identity and an unknown ratio.
    """
    points, images = previous.points, (previous.smoothed, current.smoothed)
    if len(points) < _MIN_PATCH_COUNT:
        return IDENTITY, Gain()
    if (guess := _find_moving_consensus(previous, current)) is not None:
        transform = guess
        static, moving = (compare_patches(*images, points, t) for t in (IDENTITY, guess))
        if _is_better(moving, static).sum() >= _MIN_PATCH_COUNT // 2:
            transform, moving = refine_transform(*images, points, guess)
        is_moving, is_static = _is_better(moving, static), _is_better(static, moving)
        # What is fixed to the sensor also votes for the identity, so a moving minority suffices.
        if 2 * is_moving.sum() >= is_static.sum() and _is_widespread(points[is_moving], images[0]):
            return transform, _estimate_gain(moving)
    transform, statistics = refine_transform(*images, points, IDENTITY)
    if _is_widespread(points[statistics.residual < 0.5 * statistics.previous_variance], images[0]):
        return transform, _estimate_gain(statistics)
    return IDENTITY, Gain()


def improves_alignment(
    previous: RegistrationImage, current: RegistrationImage, transform: Similarity
) -> bool:
    """Return whether `transform` visibly aligns the frames better than the identity does.

    On faint texture it may not, although it was statistically significant.
    """
    if transform == IDENTITY:
        return False
    static, moving = (
        compare_patches(previous.smoothed, current.smoothed, previous.points, t).residual
        for t in (IDENTITY, transform)
    )
    better_count = np.count_nonzero(moving < _VISIBLE_RESIDUAL_RATIO * static)
    worse_count = np.count_nonzero((static < _VISIBLE_RESIDUAL_RATIO * moving) & (moving < np.inf))
    return bool(better_count >= _MIN_PATCH_COUNT + worse_count // 2)


def measure_distance(camera: Similarity, image: Image) -> float:
    """Return how far `camera` moves the corner of `image` that it moves most."""
    height, width = image.shape
    corners = 0j, complex(width), complex(0, height), complex(width, height)
    return max(abs(camera.apply(corner) - corner) for corner in corners)


def estimate_poses(frames: Iterable[Pixels]) -> NDArray[np.float64]:
    """Return, for each frame, the 3 x 3 matrix from the first frame's coordinates to its own."""
    images = (RegistrationImage.from_image(normalize_range(pixels)) for pixels in frames)
    poses = [IDENTITY]
    for previous, current in pairwise(images):
        poses.append(estimate_camera_motion(previous, current)[0].compose(poses[-1]))
    return np.array([np.vstack([pose.to_matrix(), [0, 0, 1]]) for pose in poses])


def _find_moving_consensus(
    previous: RegistrationImage, current: RegistrationImage
) -> Similarity | None:
    start = (convert_to_xy(previous.points) / 2).astype(np.float32)
    criteria = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 7, 0.05
    end, status, _ = cv2.calcOpticalFlowPyrLK(
        previous.coarse, current.coarse, start, start.copy(), None, None, _FLOW_WINDOW, 3, criteria
    )
    start, end = 2 * start, 2 * end
    is_moving = (status.ravel() > 0) & (np.hypot(*(end - start).T) > _MIN_MOVING_DISTANCE)
    if is_moving.sum() < _MIN_PATCH_COUNT:
        return None
    matrix, inliers = cv2.estimateAffinePartial2D(
        start[is_moving], end[is_moving], None, cv2.RANSAC, _RANSAC_TOLERANCE, 300
    )
    if matrix is None or inliers.sum() < _MIN_PATCH_COUNT:
        return None
    transform = Similarity.from_matrix(matrix)
    return transform if abs(transform.scale - 1) < 0.2 else None


def _is_better(first: PatchStatistics, second: PatchStatistics) -> Pixels:
    return first.residual < np.minimum(0.7 * second.residual, 0.4 * first.previous_variance)


def _is_widespread(points: Points, image: Image) -> bool:
    """Whether `points` cover more of `image` than one large target would."""
    if len(points) < _MIN_PATCH_COUNT:
        return False
    return bool((np.ptp(convert_to_xy(points), axis=0) / image.shape[::-1]).max() > _MIN_EXTENT)


def _estimate_gain(statistics: PatchStatistics) -> Gain:
    is_aligned = statistics.residual < 0.5 * statistics.previous_variance
    variances = statistics.previous_variance[is_aligned]
    ratio = get_median(statistics.current_variance[is_aligned] / variances)
    return Gain(ratio**0.5, 0.5 * get_median(statistics.residual[is_aligned] / variances))

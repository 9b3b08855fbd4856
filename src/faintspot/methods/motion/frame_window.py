"""The recent frames of a sequence, preprocessed and registered, without repeated frames."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from faintspot.core.frame import Frame, Image, Mask, Pixels, ScoreMap
from faintspot.methods.motion.camera_motion import MAX_CHECK_PERIOD, CameraTracker, PreparedFrame
from faintspot.methods.motion.frame_size import MIN_FRAME_SIZE
from faintspot.methods.motion.median import get_median
from faintspot.ops.similarity import IDENTITY, Similarity

type Preprocess = Callable[[Frame], tuple[Image, Mask | None]]

BACKGROUND_SIZE = 21
_MAX_LOSSY_REPEATS = 3
_CHANGE_HISTORY = 2
_MAX_REPEAT_CHANGE = np.array([0.2, 0.4])
"""The maximum and mean change of a lossy repeat, relative to those of recent distinct frames."""


class Neighbour(NamedTuple):
    """Another frame's detail. `transform` and `gain` take the current frame to it."""

    detail: ScoreMap
    transform: Similarity
    gain: float


class FrameWindow:
    """Holds as many distinct frames as `offsets` span."""

    def __init__(self, preprocess: Preprocess, offsets: Sequence[int]) -> None:
        self._preprocess, self._offsets = preprocess, offsets
        self._frames: deque[PreparedFrame] = deque(maxlen=max(offsets) - min(offsets) + 1)
        self._repeats = _RepeatDetector()
        self._camera = CameraTracker(min(max(*offsets, 1), MAX_CHECK_PERIOD))
        self._index, self._span = -1, 0.0

    def append(self, frame: Frame) -> PreparedFrame | bool:
        """Return the prepared frame, True for a repeat, or False for a frame with no content."""
        self._index = max(self._index + 1, frame.index)
        image, invalid_mask = self._preprocess(frame)
        if min(frame.shape) < MIN_FRAME_SIZE or not image.any():
            self._repeats = _RepeatDetector()
            return False
        span, offset = _recover_scale(frame.pixels, image)
        if self._repeats.is_repeat(image * np.float32(span) + np.float32(offset)):
            return True
        gain, self._span = self._span / abs(span) or 1.0, abs(span)
        detail = np.asarray(cv2.blur(image, (BACKGROUND_SIZE,) * 2), np.float32)
        np.subtract(image, detail, out=detail)
        number = self._frames[-1].number + 1 if self._frames else 0
        self._frames.append(PreparedFrame(number, self._index, image, detail, invalid_mask, gain))
        self._camera.update(self._frames[-1])
        return self._frames[-1]

    def get_changes(self, current: PreparedFrame, radius: int) -> list[Mask | None]:
        """Return the changed cells of the frames within `radius` distinct frames of `current`."""
        return [f.changed_cells for f in self._frames if abs(f.number - current.number) <= radius]

    def get_neighbours(self, current: PreparedFrame) -> list[Neighbour]:
        """Return the frame at each offset after the first. The last one is not registered."""
        frames = list(self._frames)
        index = current.number - frames[0].number
        poses = {index: (IDENTITY, 1.0)}
        for later in range(index + 1, len(frames)):
            transform, gain = poses[later - 1]
            poses[later] = frames[later].camera.compose(transform), gain * frames[later].gain
        for later in range(index, 0, -1):
            transform, gain = poses[later]
            inverse = frames[later].camera.invert()
            poses[later - 1] = inverse.compose(transform), gain / frames[later].gain
        others = _resolve_offsets(index, self._offsets[1:], len(frames))
        neighbours = [Neighbour(frames[other].detail, *poses[other]) for other in others]
        return [*neighbours[:-1], neighbours[-1]._replace(transform=IDENTITY)]


def _resolve_offsets(index: int, offsets: Sequence[int], count: int) -> list[int]:
    """Return a frame for each offset. One that is out of range takes the nearest unused frame.

    A frame that is used twice would leave a negative copy of its targets in the residual.
    """
    others = [index + offset for offset in offsets]
    for position, requested in enumerate(others):
        if not 0 <= requested < count:
            used = others if position < len(others) - 1 else []
            others[position] = min(
                range(count),
                key=lambda k: (k == index, k in used, abs(k - index) < 2, abs(k - requested)),
            )
    return others


def _recover_scale(pixels: Pixels, image: Image) -> tuple[float, float]:
    """Return the span and the offset that take `image` back to the counts of `pixels`."""
    step = max(1, int(image.size**0.5) // 24)
    for stride in (step, 1):
        counts, values = pixels[::stride, ::stride].astype(float), image[::stride, ::stride]
        counts, values = counts[np.isfinite(counts)], values[np.isfinite(counts)]
        if not len(counts):
            continue
        middle_count, middle_value = get_median(counts), get_median(values)
        counts, values = counts - middle_count, values - middle_value
        is_far = np.abs(values) > 1e-3
        if is_far.any() and (span := get_median(counts[is_far] / values[is_far])):
            return span, middle_count - span * middle_value
    return 1.0, 0.0


class _RepeatDetector:
    """Recognises a frame that shows the same exposure again, exactly or after lossy compression."""

    def __init__(self) -> None:
        self._counts: ScoreMap | None = None
        self._changes: deque[NDArray[np.float64]] = deque(maxlen=_CHANGE_HISTORY)
        self._repeat_count = 0

    def is_repeat(self, counts: ScoreMap) -> bool:
        if self._counts is not None:
            norms = cv2.NORM_INF, cv2.NORM_L1
            change = np.array([cv2.norm(counts, self._counts, norm) for norm in norms])
            self._repeat_count += 1
            is_short = self._repeat_count <= _MAX_LOSSY_REPEATS
            if not change.any():
                # A sequence that has never changed is a static scene without noise.
                return is_short or bool(self._changes)
            limits = _MAX_REPEAT_CHANGE * np.min(self._changes or [0], axis=0)
            if is_short and (change < limits).all():
                return True
            self._changes.append(change)
        self._counts, self._repeat_count = counts, 0
        return False

"""The 12 input channels of the multi-frame network, as 8-bit values, in one fused pass.

`faintspot.train.motion_network` computes the same channels in floating point for training.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from faintspot.core.frame import Image, ScoreMap
from faintspot.methods.motion.frame_window import Neighbour
from faintspot.methods.motion.local_mean import (
    SIZE_MULTIPLE,
    average_cells,
    interpolate_columns,
    interpolate_row,
    smooth_cells,
)
from faintspot.methods.motion.warping import round_transform, subtract_warped_row
from faintspot.ops.jit import compile_cached

NEIGHBOUR_COUNT = 7
_WORD_COUNT = 3
"""32-bit words for the 12 channels of a pixel."""
_MIN_SPATIAL_SCALE = 1e-4
_EXACT_DIVISION = {"nnan", "nsz", "contract"}
"""Approximate reciprocals would be slower, and would differ between processors."""


class NetworkInputs(NamedTuple):
    """The network's input tensor, and the maps that were computed on the way to it."""

    channels: NDArray[np.uint8]
    """Shape (1, rows, columns, 12), padded to multiples of 32. A value is (q - 128) / 127."""
    residual: ScoreMap
    """The trimmed mean difference of the frame's detail from its registered neighbours'."""
    spatial_scale: ScoreMap
    """The local mean of the absolute detail."""
    temporal_scale: ScoreMap
    """The local mean of the absolute difference from the two nearest neighbours."""


class Workspace:
    """Scratch memory. Reusing it avoids page faults."""

    def __init__(self) -> None:
        self._planes = np.empty(0, np.float32)

    def get_planes(self, shape: tuple[int, ...]) -> ScoreMap:
        """Return seven contiguous planes. `compute_inputs` leaves the last two free."""
        size = (_WORD_COUNT + 4) * shape[0] * shape[1]
        if len(self._planes) < size:
            self._planes = np.empty(size, np.float32)
        return self._planes[:size].reshape(-1, *shape)


def compute_inputs(
    image: Image, detail: ScoreMap, neighbours: Sequence[Neighbour], workspace: Workspace
) -> NetworkInputs:
    """Return the network's inputs. All but the residual may be views of `workspace`."""
    details = tuple(neighbour.detail for neighbour in neighbours)
    transforms = np.array(
        [round_transform(n.transform, max(detail.shape)) for n in neighbours], complex
    )
    gains = np.array([1 / neighbour.gain for neighbour in neighbours], np.float32)
    planes, residual = workspace.get_planes(detail.shape), np.empty_like(detail)
    _average_differences(detail, details, transforms, gains, residual)
    spatial = smooth_cells(average_cells(detail)) + np.float32(_MIN_SPATIAL_SCALE)
    temporal = smooth_cells(average_cells(residual)) + np.float32(0.1) * spatial
    strips = interpolate_columns(spatial), interpolate_columns(temporal)
    packed, scales = planes[:_WORD_COUNT].view(np.uint32).reshape(len(detail), -1), planes[-4:-2]
    _fill_channels(image, detail, details, transforms, gains, strips, scales, packed, residual)
    channels = packed.view(np.uint8).reshape(*detail.shape, -1)
    return NetworkInputs(_pad_to_multiple(channels)[None], residual, scales[0], scales[1])


def _pad_to_multiple(array: NDArray[Any]) -> NDArray[Any]:
    bottom, right = (-length % SIZE_MULTIPLE for length in array.shape[:2])
    if not (bottom or right):
        return array
    return cv2.copyMakeBorder(array, 0, bottom, 0, right, cv2.BORDER_REFLECT_101)


@compile_cached(fastmath=True)
def _average_differences(
    detail: Any, details: Any, transforms: Any, gains: Any, output: Any
) -> None:
    """Write the mean absolute difference from the first two neighbours."""
    differences = np.empty((2, detail.shape[1]), np.float32)
    for y in range(detail.shape[0]):
        for k in range(2):
            scale, shift = transforms[k, 0], transforms[k, 1]
            subtract_warped_row(detail[y], y, details[k], scale, shift, gains[k], differences[k])
        for x in range(detail.shape[1]):
            output[y, x] = np.float32(0.5) * (abs(differences[0, x]) + abs(differences[1, x]))


@compile_cached(fastmath=_EXACT_DIVISION, error_model="numpy")
def _quantize(value: Any) -> Any:
    return np.int32(value * np.float32(127) + np.float32(128.5))


@compile_cached(fastmath=_EXACT_DIVISION, error_model="numpy")
def _compress(value: Any, scale: Any) -> Any:
    return _quantize(value / (abs(value) + scale))


@compile_cached(fastmath=_EXACT_DIVISION, error_model="numpy")
def _fill_channels(
    image: Any,
    detail: Any,
    details: Any,
    transforms: Any,
    gains: Any,
    strips: Any,
    scales: Any,
    packed: Any,
    residual: Any,
) -> None:
    """Work row by row in buffers that stay in the cache, so that each inner loop is vectorised."""
    width, one, half, four = detail.shape[1], np.float32(1), np.float32(0.5), np.float32(4)
    differences = np.empty((NEIGHBOUR_COUNT, width), np.float32)
    first, second, third = (
        np.empty(width, np.int32),
        np.empty(width, np.int32),
        np.empty(width, np.int32),
    )
    for y in range(detail.shape[0]):
        row, spatial, temporal, output = detail[y], scales[0, y], scales[1, y], packed[y]
        interpolate_row(strips[0], y, spatial)
        interpolate_row(strips[1], y, temporal)
        for k in range(NEIGHBOUR_COUNT):
            scale, shift = transforms[k, 0], transforms[k, 1]
            subtract_warped_row(row, y, details[k], scale, shift, gains[k], differences[k])
        for x in range(width):
            word = _compress(row[x], four * spatial[x]) | _compress(row[x], np.float32(0.1)) << 8
            word |= _compress(row[x], np.float32(8) * temporal[x]) << 16
            first[x] = word | _compress(differences[0, x], four * temporal[x]) << 24
        for x in range(width):
            knee = four * temporal[x]
            word = _compress(differences[1, x], knee) | _compress(differences[2, x], knee) << 8
            word |= _compress(differences[3, x], knee) << 16
            second[x] = word | _compress(differences[4, x], knee) << 24
        for x in range(width):
            knee, level = four * temporal[x], (image[y, x] - row[x]) / half - one
            word = _compress(differences[5, x], knee) | _compress(differences[6, x], knee) << 8
            word |= _quantize(min(max(level, -one), one)) << 16
            ratio = (temporal[x] - half * spatial[x]) / (temporal[x] + half * spatial[x])
            third[x] = word | _quantize(ratio) << 24
        for x in range(width):
            output[3 * x], output[3 * x + 1], output[3 * x + 2] = first[x], second[x], third[x]
        _average_middle_values(differences, residual[y])


@compile_cached(fastmath=True)
def _average_middle_values(rows: Any, output: Any) -> None:
    """Write the mean of the first six `rows` without their minimum and maximum."""
    for x in range(len(output)):
        a, b, c, d, e, f = rows[0, x], rows[1, x], rows[2, x], rows[3, x], rows[4, x], rows[5, x]
        low, high = min(a, b, c, d, e, f), max(a, b, c, d, e, f)
        output[x] = np.float32(0.25) * (a + b + c + d + e + f - low - high)

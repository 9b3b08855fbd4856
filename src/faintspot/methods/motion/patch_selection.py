"""The patches on which frames are registered: the most textured one of each tile, without spots."""

from typing import Any

import cv2
import numpy as np

from faintspot.core.frame import Image
from faintspot.methods.motion.patch_alignment import PATCH_RADIUS
from faintspot.ops.jit import compile_cached
from faintspot.ops.similarity import Points

_CELL_SIZE = 8
_MAX_TILES_PER_AXIS = 13
_MOMENT_COUNT = 8
_MAX_SPOT_ASYMMETRY = 0.5
"""What the median filter removes has one sign at spots and strokes, and both signs in texture."""
_MIN_EXTENDED_ENERGY = 0.4
"""A patch that keeps this fraction of its gradient energy under the median filter is texture."""


def select_points(half: Image, median: Image) -> Points:
    """Return the patches' centres, from a frame at half resolution and its median filter."""
    step = _CELL_SIZE // 2
    rows, columns = ((length - 1) // step for length in half.shape)
    # The patch around a cell of the border would leave the frame.
    border = -(-(PATCH_RADIUS + 4 - step) // _CELL_SIZE)
    if min(rows, columns) <= 2 * border:
        return np.zeros(0, complex)

    sums = np.empty((_MOMENT_COUNT, rows, columns), np.float32)
    _average_moments(half, median, sums)
    moments = [cv2.blur(cells, (3, 3))[border:-border, border:-border] for cells in sums]
    energy, full_energy = (
        squares - dx**2 - dy**2 for squares, dx, dy in (moments[:3], moments[3:6])
    )
    is_symmetric = np.abs(moments[6]) < _MAX_SPOT_ASYMMETRY * moments[7]
    energy *= is_symmetric | (energy > _MIN_EXTENDED_ENERGY * full_energy)
    tile = max(2 if min(energy.shape) > 8 else 1, -(-max(energy.shape) // _MAX_TILES_PER_AXIS))
    energy = np.pad(energy, [(0, -length % tile) for length in energy.shape])
    blocks = energy.reshape(-1, tile, energy.shape[1] // tile, tile).swapaxes(1, 2)
    tiles = blocks.reshape(*blocks.shape[:2], -1)
    tile_y, tile_x = np.nonzero(tiles.max(axis=2) > 0)
    y, x = np.divmod(tiles[tile_y, tile_x].argmax(axis=1), tile)
    cells = tile * tile_x + x + border + 1j * (tile * tile_y + y + border)
    return _CELL_SIZE * cells + step * (1 + 1j)


@compile_cached(fastmath=True)
def _average_moments(half: Any, median: Any, means: Any) -> None:
    """Write each cell's mean moments to `means`.

    These are the squared gradient and its two components, for `median` and for `half`, and the
    signed and unsigned squares of their difference.
    """
    step = _CELL_SIZE // 2
    width = means.shape[2] * step
    sums = np.empty((_MOMENT_COUNT, width), np.float32)
    for cell_y in range(means.shape[1]):
        sums.fill(0)
        for y in range(cell_y * step, (cell_y + 1) * step):
            for first, image in ((0, median), (3, half)):
                for x in range(width):
                    dx, dy = image[y, x + 1] - image[y, x], image[y + 1, x] - image[y, x]
                    sums[first, x] += dx * dx + dy * dy
                    sums[first + 1, x] += dx
                    sums[first + 2, x] += dy
            for x in range(width):
                spot = half[y, x] - median[y, x]
                sums[6, x] += spot * abs(spot)
                sums[7, x] += spot * spot
        for moment in range(_MOMENT_COUNT):
            for cell_x in range(means.shape[2]):
                total = np.float32(0)
                for u in range(step):
                    total += sums[moment, cell_x * step + u]
                means[moment, cell_y, cell_x] = total / np.float32(step**2)

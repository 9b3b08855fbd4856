"""Repair of bad pixels."""

from typing import Any

import numpy as np

from faintspot.core.frame import Image, ScoreMap
from faintspot.ops.jit import compile_cached

_SUSPECT_FRAMES = 250


class BadPixels:
    """Repairs stuck, dead and blinking pixels, which lack the blur of the optics.

    An isolated bright pixel is kept on its first occurrence, so that a moving one can be tracked.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        # A bad pixel in the first frame must not enter the background.
        self._suspect_until = np.ones(shape, np.int32)
        self._frame_count = 0

    def repair(self, image: Image, noise_sigma: float) -> ScoreMap:
        repaired_image = image.copy()
        _repair_pixels(
            np.pad(image, 1, "reflect"),
            repaired_image,
            self._suspect_until,
            self._frame_count,
            noise_sigma,
        )
        self._frame_count += 1
        return repaired_image


@compile_cached()
def _repair_pixels(
    padded: Any, repaired_image: Any, suspect_until: Any, frame_count: int, noise_sigma: float
) -> None:
    minimum = np.float32(4 * noise_sigma)
    excess = np.empty(repaired_image.shape[1], np.float32)
    for y in range(repaired_image.shape[0]):
        above, row, below = padded[y], padded[y + 1], padded[y + 2]
        for x in range(len(excess)):  # Kept free of branches, so that it is vectorised.
            high = max(max(above[x + 1], below[x + 1]), max(row[x], row[x + 2]))
            low = min(min(above[x + 1], below[x + 1]), min(row[x], row[x + 2]))
            excess[x] = max(row[x + 1] - high, low - row[x + 1]) - (high - low)
        for x in range(len(excess)):
            if excess[x] > minimum:
                sides = (above[x + 1] + below[x + 1] + row[x] + row[x + 2]) / 4
                corners = (above[x] + above[x + 2] + below[x] + below[x + 2]) / 4
                height = row[x + 1] - sides
                if abs(sides - corners) < 0.06 * abs(height) + 2 * noise_sigma:
                    if height < 0 or frame_count < suspect_until[y, x]:
                        repaired_image[y, x] = sides
                    suspect_until[y, x] = frame_count + _SUSPECT_FRAMES

"""The difference between one row of a frame and a bilinearly warped neighbour.

Camera motion is close to a translation, so a row splits into a few runs with a constant integer
offset. Within a run the loads are contiguous and are vectorised, unlike those of a general warp.
"""

from typing import Any

import numpy as np

from faintspot.ops.jit import compile_cached
from faintspot.ops.similarity import Similarity

_MIN_WARP_DISTANCE = 0.01


def round_transform(transform: Similarity, size: int) -> Similarity:
    """Return the integer translation that `transform` is across `size` pixels, if it is one."""
    shift = complex(round(transform.shift.real), round(transform.shift.imag))
    error = abs(transform.scale - 1) * size + abs(transform.shift - shift)
    return Similarity(1, shift) if error < _MIN_WARP_DISTANCE else transform


@compile_cached(fastmath=True, error_model="numpy")
def subtract_warped_row(
    row: Any, y: int, other: Any, scale: complex, shift: complex, gain: Any, output: Any
) -> None:
    """Write `row` minus `gain` times `other` at `scale` * (x + i`y`) + `shift`.

    The difference is 0 where that point is outside `other`.
    """
    origin, slope = scale * 1j * y + shift, scale - 1
    is_integer = slope == 0 and origin.real % 1 == 0 and origin.imag % 1 == 0
    extra = 0 if is_integer else 1
    x_slope, y_slope, x = np.float32(slope.real), np.float32(slope.imag), 0
    while x < len(row):
        offset = origin + slope * x
        dx, top = int(np.floor(offset.real)), int(np.floor(offset.imag))
        x_fraction, y_fraction = offset.real - dx, offset.imag - top
        length = min(_count_steps(x_fraction, slope.real), _count_steps(y_fraction, slope.imag))
        end = x + int(min(length, len(row) - x))
        start, stop = min(max(x, -dx), end), min(end, other.shape[1] - extra - dx)
        if stop < start or not 0 <= top < other.shape[0] - extra:
            start = stop = end
        for column in range(x, start):
            output[column] = 0
        for column in range(stop, end):
            output[column] = 0
        # Unsigned indices need no wraparound check, which would prevent vectorisation.
        target, left, right = np.uintp(start), np.uintp(start + dx), np.uintp(start + dx + 1)
        upper, lower = np.uintp(top), np.uintp(top + 1)
        if is_integer:
            for k in range(np.uintp(stop - start)):
                output[target + k] = row[target + k] - gain * other[upper, left + k]
        else:
            first_x = np.float32(x_fraction + slope.real * (start - x))
            first_y = np.float32(y_fraction + slope.imag * (start - x))
            for k in range(np.uintp(stop - start)):
                step = np.float32(np.int32(k))
                u, v = first_x + x_slope * step, first_y + y_slope * step
                above, below = other[upper, left + k], other[lower, left + k]
                above += u * (other[upper, right + k] - above)
                below += u * (other[lower, right + k] - below)
                output[target + k] = row[target + k] - gain * (above + v * (below - above))
        x = end


@compile_cached(error_model="numpy")
def _count_steps(fraction: float, slope: float) -> float:
    """Return for how many steps of `slope` a `fraction` stays within 0 to 1, itself included."""
    return (1 - fraction if slope > 0 else fraction) / abs(slope) + 1 if slope else 1e12

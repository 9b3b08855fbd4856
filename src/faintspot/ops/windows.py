"""Fixed-size windows in a larger array."""

from collections.abc import Callable, Iterator
from itertools import pairwise, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faintspot.core.frame import Pixels, ScoreMap


def apply_by_windows(
    function: Callable[[NDArray[Any]], NDArray[Any]],
    array: NDArray[Any],
    window: tuple[int, ...],
    overlap: int,
) -> ScoreMap:
    """Apply `function` to windows of the last two axes that overlap by at least `overlap` pixels.

    Each pixel of the result comes from the window in which it is furthest from the border. The
    result keeps any leading axes that `function` returns.
    """
    shape: tuple[int, ...] = array.shape[-2:]
    result = np.empty(0, np.float32)
    spans = (_compute_spans(*sizes, overlap) for sizes in zip(shape, window, strict=True))
    for (y, top, bottom), (x, left, right) in product(*spans):
        part = function(array[..., y : y + window[0], x : x + window[1]])
        if not result.size:
            result = np.empty((*part.shape[:-2], *shape), np.float32)
        result[..., top:bottom, left:right] = part[..., top - y : bottom - y, left - x : right - x]
    return result


def _compute_spans(length: int, window_size: int, overlap: int) -> Iterator[tuple[int, int, int]]:
    """Yield, for one axis, each window's start and the range of the result that it supplies."""
    last_start = length - window_size
    window_count = 1 + -(-last_start // (window_size - overlap)) if last_start else 1
    starts = np.linspace(0, last_start, window_count).round().astype(int).tolist()
    midpoints = ((before + window_size + after) // 2 for before, after in pairwise(starts))
    bounds = [0, *midpoints, length]
    return zip(starts, bounds, bounds[1:], strict=False)


def crop_square(pixels: Pixels, x: float, y: float, size: int) -> tuple[Pixels, int, int]:
    """Return the square around (`x`, `y`), shifted into the frame, with its left and top."""
    top, left = (
        max(min(round(centre) - size // 2, extent - size), 0)
        for centre, extent in zip((y, x), pixels.shape, strict=True)
    )
    return pixels[top : top + size, left : left + size], left, top

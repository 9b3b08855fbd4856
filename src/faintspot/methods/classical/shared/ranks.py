"""Order statistics of each pixel's neighbours, in images with no negative values."""

from collections.abc import Sequence
from itertools import product
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from faintspot.core.frame import Image, Pixels
from faintspot.methods.classical.shared.cells import pad_edges
from faintspot.methods.parameters import Constraint
from faintspot.ops.jit import compile_cached

BrightestCount = Annotated[
    int, Constraint("an integer from 1 to 32", lambda count: 1 <= count <= 32)
]
_FIXED_POINT_SCALE = 255
_CHUNK_SIZE = 512
"""The number of pixels that are ranked together, so that their lists fit the L1 cache."""


def compute_line_median(image: Image, size: int, down: int, right: int) -> Image:
    """Return the median of the `size` pixels on a line through each pixel."""
    radius = size // 2
    offsets = np.arange(-radius, radius + 1)[:, None] * np.array([down, right])
    return _compute_rank_sums(image, offsets, [size], (0.0,) * radius + (1.0,))[0]


def compute_brightest_means(grey: Image, sizes: Sequence[int], count: int) -> dict[int, Image]:
    """Return, for each cell size, the mean of the `count` highest grey levels in each cell."""
    sizes = sorted(set(sizes))
    count, radius = min(count, sizes[0] ** 2), sizes[-1] // 2
    # From the centre outwards, so that each size continues from the one before.
    offsets = np.array(list(product(range(-radius, radius + 1), repeat=2)))
    offsets = offsets[np.argsort(np.abs(offsets).max(axis=1), kind="stable")]
    # Twice as many 16-bit integers as floats fit in a vector, and they round by 1/500 of a level.
    fixed_point = (grey * _FIXED_POINT_SCALE + 0.5).astype(np.uint16)
    means = _compute_rank_sums(
        fixed_point, offsets, [size**2 for size in sizes], (1 / count / _FIXED_POINT_SCALE,) * count
    )
    return dict(zip(sizes, means, strict=True))


def _compute_rank_sums(
    image: Pixels, offsets: NDArray[np.int64], stops: list[int], weights: tuple[float, ...]
) -> Image:
    """Return, for each stop, the weighted sum of the highest values at that many `offsets`."""
    radius = int(offsets.max(initial=0))
    padded_image = pad_edges(image, radius)
    # In the flattened image a neighbour is at a fixed offset. Sums that wrap are cropped.
    distances = (offsets + radius) @ np.array([padded_image.shape[1], 1])
    sums = np.empty((len(stops), len(image), padded_image.shape[1]), np.float32)
    flat = sums.reshape(len(stops), -1)
    _accumulate_ranks(
        padded_image.ravel(), distances, np.array(stops), tuple(map(np.float32, weights)), flat
    )
    return sums[..., : image.shape[1]]


@compile_cached(fastmath=True)
def _accumulate_ranks(
    pixels: Pixels,
    distances: NDArray[np.int64],
    stops: NDArray[np.int64],
    weights: tuple[np.float32, ...],
    sums: Image,
) -> None:
    # A tuple's length is known when compiling, so the insertion unrolls and runs on whole vectors.
    top_values = np.empty(len(weights) * _CHUNK_SIZE, pixels.dtype)
    for start in range(0, sums.shape[1], _CHUNK_SIZE):
        chunk_size = min(_CHUNK_SIZE, sums.shape[1] - start, len(pixels) - distances.max() - start)
        top_values[:], stop = 0, 0
        for offset_index, distance in enumerate(distances):
            shifted_pixels = pixels[start + distance :]
            for x in range(chunk_size):
                value = shifted_pixels[x]
                for rank in range(len(weights)):
                    stored = top_values[rank * _CHUNK_SIZE + x]
                    top_values[rank * _CHUNK_SIZE + x], value = (
                        max(stored, value),
                        min(stored, value),
                    )
            if offset_index + 1 == stops[stop]:
                result, stop = sums[stop, start:], stop + 1
                for x in range(chunk_size):
                    total = np.float32(0)
                    for rank in range(len(weights)):
                        total += weights[rank] * np.float32(top_values[rank * _CHUNK_SIZE + x])
                    result[x] = total

"""Extracting a stack of patches from a frame, and merging such a stack into a map."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Annotated, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from faintspot.core.errors import UsageError
from faintspot.core.frame import Image, ScoreMap
from faintspot.methods.parameters import Constraint
from faintspot.ops.windows import apply_by_windows

PatchStack = NDArray[np.float32]
"""Of shape (patches, rows, columns)."""
BlockSize = Annotated[int, Constraint("an integer of at least 64", lambda size: size >= 64)]

MAX_VALUES = 2**26
_BLOCK_OVERLAP = 16
_MAX_WHOLE_BLOCKS = 1.5
_get_thread_pools = cache(ThreadpoolController)


def apply_by_blocks(
    decompose_block: Callable[[Image], ScoreMap], image: Image, block: int
) -> ScoreMap:
    """Decompose a large frame in equal parts, of up to `block` x `block` pixels.

    A decomposition's cost grows as the cube of the number of patches, and this keeps it linear.
    """

    def decompose_unless_flat(part: Image) -> ScoreMap:
        return decompose_block(part) if part.min() < part.max() else np.zeros_like(part)

    def get_window_size(size: int) -> int:
        count = 1 if size < _MAX_WHOLE_BLOCKS * block else -(-size // block)
        return -(-(size + (count - 1) * _BLOCK_OVERLAP) // count)

    # Matrices this small gain little from threads, whose number would change the rounding.
    with _get_thread_pools().limit(limits=1, user_api="blas"):
        return apply_by_windows(
            decompose_unless_flat, image, tuple(map(get_window_size, image.shape)), _BLOCK_OVERLAP
        )


@dataclass(frozen=True)
class PatchGrid:
    """The positions of a frame's patches, in column-major order. The last ones touch its edges."""

    shape: tuple[int, ...]
    patch_size: int
    step: int
    tops: list[int]
    lefts: list[int]

    @classmethod
    def from_image(cls, image: Image, patch_size: int, step: int) -> Self:
        """Return a gapless grid. In a small frame, patches shrink to leave several."""
        fitted_size = min(patch_size, max(min(image.shape) // 2, 1))
        step = max(min(step, patch_size) * fitted_size // patch_size, 1)
        tops, lefts = (
            [*range(0, size - fitted_size, step), size - fitted_size] for size in image.shape
        )
        if len(tops) * len(lefts) * fitted_size**2 > MAX_VALUES:
            raise UsageError(
                f"these patches would hold more than the limit of {MAX_VALUES:,} values: "
                "raise step, or lower patch or block"
            )
        return cls(image.shape, fitted_size, step, tops, lefts)

    def extract_patches(self, image: Image) -> PatchStack:
        windows = sliding_window_view(image, (self.patch_size, self.patch_size))
        stack = windows[np.array(self.tops), np.array(self.lefts)[:, None]]
        return stack.reshape(-1, self.patch_size, self.patch_size)

    def merge_mean(self, stack: PatchStack) -> ScoreMap:
        """Return each pixel's mean over the patches that contain it."""
        total, count = np.zeros((2, *self.shape), np.float32)
        for _, window, patch in self._locate_patches(stack):
            total[window] += patch
            count[window] += 1
        return total / count

    def merge_median(self, stack: PatchStack) -> ScoreMap:
        """Return each pixel's median over the patches that contain it."""
        # Patches this many steps apart never overlap, and so can share a layer.
        layer_stride = -(-self.patch_size // self.step) + 1
        layers = np.full((layer_stride, layer_stride, *self.shape), np.nan, np.float32)
        for (column, row), window, patch in self._locate_patches(stack):
            layers[column % layer_stride, row % layer_stride][window] = patch
        layers = layers.reshape(-1, *self.shape)
        result, nonzero = np.zeros(self.shape, np.float32), (np.abs(layers) > 0).any(axis=0)
        if nonzero.any():
            result[nonzero] = np.nanmedian(layers[:, nonzero], axis=0)
        return result

    def _locate_patches(
        self, stack: PatchStack
    ) -> Iterator[tuple[tuple[int, int], tuple[slice, ...], PatchStack]]:
        grid = product(enumerate(self.lefts), enumerate(self.tops))
        squares = stack.reshape(-1, self.patch_size, self.patch_size)
        for ((column, left), (row, top)), patch in zip(grid, squares, strict=True):
            yield (
                (column, row),
                np.s_[top : top + self.patch_size, left : left + self.patch_size],
                patch,
            )

"""Estimating a frame's noise, which defines the SNR of an injected target."""

import cv2
import numpy as np

from faintspot.core.frame import Pixels

# Applied along both axes, this kernel cancels gradients, straight edges and column pattern
# (Immerkaer, 1996), and multiplies the standard deviation of white noise by `_KERNEL_GAIN`.
_SECOND_DIFFERENCE = np.array([1.0, -2.0, 1.0])
_KERNEL_GAIN = 6
_BLOCK_SIZE = 16
_BLOCK_QUANTILE = 0.25
_QUANTILE_BIAS = 0.95
"""The estimate at `_BLOCK_QUANTILE` for white noise with a standard deviation of 1."""


def estimate_noise_sigma(pixels: Pixels) -> float:
    """Return the noise's standard deviation in counts, from the frame's smoothest blocks.

    Compression removes per-pixel noise but leaves artefacts of a target's size. The result is
    therefore the maximum of the estimates for single pixels, for 2 x 2 bins and for quantization.
    It is 0 only for a frame with at most one distinct finite value.
    """
    values = pixels.astype(np.result_type(pixels.dtype, np.float32), copy=False)
    rows, columns = (size // 2 * 2 for size in values.shape)
    row_pairs = values[:rows:2, :columns] + values[1:rows:2, :columns]
    binned = (row_pairs[:, ::2] + row_pairs[:, 1::2]) / 2
    return max(
        _estimate_block_sigma(values, _BLOCK_SIZE) / _QUANTILE_BIAS,
        _estimate_block_sigma(binned, _BLOCK_SIZE // 2),
        _estimate_quantization_step(values) / np.sqrt(12).item(),
    )


def _estimate_block_sigma(image: Pixels, block_size: int) -> float:
    rows, columns = ((size - 2) // block_size for size in image.shape)
    if min(rows, columns) < 1:
        return 0.0
    residual = cv2.sepFilter2D(image, -1, _SECOND_DIFFERENCE, _SECOND_DIFFERENCE)[1:, 1:]
    blocks = residual[: rows * block_size, : columns * block_size]
    blocks = blocks.reshape(rows, block_size, columns, block_size)
    variance = np.einsum("ijkl,ijkl->ik", blocks, blocks) / (_KERNEL_GAIN * block_size) ** 2
    # Saturated regions, borders and NaN carry no information about the noise.
    variance = variance[np.isfinite(variance) & (variance > 0)]
    return float(np.sqrt(np.quantile(variance, _BLOCK_QUANTILE))) if variance.size else 0.0


def _estimate_quantization_step(image: Pixels) -> float:
    """Return the minimum difference between values, which exceeds 1 if the data was scaled up."""
    sample = image[::3, ::3]
    differences = np.diff(np.unique(sample[np.isfinite(sample)]))
    return float(differences.min()) if differences.size else 0.0

"""Filters on batches of shape (crop, channel, row, column)."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from faintspot.train.neural.sampling import sample_log_uniform, sample_uniform

_DCT_SIZE = 8


def apply_box_filter(image: Tensor, size: int) -> Tensor:
    """Return the mean over the part of each `size` x `size` window that lies in the image."""
    return functional.avg_pool2d(image, size, 1, size // 2, count_include_pad=False)


def upsample_bilinear(image: Tensor, factor: int) -> Tensor:
    return functional.interpolate(image, scale_factor=float(factor), mode="bilinear")


def simulate_compression(image: Tensor, level_step: Tensor | float = 1 / 255) -> Tensor:
    """Quantise 8 x 8 DCT blocks at a random quality, and round to multiples of `level_step`."""
    count, channels, size = len(image), image.shape[1], image.shape[-1]
    frequency = torch.arange(float(_DCT_SIZE), device=image.device)
    basis = torch.cos(math.pi / _DCT_SIZE * frequency[:, None] * (frequency + 0.5))
    basis = basis / basis.norm(dim=1, keepdim=True)
    block_count = size // _DCT_SIZE
    shape = (count, channels * block_count, _DCT_SIZE, block_count, _DCT_SIZE)
    blocks = (image / level_step).reshape(shape).transpose(2, 3)
    slope = sample_uniform(blocks, 0, 0.5) * (frequency[:, None] + frequency)
    quantum = sample_log_uniform(blocks, 0.3, 8) * (1 + slope)
    blocks = basis.T @ ((basis @ blocks @ basis.T / quantum).round() * quantum) @ basis
    return blocks.transpose(2, 3).reshape_as(image).round() * level_step

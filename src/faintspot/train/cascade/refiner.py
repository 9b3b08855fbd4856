"""The cascade's second network, which reads patches at full resolution."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from faintspot.methods.cascade.patches import CELL, PATCH, PATCH_CELLS
from faintspot.train.cascade.scout import CONTEXT_WIDTH, MIN_NOISE
from faintspot.train.neural.blocks import (
    Conv,
    Decoder,
    Encoder,
    make_conv_relu,
    make_conv_stack,
    make_head,
)
from faintspot.train.neural.image_ops import apply_box_filter


def gather_patches(maps: Tensor, corners: Tensor, step: int = 1) -> Tensor:
    """Patches of (image, row, column, channel) maps that have `step` samples along a cell.

    A corner is an image's index and the row and column of a top-left cell. Past the frame, the
    edge repeats.
    """
    _, height, width, channels = maps.shape
    patch_size = PATCH_CELLS * step
    offsets = torch.arange(patch_size, device=maps.device)
    rows = (corners[:, 1:2] * step + offsets).clamp(0, height - 1) + corners[:, :1] * height
    columns = (corners[:, 2:] * step + offsets).clamp(0, width - 1)
    flat = (rows[:, :, None] * width + columns[:, None, :]).flatten()
    patches = maps.reshape(-1, channels).index_select(0, flat)
    return patches.reshape(-1, patch_size, patch_size, channels).permute(0, 3, 1, 2)


def gather_pixel_patches(image: Tensor, corners: Tensor) -> Tensor:
    return gather_patches(image[:, 0, :, :, None], corners, CELL)


def _normalize_patches(patches: Tensor) -> Tensor:
    """Four normalisations. One is relative to the peak, which sets where a mask ends."""
    level = patches - patches.mean((2, 3), keepdim=True)
    magnitude = level.abs()
    centre = slice(PATCH // 2 - 6, PATCH // 2 + 6)
    peak = level[:, :, centre, centre].amax((2, 3), keepdim=True)
    scale = magnitude.mean((2, 3), keepdim=True) + MIN_NOISE / 10
    fine = level - apply_box_filter(level, 3)
    compressed = [
        (level - peak) / (peak.abs() + scale),
        level / (2 * scale),
        fine / (3 * fine.abs().mean((2, 3), keepdim=True) + MIN_NOISE / 10),
    ]
    linear = level / (magnitude.amax((2, 3), keepdim=True) + MIN_NOISE / 10)
    return torch.cat([linear, functional.softsign(torch.cat(compressed, 1))], 1)


class _Trunk(nn.Module):
    """A U-Net with the scout's features added at its bottleneck; gives pixel and cell features."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.first = nn.Sequential(make_conv_relu(4, widths[0]), make_conv_stack(widths[0], 1))
        self.down = Encoder(widths, depths=(1, 0))
        self.context = Conv(CONTEXT_WIDTH, widths[-1], 1)
        self.bottom = make_conv_stack(widths[-1], 4)
        self.up = Decoder(widths, depths=(1, 1))

    def forward(self, channels: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        *levels, cells = self.down(self.first(channels))
        cells = self.bottom(cells + self.context(context))
        return self.up([*levels, cells]), cells


class Refiner(nn.Module):
    """From corners in images to a mask logit for each pixel and a target logit for each cell."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.trunk = _Trunk(widths)
        self.mask_head = make_head(widths[0], -3)
        self.cell_head = make_head(widths[-1], -3)

    def forward(self, image: Tensor, context: Tensor, corners: Tensor) -> tuple[Tensor, Tensor]:
        channels = _normalize_patches(gather_pixel_patches(image, corners)).contiguous(
            memory_format=torch.channels_last
        )
        pixels, cells = self.trunk(channels, gather_patches(context, corners))
        return self.mask_head(pixels), self.cell_head(cells)

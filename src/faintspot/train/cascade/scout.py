"""The cascade's first network, which reads the whole frame at a quarter of its resolution.

Its input scaling is part of the graph, so training and inference cannot differ in it.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from faintspot.methods.cascade.patches import BLOCK, CELL
from faintspot.train.neural.blocks import Conv, Decoder, Encoder, make_conv_relu, make_head
from faintspot.train.neural.image_ops import apply_box_filter, upsample_bilinear

CONTEXT_WIDTH = 32
MIN_NOISE = 1e-4
"""The minimum noise, as a fraction of the frame's range, so that a flat sky stays flat."""


def compute_detail(image: Tensor) -> tuple[Tensor, Tensor]:
    """Each cell's 16 pixels as channels, minus the local background; and each cell's mean."""
    pixels = functional.pixel_unshuffle(image, CELL)
    # Fewer bits would lose a faint target on a bright background.
    with torch.autocast(image.device.type, enabled=False):
        level = _average_channels(pixels)
        return pixels - _upsample_to_channels(apply_box_filter(level, 5)), level


def _upsample_to_channels(cells: Tensor) -> Tensor:
    """`upsample_bilinear` with each cell's pixels as channels, which ONNX Runtime does faster."""
    offsets = (torch.arange(CELL, device=cells.device) + 0.5) / CELL - 0.5
    weights = (1 - (offsets[:, None] - torch.arange(-1, 2, device=cells.device)).abs()).clamp(min=0)
    filters = _compute_kronecker(weights, weights).view(-1, 1, 3, 3)
    return functional.conv2d(functional.pad(cells, (1, 1, 1, 1), "replicate"), filters)


def _compute_wide_mean(cells: Tensor) -> Tensor:
    """The mean over some 290 px: wide enough to tell smooth regions from clutter."""
    return upsample_bilinear(
        apply_box_filter(functional.avg_pool2d(cells, BLOCK // CELL), 9), BLOCK // CELL
    )


def _compute_sharpness(pixels: Tensor) -> Tensor:
    """The magnitude of the second differences inside each cell, along its rows and its columns."""
    identity = torch.eye(CELL, device=pixels.device)
    laplacian = identity[:-2] - 2 * identity[1:-1] + identity[2:]
    filters = torch.cat(
        [_compute_kronecker(identity, laplacian), _compute_kronecker(laplacian, identity)]
    )[..., None, None]
    return _average_channels(functional.conv2d(pixels, filters / 2).abs())


def _average_channels(cells: Tensor) -> Tensor:
    """As a product, which ONNX Runtime does five times as fast as a mean along this axis."""
    weights = torch.full((1, CELL**2), 1 / CELL**2, device=cells.device)
    return (weights @ cells.flatten(2)).float().view(-1, 1, *cells.shape[2:])


def _compute_kronecker(vertical: Tensor, horizontal: Tensor) -> Tensor:
    """`torch.kron`, which the exporter lacks."""
    return (vertical[:, None, :, None] * horizontal[None, :, None, :]).flatten(0, 1).flatten(1)


def normalize_inputs(image: Tensor) -> Tensor:
    """Detail against the near and the wide clutter, and eight measures of each cell."""
    pixels, level = compute_detail(image)
    magnitude = pixels.abs()
    activity = _average_channels(magnitude)
    wide = _compute_wide_mean(activity) + MIN_NOISE
    near = (
        upsample_bilinear(apply_box_filter(functional.avg_pool2d(activity, 2), 5), 2) + 0.1 * wide
    )
    contrast = level - _compute_wide_mean(level)
    sharp = _compute_sharpness(pixels) + 0.02 * wide
    ratios = torch.cat(
        [near / wide, sharp / apply_box_filter(sharp, 7), 4 * sharp / near, 80 * near], 1
    )
    # The last three are against the frame's range: most false alarms are faint relative to it.
    coarse = [contrast / (2 * _compute_wide_mean(contrast.abs()) + 4 * wide), torch.log(ratios)]
    coarse += [8 * contrast, 20 * activity - 0.5, 3 * level - 1.5]
    fine = [pixels / (magnitude + scale) for scale in (4 * near, wide / 0.06)]
    return torch.cat([*fine, functional.softsign(torch.cat(coarse, 1))], 1)


class Scout(nn.Module):
    """From images to a target logit for each cell, and the features that the refiner reads."""

    def __init__(self, stem_width: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.trunk = nn.Sequential(
            # Centred on cell corners, so that a target across two cells is whole in one window.
            make_conv_relu(2 * CELL**2 + 8, stem_width, 2),
            Conv(stem_width, widths[0], 2, padded=False),
            nn.ReLU(inplace=True),
            Encoder(widths, depths=(2, 2, 2)),
            Decoder(widths, depths=(0, 1, 1)),
            make_conv_relu(widths[0], CONTEXT_WIDTH),
        )
        self.head = make_head(CONTEXT_WIDTH, -6)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        features = self.trunk(normalize_inputs(image).contiguous(memory_format=torch.channels_last))
        return self.head(features), features.permute(0, 2, 3, 1)

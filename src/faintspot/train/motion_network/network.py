"""The multi-frame network: registered frames in, a heat map of target centres out."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from faintspot.train.neural.blocks import Decoder, Encoder, make_conv_relu
from faintspot.train.neural.image_ops import apply_box_filter, upsample_bilinear

BACKGROUND_SIZE = 21
"""The size in pixels of the box filter that separates detail from background."""
CHANNEL_COUNT = 12


def compute_local_mean(values: Tensor) -> Tensor:
    """Return the mean over about 48 px."""
    return upsample_bilinear(apply_box_filter(functional.avg_pool2d(values, 16), 3), 16)


def make_inputs(details: Tensor, background: Tensor) -> Tensor:
    """Return the 12 input channels, from -1 to 1, for frames whose sizes are multiples of 32.

    `details` holds 8 frames, each minus its box mean over `BACKGROUND_SIZE`: the current one, six
    registered to it, and one that is not. Where a warp has no source pixel, it holds the current
    frame's value. `background` is the current frame's box mean. Both are scaled so that the
    current frame spans 0 to 1. Inference computes the same in one fused pass.
    """
    detail = details[:, :1]
    differences = detail - details[:, 1:]
    spatial_scale = compute_local_mean(detail.abs()) + 1e-4
    temporal_scale = compute_local_mean(differences[:, :2].abs().mean(1, True))
    temporal_scale = temporal_scale + 0.1 * spatial_scale
    channels = [
        _compress_range(detail, 4 * spatial_scale),
        _compress_range(detail, 0.1),
        _compress_range(detail, 8 * temporal_scale),
        _compress_range(differences, 4 * temporal_scale),
        (2 * background - 1).clamp(-1, 1),
        (temporal_scale - 0.5 * spatial_scale) / (temporal_scale + 0.5 * spatial_scale),
    ]
    return torch.cat(channels, 1)


def _compress_range(values: Tensor, scale: Tensor | float) -> Tensor:
    return values / (values.abs() + scale)


class MotionNetwork(nn.Module):
    """A U-Net that works at stride 4, and gives logits at stride 2."""

    def __init__(self, stem_width: int, widths: Sequence[int], head_width: int) -> None:
        super().__init__()
        self.trunk = nn.Sequential(
            make_conv_relu(CHANNEL_COUNT, stem_width, stride=2),
            make_conv_relu(stem_width, widths[0], stride=2),
            Encoder(widths, depths=(2, 2, 2)),
            Decoder(widths, depths=(0, 1, 1)),
            make_conv_relu(widths[0], head_width),
        )
        self.head = nn.Conv2d(head_width, 4, 1)
        assert self.head.bias is not None
        nn.init.constant_(self.head.bias, -5)

    def forward(self, inputs: Tensor) -> tuple[Tensor]:
        return (functional.pixel_shuffle(self.head(self.trunk(inputs)), 2),)

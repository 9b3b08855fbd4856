"""The paper's two network baselines, which label every pixel of the frame.

ACM: Dai, Wu, Zhou and Barnard, "Asymmetric Contextual Modulation for Infrared Small Target
Detection", WACV 2021. ALCNet: the same authors, "Attentional Local Contrast Networks for Infrared
Small Target Detection", IEEE TGRS 2021.
"""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from faintspot.train.neural.blocks import Conv, Residual, make_conv_relu, make_head
from faintspot.train.neural.image_ops import upsample_bilinear
from faintspot.train.neural.learner import (
    CropErrors,
    GraphSignature,
    Learner,
    compute_distillation_loss,
    compute_soft_iou,
)
from faintspot.train.single_frame.crops import Crops

_WIDTHS = (16, 32, 64)


def _make_stage(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    """Three residual blocks: one stage of ResNet-20."""
    rest = [Residual(outputs, outputs) for _ in range(2)]
    return nn.Sequential(Residual(inputs, outputs, stride), *rest)


def _make_gate(width: int, narrow: int) -> nn.Module:
    """A weight from 0 to 1 for each channel at each position."""
    return nn.Sequential(make_conv_relu(width, narrow, 1), Conv(narrow, width, 1), nn.Sigmoid())


class _Segmenter(nn.Module):
    """The backbone and head that both share. Subclasses fuse the three levels."""

    def __init__(self) -> None:
        super().__init__()
        first = nn.Sequential(make_conv_relu(1, _WIDTHS[0]), _make_stage(_WIDTHS[0], _WIDTHS[0]))
        self.stages = nn.ModuleList([first, *(_make_stage(*pair, 2) for pair in pairwise(_WIDTHS))])
        self.head = nn.Sequential(make_conv_relu(_WIDTHS[0], 4), make_head(4, -5))

    def fuse_levels(self, levels: list[Tensor]) -> Tensor:
        raise NotImplementedError

    def compute_logits(self, image: Tensor) -> Tensor:
        # Standardising here makes a training crop and a whole frame alike to the first layer.
        features = image - image.mean((2, 3), keepdim=True)
        features = features / (features.square().mean((2, 3), keepdim=True).sqrt() + 1e-6)
        levels = []
        for stage in self.stages:
            features = stage(features)
            levels.append(features)
        return self.head(self.fuse_levels(levels))

    def forward(self, image: Tensor) -> tuple[Tensor]:
        return (self.compute_logits(image).sigmoid(),)


class _Modulation(nn.Module):
    """Coarse features weight fine ones by channel; fine ones weight coarse ones by position."""

    def __init__(self, fine: int, coarse: int) -> None:
        super().__init__()
        self.narrow = make_conv_relu(coarse, fine, 1)
        self.top_down, self.bottom_up = _make_gate(fine, fine // 4), _make_gate(fine, fine // 4)
        self.after = nn.Sequential(make_conv_relu(fine, fine), _make_stage(fine, fine))

    def forward(self, fine: Tensor, coarse: Tensor) -> Tensor:
        coarse = upsample_bilinear(self.narrow(coarse), 2)
        by_channel = self.top_down(coarse.mean((2, 3), keepdim=True))
        return self.after(2 * fine * by_channel + 2 * coarse * self.bottom_up(fine))


class Acm(_Segmenter):
    """A U-Net whose skips are asymmetric contextual modulations."""

    def __init__(self) -> None:
        super().__init__()
        self.skips = nn.ModuleList(_Modulation(*pair) for pair in pairwise(_WIDTHS))

    def fuse_levels(self, levels: list[Tensor]) -> Tensor:
        return self.skips[0](levels[0], self.skips[1](levels[1], levels[2]))


def compute_local_contrast(features: Tensor, distance: int = 13) -> Tensor:
    """The minimum, over four directions, of the product of the differences to both sides."""
    rows, columns = features.shape[2:]
    padded = functional.pad(features, [distance] * 4)

    def subtract_neighbour(down: int, right: int) -> Tensor:
        top, left = (1 + down) * distance, (1 + right) * distance
        return features - padded[:, :, top : top + rows, left : left + columns]

    directions = ((0, 1), (1, 0), (1, 1), (1, -1))
    return torch.stack(
        [subtract_neighbour(*d) * subtract_neighbour(-d[0], -d[1]) for d in directions]
    ).amin(0)


class AlcNet(_Segmenter):
    """A pyramid of local contrasts, in which each finer level gates the coarser by position."""

    def __init__(self) -> None:
        super().__init__()
        self.narrow = nn.ModuleList(make_conv_relu(width, _WIDTHS[0], 1) for width in _WIDTHS)
        self.gates = nn.ModuleList(_make_gate(_WIDTHS[0], _WIDTHS[0]) for _ in _WIDTHS[1:])

    def fuse_levels(self, levels: list[Tensor]) -> Tensor:
        contrasts = [
            self.narrow[i](compute_local_contrast(level)) for i, level in enumerate(levels)
        ]
        fused = contrasts.pop()
        for gate, fine in zip(self.gates, reversed(contrasts), strict=True):
            fused = fine + gate(fine) * upsample_bilinear(fused, 2)
        return fused


class SegmenterLearner(Learner):
    """Soft IoU, as the authors train, with cross-entropy to give empty crops a gradient."""

    def __init__(self, architecture: Callable[[], _Segmenter]) -> None:
        super().__init__()
        self.network = architecture()
        self.signatures = {"network": GraphSignature({"image": (2, 3)}, ("probability",))}

    def compute_loss(self, batch: Crops) -> tuple[Tensor, CropErrors]:
        logits = self.network.compute_logits(batch.image).float()
        weight = torch.maximum(batch.known, batch.target)
        entropy = functional.binary_cross_entropy_with_logits(logits, batch.target, weight)
        for teacher in self.teachers:
            entropy += (
                compute_distillation_loss(
                    logits, teacher.network.compute_logits(batch.image), 1 - weight
                )
                / weight.numel()
            )
        probability = logits.sigmoid() * weight
        background = 1 - functional.max_pool2d(batch.target, 7, 1, 3)
        loss = 20 * entropy + 1 - compute_soft_iou(probability, batch.target, (0, 1, 2, 3))
        return loss, CropErrors.measure(probability, batch.target, background)

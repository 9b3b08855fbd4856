"""Transforms that make crops look as another camera or recorder would show them."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from faintspot.train.neural.image_ops import apply_box_filter, simulate_compression
from faintspot.train.neural.sampling import sample_bernoulli, sample_log_uniform, sample_uniform
from faintspot.train.single_frame.corpus import FrameCorpus
from faintspot.train.single_frame.crops import Crops, cut_crops


def warp_crops(crops: Crops) -> Crops:
    """Rotate and zoom about the centre. The masks' edges become fractional."""
    reference = crops.image[:, 0, 0, 0]
    angle = sample_uniform(reference, -math.pi, math.pi) * sample_bernoulli(reference, 0.6)
    zoom, aspect = (
        sample_log_uniform(reference, 0.7, 1.4),
        sample_log_uniform(reference, 0.87, 1.15),
    )
    line = torch.linspace(-1, 1, crops.image.shape[-1], device=reference.device)
    x_axis = torch.stack([angle.cos(), angle.sin()], 1) * (zoom * aspect)[:, None]
    y_axis = torch.stack([-angle.sin(), angle.cos()], 1) * (zoom / aspect)[:, None]
    grid = line[:, None] * x_axis[:, None, None] + line[:, None, None] * y_axis[:, None, None]
    return _resample_crops(crops, grid)


def blend_crops(crops: Crops, corpus: FrameCorpus) -> Crops:
    """Mix in up to 40% of a random other crop, so that backgrounds cannot be memorised.

    The other crop's targets are too faint to be required, and become unknown.
    """
    count, size, tiles = len(crops.image), crops.image.shape[-1], corpus.sampler.tiles
    positions = tiles.positions[tiles.sample_indices(count, min_error=1)]
    other = cut_crops(corpus, positions, torch.zeros_like(positions[:, 1:]), size)
    # The added detail is at most 0.7 times the crop's own, so that its targets stay visible.
    own, added = (
        (x - apply_box_filter(x, 5)).std((2, 3), keepdim=True) for x in (crops.image, other.image)
    )
    ratio = (own / (added + 1e-4)).clamp(max=1) * sample_uniform(own, 0.2, 0.7)
    image = torch.lerp(crops.image, other.image, ratio / (1 + ratio))
    is_clear = 1 - functional.max_pool2d(other.target, 5, 1, 2)
    return Crops(image, crops.target, crops.known * other.known * is_clear)


def upscale_crops(crops: Crops) -> Crops:
    """Enlarge by 1.2 to 3, about a target if there is one, and round as an 8-bit recorder does."""
    count, size = len(crops.image), crops.image.shape[-1]
    index = (crops.target.round() + 0.5 * torch.rand_like(crops.target)).flatten(1).argmax(1)
    anchor = torch.stack([index % size, index // size], 1) * (2 / (size - 1)) - 1
    scale = 1 / sample_log_uniform(anchor, 1.2, 3)
    centre = anchor + (2 * torch.rand_like(anchor) - 1) * scale * 0.7
    centre = torch.clamp(centre, scale - 1, 1 - scale)
    line = torch.linspace(-1, 1, size, device=anchor.device)
    grid = torch.stack(torch.meshgrid(line, line, indexing="xy"), -1)
    crops = _resample_crops(crops, grid * scale.view(count, 1, 1, 1) + centre.view(count, 1, 1, 2))
    return crops._replace(image=(crops.image * 255).round() / 255)


def change_tone(crops: Crops) -> Crops:
    """Apply a random gamma, blur or sharpening, pixel noise and column noise."""
    image = (crops.image.clamp(min=0) + 0.02) ** sample_log_uniform(crops.image, 0.65, 1.5)
    sharpening = sample_uniform(image, -0.8, 1.2) * sample_bernoulli(image, 0.5)
    image = image + sharpening * (image - apply_box_filter(image, 3))
    column_noise = torch.randn_like(image[:, :, :1]) * sample_uniform(image, 0, 0.5)
    sigma = sample_log_uniform(image, 0.001, 0.012) * sample_bernoulli(image, 0.5)
    return crops._replace(image=image + (torch.randn_like(image) + column_noise) * sigma)


def compress_crops(crops: Crops) -> Crops:
    return crops._replace(image=simulate_compression(crops.image))


def reduce_range(crops: Crops) -> Crops:
    """As in a raw frame, where one hot object takes most of the range and noise is never zero."""
    image = crops.image
    image = image + torch.randn_like(image) * sample_log_uniform(image, 0.002, 0.007)
    return crops._replace(image=scale_intensity(image, sample_log_uniform(image, 0.01, 1)))


def scale_intensity(image: Tensor, gain: Tensor) -> Tensor:
    """Multiply by `gain`, and for half of the crops add a random part of the freed range."""
    return image * gain + (1 - gain) * sample_uniform(image) * sample_bernoulli(image, 0.5)


def _resample_crops(crops: Crops, grid: Tensor) -> Crops:
    arrays = zip(crops, ("bicubic", "bilinear", "nearest"), strict=True)
    return Crops(*(functional.grid_sample(a, grid, mode, "reflection", True) for a, mode in arrays))

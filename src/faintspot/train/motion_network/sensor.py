"""Simulated noise, interpolation blur, hot pixels and burnt-in text, for stacks of frames."""

import torch
from torch import Tensor

from faintspot.train.motion_network.corpus import OVERLAY_SIZE, ClipCorpus
from faintspot.train.motion_network.recipe import CROP_SIZE
from faintspot.train.motion_network.stacks import Stacks
from faintspot.train.neural.sampling import sample_bernoulli, sample_log_uniform, sample_uniform


def apply_wide_box_filter(image: Tensor, size: int) -> Tensor:
    """Filter square crops by two matrix products, which is far faster than pooling."""
    line = torch.arange(image.shape[-1], device=image.device)
    band = ((line[:, None] - line).abs() <= size // 2).float()
    band = band / band.sum(1, keepdim=True)
    return band @ image @ band.T


def sample_noise(stacks: Stacks) -> Tensor:
    """Return noise of about unit variance: white or correlated, with column and fixed patterns."""
    image = stacks.image
    noise = torch.randn_like(image) + torch.randn_like(image[:, :, :1]) * sample_uniform(
        image, 0, 0.3
    )
    correlation = sample_uniform(image) ** 2 * sample_bernoulli(image, 0.5)
    noise = torch.lerp(noise, 3 * apply_wide_box_filter(noise, 3), correlation)
    pattern = torch.randn_like(noise[:, :1]) + torch.randn_like(noise[:, :1, :1])
    noise = noise + pattern * sample_uniform(image) * sample_bernoulli(image, 0.3)
    return torch.where(stacks.times == 0, noise[:, :1], noise)


def add_interpolation_blur(image: Tensor, stacks: Stacks) -> Tensor:
    """Blur the frames of a simulated pan as a bilinear warp by a fraction of a pixel does."""
    line = torch.arange(CROP_SIZE, device=image.device)
    neighbours = ((line[:, None] - line).abs() == 1).float()
    laplacian = neighbours - torch.diag(neighbours.sum(1))
    fractions = torch.rand(2, *stacks.times.shape, device=image.device)
    x_weight, y_weight = fractions * (1 - fractions) / 2 * stacks.is_panned
    image = torch.addcmul(image, x_weight, image @ laplacian)
    return torch.addcmul(image, y_weight, laplacian @ image)


def add_hot_pixel(image: Tensor, stacks: Stacks) -> Tensor:
    """Add to some crops a hot or dead pixel that is fixed to the sensor. Half of them blink."""
    row, column = torch.randint(CROP_SIZE, (2, len(image)), device=image.device)
    crop_index = torch.arange(len(image), device=image.device)
    spike = sample_log_uniform(image, 0.03, 0.7) * sample_bernoulli(image, 0.25)
    spike = spike * torch.where(sample_bernoulli(image, 0.3), -1, 1)
    spike = spike * (sample_bernoulli(image, 0.5) | (torch.rand_like(stacks.times) < 0.4))
    spike = torch.where(stacks.times == 0, spike[:, :1], spike)
    for coordinate in stacks.sensor:
        centre = coordinate[crop_index, 0, row, column].round().view(-1, 1, 1, 1)
        spike = spike * (1 - (coordinate - centre).abs()).clamp(min=0)
    return image + spike


def sample_overlays(stacks: Stacks, corpus: ClipCorpus, probability: float) -> Tensor:
    """Return the opacity of text that is fixed to the sensor, and so moves in registered frames."""
    reference = stacks.image[:, :1, :1, :1]
    index = torch.randint(len(corpus.overlays), reference.shape, device=reference.device)
    for coordinate in reversed(stacks.sensor):
        shifted = coordinate + sample_uniform(reference, 0, OVERLAY_SIZE).round()
        index = index * OVERLAY_SIZE + shifted.round().long() % OVERLAY_SIZE
    return corpus.overlays.take(index) * sample_bernoulli(reference, probability)

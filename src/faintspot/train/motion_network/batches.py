"""Assembling one training batch for the multi-frame network."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from faintspot.train.motion_network import sensor
from faintspot.train.motion_network.corpus import HEATMAP_PEAK, IGNORED, ClipCorpus
from faintspot.train.motion_network.movers import MoverScene, render_movers
from faintspot.train.motion_network.network import BACKGROUND_SIZE, compute_local_mean, make_inputs
from faintspot.train.motion_network.recipe import FRAME_COUNT, StackAugmentationConfig
from faintspot.train.motion_network.stacks import Stacks, cut_stacks
from faintspot.train.neural.image_ops import apply_box_filter, simulate_compression
from faintspot.train.neural.sampling import (
    CropOrigins,
    sample_bernoulli,
    sample_log_uniform,
    sample_uniform,
)

_MIN_VIDEO_PEAK = 0.012
"""Compressed video repeats its noise, so the change between frames understates what is visible."""


class StackBatch(NamedTuple):
    inputs: Tensor
    heatmap: Tensor
    """At half the resolution of `inputs`."""
    known: Tensor


def make_batch(
    corpus: ClipCorpus, config: StackAugmentationConfig
) -> tuple[StackBatch, CropOrigins]:
    positions, origins = corpus.sampler.sample_positions(config.crop_count, config.on_target)
    stacks = cut_stacks(corpus, positions, origins.is_on_target)
    image, known = stacks.image, stacks.heatmap != IGNORED
    # A plain sky is a background crop with nearly all of its detail removed.
    is_sky = sample_bernoulli(image, config.plain_skies) & ~origins.is_on_target.view(-1, 1, 1, 1)
    sky = compute_local_mean(image[:, :1]) * sample_uniform(image, 0, 0.5) + 0.2
    heatmap, known = stacks.heatmap / HEATMAP_PEAK * (known & ~is_sky), known | is_sky
    is_noisy = sample_bernoulli(image, 0.25) | (stacks.is_still & sample_bernoulli(image, 0.88))
    sigma = sample_log_uniform(image, 0.001, 0.02) * is_noisy
    sigma = torch.where(
        origins.is_on_target.view_as(sigma), sigma / 2, sigma
    )  # Keeps them visible.
    sigma = torch.where(
        is_sky, sample_log_uniform(image, 0.001, 0.1) * sample_bernoulli(image, 0.9), sigma
    )
    image = torch.where(is_sky, sky, image) + sigma * sensor.sample_noise(stacks)
    is_quantized = sample_bernoulli(image, 0.35)
    min_peak = torch.where(
        (sigma == 0) | ~(stacks.is_still | is_sky) | is_quantized, _MIN_VIDEO_PEAK, 0
    )
    _inject_movers(image, heatmap, _describe_scene(image, stacks, min_peak), config)
    image = sensor.add_interpolation_blur(image, stacks)
    image = sensor.add_hot_pixel(image, stacks)
    opacity = sensor.sample_overlays(stacks, corpus, config.overlays)
    image = torch.lerp(image, sample_uniform(image, 0.8, 1), opacity)
    is_covered = (functional.max_pool2d(opacity[:, :1], 7, 1, 3) > 0.1) & (heatmap > 0.01)
    known = (known | (heatmap > 0.05)) & ~is_covered
    image = _apply_recorder(image, stacks, is_quantized, config)
    gain = torch.where(
        sample_bernoulli(image, 0.15) & (sigma > 0), sample_log_uniform(image, 0.03, 1), 1
    )
    gain = gain * torch.where(
        is_sky, sample_log_uniform(image, 0.7, 2.5), sample_log_uniform(image, 0.7, 1.3)
    )
    image = image * gain + (1 - gain) * sample_uniform(image, 0, 0.5)
    return _assemble_batch(image, heatmap * known, known, stacks), origins


def _describe_scene(image: Tensor, stacks: Stacks, min_peak: Tensor) -> MoverScene:
    details = image[:, :3] - sensor.apply_wide_box_filter(image[:, :3], BACKGROUND_SIZE)
    change = (details[:, :1] - details[:, 1:]).abs().amax(1, True)
    scales = functional.avg_pool2d(torch.cat([change, details[:, :1].abs()], 1), 4)
    temporal, spatial = functional.interpolate(apply_box_filter(scales, 5), scale_factor=4.0).split(
        1, 1
    )
    # In sensor noise alone, this is a peak of 2.6 sigma for a target of sigma 0.8 px.
    temporal_floor = torch.where(min_peak > 0, 2.3, 1.65) * temporal + min_peak + 0.001
    return MoverScene(stacks.times, *stacks.unwarped_shift, temporal_floor, 4 * spatial)  # type: ignore[call-arg]


def _inject_movers(
    image: Tensor, heatmap: Tensor, scene: MoverScene, config: StackAugmentationConfig
) -> None:
    """An eighth of the crops get a flock, a quarter large movers, and the rest small ones."""
    flock_end, large_end = len(image) // 8, len(image) * 3 // 8
    for crops, mover_count, max_sigma in (
        (slice(0, flock_end), 96, 2.2),
        (slice(flock_end, large_end), 2, 6.0),
        (slice(large_end, None), 4, 2.0),
    ):
        part = MoverScene(*(array[crops] for array in scene))
        intensity, gaussians = render_movers(part, mover_count, max_sigma, config)
        image[crops] += intensity
        heatmap[crops] = torch.maximum(heatmap[crops], gaussians)


def _apply_recorder(
    image: Tensor, stacks: Stacks, is_quantized: Tensor, config: StackAugmentationConfig
) -> Tensor:
    """Invert, round to 8 bits or compress some crops, and let the automatic gain flicker."""
    image = torch.where(sample_bernoulli(image, config.inverted), 1 - image, image)
    compressed = torch.where(is_quantized[::4], simulate_compression(image[::4]), image[::4])
    image = torch.where(is_quantized, (image * 255).round() / 255, image)
    image[::4] = compressed
    flicker = torch.randn_like(stacks.times) * sample_log_uniform(image, 0.0005, 0.04)
    return image * (1 + flicker * (stacks.times != 0))


def _assemble_batch(image: Tensor, heatmap: Tensor, known: Tensor, stacks: Stacks) -> StackBatch:
    background = sensor.apply_wide_box_filter(image, BACKGROUND_SIZE)
    details = image - background
    details = torch.where(stacks.is_valid, details, details[:, :1])
    planes = torch.cat([details, background[:, :1], heatmap, known.float()], 1)
    planes = torch.where(sample_bernoulli(planes, 0.5), planes.flip(3), planes)
    planes = torch.where(sample_bernoulli(planes, 0.35), planes.flip(2), planes)
    planes = torch.where(sample_bernoulli(planes, 0.35), planes.mT, planes)
    details, background, heatmap, known = planes.split([FRAME_COUNT, 1, 1, 1], 1)
    labels = functional.max_pool2d(heatmap, 2), functional.avg_pool2d(known, 2).floor()
    return StackBatch(make_inputs(details, background), *labels)

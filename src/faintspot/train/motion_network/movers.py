"""Injecting moving targets, alone and in flocks, into stacks of frames."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from faintspot.train.motion_network.recipe import (
    CROP_SIZE,
    FRAME_COUNT,
    HEATMAP_MIN_SIGMA,
    StackAugmentationConfig,
)
from faintspot.train.neural.sampling import sample_bernoulli, sample_log_uniform, sample_uniform

_MAX_SINGLES = 4
"""More movers than this in one crop form a flock, whose members are similar."""


class MoverScene(NamedTuple):
    """What injection needs to know of each crop."""

    times: Tensor
    shift_x: Tensor
    shift_y: Tensor
    temporal_floor: Tensor
    """A map of the least peak that stands out of the change between frames."""
    spatial_floor: Tensor
    """The same for the clutter of one frame."""


class _Movers(NamedTuple):
    """Arrays of shape (crop, 1, mover, 1, 1)."""

    centres: list[Tensor]
    heading: Tensor
    speed: Tensor
    sigma: Tensor
    peak: Tensor
    """Negative for a dark mover, and 0 for an absent one."""


def render_movers(
    scene: MoverScene, mover_count: int, max_sigma: float, config: StackAugmentationConfig
) -> tuple[Tensor, Tensor]:
    """Return the movers' intensity in each frame, and their heat map in the current one."""
    times = scene.times[..., None]
    count, device = len(times), times.device
    movers = _sample_movers(scene, mover_count, max_sigma, config)
    turn = torch.randn_like(movers.speed) * sample_log_uniform(times, 0.002, 0.1)
    radius = math.ceil(3 * max_sigma) + 2
    line = torch.arange(-radius, radius + 1, device=device)
    pixels, distances = [], []
    for centre, shift, project, offsets in zip(
        movers.centres, scene[1:3], (torch.cos, torch.sin), (line, line[:, None]), strict=True
    ):
        travel = movers.speed * times * project(movers.heading + turn * times)
        jitter = torch.randn_like(travel) * sample_uniform(times, 0, 0.4) * (times != 0)
        position = centre + travel + jitter + shift[..., None]
        pixels.append(position.round() + offsets)
        distances.append(pixels[-1] - position)
    (columns, rows), (dx, dy) = pixels, distances
    is_drawn = (columns >= 0) & (columns < CROP_SIZE) & (rows >= 0) & (rows < CROP_SIZE)
    is_drawn = is_drawn & (movers.peak != 0)
    plane = torch.arange(count * FRAME_COUNT, device=device).view(count, FRAME_COUNT, 1, 1, 1)
    index = (plane * CROP_SIZE + rows.long() % CROP_SIZE) * CROP_SIZE + columns.long() % CROP_SIZE
    intensity = _render_profiles(movers, dx, dy, times, max_sigma) * movers.peak * is_drawn
    image = torch.zeros(count, FRAME_COUNT, CROP_SIZE, CROP_SIZE, device=device)
    image.view(-1).index_add_(0, index.flatten(), intensity.flatten())
    variance = movers.sigma.clamp(min=HEATMAP_MIN_SIGMA) ** 2
    gaussians = torch.exp(-(dx[:, :1] ** 2 + dy[:, :1] ** 2) / (2 * variance)) * is_drawn[:, :1]
    heatmap = torch.zeros_like(image)
    heatmap.view(-1).scatter_reduce_(0, index[:, :1].flatten(), gaussians.flatten(), "amax")
    return image, heatmap[:, :1]


def _sample_movers(
    scene: MoverScene, mover_count: int, max_sigma: float, config: StackAugmentationConfig
) -> _Movers:
    count, device, is_flock = len(scene.times), scene.times.device, mover_count > _MAX_SINGLES
    like = torch.empty(count, 1, mover_count, 1, 1, device=device)

    def sample_similar(low: float, high: float, log_std: float) -> Tensor:
        """Log-uniform values, which a flock shares to within `log_std`."""
        if is_flock:
            return sample_log_uniform(like, low, high) * torch.exp(log_std * torch.randn_like(like))
        return torch.empty_like(like).uniform_(math.log(low), math.log(high)).exp()

    heading_std = sample_log_uniform(like, 0.03, 3) if is_flock else 3
    heading = sample_uniform(like, 0, 2 * math.pi) + torch.randn_like(like) * heading_std
    speed, sigma = (
        sample_similar(0.2, config.max_speed, 0.15),
        sample_similar(0.42, max_sigma, 0.15),
    )
    speed = torch.where(sample_bernoulli(like, 0.3), sample_similar(0.7, 6, 0.15), speed)
    centres = [torch.rand_like(like) * CROP_SIZE for _ in "xy"]
    if is_flock:
        std = sample_log_uniform(like, 12, 70)
        centres = [sample_uniform(like, 30, 98) + torch.randn_like(like) * std for _ in "xy"]
    column, row = (c.clamp(0, CROP_SIZE - 1).long().view(count, mover_count) for c in centres)
    crop_index = torch.arange(count, device=device)[:, None]
    temporal, spatial = (floor[crop_index, 0, row, column].view_as(like) for floor in scene[3:])
    # A slow or wide mover barely changes between frames, so it must stand out of the clutter.
    min_peak = temporal / (sigma / 0.8).clamp(0.7, 1.8) + spatial * (sigma / speed - 0.4).clamp(
        0.06, 1.5
    )
    gain = sample_similar(1, 30, 0.3).clamp(min=1) ** torch.where(
        sample_bernoulli(like, 0.35), 0.3, 1
    )
    peak = (min_peak * gain).clamp(max=0.9)
    occupancy = sample_log_uniform(like, 0.08, 1) if is_flock else sample_uniform(like, -0.1, 0.6)
    is_present = (torch.rand_like(like) < occupancy) & (peak >= min_peak)
    sign = torch.where(sample_bernoulli(like, config.dark_movers), -1, 1)
    return _Movers(centres, heading, speed, sigma, peak * sign * is_present)


def _render_profiles(
    movers: _Movers, dx: Tensor, dy: Tensor, times: Tensor, max_sigma: float
) -> Tensor:
    """Elongated, bent, haloed, saturated or square blobs, which flutter as beating wings do."""
    sigma = movers.sigma
    flutter = torch.randn(2, *dx.shape[:3], 1, 1, device=dx.device)
    flutter = flutter * sample_uniform(sigma, 0, 0.3) * (times != 0)
    angle = movers.heading + torch.randn_like(sigma) * sample_bernoulli(sigma, 0.6)
    motion_blur = movers.speed / sigma * sample_uniform(sigma, -0.05, 0.08)
    elongation = torch.maximum(torch.exp(0.88 * torch.rand_like(sigma)), motion_blur)
    elongation = (elongation * flutter[0].exp()).clamp(min=1).minimum(1.2 * max_sigma / sigma)
    u, v = dx * angle.cos() + dy * angle.sin(), dy * angle.cos() - dx * angle.sin()
    v = v + (u.abs() - sigma) * sample_uniform(sigma, -0.8, 0.8) * sample_bernoulli(sigma, 0.4)
    distance = (((u / elongation) ** 2 + v**2) / sigma**2).clamp(max=100)
    # A wide, slow blob with a soft edge is a cloud, so such movers get a sharp one.
    is_sharp = ((sigma > 2.2) & (movers.speed < 1.5)) | sample_bernoulli(sigma, 0.15)
    distance = torch.where(is_sharp, (distance / 2).pow(3).clamp(max=50) * 2, distance)
    halo = sample_uniform(sigma, 0, 0.25) * sample_bernoulli(sigma, 0.3)
    profile = (torch.exp(-distance / 2) - halo * torch.exp(-distance / 8)) / (1 - halo)
    saturation = sample_log_uniform(sigma, 0.5, 2.2).clamp(min=1)
    block = (1.3 * sigma + 0.5 - torch.maximum(dx.abs(), dy.abs())).clamp(0, 1)
    profile = torch.where(sample_bernoulli(sigma, 0.06), block, (profile * saturation).clamp(max=1))
    return profile * (0.6 * flutter[1]).exp()

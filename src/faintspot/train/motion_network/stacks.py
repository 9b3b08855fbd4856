"""Cutting registered stacks of frames. A still is repeated under a simulated pan."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from faintspot.train.motion_network.corpus import TILE_FRAME_INTERVAL, ClipCorpus
from faintspot.train.motion_network.recipe import CROP_SIZE, FRAME_COUNT
from faintspot.train.neural.sampling import sample_bernoulli, sample_log_uniform, sample_uniform
from faintspot.train.single_frame.corpus import decode_pixels

_MAX_SHIFT = 56
_CENTRE = slice(CROP_SIZE // 2, CROP_SIZE // 2 + 1)


class Stacks(NamedTuple):
    """Arrays that broadcast to (crop, frame, row, column)."""

    image: Tensor
    heatmap: Tensor
    """The stored heat map of the current frame."""
    is_valid: Tensor
    """False where the warp has no source pixel."""
    times: Tensor
    """In frames from the current one."""
    is_still: Tensor
    is_panned: Tensor
    """True for the registered frames of a still under a simulated pan."""
    sensor: list[Tensor]
    """The x and the y of each pixel on the sensor."""
    unwarped_shift: list[Tensor]
    """The x and the y by which the scene is displaced in the unwarped frame; 0 in the others."""


def cut_stacks(corpus: ClipCorpus, positions: Tensor, is_on_target: Tensor) -> Stacks:
    count, device = len(positions), positions.device
    first, last = corpus.frames[positions[:, 0], 3:].unbind(1)
    radius = TILE_FRAME_INTERVAL // 2
    jitter = torch.randint_like(first, -radius, radius + 1) * ~is_on_target
    current = torch.clamp(positions[:, 0] + jitter, first, last)
    offset, height, width = corpus.frames[current, :3].T.reshape(3, count, 1, 1, 1)
    is_still = (first == last).view(count, 1, 1, 1)
    indices, times = _sample_frames(corpus, current, first, last)
    scale = torch.where(sample_bernoulli(width, 0.3), sample_log_uniform(width, 0.4, 1.5), 1)
    grid = _make_grid(positions, (width, height), scale)
    matrices = (corpus.poses[indices] @ corpus.inverse_poses[current][:, None]).float()
    has_pan = is_still & sample_bernoulli(width, 0.6)
    pan = (
        torch.randn(2, count, 1, 1, 1, device=device) * sample_log_uniform(width, 0.05, 4) * has_pan
    )
    # Registration error: a random walk, and a smooth field that grows with time, like parallax.
    error = sample_log_uniform(width, 0.01, 0.3) * (sample_bernoulli(width, 0.25) | has_pan)
    field = torch.randn(count, 2, 3, 3, device=device)
    field = functional.interpolate(field, CROP_SIZE, mode="bilinear") * error / 3
    # Clouds drift against the ground, which the registration follows.
    drift = torch.randn(count, 2, 1, 1, device=device) * sample_log_uniform(width, 0.03, 0.5)
    field = field + drift * (is_still & sample_bernoulli(width, 0.25))
    is_registered = (torch.arange(FRAME_COUNT, device=device) < FRAME_COUNT - 1).view(1, -1, 1, 1)
    is_valid, source, sensor, unwarped_shift = torch.ones_like(is_still), [], [], []
    for axis, (coordinate, length) in enumerate(zip(grid, (width, height), strict=True)):
        a, b, c = matrices[:, :, axis, :, None, None].unbind(2)
        registered = (a * grid[0] + c) + b * grid[1]
        travel = pan[axis] * times
        walk = torch.randn_like(times) * times.abs().sqrt() * 0.6 * error
        exact = torch.where(is_registered, registered + walk, coordinate - travel)
        exact = torch.addcmul(exact, field[:, axis, None], times)
        source.append(exact.clamp(min=0).minimum(length - 1.001))
        is_valid = is_valid & (((exact - source[-1]).abs() < 1) | ~is_registered)
        sensor.append(torch.where(is_registered, registered + travel, coordinate))
        shift = (registered[:, -1:] - coordinate)[..., _CENTRE, _CENTRE] + travel[:, -1:]
        unwarped_shift.append(shift / scale * ~is_registered)
    offsets = corpus.frames[indices, 0].view(count, FRAME_COUNT, 1, 1)
    image = decode_pixels(_sample_bilinear(corpus.pixels, offsets, width, *source))
    columns, rows = (coordinate[:, :1].round().long() for coordinate in source)
    heatmap = corpus.heatmaps[offset + rows * width + columns]
    is_panned = has_pan & is_registered & (times != 0)
    return Stacks(image, heatmap, is_valid, times, is_still, is_panned, sensor, unwarped_shift)


def _sample_frames(
    corpus: ClipCorpus, current: Tensor, first: Tensor, last: Tensor
) -> tuple[Tensor, Tensor]:
    """Return each stack's frame indices and times. Time may be reversed, or twice as fast."""
    offsets = corpus.frame_offsets.expand(len(current), -1)
    current, first, last = current[:, None], first[:, None], last[:, None]
    # The first and the last frames of a recording have neighbours on one side only.
    cutoff = torch.randint_like(current, 12)
    for sign in (-1, 1):  # As at inference: the farthest frame, or if too near the mirrored one.
        is_missing = sample_bernoulli(offsets, 0.08) & (sign * offsets > cutoff)
        offsets = torch.where(is_missing, torch.where(cutoff < 2, -offsets, sign * cutoff), offsets)
    step = (1 - 2 * sample_bernoulli(offsets, 0.5)) * (1 + sample_bernoulli(offsets, 0.2))
    indices = torch.clamp(current + offsets * step, first, last)
    times = torch.where(first == last, offsets, (indices - current) / step)
    return indices, times[..., None, None]


def _make_grid(positions: Tensor, size: tuple[Tensor, Tensor], scale: Tensor) -> list[Tensor]:
    """Return the x (as a row) and the y (as a column) of each crop in its current frame."""
    line = torch.arange(CROP_SIZE, device=scale.device) - CROP_SIZE // 2
    grid = []
    for column, length, axis in ((2, size[0], line), (1, size[1], line[:, None])):
        shift = sample_uniform(scale, -_MAX_SHIFT, _MAX_SHIFT) * scale.clamp(max=1)
        margin = torch.minimum(CROP_SIZE / 2 * scale, length / 2)
        centre = torch.clamp(positions[:, column].view_as(scale) + shift, margin, length - margin)
        grid.append(centre.round() + axis * scale)
    return grid


def _sample_bilinear(pixels: Tensor, offset: Tensor, width: Tensor, x: Tensor, y: Tensor) -> Tensor:
    left, top = x.floor(), y.floor()
    index, x_fraction = offset + (top * width + left).long(), x - left
    upper, lower = (
        torch.lerp(pixels.take(row).float(), pixels[1:].take(row).float(), x_fraction)
        for row in (index, index + width)
    )
    return torch.lerp(upper, lower, y - top)

"""Random sampling for batches. All of it stays on the device, so a CUDA graph can replay it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

_ERROR_UPDATE_RATE = 0.7


def sample_uniform(reference: Tensor, low: float = 0, high: float = 1) -> Tensor:
    """Return one value per item along the first axis of `reference`, shaped to broadcast."""
    shape = (len(reference),) + (1,) * (reference.ndim - 1)
    return torch.empty(shape, device=reference.device).uniform_(low, high)


def sample_log_uniform(reference: Tensor, low: float, high: float) -> Tensor:
    return sample_uniform(reference, math.log(low), math.log(high)).exp()


def sample_bernoulli(reference: Tensor, probability: float) -> Tensor:
    """Return one boolean per item of `reference`, True with `probability`."""
    return sample_uniform(reference) < probability


@dataclass(frozen=True)
class CropCentres:
    """Positions to cut crops at. Those where the network errs are drawn more often."""

    positions: Tensor
    """The frame index, row and column of each."""
    weights: Tensor
    errors: Tensor
    """The network's recent error at each, from 0 to 1."""

    @classmethod
    def create(cls, positions: Sequence[tuple[int, ...]], weights: np.ndarray, device: str) -> Self:
        tensors = (torch.tensor(np.array(array), device=device) for array in (positions, weights))
        return cls(*tensors, errors=torch.full((len(positions),), 0.5, device=device))  # type: ignore[misc]

    def sample_indices(self, count: int, min_error: float) -> Tensor:
        """Draw with replacement, in proportion to weight times (error + `min_error`)."""
        cumulative = (self.weights * (self.errors + min_error)).cumsum(0)
        draws = torch.rand(count, device=cumulative.device, dtype=cumulative.dtype)
        return torch.searchsorted(cumulative, draws * cumulative[-1])

    def update_errors(self, indices: Tensor, is_used: Tensor, errors: Tensor) -> None:
        change = (errors[: len(indices)] - self.errors[indices]) * is_used
        self.errors.index_add_(0, indices, _ERROR_UPDATE_RATE * change).clamp_(0, 1)


class CropOrigins(NamedTuple):
    """For each real crop of a batch: a target, a background tile, and which of them it shows."""

    target_indices: Tensor
    tile_indices: Tensor
    is_on_target: Tensor


@dataclass(frozen=True)
class HardExampleSampler:
    """Draws crop centres on targets and on background, and mines the hard ones of both."""

    targets: CropCentres
    tiles: CropCentres

    def sample_positions(self, count: int, target_fraction: float) -> tuple[Tensor, CropOrigins]:
        # Nearly all background is easy, so hard tiles need more emphasis than hard targets.
        targets = self.targets.sample_indices(count, min_error=0.35)
        tiles = self.tiles.sample_indices(count, min_error=0.03)
        is_on_target = sample_bernoulli(targets, target_fraction)
        positions = torch.where(
            is_on_target[:, None], self.targets.positions[targets], self.tiles.positions[tiles]
        )
        return positions, CropOrigins(targets, tiles, is_on_target)

    def update_errors(self, origins: CropOrigins, misses: Tensor, false_alarms: Tensor) -> None:
        self.targets.update_errors(origins.target_indices, origins.is_on_target, misses)
        self.tiles.update_errors(origins.tile_indices, ~origins.is_on_target, false_alarms)

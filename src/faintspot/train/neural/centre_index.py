"""Collecting crop centres source by source, and weighting the sources against each other."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from faintspot.train.neural.sampling import CropCentres, HardExampleSampler
from faintspot.train.recipe import SourceSettings

TILE_SIZE = 96
_TARGET_FREE_EMPHASIS = 2.5
"""Target-free sources are drawn more, because labelled ones also hold unlabelled targets."""


@dataclass
class SourceCentres:
    """The crop centres of one source, as (frame index, row, column), with their weights."""

    settings: SourceSettings
    targets: list[tuple[int, ...]] = field(default_factory=list)
    target_weights: list[float] = field(default_factory=list)
    tiles: list[tuple[int, ...]] = field(default_factory=list)
    tile_weights: list[float] = field(default_factory=list)

    def add_target(self, frame_index: int, y: float, x: float, weight: float = 1) -> None:
        self.targets.append((frame_index, round(y), round(x)))
        self.target_weights.append(weight)

    def add_tiles(self, frame_index: int, shape: tuple[int, ...], weight: float = 1) -> None:
        tiles = list(product([frame_index], *map(_get_tile_centres, shape)))
        self.tiles += tiles
        self.tile_weights += [weight] * len(tiles)


def build_sampler(sources: Sequence[SourceCentres], device: str) -> HardExampleSampler:
    tile_weights = balance_sources(
        [source.tile_weights for source in sources],
        [source.settings.background_weight for source in sources],
        [1 if source.targets else _TARGET_FREE_EMPHASIS for source in sources],
    )
    tiles = CropCentres.create([t for s in sources for t in s.tiles], tile_weights, device)
    if not (positions := [target for source in sources for target in source.targets]):
        return HardExampleSampler(tiles, tiles)  # As when fine-tuning on empty footage.
    target_weights = balance_sources(
        [source.target_weights for source in sources],
        [source.settings.target_weight for source in sources],
    )
    return HardExampleSampler(CropCentres.create(positions, target_weights, device), tiles)


def balance_sources(
    weights: Sequence[Sequence[float]],
    fractions: Sequence[float | None],
    emphasis: Sequence[float] | float = 1,
) -> np.ndarray:
    """Concatenate the sources' item weights, scaled so that each source sums to its fraction.

    Where that is None, it is in proportion to `emphasis` times the root of the source's sum, so a
    small source is drawn more often than its size alone would give.
    """
    totals = np.array([sum(items) for items in weights], float)
    defaults = np.sqrt(totals) * emphasis
    defaults /= defaults.sum() or 1
    parts = zip(weights, totals, fractions, defaults, strict=True)
    return np.concatenate(
        [
            np.array(items, float) * (default if fraction is None else fraction) / (total or 1)
            for items, total, fraction, default in parts
        ]
    )


def _get_tile_centres(length: int) -> list[int]:
    count = -(-length // TILE_SIZE)
    return [(2 * index + 1) * length // (2 * count) for index in range(count)]

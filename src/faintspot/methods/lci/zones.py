"""Statistics of a map on and around each candidate, by distance and by direction."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from faintspot.core.frame import ScoreMap
from faintspot.methods.lci.roi_mosaic import MARGIN, SECTOR_COUNT, RoiMosaic
from faintspot.ops.jit import compile_cached

TARGET, HALO, NEAR, FAR = range(4)
_ZONE_BY_DISTANCE = np.array([TARGET, TARGET, HALO, NEAR, NEAR] + [FAR] * (MARGIN - 3), np.int32)
"""The zone at each distance from -1: the filled region, then rings 1, 2 to 3 and 4 to 8 px out."""
_EMPTY_SUMS = (0.0, 0.0, 0.0, -np.inf, np.inf)
"""The count, sum, sum of squares, maximum and minimum of an empty set."""
Column = NDArray[np.floating[Any]]


class ZoneStatistics(NamedTuple):
    """Statistics by zone and candidate. `sector_means` is by zone, sector and candidate."""

    mean: Column
    std: Column
    max: Column
    min: Column
    sector_means: Column


@dataclass(frozen=True, eq=False)
class Zones:
    """The zone, sector and candidate of each mosaic pixel, combined into one bin index."""

    mosaic: RoiMosaic
    bins: NDArray[np.int32]

    @classmethod
    def from_mosaic(cls, mosaic: RoiMosaic) -> Zones:
        pixels = mosaic.pixels
        cell = _ZONE_BY_DISTANCE.take(pixels.distance + 1) * SECTOR_COUNT + pixels.sector
        return cls(mosaic, cell * len(mosaic.regions) + pixels.region_index)

    def compute_statistics(self, values: ScoreMap) -> ZoneStatistics:
        count = len(self.mosaic.regions)
        sums = np.full(((FAR + 1) * SECTOR_COUNT * count, 5), _EMPTY_SUMS)
        _accumulate_bins(self.bins, self.mosaic.pixels.frame_offset, values.ravel(), sums)
        statistics = ZoneStatistics._make(
            [*np.zeros((4, FAR + 1, count)), np.zeros((FAR + 1, SECTOR_COUNT, count))]
        )
        _reduce_sectors(sums.reshape(FAR + 1, SECTOR_COUNT, count, 5), *statistics)
        return statistics


@compile_cached()
def _accumulate_bins(bins: Any, offsets: Any, values: Any, sums: Any) -> None:
    for k in range(len(bins)):
        cell, value = np.uint32(bins[k]), np.float64(values[np.uint32(offsets[k])])
        sums[cell, 0] += 1
        sums[cell, 1] += value
        sums[cell, 2] += value * value
        sums[cell, 3] = max(sums[cell, 3], value)
        sums[cell, 4] = min(sums[cell, 4], value)


@compile_cached(error_model="numpy")
def _reduce_sectors(
    sums: Any, mean: Any, std: Any, maximum: Any, minimum: Any, sector_means: Any
) -> None:
    """A sector outside the frame takes its zone's mean, and a whole zone outside it stays 0."""
    for zone in range(FAR + 1):
        for k in range(sums.shape[2]):
            count, total, squares, high, low = _EMPTY_SUMS
            for sector in range(SECTOR_COUNT):
                cell = sums[zone, sector, k]
                count, total, squares = count + cell[0], total + cell[1], squares + cell[2]
                high, low = max(high, cell[3]), min(low, cell[4])
            if count:
                mean[zone, k], maximum[zone, k], minimum[zone, k] = total / count, high, low
                std[zone, k] = np.sqrt(max(squares / count - mean[zone, k] ** 2, 0))
            for sector in range(SECTOR_COUNT):
                cell = sums[zone, sector, k]
                sector_means[zone, sector, k] = cell[1] / cell[0] if cell[0] else mean[zone, k]

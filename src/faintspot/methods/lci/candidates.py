"""Candidate extraction: the connected components of a map at geometrically spaced levels."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from faintspot.core.frame import ScoreMap
from faintspot.methods.lci.feature_maps import FeatureMaps, FloatMap
from faintspot.methods.lci.regions import NestedRegions, find_nested_regions, measure_regions

LEVELS_PER_OCTAVE = 3
MAX_REGION_SIZE = 48
_BASE_CANDIDATE_COUNT = 100
_PIXELS_PER_CANDIDATE = 400
BOX_COLUMNS = ("x", "y", "left", "top", "width", "height")


def extract_regions(
    maps: FeatureMaps, values: ScoreMap, base_level: float, local_threshold: FloatMap, areas: range
) -> NestedRegions:
    """Return the components of `values` at levels from `base_level`, above `local_threshold`."""
    octaves = cv2.log(np.maximum(values / base_level, 1))
    levels = cv2.convertScaleAbs(octaves, alpha=LEVELS_PER_OCTAVE / np.log(2))
    levels *= values > local_threshold
    regions = measure_regions(
        find_nested_regions(levels, areas[0], areas[-1]), values, maps.gradients
    )
    return regions[np.maximum(regions.table["width"], regions.table["height"]) <= MAX_REGION_SIZE]


def get_max_candidates(maps: FeatureMaps) -> int:
    """Return the limit that bounds a frame's processing time in any clutter."""
    return _BASE_CANDIDATE_COUNT + maps.image.size // _PIXELS_PER_CANDIDATE


def rank_within_peaks(regions: NestedRegions, scores: NDArray[np.floating]) -> NDArray[np.int64]:
    """Return each region's rank among those nested around its peak, with 0 for the best score."""
    peaks = regions.table["peak"]
    order = np.lexsort((-scores, peaks))
    rank = np.empty(len(order), np.int64)
    rank[order] = np.arange(len(order)) - np.searchsorted(peaks[order], peaks[order])
    return rank


def select_top_regions(
    regions: NestedRegions, scores: NDArray[np.floating], max_per_peak: int, max_count: int
) -> NestedRegions:
    """Return the `max_count` best regions, with at most `max_per_peak` nested around one peak."""
    rank = rank_within_peaks(regions, scores)
    # Subtracting the rank favours each peak's best region over other peaks' alternatives.
    best = np.argsort(rank - scores, kind="stable")
    return regions[best[rank[best] < max_per_peak][:max_count]]


def suppress_non_maxima(shape: tuple[int, ...], table: Any) -> list[int]:
    """Keep rows in order, skipping one whose centroid is in a kept box, or the reverse.

    `table` gives the columns of `BOX_COLUMNS` by name.
    """
    is_covered, has_centroid = np.zeros((2, *shape), bool)
    boxes = (np.stack([table[name] for name in BOX_COLUMNS], axis=1) + 0.5).astype(int).tolist()
    kept = []
    for k, (column, row, left, top, width, height) in enumerate(boxes):
        window = np.s_[top : top + height, left : left + width]
        if not (is_covered[row, column] or has_centroid[window].any()):
            is_covered[window] = has_centroid[row, column] = True
            kept.append(k)
    return kept

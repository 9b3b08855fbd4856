"""Splitting a large frame into overlapping tiles, and merging their results."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from faintspot.core.detections import Detections
from faintspot.ops.threshold import MapEvidence

MAX_UNTILED_SIZE = 1280
"""A frame with no side longer than this is one tile, and has no seams."""
CORE_SIZE = 512
MARGIN = 32
_SEAM_TOLERANCE = 4
"""Two tiles may locate one target this many pixels apart, on either side of their seam."""


class Tile(NamedTuple):
    """The frame's rows and columns that a tile analyses, and those that it reports."""

    window: tuple[slice, slice]
    core: tuple[slice, slice]

    @property
    def core_in_window(self) -> tuple[slice, ...]:
        return tuple(
            slice(core.start - window.start, core.stop - window.start)
            for core, window in zip(self.core, self.window, strict=True)
        )


def split_into_tiles(
    shape: tuple[int, int], max_untiled_size: int = MAX_UNTILED_SIZE
) -> list[Tile]:
    """Return a grid anchored at the top-left corner, which is independent of the frame's size."""
    core = max_untiled_size if max(shape) <= max_untiled_size else CORE_SIZE
    row_spans, column_spans = (_split_axis(length, core) for length in shape)
    return [
        Tile((rows[0], columns[0]), (rows[1], columns[1]))
        for rows in row_spans
        for columns in column_spans
    ]


def _split_axis(length: int, core: int) -> list[tuple[slice, slice]]:
    # A narrow remainder has too few pixels for its own statistics, and joins the last tile.
    starts = range(0, max(length - core // 4, 1), core)
    return [
        (slice(max(start - MARGIN, 0), min(stop + MARGIN, length)), slice(start, stop))
        for start, stop in zip(starts, [*starts[1:], length], strict=True)
    ]


def stitch_tile_maps(
    parts: Sequence[MapEvidence], tiles: Sequence[Tile], shape: tuple[int, int]
) -> MapEvidence:
    """Return the evidence of the whole frame, in which each tile supplies its core."""
    score_map, scores = np.empty(shape, np.float32), np.empty(shape, np.float32)
    classes = max((part.classes for part in parts), key=len)
    class_map = np.zeros(shape, np.uint8) if classes else None
    for part, tile in zip(parts, tiles, strict=True):
        score_map[tile.core] = part.map[tile.core_in_window]
        scores[tile.core] = part.scores[tile.core_in_window]
        if class_map is not None and part.class_map is not None:
            class_map[tile.core] = part.class_map[tile.core_in_window]
    return MapEvidence(score_map, scores, class_map, classes)


def merge_tile_detections(
    parts: Sequence[Detections], tiles: Sequence[Tile], shape: tuple[int, int]
) -> Detections:
    """Return one table in raster order, with one row for each target on a seam."""
    shifted = [
        part.translate(tile.window[1].start, tile.window[0].start, shape)
        for part, tile in zip(parts, tiles, strict=True)
    ]
    detections = Detections.concatenate(shifted)
    depth = np.concatenate(
        [_compute_core_depth(part, tile) for part, tile in zip(shifted, tiles, strict=True)]
    )
    keep = depth >= -_SEAM_TOLERANCE
    size = np.maximum(detections.width, detections.height)
    on_seam = np.flatnonzero(keep & (depth <= size + _SEAM_TOLERANCE))
    # The higher score claims the pixels, so that the choice is the same at any threshold.
    claimed: set[int] = set()
    for row in on_seam[np.argsort(-detections.score[on_seam], kind="stable")]:
        rows, columns = detections.masks[row].nonzero()
        pixel_indices = (
            (rows + detections.top[row]) * shape[1] + columns + detections.left[row]
        ).tolist()
        keep[row] = claimed.isdisjoint(pixel_indices)
        if keep[row]:
            claimed.update(pixel_indices)
    order = np.lexsort((detections.left, detections.top))
    return detections[order[keep[order]]]


def _compute_core_depth(detections: Detections, tile: Tile) -> NDArray[np.float64]:
    """Return each row's distance from the edge of the tile's core, negative outside it."""
    rows, columns = tile.core
    distances = [detections.y - rows.start, rows.stop - detections.y, detections.x - columns.start]
    return np.min([*distances, columns.stop - detections.x], axis=0)

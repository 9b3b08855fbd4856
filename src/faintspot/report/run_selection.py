"""Choosing the frames, detections and track samples that a run's page has images of."""

from dataclasses import dataclass

import numpy as np

from faintspot.counting.run_table import Indices, RunTable
from faintspot.report.run_summary import ScoreIndex, sample_evenly

MAX_CROPS = 1200
MAX_TILES_PER_TRACK = 48
_MIN_TILES_PER_TRACK = 3
_TILE_BUDGET = 30_000
_PIXELS_PER_FRAME = 1_700_000
"""Larger frames take the share of several, because reading and encoding them is slower."""
_MIN_FRAMES = 4
_MAX_MAP_POINTS = 5000
_EMPTY_FRAME_FRACTION = 0.25
_BEST_FRAME_FRACTION = 0.2


@dataclass(frozen=True, eq=False)
class PageSelection:
    run_frames: Indices
    """The frames to embed, in ascending order."""
    rows: Indices
    """The detections whose values the page holds, in ascending order."""
    crop_rows: Indices
    """The detections that have a card in the gallery."""
    tiles_per_track: int


def select_content(scores: ScoreIndex, backdrops: list[int], max_frames: int) -> PageSelection:
    """Select at most `max_frames` frames, starting with the run frames in `backdrops`."""
    run = scores.run
    frame_pixels = max((row.width * row.height for row in run.inputs), default=0)
    scaled_count = max_frames * _PIXELS_PER_FRAME // max(frame_pixels, 1)
    frame_count = min(max(scaled_count, _MIN_FRAMES), max_frames)
    examples = _list_example_rows(scores, frame_count)
    run_frames = _select_frames(run, backdrops, examples, frame_count)
    tiles = np.clip(
        _TILE_BUDGET // max(run.track_count, 1), _MIN_TILES_PER_TRACK, MAX_TILES_PER_TRACK
    )
    if run.record["command"] == "track":
        return PageSelection(run_frames, np.arange(run.row_count), examples[:0], int(tiles))
    is_visible = np.isin(run.run_frame, run_frames)
    examples = np.unique(examples[is_visible[examples]])[:MAX_CROPS]
    others = scores.ranked_rows[is_visible[scores.ranked_rows]]
    others = sample_evenly(others[~np.isin(others, examples)], MAX_CROPS - len(examples))
    map_points = sample_evenly(scores.ranked_rows, _MAX_MAP_POINTS)
    rows = np.union1d(np.flatnonzero(is_visible), map_points)
    return PageSelection(run_frames, rows, np.append(examples, others), 0)


def _list_example_rows(scores: ScoreIndex, count: int) -> Indices:
    """Return the best rows, then others from all over the scores, so that every stop has some."""
    peaks = scores.track_peaks if scores.track_peaks.size else scores.frame_peaks
    best_count = max(round(count * _BEST_FRAME_FRACTION), 1)
    sample_count = count - best_count - round(count * _EMPTY_FRAME_FRACTION)
    ranked = scores.track_peaks if scores.track_peaks.size else scores.ranked_rows
    return np.concatenate([peaks[:best_count], sample_evenly(ranked, sample_count), peaks[:count]])


def _select_frames(run: RunTable, backdrops: list[int], examples: Indices, count: int) -> Indices:
    ranges = (np.arange(first, last + 1) for first, last in run.spans[:, :2].astype(int))
    recorded = np.concatenate([np.arange(0), *ranges])
    empty = recorded[~np.isin(recorded, run.run_frame)]
    by_priority = np.concatenate(
        [
            np.array(backdrops[: max(count // 4, 1)], int),
            sample_evenly(empty, round(count * _EMPTY_FRAME_FRACTION)),
            run.run_frame[examples],
        ]
    )
    selected = by_priority[np.sort(np.unique(by_priority, return_index=True)[1])][:count]
    remainder = sample_evenly(recorded[~np.isin(recorded, selected)], count - len(selected))
    return np.union1d(selected, remainder)

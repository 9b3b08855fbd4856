"""The totals and timelines of a run at each stop of the threshold slider."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faintspot.counting.run_table import Indices, RunTable

MAX_SCENES = 40
_STOP_COUNT = 60
_BAR_COUNT = 120


@dataclass(frozen=True, eq=False)
class ScoreIndex:
    """The rows of `run`, ranked by score."""

    run: RunTable

    @cached_property
    def stops(self) -> NDArray[np.float64]:
        """The slider's thresholds: quantiles of the scores, and evenly spaced round numbers."""
        scores = self.run.columns["score"][np.isfinite(self.run.columns["score"])]
        min_score = scores.min(initial=self.run.record["threshold"])
        if not scores.size:
            return np.array([min_score])
        fractions = np.linspace(0, 1, _STOP_COUNT)
        even = [
            float(f"{value:.4g}") for value in np.linspace(min_score, scores.max(), _STOP_COUNT)
        ]
        stops = np.unique([*np.quantile(scores, fractions, method="lower"), *even])
        return np.append(min_score, stops[(stops > min_score) & (stops <= scores.max())])

    @cached_property
    def level(self) -> Indices:
        """For each row, the last stop that keeps it."""
        return np.searchsorted(self.stops, self.run.columns["score"], "right") - 1

    @cached_property
    def ranked_rows(self) -> Indices:
        """All rows, in descending order of score."""
        return np.argsort(-self.run.columns["score"], kind="stable")

    @cached_property
    def frame_peaks(self) -> Indices:
        """The best row of each frame, in descending order of score."""
        return _select_first_per_group(self.ranked_rows, self.run.run_frame)

    @cached_property
    def track_peaks(self) -> Indices:
        """The best row of each track, in descending order of score."""
        is_tracked = self.run.track_index[self.ranked_rows] >= 0
        return _select_first_per_group(self.ranked_rows[is_tracked], self.run.track_index)


def _select_first_per_group(rows: Indices, groups: NDArray[Any]) -> Indices:
    return rows[np.sort(np.unique(groups[rows], return_index=True)[1])]


def sample_evenly(values: NDArray[Any], max_count: int) -> NDArray[Any]:
    """Return at most `max_count` of `values`, evenly spaced from the first to the last."""
    count = min(max(max_count, 0), len(values))
    return values[np.arange(count) * (len(values) - 1) // max(count - 1, 1)]


def count_by_stop(scores: ScoreIndex) -> dict[str, list[int]]:
    """Return how many detections, frames and tracks each stop keeps."""
    groups = {
        "detections": scores.ranked_rows,
        "frames": scores.frame_peaks,
        "tracks": scores.track_peaks,
    }
    histograms = (
        np.bincount(scores.level[g], minlength=len(scores.stops)) for g in groups.values()
    )
    totals = (histogram[::-1].cumsum()[::-1].tolist() for histogram in histograms)
    return dict(zip(groups, totals, strict=True))


def list_scenes(scores: ScoreIndex) -> tuple[list[dict[str, Any]], int]:
    """Return the ranges of run frames that the map can show, and how many more were omitted.

    The first is the whole run. The others are the sequences with most detections.
    """
    run = scores.run
    frame_count, sequences = int(run.input_starts[-1]), run.sequences
    if not frame_count:
        return [], 0
    if len(sequences) == 1:
        return [_describe_scene(scores, sequences[0].name, 0, frame_count)], 0
    scenes = [_describe_scene(scores, f"All {len(run.inputs):,} inputs", 0, frame_count)]
    clips = [item for item in sequences if item.frame_count > 1]
    row_counts = np.bincount(run.input_sequence[run.columns["source"]], minlength=len(sequences))
    clip_row_counts = row_counts[[item.frame_count > 1 for item in sequences]]
    for index in np.sort(np.argsort(-clip_row_counts, kind="stable")[:MAX_SCENES]):
        clip = clips[index]
        scenes.append(_describe_scene(scores, clip.name, clip.first_frame, clip.frame_count))
    return scenes, max(len(clips) - MAX_SCENES, 0)


def _describe_scene(scores: ScoreIndex, name: str, start: int, length: int) -> dict[str, Any]:
    """Include a sparse histogram of the detections by timeline bar and level."""
    run_frame, stop_count = scores.run.run_frame, len(scores.stops)
    rows = slice(*np.searchsorted(run_frame, [start, start + length]))
    bar_width = -(-length // _BAR_COUNT)
    cells = (run_frame[rows] - start) // bar_width * stop_count + scores.level[rows]
    cells, counts = np.unique(cells, return_counts=True)
    histogram = np.column_stack([*np.divmod(cells, stop_count), counts]).tolist()
    scene = {"name": name, "start": start, "length": length}
    return scene | {"barWidth": bar_width, "histogram": histogram}

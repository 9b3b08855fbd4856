"""Matching the rows of a review to a run's inputs and detections."""

import logging
import os
from collections import defaultdict
from pathlib import Path, PureWindowsPath

import numpy as np
from numpy.typing import NDArray

from faintspot.core.errors import FileError
from faintspot.counting.paths import NO_MATCH
from faintspot.counting.run_table import Indices, RunTable
from faintspot.datasets.review_table import AnnotationType, ReviewTable

MIN_MATCH_RADIUS = 3.0
"""Pixels. For a larger target, the radius is half the longer side of the annotation's box."""

_logger = logging.getLogger(__name__)


def match_review(run: RunTable, review: ReviewTable) -> tuple[NDArray[np.int64], Indices]:
    """Return the run frame and the matching detection of each row of `review`, or `NO_MATCH`.

    A source that has only its file name in common with an input is the same footage, moved, if at
    least half of its reviewed detections match.
    """
    rows = review.rows
    source_inputs, is_moved = _match_sources(run, review)
    inputs = source_inputs[rows["source"]]
    is_in_run = (inputs != NO_MATCH) & (rows["frame"] < np.diff(run.input_starts)[inputs])
    run_frame = np.where(is_in_run, run.input_starts[inputs] + rows["frame"], NO_MATCH)
    matches = _match_detections(run, rows, run_frame)
    is_detection = rows["annotation"] <= AnnotationType.TRACK
    total_counts, match_counts = (
        np.bincount(rows["source"][is_selected], minlength=len(review.sources))
        for is_selected in (is_detection, is_detection & (matches != NO_MATCH))
    )
    is_in_run &= ~(is_moved & (2 * match_counts < total_counts))[rows["source"]]
    if not is_in_run.all():
        _report_unmatched(review, ~is_in_run)
    return np.where(is_in_run, run_frame, NO_MATCH), matches


def _report_unmatched(review: ReviewTable, is_unmatched: NDArray[np.bool_]) -> None:
    first = review.rows[is_unmatched.argmax()]
    example = f"frame {first['frame']} of {review.sources[first['source']]}"
    if is_unmatched.all():
        raise FileError(review.path, f"is a review of other footage: the run lacks {example}")
    _logger.warning(
        f"{review.path}: {is_unmatched.sum():,} rows are ignored because the run lacks their "
        f"frames, such as {example}"
    )


def _match_sources(run: RunTable, review: ReviewTable) -> tuple[Indices, NDArray[np.bool_]]:
    """Return the input of each source, and whether only a unique file name matched."""
    by_path: dict[str, int] = {}
    by_name = defaultdict(list)
    for index in range(len(run.inputs)):
        path = run.get_input_path(index)
        by_path.setdefault(os.path.realpath(path), index)
        by_name[path.name].append(index)

    def match_source(source: str) -> tuple[int, bool]:
        for candidate in (Path(run.record["directory"], source), review.resolve_source(source)):
            if (index := by_path.get(os.path.realpath(candidate))) is not None:
                return index, False
        indices = by_name[PureWindowsPath(source).name]  # It splits at both types of slash.
        return indices[0] if len(indices) == 1 else NO_MATCH, True

    matches = np.array([match_source(source) for source in review.sources], int).reshape(-1, 2)
    return matches[:, 0], matches[:, 1].astype(bool)


def _match_detections(
    run: RunTable, rows: NDArray[np.void], run_frame: NDArray[np.int64]
) -> Indices:
    """Return for each of `rows` the nearest detection within its radius, or `NO_MATCH`."""
    matches = np.full(len(rows), NO_MATCH)
    queries = np.flatnonzero(
        (rows["annotation"] <= AnnotationType.MISSED) & (run_frame != NO_MATCH)
    )
    if not (run.row_count and len(queries)):
        return matches
    x, y, box = rows["x"][queries], rows["y"][queries], rows["box"][queries]
    radius = np.maximum(MIN_MATCH_RADIUS, (box[:, 2:] - box[:, :2]).max(axis=1) / 2)
    # Sorted by frame and then by column, each query's candidates are one contiguous range.
    max_column = int(run.columns["x"].max()) + 1

    def compute_key(frame: NDArray[np.int64], column: NDArray[np.float64]) -> NDArray[np.int64]:
        return frame * (max_column + 1) + np.clip(column, 0, max_column).astype(np.int64)

    keys = compute_key(run.run_frame, run.columns["x"])
    order = np.argsort(keys, kind="stable")
    starts = np.searchsorted(keys[order], compute_key(run_frame[queries], x - radius - 1), "left")
    stops = np.searchsorted(keys[order], compute_key(run_frame[queries], x + radius + 1), "right")
    query = np.repeat(np.arange(len(queries)), stops - starts)
    candidate = order[np.arange(len(query)) + (stops - np.cumsum(stops - starts))[query]]
    dx, dy = run.columns["x"][candidate] - x[query], run.columns["y"][candidate] - y[query]
    squared_distance = dx * dx + dy * dy
    near = np.flatnonzero(squared_distance <= (radius * radius)[query])
    ranked = near[np.lexsort((candidate[near], squared_distance[near], query[near]))]
    nearest = ranked[np.diff(query[ranked], prepend=NO_MATCH) != 0]
    matches[queries[query[nearest]]] = candidate[nearest]
    return matches

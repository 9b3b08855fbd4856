"""The paths to count, as columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faintspot.counting.run_table import Indices, RunTable

NO_MATCH = -1


@dataclass(frozen=True, eq=False)
class PathTable:
    """The samples of all paths, one path after another."""

    x: NDArray[np.float64]
    y: NDArray[np.float64]
    run_frame: NDArray[np.int64]
    row: Indices
    """The row in the run, or `NO_MATCH` for a sample that only the review has."""
    class_index: Indices
    is_start: NDArray[np.bool_]
    classes: list[str]


def list_track_paths(run: RunTable) -> PathTable:
    """Return every track of `run` as a path."""
    return assemble_paths(run, np.ones(run.track_count, bool), [], {})


def assemble_paths(
    run: RunTable,
    is_unchanged: NDArray[np.bool_],
    paths: list[tuple[Indices, str]],
    review_columns: dict[str, NDArray[Any]],
) -> PathTable:
    """Combine the unchanged tracks with `paths`, which index the run's rows, then the review's."""
    classes = {name: index for index, name in enumerate(run.classes)}
    path_classes = [classes.setdefault(name, len(classes)) for _, name in paths]
    track_lengths = np.diff(run.track_starts)
    unchanged_rows = run.track_rows[np.repeat(is_unchanged, track_lengths)]
    samples = np.concatenate([unchanged_rows, *(rows for rows, _ in paths)])
    lengths = np.append(track_lengths[is_unchanged], [len(rows) for rows, _ in paths]).astype(int)
    is_start = np.zeros(len(samples), bool)
    is_start[lengths.cumsum() - lengths] = True
    run_columns = {"x": run.columns["x"], "y": run.columns["y"], "run_frame": run.run_frame}
    x, y, run_frame = (
        np.append(column, review_columns.get(name, column[:0]))[samples]
        for name, column in run_columns.items()
    )
    class_index = np.append(run.track_class[is_unchanged], path_classes).astype(int).repeat(lengths)
    row = np.where(samples < run.row_count, samples, NO_MATCH)
    return PathTable(x, y, run_frame, row, class_index, is_start, list(classes))

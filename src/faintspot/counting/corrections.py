"""Correcting a run's tracks by a review.

Annotations are matched to detections by source, frame and position, so a review also applies to
another run of the same footage. `report/web/run/matching.js` is the same algorithm for the page.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from faintspot.counting.matching import match_review
from faintspot.counting.paths import NO_MATCH, PathTable, assemble_paths
from faintspot.counting.run_table import Indices, RunTable
from faintspot.datasets.review_table import RIGHT, UNREVIEWED, AnnotationType, ReviewTable

MAX_JOIN_OVERLAP = 5
"""Frames by which two joined tracks may overlap. With more, they stay separate paths."""


class _Annotation(NamedTuple):
    """A track, a missed target or a pass of the review."""

    rows: Indices
    verdict: int
    class_name: str


def apply_review(run: RunTable, review: ReviewTable) -> PathTable:
    """Return the tracks of `run` that `review` does not reject, and the paths that it adds."""
    run_frame, matches = match_review(run, review)
    rows = review.rows
    is_usable = (run_frame != NO_MATCH) & (rows["verdict"] != UNREVIEWED) & ~np.isnan(rows["x"])
    rows, run_frame = rows[is_usable], run_frame[is_usable]
    matched_track = np.append(run.track_index, NO_MATCH)[matches[is_usable]]

    is_vote = (rows["annotation"] == AnnotationType.DETECTION) & (matched_track != NO_MATCH)
    votes = np.bincount(matched_track[is_vote], rows["verdict"][is_vote], run.track_count)
    is_unchanged = votes >= 0
    annotations = _group_annotations(run, review, rows, run_frame)
    assignments, unmatched = _assign_tracks(run, annotations, matched_track)
    paths = []
    for index, annotation in enumerate(annotations):
        is_unchanged[assignments[index]] = False
        if annotation.verdict == RIGHT and index in unmatched:
            paths.append((annotation.rows + run.row_count, annotation.class_name))
        elif annotation.verdict == RIGHT:
            chains = _chain_tracks(run, assignments[index])
            paths += [(chain, annotation.class_name or name) for chain, name in chains]
    review_columns = {"x": rows["x"], "y": rows["y"], "run_frame": run_frame}
    return assemble_paths(run, is_unchanged, paths, review_columns)


def _group_annotations(
    run: RunTable, review: ReviewTable, rows: NDArray[np.void], run_frame: NDArray[np.int64]
) -> list[_Annotation]:
    """Group the rows that have a track ID, in the order of their first appearance."""
    groups: dict[Any, list[int]] = defaultdict(list)
    sequence = run.input_sequence[run.find_inputs(run_frame)]
    has_path = (rows["annotation"] != AnnotationType.DETECTION) & (rows["track"] >= 0)
    keys = (sequence, rows["track"], rows["verdict"], rows["annotation"])
    for index, *key in np.column_stack([np.arange(len(rows)), *keys])[has_path].tolist():
        groups[tuple(key)].append(index)
    annotations = []
    for indices in map(np.array, groups.values()):
        first = rows[indices[0]]
        ordered = indices[np.argsort(run_frame[indices], kind="stable")]
        annotations.append(_Annotation(ordered, first["verdict"], review.classes[first["class"]]))
    return annotations


def _assign_tracks(
    run: RunTable, annotations: list[_Annotation], matched_track: Indices
) -> tuple[dict[int, list[int]], set[int]]:
    """Return the tracks of each annotation, and the annotations that cover no track.

    An annotation covers a track if they share half of the rows of the shorter. A track belongs to
    the covering annotation that shares most rows with it, or to the first of several such.
    """
    track_length = np.diff(run.track_starts)
    best: dict[int, tuple[int, int]] = {}
    unmatched = set()
    for index, annotation in enumerate(annotations):
        matches = matched_track[annotation.rows]
        tracks, counts = np.unique(matches[matches != NO_MATCH], return_counts=True)
        is_covered = 2 * counts >= np.minimum(track_length[tracks], len(annotation.rows))
        if not is_covered.any():
            unmatched.add(index)
        for track, count in zip(tracks[is_covered].tolist(), counts[is_covered], strict=True):
            if track not in best or count > best[track][0]:
                best[track] = count, index
    assignments = defaultdict(list)
    for track, (_, index) in sorted(best.items()):
        assignments[index].append(track)
    return assignments, unmatched


def _chain_tracks(run: RunTable, tracks: list[int]) -> list[tuple[Indices, str]]:
    """Concatenate consecutive `tracks`. Return each path's rows and its first track's class."""
    chains: list[tuple[Indices, str]] = []
    for track in tracks:
        rows = run.get_track_rows(track)
        frames = run.run_frame[rows]
        if chains and frames[0] > (end := run.run_frame[chains[-1][0][-1]]) - MAX_JOIN_OVERLAP:
            chains[-1] = np.append(chains[-1][0], rows[frames > end]), chains[-1][1]
        else:
            chains.append((rows, run.classes[run.track_class[track]]))
    return chains

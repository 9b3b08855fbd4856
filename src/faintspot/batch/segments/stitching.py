"""Continuing track IDs and classes from one segment into the next."""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from faintspot.batch.segments.records import FrameRecord
from faintspot.core.detections import Detections
from faintspot.ops.assignment import assign_greedily, find_neighbours

MATCH_RADIUS = 2.0
"""Pixels between the rows of two segments that are the same target."""


@dataclass
class _OpenTrack:
    row_count: int = 0
    label: str = ""
    inherited_row_count: int = 0
    """The coming rows that keep `label`, because it rests on more rows than the segment's own."""


class TrackStitcher:
    """Maps the segments' track IDs to those of one sequence, numbered from 1 as they start.

    Parameters
    ----------
    overlap : int
        The frames for which two consecutive segments both have results.
    is_learned : bool
        Whether the method links its own rows. It then orders them by ID, and accumulates classes.
    """

    def __init__(self, overlap: int, is_learned: bool) -> None:
        self._is_learned = is_learned
        self._recent_rows: deque[tuple[tuple[int, int], Detections]] = deque(maxlen=2 * overlap)
        self._ids: dict[int, int] = {}
        self._open_tracks: dict[int, _OpenTrack] = {}
        self._ended: list[int] = []
        self._track_count = 0

    def start_segment(self, lead_in: Sequence[FrameRecord]) -> None:
        """Pair the new segment's tracks with the open ones by their latest common row."""
        earlier_rows = dict(self._recent_rows)
        ended = {track for record in lead_in for track in record.ended}
        row_counts: Counter[int] = Counter()
        pairs: list[tuple[int, int]] = []
        for record in reversed(lead_in):
            if record.detections is not None:
                row_counts.update(record.detections.track.tolist())
                if (earlier := earlier_rows.get(record[:2])) is not None:
                    pairs += _pair_rows(record.detections, earlier)
        pairs = [(new, old) for new, old in pairs if new not in ended and old in self._open_tracks]
        self._ids = assign_greedily(*np.array(pairs, np.intp).reshape(-1, 2).T)
        for local_id, track_id in self._ids.items() if self._is_learned else ():
            track = self._open_tracks[track_id]
            track.inherited_row_count = track.row_count - 2 * row_counts[local_id]
        self._end_tracks(sorted(self._open_tracks.keys() - self._ids.values()))

    def add(
        self, record: FrameRecord, rows: Detections
    ) -> tuple[Detections, tuple[int, ...], tuple[int, ...]]:
        """Return the frame's `rows` with the sequence's IDs, and the IDs that start and end."""
        first_new_id = self._track_count + 1
        if len(rows):
            rows = self._rename_rows(rows)
            self._recent_rows.append((record[:2], rows))
        self._end_tracks(sorted(self._ids.pop(i) for i in record.ended if i in self._ids))
        ended, self._ended = tuple(self._ended), []
        return rows, tuple(range(first_new_id, self._track_count + 1)), ended

    def _rename_rows(self, rows: Detections) -> Detections:
        local_ids, labels = rows.track.tolist(), rows.label.tolist()
        for local_id in sorted(set(local_ids) - self._ids.keys()):
            self._ids[local_id] = self._track_count = self._track_count + 1
            self._open_tracks[self._track_count] = _OpenTrack()
        ids = [self._ids[local_id] for local_id in local_ids]
        for row, track in enumerate(map(self._open_tracks.__getitem__, ids)):
            if track.inherited_row_count <= 0:
                track.label = labels[row]
            labels[row] = track.label
            track.row_count += 1
            track.inherited_row_count -= 1
        rows = replace(rows, track=np.array(ids), label=np.array(labels))
        return rows[np.argsort(ids)] if self._is_learned and ids != sorted(ids) else rows

    def _end_tracks(self, track_ids: list[int]) -> None:
        self._ended += track_ids
        for track_id in track_ids:
            del self._open_tracks[track_id]


def _pair_rows(first: Detections, second: Detections) -> list[tuple[int, int]]:
    """Return the IDs of the rows of one frame that coincide, the nearest first."""
    points = [np.column_stack([rows.x, rows.y]) for rows in (first, second)]
    rows, columns = find_neighbours(points[0], points[1], MATCH_RADIUS)
    order = np.argsort(np.hypot(*(points[0][rows] - points[1][columns]).T), kind="stable")
    pairs = assign_greedily(first.track[rows[order]], second.track[columns[order]])
    return list(pairs.items())

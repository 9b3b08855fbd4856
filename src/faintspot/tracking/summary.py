"""Statistics of each track, accumulated frame by frame."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from faintspot.core.detections import Detections


class TrackPoint(NamedTuple):
    """One row of a track: frame index, time in seconds or None, and centre in pixels."""

    frame: int
    time: float | None
    x: float
    y: float


@dataclass
class TrackSummary:
    """The extent, path length, score and class of one track."""

    track: int
    first: TrackPoint
    last: TrackPoint
    row_count: int = 0
    path_length: float = 0.0
    """In pixels."""
    _score_sum: float = 0.0
    _label_counts: Counter[str] = field(default_factory=Counter)

    @property
    def speed(self) -> float:
        """Pixels per frame."""
        return self.path_length / max(self.last.frame - self.first.frame, 1)

    @property
    def speed_per_second(self) -> float | None:
        """Pixels per second, or None without timestamps."""
        if self.first.time is None or self.last.time is None:
            return None
        return self.path_length / (self.last.time - self.first.time or 1)

    @property
    def heading(self) -> float | None:
        """Degrees clockwise from the top of the image, or None if it ends where it starts."""
        right, up = self.last.x - self.first.x, self.first.y - self.last.y
        return round(math.degrees(math.atan2(right, up)), 1) % 360 if right or up else None

    @property
    def score(self) -> float:
        """The mean score of its rows."""
        return self._score_sum / self.row_count

    @property
    def label(self) -> str:
        """The most frequent class of its rows, which may be an empty string."""
        return self._label_counts.most_common(1)[0][0]

    def add_row(self, point: TrackPoint, score: float, label: str) -> None:
        self.path_length += math.hypot(point.x - self.last.x, point.y - self.last.y)
        self.last = point
        self.row_count += 1
        self._score_sum += score
        self._label_counts[label] += 1


class TrackSummarizer:
    """Holds the summaries of the open tracks of one sequence."""

    def __init__(self) -> None:
        self.open_tracks: dict[int, TrackSummary] = {}

    def add_rows(self, detections: Detections) -> list[TrackSummary]:
        """Add the next frame's rows, and return the tracks that start with them."""
        started = []
        columns = detections.track, detections.x, detections.y, detections.score, detections.label
        for track, x, y, score, label in zip(*(c.tolist() for c in columns), strict=True):
            point = TrackPoint(detections.frame, detections.time, x, y)
            if track not in self.open_tracks:
                self.open_tracks[track] = TrackSummary(track, point, point)
                started.append(self.open_tracks[track])
            self.open_tracks[track].add_row(point, score, label)
        return started

    def end_tracks(self, tracks: Iterable[int]) -> list[TrackSummary]:
        """Remove and return the summaries of the IDs `tracks`."""
        return [self.open_tracks.pop(track) for track in sorted(tracks)]

"""The rows of tracks.csv and the JSON events of one sequence."""

import json
from bisect import bisect_right
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from faintspot.batch.input_state import InputState
from faintspot.batch.stages import FrameResult
from faintspot.batch.timeline import get_clock
from faintspot.io.csv_text import format_clock, format_named_row
from faintspot.io.run_schema import TrackRow, get_columns
from faintspot.tracking.summary import TrackPoint, TrackSummarizer, TrackSummary

_EVENT_DECIMALS = 6


class TrackLog:
    """Summarizes tracks as they end. With `order_by_id`, a row waits for those of lower IDs."""

    def __init__(self, states: Sequence[InputState], events: bool, order_by_id: bool) -> None:
        self._states, self._writes_events, self._order_by_id = states, events, order_by_id
        self._summarizer = TrackSummarizer()
        self._clips: dict[int, str] = {}
        self._ended_rows: dict[int, str] = {}
        self._events: list[str] = []

    def add(self, result: FrameResult, clip: str) -> None:
        """Add one frame, whose new tracks are in the event clip `clip`."""
        for summary in self._summarizer.add_rows(result.detections):
            self._clips[summary.track] = clip
            if self._writes_events:
                values = {"class": summary.label, "score": summary.score, "clip": clip}
                self._add_event("start", summary.track, summary.first, values)
        for summary in self._summarizer.end_tracks(result.ended):
            self._end_track(summary)

    def finish(self) -> None:
        """End the tracks that are still open."""
        for summary in self._summarizer.end_tracks(self._summarizer.open_tracks):
            self._end_track(summary)

    def forget_missing_clips(self, run_directory: Path) -> None:
        """Unlink the open tracks from clips that could not be written."""
        for track, clip in self._clips.items():
            self._clips[track] = clip if (run_directory / clip).is_file() else ""

    def take_rows(self) -> str:
        """Return the rows of tracks.csv that are ready and were not taken before."""
        ready = sorted(self._ended_rows)
        if self._order_by_id and self._summarizer.open_tracks:
            ready = ready[: bisect_right(ready, min(self._summarizer.open_tracks))]
        return "".join(self._ended_rows.pop(track) for track in ready)

    def take_events(self) -> str:
        """Return the JSON lines that were not taken before."""
        events, self._events = self._events, []
        return "".join(events)

    def _find_state(self, point: TrackPoint) -> InputState:
        index = bisect_right(self._states, point.frame, key=lambda state: state.index_offset)
        return self._states[index - 1]

    def _end_track(self, summary: TrackSummary) -> None:
        first, last = summary.first, summary.last
        first_state, last_state = self._find_state(first), self._find_state(last)
        first_state.track_count += 1
        row = TrackRow(
            first_state.source,
            summary.track,
            first_frame=first.frame - first_state.index_offset,
            last_frame=last.frame - last_state.index_offset,
            frames=summary.row_count,
            path_length=summary.path_length,
            speed=summary.speed,
            label=summary.label,
            score=summary.score,
            first_time=first.time,
            last_time=last.time,
            first_clock=get_clock(first_state.sequence_clock, first.time),
            last_clock=get_clock(last_state.sequence_clock, last.time),
            start_x=first.x,
            start_y=first.y,
            end_x=last.x,
            end_y=last.y,
            heading=summary.heading,
            speed_per_second=summary.speed_per_second,
            clip=self._clips.pop(summary.track),
            last_source=last_state.source,
        )
        self._ended_rows[summary.track] = format_named_row(row)
        if self._writes_events:
            values = dict(zip(get_columns(TrackRow), row, strict=True))
            del values["source"], values["last_source"]
            self._add_event("end", summary.track, last, values | {"first_source": row.source})

    def _add_event(self, name: str, track: int, point: TrackPoint, values: dict[str, Any]) -> None:
        state = self._find_state(point)
        event = {
            "event": name,
            "source": state.source,
            "track": track,
            "frame": point.frame - state.index_offset,
            "time": point.time,
            "clock": get_clock(state.sequence_clock, point.time),
            "x": point.x,
            "y": point.y,
        }
        event = {key: _convert_to_json(value) for key, value in (event | values).items()}
        self._events.append(json.dumps(event) + "\n")


def _convert_to_json(value: Any) -> Any:
    if isinstance(value, datetime):
        return format_clock(value)
    return round(value, _EVENT_DECIMALS) if isinstance(value, float) else value

"""Event clips: one short video for each group of overlapping tracks."""

from collections import deque
from collections.abc import Callable
from datetime import datetime
from math import inf
from pathlib import Path
from typing import NamedTuple

from faintspot.batch.stages import FrameResult
from faintspot.io.video_writer import VideoWriter, move_index_to_front
from faintspot.ops.overlay import Overlay, format_time_caption

MARGIN_SECONDS = 1.0
"""The footage that a clip has before its first row and after its last."""
_EPSILON_SECONDS = 1e-3


class _BufferedFrame(NamedTuple):
    result: FrameResult
    time: float
    clock: datetime | None


class ClipWriter:
    """Writes the clips of one sequence. `claim_path` maps a clip's name to the path to write.

    Frames without rows are buffered for `MARGIN_SECONDS`, and frames after a clip's margin are
    buffered until its tracks end, so memory does not depend on the length of the sequence.
    """

    def __init__(self, stem: str, frame_rate: float, claim_path: Callable[[str], Path]) -> None:
        self._stem, self._frame_rate, self._claim_path = stem, frame_rate, claim_path
        self._buffer: deque[_BufferedFrame] = deque()
        self._open_tracks: set[int] = set()
        self._last_row_time = -inf
        self._clip_count = 0
        self._writer: VideoWriter | None = None
        self._overlay = Overlay(crops=False)
        self.name = ""
        """The path of the current clip, relative to the run directory."""

    def assign_clip(self, result: FrameResult) -> str:
        """Return the clip of the tracks that start in `result`. Call it before `add`."""
        if result.started and not self._is_continuing(result):
            self._clip_count += 1
            self.name = f"{self._stem}_{self._clip_count:04}.mp4"
        return self.name

    def add(self, result: FrameResult, clock: datetime | None) -> None:
        time = self._get_time(result)
        if not self._is_continuing(result):
            self.close()
            while self._buffer and self._buffer[0].time < time - MARGIN_SECONDS - _EPSILON_SECONDS:
                self._buffer.popleft()
        self._buffer.append(_BufferedFrame(result, time, clock))
        self._open_tracks.update(result.started)
        self._open_tracks.difference_update(result.ended)
        if len(result.detections):
            self._last_row_time = time
            self._writer = self._writer or VideoWriter(
                self._claim_path(self.name), self._frame_rate
            )
        while self._writer and self._buffer and self._is_in_margin(self._buffer[0].time):
            self._write_frame(self._writer, self._buffer.popleft())

    def close(self) -> None:
        """Finish the current clip, if there is one."""
        writer, self._writer = self._writer, None
        if writer is not None:
            self._overlay, self._open_tracks = Overlay(crops=False), set()
            writer.close()
            move_index_to_front(writer.path)

    def _get_time(self, result: FrameResult) -> float:
        frame = result.frame
        return frame.index / self._frame_rate if frame.time is None else frame.time

    def _is_in_margin(self, time: float) -> bool:
        return time <= self._last_row_time + MARGIN_SECONDS + _EPSILON_SECONDS

    def _is_continuing(self, result: FrameResult) -> bool:
        """Return whether a row in this frame would belong to the current clip."""
        if self._writer is None:
            return False
        # Two passes share a clip if their margins overlap.
        margins_overlap = self._is_in_margin(self._get_time(result) - MARGIN_SECONDS)
        present = set(result.detections.track.tolist())
        return margins_overlap or bool(self._open_tracks - (set(result.ended) - present))

    def _write_frame(self, writer: VideoWriter, item: _BufferedFrame) -> None:
        frame = item.result.frame
        caption = format_time_caption(
            frame.index if frame.time is None else None, frame.time, item.clock
        )
        writer.add(self._overlay.draw(frame.pixels, item.result.detections, caption), item.time)

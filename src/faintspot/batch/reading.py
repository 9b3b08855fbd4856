"""Reading consecutive files as one sequence, with continuing frame indices and times."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from faintspot.batch.alignment import FileTiming, align_files, read_file_timing
from faintspot.batch.checksum import get_file_size, take_snapshot
from faintspot.batch.input_state import START_OPTION_ORIGIN, InputState
from faintspot.batch.interrupts import stop_event
from faintspot.batch.settings import CLIPS, OVERLAYS, RunSettings
from faintspot.batch.stages import FrameResult, SourceType
from faintspot.batch.timeline import FrameTimer, get_clock
from faintspot.core.errors import FaintspotError, FileError
from faintspot.core.frame import Frame
from faintspot.io.clocks import read_start_clock
from faintspot.io.continuity import check_related_frames
from faintspot.io.csv_text import format_source_path
from faintspot.io.frames import get_frame_count, get_frame_rate, is_sequence, read_frames
from faintspot.io.inputs import Input
from faintspot.io.no_data import skip_frames_without_data
from faintspot.io.warnings import warn_once


def describe_failure(path: Path | str, error: Exception, frame_index: int) -> str:
    """Return one line that names the input `path` and the cause of `error`."""
    if isinstance(error, FaintspotError):
        return str(error) if isinstance(error, FileError) else f"{path}: {error}"
    detail = " ".join(f"{type(error).__name__}: {error}".split())
    return f"{path}: failed at frame {frame_index} ({detail})"


class SequenceReader:
    """Yields the frames of one sequence, whose inputs it takes from the front of `pending`.

    An input that fails gets its error in `states`. The sequence ends early where the time axis
    cannot continue: after an unreadable input of unknown length, and between a timed input and an
    untimed one.
    """

    def __init__(self, settings: RunSettings, pending: deque[Input], is_first: bool) -> None:
        self._settings, self._pending = settings, pending
        self._is_joined = len(pending) > 1
        self.states: list[InputState] = []
        self._timer = FrameTimer()
        self._next_index = 0
        self._next_time = self._start_time = 0.0
        self._timing = self._pending_timing = FileTiming()
        """Those of the last input that gave frames, and of the input that is being read."""
        self._clock = settings.start if is_first else None
        self._clock_origin = START_OPTION_ORIGIN if self._clock else ""

    def analyse(self, frames: Iterable[Frame]) -> Generator[FrameResult]:
        """Return the results for `frames`, of which this reader has read the first."""
        source_type: SourceType = "sequence" if self.states[0].is_sequence else "still"
        return self._settings.stage.process(frames, source_type, self._settings.core_count)

    def __iter__(self) -> Generator[Frame]:
        while self._pending and not stop_event.is_set():
            item = self._pending[0]
            path = self._settings.base_directory / item.path
            if self.states and not self._can_continue(path):
                return
            state = InputState(self._pending.popleft(), format_source_path(item.path))
            state.index_offset, state.byte_count = self._next_index, get_file_size(path)
            self.states.append(state)
            compute_checksum = self._prepare_checksum(path)
            try:
                yield from self._read_input(state, path)
            except Exception as error:  # One bad input must not end the run.
                state.error = describe_failure(path, error, self._next_index - state.index_offset)
                state.damaged_frame_count = len(getattr(error, "indices", ()))
            if not stop_event.is_set():
                state.checksum = compute_checksum()
            self._advance_time(state)

    def _prepare_checksum(self, path: Path) -> Callable[[], str]:
        """Return a function for the checksum of the input's present content, if one is needed."""
        if self._settings.output_directory is None:
            return str
        return take_snapshot(path, self._settings.raw).compute_checksum

    def _can_continue(self, path: Path) -> bool:
        """Return whether the time axis extends to the input `path`."""
        is_timed = self._timer.last_time is not None
        previous, rate = self.states[-1], get_frame_rate(path, self._settings.fps)
        if previous.error and self._next_index == previous.index_offset:
            # The length of a file that gave no frame is known only from the next file's position.
            timing = read_file_timing(path, self._settings)
            return is_timed and align_files(self._timing, timing, self._timer.interval).gap > 0
        if not previous.is_sequence and not previous.error:
            return False  # Each still has its own clock.
        is_unreadable = rate is None and get_frame_count(path, self._settings.raw) is None
        return is_timed == (rate is not None) or (is_timed and is_unreadable)

    def _read_input(self, state: InputState, path: Path) -> Iterator[Frame]:
        if self._is_joined:
            self._align_input(path)
        self._inspect_input(state, path)
        start_time, total_duration = self._start_time, self._settings.duration
        duration = total_duration and total_duration - start_time
        if total_duration and (duration or 0) <= 0:
            return
        with closing(self._open_frames(path, duration)) as frames:
            for frame in frames:
                if stop_event.is_set():
                    return
                index = state.index_offset + frame.index
                time = None if frame.time is None else start_time + frame.time
                self._next_index = index + 1
                if time is not None:
                    self._timer.add(index, time)
                yield replace(frame, index=index, time=time) if state.index_offset else frame

    def _open_frames(self, path: Path, duration: float | None) -> Generator[Frame]:
        frames = read_frames(path, self._settings.raw, fps=self._settings.fps, duration=duration)
        with closing(frames):
            yield from skip_frames_without_data(frames, path)

    def _inspect_input(self, state: InputState, path: Path) -> None:
        """Set what the input's headers say, its start time and its clock."""
        settings = self._settings
        state.is_sequence = is_sequence(path, settings.raw)
        state.expected_frame_count = get_frame_count(path, settings.raw) if state.is_sequence else 1
        if settings.stage.tracked and settings.fps is None:
            check_related_frames(path, settings.raw)
        if state.is_sequence and settings.media & {OVERLAYS, CLIPS}:
            state.nominal_frame_rate = get_frame_rate(path, settings.fps)
        file_clock = read_start_clock(path, settings.raw) if self._clock is None else None
        if file_clock is not None:
            self._clock = get_clock(file_clock.value, -self._start_time)
            self._clock_origin = file_clock.origin
        state.sequence_clock, state.clock_origin = self._clock, self._clock_origin
        state.start_time = self._start_time

    def _align_input(self, path: Path) -> None:
        timing = read_file_timing(path, self._settings)
        gap, clock_offset = align_files(self._timing, timing, self._timer.interval)
        if gap > self._timer.interval:
            last_read = next(s for s in reversed(self.states) if s.index_offset < self._next_index)
            last_read.gap_cause = last_read.gap_cause or "gap between files"
        elif gap < 0:
            warn_once(
                f"{path}: by its clock it overlaps the previous file by {-gap:.0f} s, but it is "
                "joined as consecutive; files of different cameras need separate directories"
            )
        self._pending_timing = replace(timing, clock_offset=clock_offset)
        self._start_time = self._next_time + max(gap, 0)

    def _advance_time(self, state: InputState) -> None:
        """Move the time axis to the end of the input that was just read."""
        if self._timer.last_time is None or self._next_index == state.index_offset:
            return
        start_time = self._start_time
        duration = self._timer.last_time + self._timer.interval - start_time
        # The header of a truncated file still says how long the camera recorded.
        lost_seconds = (self._pending_timing.duration or 0) - duration if state.error else 0
        if lost_seconds > self._timer.interval:
            duration, state.gap_cause = duration + lost_seconds, "truncated file"
        self._next_time = start_time + duration
        self._timing = replace(self._pending_timing, duration=duration)

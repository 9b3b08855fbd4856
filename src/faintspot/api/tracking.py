"""Tracking targets through a sequence."""

import signal
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from math import isfinite
from os import PathLike
from typing import Any, cast

import numpy as np

from faintspot.api.loading import load_tracking_detector
from faintspot.core.detections import Detections
from faintspot.core.errors import UsageError
from faintspot.core.frame import Frame, Mask
from faintspot.core.model import Model
from faintspot.core.sequences import LinkLimits, SequenceDetector
from faintspot.io.addresses import is_stream_address, redact_address
from faintspot.io.continuity import check_related_frames
from faintspot.io.frames import RawLayout, read_frame, read_frames
from faintspot.io.no_data import skip_frames_without_data
from faintspot.io.prefetch import prefetch_items
from faintspot.methods.base import LoadedDetector, Source
from faintspot.ops.runtime import Runtime
from faintspot.tracking.session import TrackedFrame, TrackingSession

_WARM_UP_FRAME_COUNT = 16


class Tracker:
    """Detects targets in pushed frames, and links them into tracks.

    Parameters
    ----------
    method : str, path, Model, function or detector, optional
        Anything that `load` takes, or an object that meets the `Detector` or `SequenceDetector`
        protocol. The default is "motion".
    max_speed : float, default 100
        The highest speed of a track, in pixels per frame.
    max_gap : int, default 12
        The most consecutive frames in which a track may be undetected and keep its ID.
    **options
        Passed to `load`.

    Attributes
    ----------
    started, ended : tuple of int
        The IDs of the tracks that started, and that ended, in the last `update` or `flush`.
    """

    def __init__(
        self,
        method: Any = None,
        *,
        max_speed: float | None = None,
        max_gap: int | None = None,
        **options: Any,
    ) -> None:
        limits = LinkLimits()
        if isinstance(method, Tracker):
            method, limits = method.detector, method.limits
        self.limits = LinkLimits(
            limits.max_speed if max_speed is None else max_speed,
            limits.max_gap if max_gap is None else max_gap,
        )
        self.detector: LoadedDetector = load_tracking_detector(method, **options)
        self.started: tuple[int, ...] = ()
        self.ended: tuple[int, ...] = ()
        self._session = self._start_session([self.threshold])
        self._open_tracks: set[int] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_tracker, (self.detector, self.limits)

    @property
    def name(self) -> str:
        return self.detector.name

    @property
    def threshold(self) -> float:
        return self.detector.threshold

    @property
    def reads_sequences(self) -> bool:
        """Whether the detector uses neighbouring frames."""
        return self.detector.multi_frame

    @property
    def model(self) -> Model:
        return self.detector.model

    @property
    def classes(self) -> tuple[str, ...]:
        return self.model.classes

    @property
    def runtime(self) -> Runtime:
        return self.detector.runtime

    @property
    def polarity(self) -> str:
        return str(self.detector.polarity)

    @property
    def ignore(self) -> Mask | None:
        return self.detector.ignore

    def with_threads(self, threads: int) -> Tracker:
        """Return a tracker with the same settings and another thread count."""
        if threads == self.runtime.threads:
            return self
        return _restore_tracker(self.detector.with_threads(threads), self.limits)

    def update(self, frame: Source, time: float | None = None) -> list[Detections]:
        """Consume the next frame.

        Parameters
        ----------
        frame : Frame, 2-D array or path
            A change of shape ends all tracks.
        time : float, optional
            The frame's time in seconds. Motion is predicted by elapsed time, and a jump of more
            than 1.5 s and more than `max_gap` frame periods ends all tracks.

        Returns
        -------
        list of Detections
            One table for each frame that became final, in order; see `track`.
        """
        frame = read_frame(frame)
        if time is not None:
            if not isfinite(time):
                raise UsageError(f"time must be a finite number of seconds, got {time}")
            frame = replace(frame, time=float(time))
        return self._record_events(self._session.update(frame))

    def flush(self) -> list[Detections]:
        """End all tracks, and return the tables of the buffered frames. IDs are not reused."""
        still_open = self._open_tracks
        tables = self._record_events(self._session.flush())
        self.ended = tuple(sorted(still_open.union(self.ended)))
        still_open.clear()
        return tables

    def warm_up(self, shape: tuple[int, int] | None = None) -> None:
        """Compile and load everything that frames of `shape` (rows, columns) need.

        It makes the first calls of `update` as fast as later ones, and changes no result.
        """
        shape = shape or ((96, 128) if self.ignore is None else self.ignore.shape)
        frames = np.random.default_rng(0).normal(100, 2, (_WARM_UP_FRAME_COUNT, *shape))
        for index, pixels in enumerate(frames):
            pixels[shape[0] // 2 :, 8 + 2 * index :][:2, :2] += 100
        for _ in self.process(frames):
            pass

    def process(self, frames: Iterable[Source]) -> Iterator[TrackedFrame]:
        """Yield each frame of a whole sequence with its rows and events.

        The state of `update` is neither used nor changed. If `frames` raises, or at Ctrl-C, the
        buffered frames are yielded before the exception propagates.
        """
        return (results[0] for results in self._run_session(frames, [self.threshold]))

    def __call__(self, frames: Iterable[Source]) -> Iterator[tuple[Frame, Detections]]:
        """Yield each frame with its rows, as `process` does."""
        return ((result.frame, result.detections) for result in self.process(frames))

    def sweep(
        self, frames: Iterable[Source], thresholds: Sequence[float]
    ) -> Iterator[tuple[Frame, list[Detections]]]:
        """Yield each frame with its rows at each threshold, for the cost of one analysis."""
        for results in self._run_session(frames, thresholds or [np.inf]):
            yield results[0].frame, [result.detections for result in results[: len(thresholds)]]

    def _start_session(self, thresholds: Sequence[float]) -> TrackingSession:
        return TrackingSession(cast(SequenceDetector, self.detector), thresholds, self.limits)

    def _run_session(
        self, frames: Iterable[Source], thresholds: Sequence[float]
    ) -> Iterator[list[TrackedFrame]]:
        session = self._start_session(thresholds)
        finished: list[list[TrackedFrame]] = []
        try:
            for frame in frames:
                with _defer_interrupt():
                    finished += session.update(read_frame(frame))
                while finished:
                    yield finished.pop(0)
        except Exception, KeyboardInterrupt:
            yield from finished + session.flush()
            raise
        try:
            with _defer_interrupt():
                finished += session.flush()
        finally:
            yield from finished

    def _record_events(self, results: list[list[TrackedFrame]]) -> list[Detections]:
        self.started = tuple(track for (result,) in results for track in result.started)
        self._open_tracks.update(self.started)
        ended = (track for (result,) in results for track in result.ended)
        self.ended = tuple(track for track in ended if track in self._open_tracks)
        self._open_tracks.difference_update(self.ended)
        return [result.detections for (result,) in results]


def _restore_tracker(detector: Any, limits: LinkLimits) -> Tracker:
    return Tracker(detector, max_speed=limits.max_speed, max_gap=limits.max_gap)


@contextmanager
def _defer_interrupt() -> Iterator[None]:
    """Raise a `KeyboardInterrupt` only after the block, so that it leaves no partial state."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    received: list[int] = []
    signal.signal(signal.SIGINT, lambda number, _: received.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if received:
        raise KeyboardInterrupt


def load_tracker(method: Any = None, **options: Any) -> Tracker:
    """Return `method` if it is a `Tracker` and there are no `options`, and otherwise a new one."""
    return method if isinstance(method, Tracker) and not options else Tracker(method, **options)


def track(
    source: str | PathLike[str] | Iterable[Source],
    method: Any = None,
    *,
    raw: RawLayout | None = None,
    fps: float | None = None,
    duration: float | None = None,
    stop: threading.Event | None = None,
    **options: Any,
) -> Iterator[Detections]:
    """Yield the targets of each frame of a sequence, with their track IDs and classes.

    Parameters
    ----------
    source : path or iterable of frames
        A video, a multi-page TIFF, a directory of frames, a stream address, or 2-D arrays.
    method : optional
        As for `Tracker`. The default, "motion", yields a frame's table after reading up to 20 more
        frames. A single-frame method has its detections linked with no delay.
    raw : RawLayout, optional
        The layout of a headerless file.
    fps : float, optional
        Frames per second, for an input without timestamps.
    duration : float, optional
        Stop after this many seconds of the input.
    stop : threading.Event, optional
        Setting it ends a live stream.
    **options
        `max_speed` and `max_gap` of `Tracker`, and the options of `load`.

    Yields
    ------
    Detections
        One table per frame. `frame` is its index and `time` its time in seconds, or None. The
        columns are `x`, `y`, `left`, `top` (pixels), `masks`, `score`, `track` (IDs from 1),
        `label` (the class, or "") and `extras["seen"]` (0 on a row that fills a gap, else 1).
    """
    tracker = load_tracker(method, **options)
    if isinstance(source, str | PathLike):
        is_live = is_stream_address(source)
        if not is_live and fps is None:
            check_related_frames(source, raw)
        frames: Iterator[Frame] = read_frames(source, raw, fps=fps, duration=duration, stop=stop)
        frames = skip_frames_without_data(
            frames, redact_address(str(source)) if is_live else source
        )
        # A live stream decodes on its own thread, and drops frames if it is not consumed.
        source = frames if is_live else prefetch_items(frames)
    return (result.detections for result in tracker.process(source))

"""The thread that decodes a stream into a queue, and reconnects after a loss."""

import logging
import time
from collections.abc import Iterable
from itertools import takewhile
from threading import Event, Thread

from av.container import InputContainer

from faintspot.core.errors import FileError
from faintspot.core.frame import Frame, Pixels
from faintspot.io.addresses import StreamAddress, redact_address
from faintspot.io.arrays import convert_stored_array
from faintspot.io.connections import open_connection
from faintspot.io.errors import DamagedFramesError, describe_exception
from faintspot.io.frame_queue import FrameQueue
from faintspot.io.raw import RawLayout
from faintspot.io.stream_clock import ArrivalTimer, FrameTiming, StreamClock
from faintspot.io.telemetry import replace_telemetry_rows
from faintspot.io.video import check_decoder_damage, select_video_stream
from faintspot.io.video_decoder import DecodedFrame, VideoDecoder
from faintspot.io.video_pixels import PixelConverter, view_plane
from faintspot.io.warnings import warn_once

_MIN_RECONNECT_DELAY, _MAX_RECONNECT_DELAY = 0.25, 2.0
_RECONNECT_BACKOFF = 1.3
_CLOSE_TIMEOUT = 0.25
_MAX_UNDECLARED_FILE_SIZE = 10**9
"""Bytes. Some cameras declare a larger Content-Length for an endless stream."""


class StreamReceiver:
    """Fills `queue` until it is closed, a lossless source ends, or it fails with `error`."""

    def __init__(self, address: StreamAddress, raw: RawLayout | None, fps: float | None) -> None:
        self._address, self._source, self._raw, self._fps = address, address.source, raw, fps
        self._converter = PixelConverter(address.source)
        self._closed = Event()
        self._frame_count = 0
        # A blocked FFmpeg read cannot be interrupted, and must not delay the process's exit.
        self._thread = Thread(target=self._run, name="faintspot-stream", daemon=True)
        self.queue, self.clock = FrameQueue(), StreamClock()
        self.is_lossless = address.protocol == "pipe"
        self.frame_rate = fps
        self.damaged_frame_count = 0
        self.error: FileError | None = None

    @property
    def is_closed(self) -> bool:
        return self._closed.is_set()

    @property
    def has_frames(self) -> bool:
        return self._frame_count > 0

    def start(self) -> None:
        if self._thread.ident is None:
            self._thread.start()

    def close(self, max_time: float | None) -> None:
        """Stop the thread. An open gap ends now, or at `max_time` seconds if that is earlier."""
        if self.is_closed:
            return
        self._closed.set()
        self.queue.close()
        end = time.monotonic() - (self.clock.origin or 0)
        if self._thread.is_alive():
            self._thread.join(_CLOSE_TIMEOUT)
        self.clock.close_open_gap(min(end, max_time or end))

    def _run(self) -> None:
        try:
            self._read_connections()
        except DamagedFramesError as error:
            self.error = DamagedFramesError(self._source, error.cause, error.indices)
        except Exception as error:  # A new exception has no chain that could hold the address.
            cause = error.cause if isinstance(error, FileError) else describe_exception(error)
            self.error = FileError(self._source, redact_address(cause or type(error).__name__))
        finally:
            self.queue.close()

    def _read_connections(self) -> None:
        delay = _MIN_RECONNECT_DELAY
        while not self.is_closed:
            cause = self._read_connection()
            if self.is_lossless or self.is_closed:
                return
            if self.clock.loss_cause is None:
                self.clock.loss_cause, delay = cause, _MIN_RECONNECT_DELAY
                logging.getLogger("faintspot").warning("%s: %s; reconnecting", self._source, cause)
            self._closed.wait(delay)
            delay = min(delay * _RECONNECT_BACKOFF, _MAX_RECONNECT_DELAY)

    def _read_connection(self) -> str:
        """Queue the frames of one connection, and return why it ended."""
        try:
            with open_connection(self._address, self._raw) as (container, log):
                decoder = VideoDecoder(container, select_video_stream(container, self._source), log)
                self.is_lossless |= not self._frame_count and self._is_file(container)
                frames = takewhile(lambda _: not self.is_closed, decoder)
                (self._queue_all if self.is_lossless else self._queue_live)(frames, decoder)
        except FileError as error:
            if self.is_lossless or not self._frame_count:
                raise
            return error.cause
        if not self._frame_count:
            is_mp4 = decoder.format_name.startswith("mov")
            hint = ": an MP4 must have its index first, or be read from disk" if is_mp4 else ""
            raise FileError(self._source, f"sent no decodable frame{hint}")
        if self.is_lossless:
            check_decoder_damage(self._source, decoder)
        return decoder.demuxer.truncation or "the stream ended"

    def _is_file(self, container: InputContainer) -> bool:
        size = container.size or 0
        is_finite = size > 0 and (bool(container.duration) or size < _MAX_UNDECLARED_FILE_SIZE)
        return self._address.protocol.startswith("http") and is_finite

    def _queue_all(self, frames: Iterable[DecodedFrame], decoder: VideoDecoder) -> None:
        for decoded in frames:
            index, frame_time = decoded.frame_index, decoded.time
            if frame_time is not None:
                self.frame_rate = 1 / decoder.timeline.interval
            elif self._fps:
                frame_time = index / self._fps
            pixels = self._convert_pixels(decoded, decoder)
            self._frame_count = index + 1
            self.queue.put(Frame(pixels, self._source, index, frame_time), None)
        self.damaged_frame_count = len(decoder.damaged_indices)

    def _queue_live(self, frames: Iterable[DecodedFrame], decoder: VideoDecoder) -> None:
        first_index, timer = self._frame_count, ArrivalTimer(decoder.timeline.interval)
        for decoded in frames:
            arrival = time.monotonic()
            if decoded.time is not None:
                seconds, interval = decoded.time, decoder.timeline.interval
            elif self._fps:
                seconds, interval = decoded.frame_index / self._fps, 1 / self._fps
            else:
                seconds, interval = timer.advance(arrival), timer.interval
            timing = FrameTiming(seconds, arrival, interval, decoded.follows_reset)
            pixels, index = (
                self._convert_pixels(decoded, decoder),
                first_index + decoded.frame_index,
            )
            if self._frame_count == first_index:
                self.clock.start_connection(timing)
            frame_time = self.clock.map_frame(timing)
            self._frame_count, self.frame_rate = index + 1, 1 / interval
            # A sender can run ahead of real time, and its frames are not late until they are due.
            due_time = max(arrival, (self.clock.origin or 0) + frame_time)
            self.queue.put(Frame(pixels, self._source, index, frame_time), due_time)
            self._count_damage(decoder)
        self._count_damage(decoder)

    def _count_damage(self, decoder: VideoDecoder) -> None:
        if decoder.damaged_indices:
            self.damaged_frame_count += len(decoder.damaged_indices)
            decoder.damaged_indices.clear()
            warn_once(f"{self._source}: data was lost in transit, and some frames are damaged")

    def _convert_pixels(self, decoded: DecodedFrame, decoder: VideoDecoder) -> Pixels:
        if self._raw is not None and decoder.format_name == "rawvideo":
            counts = view_plane(decoded.frame, 0).copy().view(self._raw.dtype)
            pixels = convert_stored_array(counts, self._source)
        else:
            pixels = self._converter.convert(decoded.frame, decoder.field_order)
        return replace_telemetry_rows(pixels, self._source)

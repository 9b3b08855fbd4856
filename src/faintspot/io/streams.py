"""Live input: network streams, stdin and camera devices."""

import time
from collections.abc import Iterator
from os import PathLike
from threading import Event
from typing import Self

from faintspot.core.errors import FileError
from faintspot.core.frame import Frame
from faintspot.io.addresses import parse_address
from faintspot.io.clocks import StartClock
from faintspot.io.connections import check_server
from faintspot.io.raw import RawLayout
from faintspot.io.stream_clock import StreamGap as StreamGap
from faintspot.io.stream_receiver import StreamReceiver
from faintspot.io.timeline import check_timing

_POLL_INTERVAL = 0.05
_FIRST_FRAME_TIMEOUT = 20.0
_DURATION_GRACE = 0.5
"""Seconds without a frame after which a stream that is past its `duration` ends."""


class LiveStream:
    """The frames of a stream, decoded on a background thread. Use it as a context manager.

    A failure of the first connection raises `FileError`. After a later loss it reconnects until it
    is stopped. Stdin and files served over HTTP lose no frames, and end when their data does.

    Parameters
    ----------
    address : str
        An rtsp, rtsps, udp, tcp, http or https URL; "-" for stdin; "/dev/videoN" or "camera:NAME".
    raw : RawLayout, optional
        The shape and dtype of frames that have no header.
    fps : float, optional
        Frames per second, for a stream with no timestamps. By default the frames of a live source
        are timed by their arrival.
    duration : float, optional
        Seconds from the first frame after which to stop.
    stop : threading.Event, optional
        Ends the iteration when it is set.

    Attributes
    ----------
    source : str
        The redacted address.
    gaps : list of StreamGap
        The periods that were not recorded. Each is appended when it ends, or on closing.
    """

    def __init__(
        self,
        address: str | PathLike[str],
        raw: RawLayout | None = None,
        *,
        fps: float | None = None,
        duration: float | None = None,
        stop: Event | None = None,
    ) -> None:
        self._address = parse_address(address)
        check_timing(fps, duration)
        self._duration, self._stop = duration, stop or Event()
        self._receiver = StreamReceiver(self._address, raw, fps)
        self.source = self._address.source
        self.gaps: list[StreamGap] = self._receiver.clock.gaps

    def __repr__(self) -> str:
        return f"LiveStream({self.source!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def start_clock(self) -> StartClock | None:
        """The host's clock at the first frame of a live source."""
        return self._receiver.clock.start_clock

    @property
    def frame_rate(self) -> float | None:
        """The recent frames per second."""
        return self._receiver.frame_rate

    @property
    def dropped_frame_count(self) -> int:
        """The frames that were discarded because the consumer was too slow."""
        return self._receiver.queue.dropped_count

    @property
    def damaged_frame_count(self) -> int:
        """The frames that were lost or concealed because data was missing."""
        return self._receiver.damaged_frame_count

    def check_server(self) -> None:
        """Raise `FileError` now if an RTSP server is unreachable or refuses the address."""
        check_server(self._address)

    def connect(self) -> None:
        """Start receiving before the iteration. No frame is dropped for having waited for it."""
        self._receiver.queue.allow_backlog()
        self._receiver.start()

    @property
    def connection_error(self) -> FileError | None:
        """The error of a stream that failed before its first frame."""
        return None if self._receiver.has_frames else self._receiver.error

    def __iter__(self) -> Iterator[Frame]:
        return (frame for frame in self.read_with_losses() if frame is not None)

    def read_with_losses(self) -> Iterator[Frame | None]:
        """Yield the frames, and None once after the last frame of each lost connection."""
        receiver, duration = self._receiver, self._duration or float("inf")
        receiver.start()
        opened = last_arrival = time.monotonic()
        first_arrival, is_loss_reported = None, False
        try:
            while not self._stop.is_set() and not receiver.is_closed:
                is_lost = receiver.clock.loss_cause is not None
                frame, now = receiver.queue.get(_POLL_INTERVAL), time.monotonic()
                if frame is not None:
                    first_arrival, last_arrival, is_loss_reported = first_arrival or now, now, False
                    if (now - first_arrival if frame.time is None else frame.time) >= duration:
                        return
                    yield frame
                elif receiver.queue.is_exhausted:
                    if receiver.error:
                        raise receiver.error
                    return
                elif first_arrival is None:
                    if not receiver.is_lossless and now - opened > _FIRST_FRAME_TIMEOUT:
                        raise FileError(self.source, "timed out: no decodable frame arrived")
                elif is_lost and not is_loss_reported:
                    is_loss_reported = True
                    yield None
                elif now - first_arrival > duration and now - last_arrival > _DURATION_GRACE:
                    return
        finally:
            self.close()

    def close(self) -> None:
        """Stop decoding, and record a gap that is still open."""
        self._receiver.close(self._duration)

"""Writing H.264 video in MP4, with each frame at its own time."""

import struct
from collections.abc import Generator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import cv2

from faintspot.core.errors import FileError
from faintspot.core.frame import Pixels
from faintspot.io.atomic import wrap_write_errors, write_atomically

# A fragmented file is playable after a kill. Closing it converts it to an ordinary MP4.
_MP4_OPTIONS = {"movflags": "hybrid_fragmented+frag_keyframe", "flush_packets": "1"}
# One thread gives the same bytes on any machine. No frame is delayed or reordered.
_X264_OPTIONS = {
    "preset": "ultrafast",
    "tune": "zerolatency",
    "crf": "23",
    "g": "25",
    "threads": "1",
}
_TICKS_PER_SECOND = 90_000
_MAX_STEP_TICKS = 3600 * _TICKS_PER_SECOND
"""A longer pause is shortened, because MP4 stores a frame's duration in 32 bits."""
_MAX_RATE_DENOMINATOR = 1001
_BOX_HEADER = struct.Struct(">I4s")


class VideoWriter:
    """Encodes BGR images. Each is resized to the size of the first, rounded up to even numbers."""

    def __init__(self, path: Path, frame_rate: float) -> None:
        import av

        self.path = path
        self._interval_ticks = max(round(_TICKS_PER_SECOND / frame_rate), 1)
        self._first_time: float | None = None
        self._last_ticks = -1
        self._is_open = True
        with wrap_write_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)  # A worker of a killed run may still be writing to it.
        # FFmpeg takes the text before a colon for a protocol, unless the path is absolute.
        self._container = av.open(str(path.absolute()), "w", "mp4", container_options=_MP4_OPTIONS)
        rate = Fraction(_TICKS_PER_SECOND, self._interval_ticks)
        self._stream: Any = self._container.add_stream(
            "libx264", rate.limit_denominator(_MAX_RATE_DENOMINATOR), _X264_OPTIONS
        )
        self._stream.codec_context.time_base = Fraction(1, _TICKS_PER_SECOND)

    def add(self, image: Pixels, time: float) -> None:
        """Append `image`, which was recorded at `time` seconds."""
        import av

        codec = self._stream.codec_context
        if self._first_time is None:
            self._first_time = time
            codec.height, codec.width = (size + size % 2 for size in image.shape[:2])
        if image.shape[:2] != (codec.height, codec.width):
            image = cv2.resize(image, (codec.width, codec.height), interpolation=cv2.INTER_AREA)
        planes: Any = cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420)
        frame = av.VideoFrame.from_ndarray(planes, format="yuv420p")
        step = round((time - self._first_time) * _TICKS_PER_SECOND) - self._last_ticks
        self._first_time += max(step - _MAX_STEP_TICKS, 0) / _TICKS_PER_SECOND
        self._last_ticks += min(max(step, 1), _MAX_STEP_TICKS)
        frame.pts, frame.time_base = self._last_ticks, codec.time_base
        with self._handle_errors():
            self._mux_packets(self._stream.encode(frame))

    def close(self) -> None:
        if self._is_open:
            with self._handle_errors():
                self._mux_packets(self._stream.encode())
                self._container.close()
            self._is_open = False

    def _mux_packets(self, packets: list[Any]) -> None:
        for packet in packets:
            packet.duration = self._interval_ticks
            self._container.mux(packet)

    @contextmanager
    def _handle_errors(self) -> Generator[None]:
        import av

        try:
            yield
        except (OSError, av.FFmpegError) as error:
            self._is_open = False
            with suppress(OSError, av.FFmpegError):
                self._container.close()
            with suppress(OSError):
                _truncate_to_complete_fragments(self.path)
            raise FileError(self.path, f"cannot be written: {error.strerror}") from error


def _truncate_to_complete_fragments(path: Path) -> None:
    """Cut the file after its last complete `mdat` box, or delete it if it has none."""
    size, offset, end = path.stat().st_size, 0, 0
    with path.open("r+b") as file:
        while offset + _BOX_HEADER.size <= size:
            file.seek(offset)
            length, box_type = _BOX_HEADER.unpack(file.read(_BOX_HEADER.size))
            if length < _BOX_HEADER.size or (offset := offset + length) > size:
                break
            end = offset if box_type == b"mdat" else end
        file.truncate(end)
    if not end:
        path.unlink()


def move_index_to_front(path: Path) -> None:
    """Rewrite an MP4 file so that a browser can play it while it loads.

    Without space for the copy the file stays as it is, which is playable too.
    """
    import av

    with (
        suppress(FileError, av.FFmpegError),
        write_atomically(path) as temporary,
        av.open(str(path.absolute())) as source,
        av.open(str(temporary.absolute()), "w", "mp4", {"movflags": "faststart"}) as target,
    ):
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in source.demux(video=0):
            if packet.size:
                packet.stream = stream
                target.mux(packet)

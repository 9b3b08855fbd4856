"""Decoding past damage as FFmpeg does, with each frame's true index and time."""

import math
from collections import deque
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import av
import av.logging
from av.container import InputContainer
from av.video.stream import VideoStream

from faintspot.io.demuxing import Demuxer, LogRecords, SeekPoint
from faintspot.io.packet_tags import PacketTag, PacketTagger
from faintspot.io.picture_order import OrderParser
from faintspot.io.timeline import Timeline
from faintspot.io.validation import MAX_PIXELS

_MPEG_FORMATS = ("mpegts", "mpeg")
_MPEG_WRAP_PERIOD = 2**33 / 90_000
_GENERATED_TIMESTAMP_FORMATS = ("_pipe", "mpjpeg", "rawvideo")
_UNCOUNTED_FORMATS = ("mpeg", "mpegvideo", "h264", "hevc")
"""Those in which only the codec's picture counter shows that whole frames are missing."""
_POSITION_STEP_COUNT = 3
_MAX_B_FRAMES = 4
_REORDER_WINDOW = 20
"""More packets than a decoder holds before it outputs the frame of the first."""
_MAX_UNCONFIRMED_LOSS = 1.0
"""Seconds. A longer jump to an undamaged keyframe is a pause between two joined segments."""
_MAX_LOSS = 3600.0
"""Seconds. A longer jump is a change of clock."""
_HARMLESS_MESSAGES = ("SEI", "APP fields", "mmco", "Found EOI before", "reference frames (", "VUI")


class DecodedFrame(NamedTuple):
    frame: av.VideoFrame
    frame_index: int
    time: float | None
    follows_reset: bool
    """Whether the timestamps restarted, so that the time since the last frame is unknown."""


def has_timestamps(container: InputContainer) -> bool:
    """Return False for bare streams, for which FFmpeg generates timestamps at a default rate."""
    container_format = container.format
    return not (
        container_format.flags & av.format.Flags.no_timestamps.value
        or container_format.name.endswith(_GENERATED_TIMESTAMP_FORMATS)
    )


class VideoDecoder:
    """Iterates over the decodable frames of `stream`. A lost frame leaves a gap in the indices.

    Attributes
    ----------
    damaged_indices : list of int
        The frames that were lost or concealed, or predicted from such a frame. It lags the
        iteration by a few frames, and is complete at its end. A caller may clear it.
    frame_count : int
        The last index plus one.
    """

    def __init__(self, container: InputContainer, stream: VideoStream, probe_log: LogRecords):
        self._stream, self.format_name = stream, container.format.name
        self._has_timestamps = has_timestamps(container)
        stream.codec_context.options = {"err_detect": "crccheck", "max_pixels": str(MAX_PIXELS)}
        stream.codec_context.copy_opaque = True
        # Slice threads disable H.264 error concealment, and their log records are not captured.
        # FFV1 is slow without them, and verifies its checksums on the calling thread.
        if stream.codec_context.name != "ffv1":
            stream.codec_context.thread_count = 1
        self.demuxer = Demuxer(container, stream, probe_log)
        wrap_period = _MPEG_WRAP_PERIOD if self.format_name in _MPEG_FORMATS else None
        self.timeline = Timeline(
            float(stream.average_rate or stream.guessed_rate or 0), wrap_period
        )
        self.damaged_indices: list[int] = []
        self.frame_count = 0
        self._packets = self._start_packets(0)
        self._recent_frames: deque[tuple[int, PacketTag]] = deque()
        self._failure_count = self._last_output = self._untimed_count = 0
        self._last_error = -math.inf

    @property
    def field_order(self) -> int:
        return self._stream.codec_context.field_order

    @property
    def packet_number(self) -> int:
        """The number of the packet that held the last frame, from 0 at the first keyframe."""
        return self._last_output

    def seek(self, point: SeekPoint) -> None:
        """Make the next iteration start at the keyframe `point`, which gets its number as index."""
        self.demuxer.seek(point)
        self._stream.codec_context.flush_buffers()
        self._packets = self._start_packets(point.number)
        self._packets.last_loss = self._last_error = -math.inf
        self._recent_frames.clear()
        self.damaged_indices.clear()
        self.frame_count = self._last_output = point.number
        self._failure_count = 0

    def stop(self) -> None:
        """Complete `damaged_indices` after an iteration that was abandoned."""
        self._collect_damage(0)

    def __iter__(self) -> Iterator[DecodedFrame]:
        for packet in chain(self._packets, [None]):  # None flushes the decoder.
            for frame in self._decode_packet(packet):
                if decoded := self._locate_frame(frame):
                    yield decoded
        self._skip_frames(self._failure_count)
        if self.format_name == "avi" and self.damaged_indices and not self.demuxer.truncation:
            self._skip_frames(max(self._stream.frames - self.frame_count, 0))
        self._collect_damage(0)

    def _start_packets(self, first_number: int) -> PacketTagger:
        self._last_position: int | None = None
        self._position_steps: deque[int] = deque(maxlen=_POSITION_STEP_COUNT)
        has_no_counter = self.format_name in _UNCOUNTED_FORMATS
        parser = OrderParser(self._stream.codec_context.name) if has_no_counter else None
        return PacketTagger(self.demuxer, self.format_name == "mpegts", first_number, parser)

    def _is_late(self, tag: PacketTag) -> bool:
        """After a loss, a reference frame can come out after the frames that it should precede."""
        if self._has_timestamps or tag.position is None or self._last_position is None:
            return False
        return self._follows_damage(tag) and 0 < self._last_position - tag.position <= _MAX_B_FRAMES

    def _count_skipped_positions(self, frame: av.VideoFrame, tag: PacketTag) -> int | None:
        """Count the frames that the codec's own counter shows to be missing before this one."""
        previous, self._last_position = self._last_position, tag.position
        if previous is None or tag.position is None:
            return None
        step, steps = tag.position - previous, self._position_steps
        has_steps = len(steps) == _POSITION_STEP_COUNT
        lost_count = max(math.ceil(step / max(steps)) - 1, 0) if has_steps else 0
        if lost_count or step < 0:
            self._packets.last_loss = max(self._packets.last_loss, tag.number)
            tag.mark_damaged(_MAX_B_FRAMES * self._stream.codec_context.has_b_frames)
        elif step and not frame.key_frame:
            steps.append(step)
        return lost_count if has_steps else None

    def _decode_packet(self, packet: av.Packet[Any] | None) -> list[av.VideoFrame]:
        with av.logging.Capture() as log:
            try:
                frames = self._stream.codec_context.decode(packet)
            except av.FFmpegError:
                frames = None
                self._failure_count += packet is not None
        if frames is None or any(_is_decoding_error(*record) for record in log):
            self._packets.tag.mark_damaged()
            self._last_error = self._packets.tag.number
        return frames or []

    def _locate_frame(self, frame: av.VideoFrame) -> DecodedFrame | None:
        """Assign the index and time, or return None for a frame that damage put out of order."""
        tag = frame.opaque if isinstance(frame.opaque, PacketTag) else self._packets.tag
        if frame.is_corrupt:
            tag.mark_damaged()
            self._last_error = self._packets.tag.number
        timestamp = self._get_timestamp(frame)
        step = self.timeline.measure_step(timestamp)
        is_backward = step is not None and step < 0
        if is_backward and tag.number < self._last_output and self._follows_damage(tag):
            return None
        if self._is_late(tag):
            return None
        skipped_count = self._count_skipped_positions(frame, tag)
        lost_count = self._count_lost_frames(frame, tag, step)
        if skipped_count is not None and not self._has_timestamps:
            lost_count = skipped_count
        if not self.frame_count and lost_count and timestamp is not None:
            self.timeline.advance(timestamp - lost_count * self.timeline.interval)
        self._skip_frames(lost_count)
        self._recent_frames.append((self.frame_count, tag))
        self._collect_damage(_REORDER_WINDOW)
        self.frame_count += 1
        self._untimed_count = self._untimed_count + 1 if timestamp is None else 0
        self._last_output = tag.number
        time = self.timeline.advance(timestamp) if self._has_timestamps else None
        return DecodedFrame(frame, self.frame_count - 1, time, is_backward)

    def _get_timestamp(self, frame: av.VideoFrame) -> float | None:
        # AVI stores no presentation order: a frame's time is that of the packet that released it.
        ticks = frame.dts if self.format_name == "avi" else frame.pts
        if ticks is None or not self._has_timestamps or not self._stream.time_base:
            return None
        return float(ticks * self._stream.time_base)

    def _count_lost_frames(self, frame: av.VideoFrame, tag: PacketTag, step: float | None) -> int:
        """Count the frames just before this one that gave no output."""
        pending = self._packets.pending_timestamps
        pending.pop(tag.number, None)
        undecoded = [n for n, pts in pending.items() if frame.pts is not None and pts < frame.pts]
        for number in undecoded:
            del pending[number]
        failure_count, self._failure_count = self._failure_count, 0
        window_start = min(tag.number, self._last_output) - _REORDER_WINDOW
        has_error, has_loss = (
            self._last_error >= window_start,
            self._packets.last_loss >= window_start,
        )
        if not (has_error or has_loss):
            return 0
        if step is None:
            return failure_count
        if (
            has_loss
            or frame.interlaced_frame
            or self.format_name in (*_MPEG_FORMATS, "avi", "rtsp")
        ):
            # The packets are missing or are not one to a frame, so only the elapsed time counts.
            is_confirmed = has_error or tag.is_damaged or self.format_name not in _MPEG_FORMATS
            max_step = _MAX_LOSS if is_confirmed else _MAX_UNCONFIRMED_LOSS
            lost_count = round(step / self.timeline.interval) - 1 - self._untimed_count
            return max(lost_count, 0) if step <= max_step else 0
        return len(undecoded)

    def _follows_damage(self, tag: PacketTag) -> bool:
        return max(self._last_error, self._packets.last_loss) >= tag.number - _REORDER_WINDOW

    def _skip_frames(self, count: int) -> None:
        self.damaged_indices.extend(range(self.frame_count, self.frame_count + count))
        self.frame_count += count

    def _collect_damage(self, pending_count: int) -> None:
        """A frame can be output before the damaged frame from which it was predicted."""
        while len(self._recent_frames) > pending_count:
            index, tag = self._recent_frames.popleft()
            if tag.is_damaged:
                self.damaged_indices.append(index)


def _is_decoding_error(level: int, component: str, message: str) -> bool:
    """Many cameras write metadata that FFmpeg logs as an error although the frame is intact."""
    return level <= av.logging.ERROR and not any(text in message for text in _HARMLESS_MESSAGES)

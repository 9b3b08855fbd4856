"""Reading a container's video packets, and detecting where data is missing."""

import logging
from collections import deque
from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import av
import av.logging
from av.container import InputContainer
from av.video.stream import VideoStream

from faintspot.io.asf import has_counter_gap
from faintspot.io.errors import describe_exception

LogRecords = list[tuple[int, str, str]]
"""The level, component and message of each record that FFmpeg logged."""

_MAX_CONSECUTIVE_ERRORS = 100
_MAX_PACKETS_AFTER_SEEK = 10_000
_MIN_GAP_RATIO = 1.5
_DURATION_TOLERANCE = 0.1
"""Seconds."""
_TRANSPORT_PACKET_SIZES = (188, 192, 204)
_LOSS_MESSAGES = {
    "matroska": "",
    "flv": "Packet mismatch",
    "asf": "",
    "nut": "",
    "dhav": "",
    "ogg": "CRC",
}
"""The demuxers that skip damaged data and only log it, with text that such a message has."""

av.logging.set_level(av.logging.get_level() or av.logging.ERROR)
av.logging.set_skip_repeated(False)
logging.getLogger("libav").addHandler(logging.NullHandler())


class SeekPoint(NamedTuple):
    """A frame at which reading can start."""

    number: int = 0
    """Its ordinal in the file: a keyframe's packet number, or else the frame's index."""
    position: int = 0
    """The byte offset of the packet."""
    size: int = 0
    """The bytes in the packet."""
    timestamp: int = 0
    """The packet's decoding timestamp in the stream's time base."""


class SeekError(Exception):
    """The container did not arrive at the requested packet."""


class Demuxer:
    """Iterates over the packets of `stream`, each with whether data was skipped just before it.

    Attributes
    ----------
    loss_message : str or None
        FFmpeg's last message about skipped data.
    truncation : str or None
        After iteration, why the input ended early.
    end_position : int
        The byte offset after the last packet.
    """

    def __init__(self, container: InputContainer, stream: VideoStream, probe_log: LogRecords):
        self._container, self._stream = container, stream
        self._format = container.format.name
        self._packet_count = self._end_timestamp = self._avi_entry = 0
        self.loss_message = _find_loss_message(probe_log)
        self.truncation: str | None = None
        self.end_position = self._last_position = 0
        self._asf_packets: deque[tuple[int, int, int]] = deque(maxlen=4)
        self._target: SeekPoint | None = None

    @property
    def is_end_missing(self) -> bool:
        return any(text in (self.loss_message or "") for text in ("premature", "incomplete"))

    def seek(self, point: SeekPoint) -> None:
        """Make the next iteration start at the packet `point`, or raise `SeekError`."""
        try:
            self._container.seek(point.timestamp, stream=self._stream)
        except av.FFmpegError as error:
            raise SeekError(describe_exception(error)) from error
        self._target, self._last_position, self._avi_entry = point, 0, 0

    def __iter__(self) -> Iterator[tuple[av.Packet[Any], bool]]:
        packets = self._read_packets()
        if (target := self._target) is not None:
            yield self._find_packet(packets, target), False
        yield from packets

    def _find_packet(
        self, packets: Iterator[tuple[av.Packet[Any], bool]], target: SeekPoint
    ) -> av.Packet[Any]:
        """A seek by time arrives at or before its target, which the byte offset identifies."""
        for packet, _ in islice(packets, _MAX_PACKETS_AFTER_SEEK):
            if (packet.pos, packet.size) == (target.position, target.size):
                self._target, self.loss_message = None, None
                self._packet_count = target.number + 1
                return packet
            if (packet.pos or 0) > target.position:
                break
        raise SeekError(f"found no packet at byte {target.position}")

    def _read_packets(self) -> Iterator[tuple[av.Packet[Any], bool]]:
        packets = self._container.demux(self._stream)
        error_count = 0
        while True:
            with av.logging.Capture() as log:
                try:
                    packet = next(packets, None)
                except (av.FFmpegError, OSError) as error:
                    error_count += 1
                    self.loss_message = describe_exception(error)
                    is_recoverable = isinstance(error, av.InvalidDataError)
                    if not is_recoverable or error_count > _MAX_CONSECUTIVE_ERRORS:
                        is_timeout = isinstance(error, av.ExitError)
                        self.truncation = "the read timed out" if is_timeout else self.loss_message
                        return
                    packets = self._container.demux(self._stream)
                    continue
            message = _find_loss_message(log)
            self.loss_message = message or self.loss_message
            if packet is None:
                self.truncation = self._find_truncation()
                return
            if self._is_stale(packet):
                self.loss_message = "a frame was lost where the packet identifier changed"
            elif packet.size:
                is_realigned = self._format == "avi" and self._realign_to_index(packet)
                skips_number = self._format == "asf" and self._skips_object_number(packet)
                self._count_packet(packet)
                yield packet, bool(message or error_count or is_realigned or skips_number)
                error_count = 0

    def _is_stale(self, packet: av.Packet[Any]) -> bool:
        """The last packet of a transport stream's former identifier is released only at the end."""
        position, last_position = packet.pos, self._last_position
        self._last_position = max(last_position, position or 0)
        return self._format == "mpegts" and position is not None and position < last_position

    def _skips_object_number(self, packet: av.Packet[Any]) -> bool:
        """A gap in ASF's timestamps is a loss only if its frame counter has a gap too."""
        if packet.pos is None or packet.dts is None:
            return False
        self._asf_packets.append((packet.pos, packet.size, packet.dts))
        steps = [later[2] - earlier[2] for earlier, later in pairwise(self._asf_packets)]
        if len(steps) < 2 or steps[-1] < _MIN_GAP_RATIO * min(steps[:-1]):
            return False
        *_, previous, current = (entry[:2] for entry in self._asf_packets)
        return has_counter_gap(Path(self._container.name), self._stream.id, previous, current)

    def _count_packet(self, packet: av.Packet[Any]) -> None:
        self._packet_count += 1
        if not packet.is_discard:
            self.end_position = max(self.end_position, (packet.pos or 0) + packet.size)
        timestamp = packet.dts if self._format == "avi" else packet.pts
        self._end_timestamp = max(self._end_timestamp, (timestamp or 0) + (packet.duration or 1))

    def _realign_to_index(self, packet: av.Packet[Any]) -> bool:
        """AVI timestamps count chunks, so after skipped data only the index has the right ones."""
        entries, first = self._stream.index_entries, self._avi_entry
        if packet.pos is None or packet.dts is None or first >= len(entries):
            return False
        index = first
        while index + 1 < len(entries) and entries[index + 1].pos <= packet.pos:
            index += 1
        self._avi_entry = index + 1
        if (shift := entries[index].timestamp - packet.dts) > 0:
            packet.dts += shift
            packet.pts = None if packet.pts is None else packet.pts + shift
        return index > first

    def _find_truncation(self) -> str | None:
        """Dropped frames and edit lists also reduce the packet count, but not the duration."""
        stream, size, count = self._stream, self._container.size or 0, self._packet_count
        if self._format == "mpegts" and size > 0 and all(size % n for n in _TRANSPORT_PACKET_SIZES):
            return "its last packet is incomplete"
        if self._format == "avi":
            # A recorder that writes to a pipe leaves a placeholder in the header.
            declared_end = stream.frames if size > 0 else 0
        else:
            declared_end = (stream.start_time or 0) + (stream.duration or 0)
        end = self._end_timestamp
        if self.loss_message and stream.time_base and self._container.duration:
            missing_seconds = self._container.duration / av.time_base - end * stream.time_base
            if missing_seconds > _DURATION_TOLERANCE:
                return self.loss_message
        if count < stream.frames and end + end // max(count, 1) <= declared_end:
            return f"its header declares {stream.frames} frames"
        return None


def _find_loss_message(log: LogRecords) -> str | None:
    for level, component, message in log:
        text = _LOSS_MESSAGES.get(component.partition(",")[0])
        if level <= av.logging.ERROR and text is not None and text in message:
            return " ".join(message.split())
    return None

"""Finding the keyframes of a video at which decoding can start."""

from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from faintspot.io.demuxing import Demuxer, SeekError, SeekPoint
from faintspot.io.packet_tags import PacketTagger
from faintspot.io.video import open_video
from faintspot.io.video_decoder import has_timestamps

_MIN_POINT_SPACING = 16
"""Packets. It bounds the list for a codec in which every frame is a keyframe."""


class VideoIndex(NamedTuple):
    packet_count: int
    points: list[SeekPoint]
    """Keyframes after the first, in ascending order."""


def scan_video(path: Path, max_packet_count: int | None = None) -> VideoIndex:
    """Read the packets without decoding them. A stream without timestamps has no seek point."""
    points, next_number = [], _MIN_POINT_SPACING
    with open_video(path) as (container, stream, probe_log):
        is_seekable = has_timestamps(container)
        packets = PacketTagger(Demuxer(container, stream, probe_log), False)
        for packet in islice(packets, max_packet_count):
            number, timestamp = packets.tag.number, packet.pts if packet.dts is None else packet.dts
            is_candidate = is_seekable and packet.is_keyframe and number >= next_number
            if is_candidate and packet.pos is not None and timestamp is not None:
                points.append(SeekPoint(number, packet.pos, packet.size, timestamp))
                next_number = number + _MIN_POINT_SPACING
    return VideoIndex(packets.tag.number + 1, points)


def is_reachable(path: Path, point: SeekPoint) -> bool:
    """Return whether a seek arrives at `point`. Timestamps that restart can prevent that."""
    with suppress(SeekError), open_video(path) as (container, stream, probe_log):
        demuxer = Demuxer(container, stream, probe_log)
        demuxer.seek(point)
        return next(iter(demuxer)) is not None
    return False

"""Video files: their frames, frame count, frame rate and metadata."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import av
import av.logging
from av.container import InputContainer
from av.video.stream import VideoStream

from faintspot.core.errors import FileError
from faintspot.core.frame import Frame
from faintspot.io.demuxing import Demuxer, LogRecords
from faintspot.io.errors import check_damage
from faintspot.io.memory import MemoryFile
from faintspot.io.timeline import RATE_SAMPLE_COUNT, estimate_frame_rate
from faintspot.io.validation import MAX_PIXELS, check_size
from faintspot.io.video_decoder import VideoDecoder, has_timestamps
from faintspot.io.video_pixels import PixelConverter

CONTAINER_FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,mpegvideo,asf,flv,ogg,nut,mxf,h264,hevc,m4v,mjpeg,jpeg_pipe,"
    "mpjpeg,dhav,dv,ivf,yuv4mpegpipe"
)
"""The allowed demuxers. None is a playlist, which could open other files or addresses."""
COMMON_OPTIONS = {
    "max_pixels": str(MAX_PIXELS),
    "merge_pmt_versions": "1",  # Joined transport streams can differ in their packet identifiers.
}
_FILE_OPTIONS = {"protocol_whitelist": "file", "format_whitelist": CONTAINER_FORMATS}
_APPENDED_HEADER = re.compile(
    rb"\0\0\0[\x10-\x40]ftyp(?:iso|mp4|avc|qt)|FLV\x01[\x01\x05]\0\0\0\x09"
)
_APPENDED_SEARCH_SIZE = 2**25
_MISSING_INDEX = "is truncated or not a video: it lacks the MP4 index, which decoding requires"
_RATE_TOLERANCE = 0.02


def read_video_frames(path: Path) -> Iterator[Frame]:
    """Yield every decodable frame, then raise `DamagedFramesError` if any was damaged or lost."""
    converter = PixelConverter(path)
    with open_video(path) as (container, stream, probe_log):
        decoder = VideoDecoder(container, stream, probe_log)
        for frame, index, time, _ in decoder:
            pixels = converter.convert(frame, decoder.field_order)
            yield Frame(pixels, str(path), index, time)
    check_decoder_damage(path, decoder)
    check_no_appended_file(path, decoder)


def check_no_appended_file(path: Path, decoder: VideoDecoder) -> None:
    """FFmpeg silently stops after the first of several concatenated MP4 or FLV files."""
    if not decoder.format_name.startswith(("mov", "flv")):
        return
    position = decoder.demuxer.end_position
    with path.open("rb") as file:
        file.seek(position)
        if position and _APPENDED_HEADER.search(file.read(_APPENDED_SEARCH_SIZE)):
            raise FileError(path, "has another file appended, which must be read on its own")


def check_decoder_damage(source: str | Path, decoder: VideoDecoder) -> None:
    """Raise `DamagedFramesError` if a decoder that has finished met any damage."""
    demuxer = decoder.demuxer
    is_end_missing = not decoder.damaged_indices or demuxer.is_end_missing
    truncation = demuxer.truncation or (demuxer.loss_message if is_end_missing else None)
    check_damage(source, decoder.damaged_indices, truncation, decoder.frame_count)


def read_video_frame_count(path: Path) -> int | None:
    """Return the frame count in the header, or else an estimate from the duration."""
    with open_video(path) as (container, stream, _):
        duration = (container.duration or 0) / av.time_base
        return stream.frames or round(duration * (stream.average_rate or 0)) or None


def read_video_frame_rate(path: Path) -> float | None:
    """Return the mean frames per second. FFmpeg's guess can be the timestamps' resolution."""
    with open_video(path) as (container, stream, probe_log):
        if not has_timestamps(container):
            return None
        if container.format.name.startswith("mov") and stream.frames and stream.average_rate:
            return float(stream.average_rate)
        packets = islice(Demuxer(container, stream, probe_log), RATE_SAMPLE_COUNT)
        tick = float(stream.time_base or 0)
        timestamps = [packet.pts * tick for packet, _ in packets if packet.pts is not None]
        nominal_rate = float(stream.guessed_rate or stream.average_rate or 0)
    measured_rate = estimate_frame_rate(timestamps)
    if measured_rate and abs(nominal_rate / measured_rate - 1) > _RATE_TOLERANCE:
        return measured_rate
    return nominal_rate or None


def read_video_start_timestamp(path: Path) -> float | None:
    with open_video(path) as (container, stream, _):
        if not has_timestamps(container) or stream.start_time is None or not stream.time_base:
            return None
        return float(stream.start_time * stream.time_base)


@contextmanager
def open_video(path: Path) -> Iterator[tuple[InputContainer, VideoStream, LogRecords]]:
    """Yield the container, its video stream, and what FFmpeg logged while probing it."""
    file = path.open("rb") if isinstance(path, MemoryFile) else path
    with av.logging.Capture() as probe_log:
        try:
            container = av.open(file, "r", options=_FILE_OPTIONS | COMMON_OPTIONS)
        except av.FFmpegError as error:
            if any("moov atom" in message for *_, message in probe_log):
                raise FileError(path, _MISSING_INDEX) from error
            raise FileError(path, "is not a video, or is damaged at its start") from error
    with container:
        yield container, select_video_stream(container, str(path)), probe_log


def select_video_stream(container: InputContainer, source: str) -> VideoStream:
    stream = container.streams.best("video")
    if not isinstance(stream, VideoStream) or stream.codec_context is None:
        raise FileError(source, "holds no video that can be decoded")
    check_size(source, stream.codec_context.height or 1, stream.codec_context.width or 1)
    return stream

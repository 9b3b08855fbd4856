"""Reading frames from files, directories, streams and memory."""

from collections.abc import Buffer, Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from os import PathLike
from pathlib import Path
from threading import Event
from typing import IO, Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from faintspot.core.errors import FileError
from faintspot.core.frame import Frame
from faintspot.io.addresses import is_stream_address, redact_address
from faintspot.io.arrays import ARRAY_SOURCE, convert_opencv_array
from faintspot.io.clocks import read_frame_rate, read_still_times
from faintspot.io.directories import is_still_sequence
from faintspot.io.errors import DamagedFramesError, wrap_read_errors
from faintspot.io.formats import decode_frames, detect_format, is_sequence_file, read_stored_length
from faintspot.io.memory import read_memory_file
from faintspot.io.numbering import number_frames
from faintspot.io.raw import RawLayout
from faintspot.io.sequences import list_stills
from faintspot.io.telemetry import replace_telemetry_rows
from faintspot.io.timeline import check_timing
from faintspot.io.warnings import get_warning_subject, warn_once

type FrameSource = (
    str | PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | NDArray[Any] | Frame
)


def read_frame(source: FrameSource, raw: RawLayout | None = None) -> Frame:
    """Read one still image at its own size and bit depth.

    Parameters
    ----------
    source : path, bytes, binary file object, array or Frame
        An image file on disk or in memory, or an array as OpenCV returns it: (rows, columns), or
        (rows, columns, channels) with 1 channel, BGR or BGRA. Masked pixels become NaN.
    raw : RawLayout, optional
        The shape and dtype of a file that has no header.

    Returns
    -------
    Frame
        The same pixels for the same image, whichever form `source` has.

    Raises
    ------
    FileError
        If the file cannot be decoded, or holds more than one frame.
    """
    if isinstance(source, Frame):
        return source
    if isinstance(source, str | PathLike):
        if is_stream_address(source):
            raise FileError(redact_address(str(source)), "is a stream: use read_frames")
        path, name = Path(source), str(source)
    elif _is_encoded(source):
        path = read_memory_file(source)
        name = str(path)
    else:
        return Frame(replace_telemetry_rows(convert_opencv_array(source), ARRAY_SOURCE))
    with closing(read_file(path, name, raw)) as frames:
        frame = next(frames)
        if next(frames, None) is not None:
            raise FileError(name, "holds a sequence of frames, where one still is expected")
    return frame


def read_frames(
    source: str | PathLike[str],
    raw: RawLayout | None = None,
    *,
    fps: float | None = None,
    duration: float | None = None,
    stop: Event | None = None,
) -> Generator[Frame]:
    """Read a still, a video, a stack, a directory of stills or a live stream, frame by frame.

    Parameters
    ----------
    source : path or str
        A file; a directory, or a pattern such as "night/left_*.png"; a stream's URL; "-" for
        stdin; or a camera device.
    raw : RawLayout, optional
        The shape and dtype of frames that have no header.
    fps : float, optional
        Frames per second, for a source whose frames have no timestamps.
    duration : float, optional
        Seconds from the first frame after which to stop.
    stop : threading.Event, optional
        Ends the iteration when it is set.

    Yields
    ------
    Frame
        A lost frame leaves a gap in `index`. The shape can change within a video or a stream.

    Raises
    ------
    FileError
        If `source` cannot be read; or after the last decodable frame, to list the damaged ones.
    """
    if is_stream_address(source):
        from faintspot.io.streams import LiveStream

        stream = LiveStream(source, raw, fps=fps, duration=duration, stop=stop)
        del source  # A traceback can show local variables.
        with stream:
            yield from stream
        return
    check_timing(fps, duration)
    path = Path(source)
    is_directory = is_still_sequence(path)
    frames = _read_stills(source, raw, fps) if is_directory else read_file(path, str(source), raw)
    yield from apply_timing(frames, source, fps, duration, stop)


def apply_timing(
    frames: Generator[Frame],
    source: str | PathLike[str],
    fps: float | None,
    duration: float | None,
    stop: Event | None = None,
) -> Generator[Frame]:
    """Time the untimed `frames` by `fps`, and end at `duration` or when `stop` is set."""
    with closing(frames):
        for frame in frames:
            if frame.time is None and fps:
                frame = replace(frame, time=frame.index / fps)
            elif fps and not frame.index:
                warn_once(
                    f"{get_warning_subject(Path(source))}: has timestamps, so `fps` is not used"
                )
            if duration is not None and frame.time is None and frame.index:
                raise FileError(source, "has no timestamps, so a duration requires fps")
            if (stop and stop.is_set()) or (duration and (frame.time or 0) >= duration):
                return
            yield frame


def read_frames_at(
    path: str | PathLike[str], indices: Iterable[int], raw: RawLayout | None = None
) -> Iterator[Frame]:
    """Yield the frames of a file or a directory that have these `indices`, in ascending order."""
    if is_stream_address(path):
        raise FileError(redact_address(str(path)), "is a stream, whose frames cannot be read again")
    remaining = sorted(set(indices), reverse=True)
    if is_still_sequence(path):
        files = list_stills(path, raw)
        while remaining and 0 <= remaining[-1] < len(files):
            index = remaining.pop()
            yield Frame(read_frame(files[index], raw).pixels, str(path), index)
    else:
        requested = set(remaining)
        with closing(read_file(Path(path), str(path), raw)) as frames:
            last_index = remaining[0] if remaining else -1
            index = -1
            while index < last_index and (frame := next(frames, None)) is not None:
                if (index := frame.index) in requested:
                    requested.remove(index)
                    yield frame
        remaining = sorted(requested, reverse=True)
    if remaining:
        raise FileError(path, f"has no frame {remaining[-1]}")


def is_sequence(path: str | PathLike[str], raw: RawLayout | None = None) -> bool:
    """Return whether `path` is a stream, a directory, a video, or a stack of several frames."""
    return is_stream_address(path) or is_still_sequence(path) or is_sequence_file(Path(path), raw)


def get_frame_count(path: str | PathLike[str], raw: RawLayout | None = None) -> int | None:
    """Return the frame count in the header, or None if there is none or it cannot be read."""
    if is_stream_address(path):
        return None
    try:
        with wrap_read_errors(path):
            if is_still_sequence(path):
                return len(list_stills(path, raw))
            return read_stored_length(Path(path), raw)
    except FileError:
        return None


def get_frame_rate(path: str | PathLike[str], fps: float | None = None) -> float | None:
    """Return the mean frames per second of the times that `read_frames` gives, if it gives any."""
    return fps if fps and is_still_sequence(path) else read_frame_rate(path) or fps


def _is_encoded(source: object) -> TypeGuard[Buffer | IO[bytes]]:
    if isinstance(source, np.ndarray) or (isinstance(source, memoryview) and source.ndim > 1):
        return False
    return isinstance(source, Buffer) or hasattr(source, "read")


def _read_stills(
    source: str | PathLike[str], raw: RawLayout | None, fps: float | None
) -> Generator[Frame]:
    if not (files := list_stills(source, raw)):
        raise FileError(source, "holds no frames")
    times = None if fps else read_still_times(files)
    reads = ((file, lambda file=file: (read_frame(file, raw), None)) for file in files)
    for frame, _ in number_frames(source, reads):
        yield replace(frame, time=times[frame.index]) if times else frame


def read_file(
    path: Path,
    name: str,
    raw: RawLayout | None,
    decode: Callable[[Path, str, RawLayout | None], Iterator[Frame]] = decode_frames,
) -> Generator[Frame]:
    """Yield the frames that `decode` gives, without telemetry rows. Errors are `FileError`s."""
    frame_count, format_name = 0, ""
    try:
        with wrap_read_errors(name):
            format_name = detect_format(path, raw)
            for frame in decode(path, format_name, raw):
                yield Frame(
                    replace_telemetry_rows(frame.pixels, path), name, frame.index, frame.time
                )
                frame_count = frame.index + 1
            if not frame_count:
                raise FileError(name, "holds no frames")
    except DamagedFramesError:
        raise
    except FileError as error:
        if not frame_count and format_name != "VIDEO":
            raise
        raise FileError(name, f"{error.cause}: it ended at frame {frame_count}") from error

"""Footage that is read several times, with one running index over the frames of all inputs."""

import logging
from collections.abc import Callable, Iterable, Iterator, Set
from dataclasses import replace
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

from faintspot.core.errors import FaintspotError, FileError, UsageError
from faintspot.core.frame import Frame, Pixels
from faintspot.io.addresses import is_stream_address
from faintspot.io.continuity import check_related_frames
from faintspot.io.frames import is_sequence, read_frame, read_frames
from faintspot.io.inputs import find_inputs, find_sequences
from faintspot.io.no_data import has_data, skip_frames_without_data
from faintspot.io.raw import RawLayout
from faintspot.io.similarity import is_same_scene

Footage = str | PathLike[str] | Iterable[str | PathLike[str]] | Iterable[Frame | Pixels]
"""Files and directories, or the frames of one sequence."""
type ErrorHandler = Callable[[FileError], None]
type FootageInput = Path | tuple[Frame, ...]

_MAX_SAMPLE_COUNT = 8
_SCENE_PAIR_COUNT = 9
_log = logging.getLogger("faintspot")


class FootageReader:
    """Reads `inputs` in order. A read error is passed to `on_error`, and the next input follows."""

    def __init__(
        self, inputs: list[FootageInput], raw: RawLayout | None, on_error: ErrorHandler
    ) -> None:
        self.inputs, self._raw, self._on_error = inputs, raw, on_error
        self.samples: list[Frame] = []
        """A few evenly spaced frames, collected during the first pass."""
        self._lengths: dict[int, int] = {}
        self._sample_stride, self._seen_count = 1, 0

    @property
    def frame_count(self) -> int | None:
        """The total, which is known after the first pass."""
        return sum(self._lengths.values()) if len(self._lengths) == len(self.inputs) else None

    def read_inputs(self) -> Iterator[Iterator[Frame]]:
        """Yield an iterator of frames for each input."""
        return map(self._read_input, range(len(self.inputs)))

    def read_frames(self, indices: Set[int] | None = None) -> Iterator[tuple[int, Frame]]:
        """Yield each frame with its running index. `indices` selects frames in a later pass."""
        start = 0
        for input_index, frames in enumerate(self.read_inputs()):
            if indices is None:
                yield from enumerate(frames, start)
            elif selected := {
                i for i in range(start, start + self._lengths[input_index]) if i in indices
            }:
                head = enumerate(islice(frames, max(selected) + 1 - start), start)
                yield from ((index, frame) for index, frame in head if index in selected)
            start += self._lengths[input_index]

    def read_clip(self, length: int) -> list[Frame]:
        """Return the first `length` frames of the longest input."""
        return list(
            islice(self._read_input(max(self._lengths, key=self._lengths.__getitem__)), length)
        )

    def _read_input(self, input_index: int) -> Iterator[Frame]:
        source, length = self.inputs[input_index], 0
        try:
            for frame in source if isinstance(source, tuple) else self._read_file(source):
                if input_index not in self._lengths:
                    self._collect_sample(frame)
                elif length == self._lengths[input_index]:
                    break  # The file has grown since the first pass.
                length += 1
                yield frame
        except FileError as error:
            self._on_error(error)
        self._lengths.setdefault(input_index, length)

    def _read_file(self, path: Path) -> Iterator[Frame]:
        return skip_frames_without_data(read_frames(path, self._raw), path)

    def _collect_sample(self, frame: Frame) -> None:
        if self._seen_count % self._sample_stride == 0:
            self.samples.append(frame)
        if len(self.samples) > _MAX_SAMPLE_COUNT:
            self.samples, self._sample_stride = self.samples[::2], 2 * self._sample_stride
        self._seen_count += 1


class FootageCatalog:
    """The inputs of `footage`, as `detect` and as `track` would divide it."""

    def __init__(self, footage: Footage, raw: RawLayout | None, on_error: ErrorHandler) -> None:
        items: list[Any] = (
            [footage] if isinstance(footage, str | PathLike | bytes) else list(footage)
        )
        self._paths = [Path(item) for item in items if isinstance(item, str | PathLike)]
        if 0 < len(self._paths) < len(items):
            raise UsageError("footage must hold either paths or frames, not both")
        if any(is_stream_address(str(item)) for item in items if self._paths):
            raise UsageError("calibration reads its footage several times: record the stream first")
        self._frames = () if self._paths else _convert_frames(items)
        self._raw, self._on_error = raw, on_error

    def open_for_detection(self) -> FootageReader:
        return self._open([item.path for item in find_inputs(self._paths, raw=self._raw)])

    def open_for_tracking(self) -> FootageReader:
        paths = [item.path for item in find_sequences(self._paths, raw=self._raw)]
        for path in paths:
            check_related_frames(path, self._raw)
        return self._open(paths)

    def find_sequences(self) -> tuple[FootageReader | None, bool]:
        """Return a reader of the inputs that are true sequences, and whether all inputs are."""
        if not self._paths:
            return (self._open([]), True) if _is_one_scene(self._frames) else (None, False)
        candidates = [path for path in self._paths if self._is_trackable(path, check_scene=False)]
        inputs = [item.path for item in find_sequences(candidates, raw=self._raw)]
        paths = [path for path in inputs if self._is_trackable(path, check_scene=True)]
        is_complete = candidates == self._paths and paths == inputs
        return self._open(paths) if paths else None, is_complete

    def _is_trackable(self, path: Path, check_scene: bool) -> bool:
        try:
            if check_scene:
                check_related_frames(path, self._raw)
            return is_sequence(path, self._raw)
        except FaintspotError:
            return False

    def _open(self, paths: list[Path]) -> FootageReader:
        return FootageReader([*paths] if self._paths else [self._frames], self._raw, self._on_error)


def _convert_frames(items: list[Any]) -> tuple[Frame, ...]:
    frames = [read_frame(item) for item in items]
    if not any(frame.index for frame in frames):
        frames = [replace(frame, index=index) for index, frame in enumerate(frames)]
    valid_frames = tuple(frame for frame in frames if has_data(frame.pixels))
    if len(valid_frames) < len(frames):
        _log.warning("%d frames have no data, and are not counted", len(frames) - len(valid_frames))
    return valid_frames


def _is_one_scene(frames: tuple[Frame, ...]) -> bool:
    indices = range(1, len(frames), 1 + len(frames) // _SCENE_PAIR_COUNT)
    related_count = sum(is_same_scene(frames[i - 1].pixels, frames[i].pixels) for i in indices)
    return 2 * related_count >= len(indices) > 0

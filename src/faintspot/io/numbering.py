"""Numbering still images as the frames of one sequence."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from os import PathLike
from pathlib import Path

from faintspot.core.errors import FileError
from faintspot.core.frame import Frame
from faintspot.io.errors import Damage
from faintspot.io.validation import describe_size_mismatch

_SHAPE_SAMPLE_COUNT = 3


def number_frames[Extra](
    source: str | PathLike[str],
    reads: Iterable[tuple[Path, Callable[[], tuple[Frame, Extra]]]],
    first_index: int = 0,
    shape: tuple[int, int] | None = None,
) -> Iterator[tuple[Frame, Extra]]:
    """Call each of `reads`, and index the frames as the sequence `source`, from `first_index`.

    `shape` defaults to the most frequent shape of the first frames. A file that cannot be read or
    has another shape leaves a gap in the indices, and a `DamagedFramesError` at the end lists it.
    """
    damage = Damage()

    def read_valid_frames() -> Iterator[tuple[Path, Frame, Extra]]:
        for index, (path, read) in enumerate(reads, first_index):
            try:
                frame, extra = read()
            except FileError as error:
                damage.unreadable_files.append((index, error.path, error.cause))
            else:
                yield path, Frame(frame.pixels, str(source), index), extra

    frames = read_valid_frames()
    first_frames = deque(islice(frames, _SHAPE_SAMPLE_COUNT))
    shapes = [frame.shape for _, frame, _ in first_frames]
    for path, frame, extra in chain((first_frames.popleft() for _ in shapes), frames):
        if frame.shape == (expected_shape := shape or max(shapes, key=shapes.count)):
            yield frame, extra
        else:
            mismatch = describe_size_mismatch(frame.shape, expected_shape)
            damage.unreadable_files.append((frame.index, str(path), mismatch))
    damage.unreadable_files.sort()
    damage.check(source)

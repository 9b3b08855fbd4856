"""How readers report files that they cannot decode, in whole or in part."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import groupby, islice
from math import inf
from os import PathLike

from faintspot.core.errors import FaintspotError, FileError

MAX_LISTED_ERRORS = 20
_MAX_DETAIL_LENGTH = 120
TRUNCATION_PHRASE = "it ended at frame"
"""In the message of an input that could not be read to its end."""


@dataclass
class Damage:
    """The defects that a reader met in one input, by frame index."""

    lost_indices: list[int] = field(default_factory=list)
    """The frames of a recording that were lost or concealed."""
    unreadable_files: list[tuple[int, str, str]] = field(default_factory=list)
    """The index, path and cause of each still that could not be used."""
    empty_indices: list[int] = field(default_factory=list)
    """The frames in which no pixel holds data."""
    truncation: str | None = None
    """Why the input ended early, which was after `frame_count` frames."""
    frame_count: int = 0

    def select(self, start: int, stop: int | None) -> Damage:
        """Return the defects of the frames from index `start` up to `stop`."""
        return self._map_indices(
            lambda i: i if start <= i < (inf if stop is None else stop) else -1
        )

    def shift(self, offset: int) -> Damage:
        """Return the defects with `offset` added to every index."""
        shifted = self._map_indices(lambda index: index + offset)
        return replace(shifted, frame_count=self.frame_count + offset)

    def extend(self, later: Damage) -> Damage:
        """Return these defects with those of a `later` part of the same input."""
        lost_indices = self.lost_indices + later.lost_indices
        return Damage(
            lost_indices,
            self.unreadable_files + later.unreadable_files,
            self.empty_indices + later.empty_indices,
            # In an earlier part it can only be skipped data, which lost frames describe better.
            later.truncation or (None if lost_indices else self.truncation),
            later.frame_count,
        )

    def _map_indices(self, convert: Callable[[int], int]) -> Damage:
        """A negative result drops the defect."""
        files = [(convert(index), path, cause) for index, path, cause in self.unreadable_files]
        return replace(
            self,
            lost_indices=[index for index in map(convert, self.lost_indices) if index >= 0],
            unreadable_files=[file for file in files if file[0] >= 0],
            empty_indices=[index for index in map(convert, self.empty_indices) if index >= 0],
        )

    def check(self, path: str | PathLike[str]) -> None:
        """Raise `DamagedFramesError` for the input `path` if there is any defect."""
        causes = []
        if self.unreadable_files:
            texts = [f"{cause} (frame {index})" for index, _, cause in self.unreadable_files]
            path, *other_paths = (file for _, file, _ in self.unreadable_files)
            others = map("{}: {}".format, other_paths, texts[1:], strict=True)
            causes = [texts[0], *islice(others, MAX_LISTED_ERRORS)]
            if len(other_paths) > MAX_LISTED_ERRORS:
                causes.append(f"and {len(other_paths) - MAX_LISTED_ERRORS} more")
        if lost := sorted(set(self.lost_indices)):
            causes.append(f"has damaged or lost frames: {format_index_ranges(lost)}")
        if self.truncation is not None:
            ending = f"{TRUNCATION_PHRASE} {self.frame_count}"
            causes.append(f"is truncated or damaged ({self.truncation}): {ending}")
        if empty := self.empty_indices:
            causes.append(f"has frames with no data (all NaN): {format_index_ranges(empty)}")
        if causes:
            indices = {*lost, *empty, *(index for index, *_ in self.unreadable_files)}
            error = DamagedFramesError(path, "; ".join(causes), indices)
            error.damage = self
            raise error


class DamagedFramesError(FileError):
    """Raised after the last frame of an input in which some frames were damaged or lost.

    Attributes
    ----------
    indices : tuple of int
        The indices of those frames, in ascending order.
    damage : Damage
        The defects by type.
    """

    def __init__(self, path: str | PathLike[str], cause: str, indices: Iterable[int] = ()) -> None:
        super().__init__(path, cause)
        self.indices = tuple(sorted(indices))
        self.damage = Damage(list(self.indices))


def check_damage(
    path: str | PathLike[str], indices: Iterable[int], truncation: str | None, frame_count: int
) -> None:
    """Raise if frames `indices` are damaged, or if `truncation` says why the input ended early."""
    Damage(list(indices), truncation=truncation, frame_count=frame_count).check(path)


def format_index_ranges(indices: list[int]) -> str:
    """Return ascending `indices` as text such as "3, 15 to 29"."""
    groups = groupby(enumerate(indices), lambda pair: pair[1] - pair[0])
    runs = [[index for _, index in group] for _, group in groups]
    listed = ", ".join(
        str(run[0]) if len(run) == 1 else f"{run[0]} to {run[-1]}"
        for run in runs[:MAX_LISTED_ERRORS]
    )
    unlisted_count = sum(map(len, runs[MAX_LISTED_ERRORS:]))
    return f"{listed} and {unlisted_count} more" if unlisted_count else listed


def describe_exception(error: BaseException) -> str:
    """Return a decoder's exception as one short line, without the file name."""
    return " ".join(str(getattr(error, "strerror", None) or error).split())[:_MAX_DETAIL_LENGTH]


@contextmanager
def wrap_read_errors(path: str | PathLike[str]) -> Iterator[None]:
    """Convert any exception that a decoder raises to a one-line `FileError` for `path`."""
    try:
        yield
    except FaintspotError, ImportError:
        raise
    except MemoryError as error:
        raise FileError(path, "does not fit in memory") from error
    except Exception as error:  # Decoders raise anything from IndexError to SyntaxError.
        if isinstance(error, OSError) and error.filename and error.strerror:
            raise FileError(path, error.strerror) from error
        raise FileError(path, f"is truncated or damaged ({describe_exception(error)})") from error

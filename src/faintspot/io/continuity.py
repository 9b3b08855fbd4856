"""Rejecting a directory of unrelated images as a sequence to track through."""

from contextlib import suppress
from os import PathLike

from faintspot.core.errors import FileError
from faintspot.io.addresses import is_stream_address
from faintspot.io.directories import is_still_sequence
from faintspot.io.frames import read_frame
from faintspot.io.raw import RawLayout
from faintspot.io.sequences import list_stills
from faintspot.io.similarity import is_same_scene

_MAX_PAIR_COUNT = 9
_MIN_UNRELATED_PAIR_COUNT = 2


def check_related_frames(path: str | PathLike[str], raw: RawLayout | None = None) -> None:
    """Raise `FileError` if `path` is a directory in which most adjacent stills differ in scene."""
    if is_stream_address(path) or not is_still_sequence(path):
        return
    files = list_stills(path, raw)
    indices = range(1, len(files), 1 + len(files) // _MAX_PAIR_COUNT)
    related_count = unrelated_count = 0
    for index in indices:
        with suppress(FileError):  # It is reported when the sequence is read.
            first, second = (read_frame(file, raw).pixels for file in files[index - 1 : index + 1])
            is_related = is_same_scene(first, second)
            related_count += is_related
            unrelated_count += not is_related
        if 2 * related_count >= len(indices):
            return
    if unrelated_count > related_count and unrelated_count >= _MIN_UNRELATED_PAIR_COUNT:
        raise FileError(
            path,
            f"holds unrelated images, not a sequence ({unrelated_count} of "
            f"{related_count + unrelated_count} sampled pairs of adjacent files show different "
            "scenes): use detect, or give fps if they are consecutive frames",
        )

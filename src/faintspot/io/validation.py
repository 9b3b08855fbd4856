"""Validation of frame sizes."""

from os import PathLike

from faintspot.core.errors import FileError

MAX_PIXELS = 20_000 * 20_000


def check_size(path: str | PathLike[str], rows: int, columns: int) -> None:
    """Reject a frame by the size in its header, before any memory is allocated."""
    if rows < 1 or columns < 1:
        raise FileError(path, f"holds no pixels ({columns} x {rows})")
    if rows * columns > MAX_PIXELS:
        raise FileError(
            path, f"claims {columns} x {rows} pixels, over the limit of {MAX_PIXELS:,} a frame"
        )


def describe_size_mismatch(shape: tuple[int, ...], expected_shape: tuple[int, ...]) -> str:
    return f"is {format_size(shape)} pixels, and the other frames are {format_size(expected_shape)}"


def format_size(shape: tuple[int, ...]) -> str:
    """Return an array's `shape` as "width x height"."""
    return f"{shape[1]} x {shape[0]}"

"""Fields and limits that several label formats share."""

from pathlib import Path
from typing import Any

from faintspot.core.errors import FileError

MAX_IMAGE_LABEL_BYTES = 2**24
"""The size limit of a file that labels one image: about 100,000 VOC objects."""
_MAX_QUOTED_CHARACTERS = 60


def quote_value(value: Any) -> str:
    """Return `value` as text for an error message, truncated if long."""
    text = str(value)
    return text if len(text) <= _MAX_QUOTED_CHARACTERS else text[:_MAX_QUOTED_CHARACTERS] + "..."


def parse_image_shape(height: Any, width: Any) -> tuple[int, int] | None:
    """Return the rows and columns, or None if either is missing or zero."""
    rows, columns = (int(float(str(size or "").strip() or 0)) for size in (height, width))
    return (rows, columns) if rows > 0 and columns > 0 else None


def get_class_name(index: float, names: tuple[str, ...], path: Path, line_number: int) -> str:
    """Return the name of class `index`, from 0. Without `names`, the index is the name."""
    if not (index >= 0 and index.is_integer()) or (names and index >= len(names)):
        raise FileError(path, f"line {line_number}: class {index:g} has no name")
    return names[int(index)] if names else str(int(index))

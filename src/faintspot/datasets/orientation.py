"""EXIF orientation: labelling tools show an image rotated, and frames are read as stored."""

from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray
from PIL import ExifTags, Image

from faintspot.io.directories import get_suffix

_EXIF_SUFFIXES = {".jpg", ".jpeg", ".rjpg", ".rjpeg", ".png", ".webp", ".tif", ".tiff"}


class Orientation(NamedTuple):
    """The transform from displayed to stored coordinates: the flips, then the transposition."""

    flip_x: bool = False
    flip_y: bool = False
    transpose: bool = False

    def get_displayed_shape(self, stored_shape: tuple[int, int]) -> tuple[int, int]:
        return stored_shape[::-1] if self.transpose else stored_shape

    def transform_points(self, points: NDArray[Any], shape: tuple[int, int]) -> NDArray[Any]:
        """Map (x, y) rows, measured from the corner of a displayed image of `shape`."""
        if not any(self):
            return points
        points = points.copy()
        if self.flip_x:
            points[..., 0] = shape[1] - points[..., 0]
        if self.flip_y:
            points[..., 1] = shape[0] - points[..., 1]
        return points[..., ::-1] if self.transpose else points

    def transform_array(self, array: NDArray[Any]) -> NDArray[Any]:
        array = array[:: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1]
        return array.T if self.transpose else array


def read_orientation(path: str | Path) -> Orientation:
    """Return the EXIF orientation of an image file, reading its header only."""
    if get_suffix(str(path)) not in _EXIF_SUFFIXES:
        return Orientation()
    try:
        with Image.open(path) as image:
            # Without a chunk in its header, a PNG would be decoded in search of one.
            has_exif = image.format == "TIFF" or "exif" in image.info
            code = image.getexif().get(ExifTags.Base.Orientation) if has_exif else None
    except OSError, SyntaxError, ValueError, Image.DecompressionBombError:
        return Orientation()
    return Orientation(code in (2, 3, 6, 7), code in (3, 4, 7, 8), code in (5, 6, 7, 8))

"""PNG, JPEG, BMP, GIF and WebP, decoded strictly and at full depth."""

import io
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile

from faintspot.io.validation import check_size

_PLUGINS = {"PNG": "Png", "JPEG": "Jpeg", "BMP": "Bmp", "GIF": "Gif", "WEBP": "WebP"}
_PLAIN_MODES = {"L", "LA", "I;16", "I", "F", "RGB", "RGBA"}
_STRIP_PIXELS = 2**22
# Many USB cameras leave a few extraneous bytes in every frame.
_JPEG_DAMAGE = re.compile(r"(?i)premature|bad \w+ code|instead of RST|\d{3} extraneous")


def open_image(file: IO[bytes], format_name: str) -> ImageFile.ImageFile:
    """Read the header. `Image.open` would apply Pillow's own, lower limit on size."""
    plugin = import_module(f"PIL.{_PLUGINS[format_name]}ImagePlugin")
    file.seek(0)
    return getattr(plugin, f"{_PLUGINS[format_name]}ImageFile")(file)


def decode_image(file: IO[bytes], format_name: str, path: Path) -> Iterator[NDArray[Any]]:
    """Yield each frame as grey, grey with alpha, RGB or RGBA."""
    image = open_image(file, format_name)
    check_size(path, image.height, image.width)
    if format_name == "PNG":
        # Decoding alone verifies no checksum, and accepts a missing end chunk.
        image.verify()
        image = open_image(file, format_name)
        if image.mode != "I;16" and ";16" in str(image.tile[0][3]):
            yield _decode_16_bit_colour_png(file)
            return
    for index in range(getattr(image, "n_frames", 1)):
        image.seek(index)
        pixels = _copy_to_array(image)
        if not getattr(image, "is_animated", False):
            image.close()
        yield pixels


def decode_jpeg(data: bytes, path: Path) -> NDArray[Any]:
    """Decode strictly: by default libjpeg fills missing data with grey, and only warns."""
    import simplejpeg

    rows, columns, colour_space, _ = simplejpeg.decode_jpeg_header(data, strict=False)
    check_size(path, rows, columns)
    try:
        return simplejpeg.decode_jpeg(
            data, "GRAY" if colour_space == "Gray" else "RGB", strict=True
        )
    except ValueError as error:
        if _JPEG_DAMAGE.search(str(error)):
            raise
    return next(decode_image(io.BytesIO(data), "JPEG", path))


def _decode_16_bit_colour_png(file: IO[bytes]) -> NDArray[Any]:
    """Pillow would reduce these to 8 bits."""
    import cv2

    file.seek(0)
    if (pixels := cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)) is None:
        raise ValueError("its pixels cannot be decoded")
    return pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]


def _copy_to_array(image: Image.Image) -> NDArray[Any]:
    """Copy in strips, because Pillow holds three copies of an image while it exports."""
    width, height = image.size
    strip_height = max(1, _STRIP_PIXELS // width)
    if strip_height >= height:
        return _export_pixels(image)
    first_row = _export_pixels(image.crop((0, 0, width, 1)))
    pixels = np.empty((height, *first_row.shape[1:]), first_row.dtype)
    for top in range(0, height, strip_height):
        pixels[top : top + strip_height] = _export_pixels(
            image.crop((0, top, width, min(top + strip_height, height)))
        )
    return pixels


def _export_pixels(image: Image.Image) -> NDArray[Any]:
    if image.mode not in _PLAIN_MODES:
        image = image.convert("L" if image.mode == "1" else "RGBA")
    return np.array(image)

"""Frames and crops encoded as data URLs, within a byte budget."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import cv2

from faintspot.core.errors import FileError
from faintspot.core.frame import Frame, Pixels
from faintspot.io.frame_lookup import seek_frames_at
from faintspot.io.frames import read_frames_at
from faintspot.io.raw import RawLayout
from faintspot.ops.drawing import ColourImage, scale_full_range, stretch_contrast
from faintspot.ops.windows import crop_square

MAX_FRAMES = 240
MIN_CROP_SIZE = 27
_FRAME_BUDGET_BYTES = 10_000_000
"""Shared by up to `MAX_FRAMES` frames. Further frames each add the same share."""
_MIN_SEEK_FRAME_COUNT = 1000
_MAX_FRAME_SIZE = 2048
_MAX_CROP_SIZE = 64
_JPEG_QUALITIES = (92, 72, 50)


def reread_frames(
    path: Path,
    indices: Iterable[int],
    raw: RawLayout | None,
    errors: list[str],
    intact_frame_count: int = 0,
) -> Iterator[Frame]:
    """Yield the readable frames among `indices`, and append any read error to `errors`.

    `intact_frame_count` is the length of an input that is known to be undamaged, or else 0.
    """
    try:
        if intact_frame_count >= _MIN_SEEK_FRAME_COUNT:
            yield from seek_frames_at(path, sorted(set(indices)), raw, intact_frame_count)
        else:
            yield from read_frames_at(path, indices, raw)
    except FileError as error:
        errors.append(f"No image from {error}")


def encode_frame(pixels: Pixels, frame_count: int) -> dict[str, Any]:
    """Encode one of a page's `frame_count` frames as the best JPEG that fits its byte budget."""
    max_bytes = _FRAME_BUDGET_BYTES / min(frame_count, MAX_FRAMES)
    stride = -(-max(pixels.shape) // (2 * _MAX_FRAME_SIZE))
    grey = _downscale(stretch_contrast(pixels[::stride, ::stride]), _MAX_FRAME_SIZE)
    while len(jpeg := encode_jpeg(grey, max_bytes)) > max_bytes:
        grey = _downscale(grey, max(grey.shape) * 2 // 3)
    height, width = pixels.shape
    return {"url": format_data_url("jpeg", jpeg), "width": width, "height": height}


def encode_target_crop(pixels: Pixels, x: float, y: float, target_size: int) -> dict[str, Any]:
    """Encode the neighbourhood of a target that is `target_size` pixels across."""
    crop, left, top = crop_square(pixels, x, y, max(MIN_CROP_SIZE, 2 * target_size + 1))
    return encode_crop(crop, x - left, y - top)


def encode_crop(crop: Pixels, x: float, y: float) -> dict[str, Any]:
    """Encode `crop`, scaled to its own range, with (`x`, `y`) as fractions of its size."""
    png = cv2.imencode(".png", _downscale(scale_full_range(crop), _MAX_CROP_SIZE))[1].tobytes()
    height, width = crop.shape
    position = [round((x + 0.5) / width, 3), round((y + 0.5) / height, 3)]
    return {"url": format_data_url("png", png), "position": position}


def encode_jpeg(grey: ColourImage, max_bytes: float) -> bytes:
    """Return the best of `_JPEG_QUALITIES` that fits in `max_bytes`, or else the smallest."""
    for quality in _JPEG_QUALITIES:
        settings = (cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1)
        if len(jpeg := cv2.imencode(".jpg", grey, settings)[1]) <= max_bytes:
            break
    return jpeg.tobytes()


def format_data_url(image_format: str, content: bytes) -> str:
    return f"data:image/{image_format};base64,{b64encode(content).decode()}"


def _downscale(grey: ColourImage, max_size: int) -> ColourImage:
    scale = min(1, max_size / max(grey.shape))
    size = [max(1, round(extent * scale)) for extent in grey.shape[::-1]]
    return cv2.resize(grey, size, interpolation=cv2.INTER_AREA)

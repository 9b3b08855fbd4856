"""Reading label images, whose pixel values are class indices and not intensities."""

from collections.abc import Iterator
from functools import reduce
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from faintspot.core.errors import FileError
from faintspot.core.frame import Mask, Pixels
from faintspot.io.errors import wrap_read_errors
from faintspot.io.formats import detect_format, read_stored_frames
from faintspot.io.stills import open_image
from faintspot.io.validation import check_size

VOID_VALUE = 255
"""The class index of pixels that are neither target nor background, as in Pascal VOC."""
_VOID_COLOUR = (224, 224, 192)


class LabelImage(NamedTuple):
    values: Pixels
    """Zero on black, transparent and void pixels."""
    void: Mask | None = None
    """The pixels that the file itself marks as void, by palette index or by VOC's colour."""


def read_mask(path: str | PathLike[str]) -> Pixels:
    """Return the values of a file that holds one mask: zero if black, transparent or void."""
    return read_label_image(Path(path)).values


def read_masks(path: Path) -> Iterator[Pixels]:
    """Yield the values of each mask in a file, which may be a stack."""
    return (image.values for image in read_label_images(path))


def read_label_image(path: Path) -> LabelImage:
    images = read_label_images(path)
    image = next(images, None)
    if image is None or next(images, None) is not None:
        raise FileError(path, "is not a single mask")
    return image


def read_label_images(path: Path) -> Iterator[LabelImage]:
    with wrap_read_errors(path):
        file_format = detect_format(path)
        if file_format == "VIDEO":
            raise FileError(path, "is a video, and masks must be stills or a stack")
        if file_format == "PNG" and (image := _read_palette_indices(path)) is not None:
            yield image
        else:
            yield from map(_merge_channels, read_stored_frames(path, file_format))


def _read_palette_indices(path: Path) -> LabelImage | None:
    """Return the indices of a PNG whose palette is a class palette: black, then colours."""
    with path.open("rb") as file:
        image = open_image(file, "PNG")
        if image.mode != "P":
            return None
        check_size(path, image.height, image.width)
        palette = np.reshape(image.getpalette() or [], (-1, 3))
        if palette[0].any() or not np.ptp(palette, axis=1).any():
            return None
        indices = np.array(image)
    # A colour quantiser's palette also starts with black, but its entries in use are grey.
    if not np.ptp(palette[1 : int(indices.max()) + 1], axis=1).any():
        return None
    void = indices == VOID_VALUE
    if not void.any():
        return LabelImage(indices)
    values = indices * ~void
    # Index 255 alone, in any colour but VOC's, is the target of a 0/255 mask.
    is_void = values.any() or np.array_equal(palette[VOID_VALUE:], [_VOID_COLOUR])
    return LabelImage(values, void) if is_void else LabelImage(indices)


def _merge_channels(pixels: NDArray[Any]) -> LabelImage:
    if pixels.ndim == 2:
        return LabelImage(pixels.view(np.uint8) if pixels.dtype == bool else pixels)
    channels = [pixels[..., index] for index in range(pixels.shape[2])]
    alpha = channels.pop() if len(channels) in (2, 4) else None
    values = reduce(np.maximum, channels)
    if alpha is not None and alpha.min() != alpha.max():
        # On a transparent layer, targets may be painted in any colour, black included.
        opaque = alpha > 0
        values = np.where(opaque, values if values[opaque].any() else alpha, 0).astype(values.dtype)
    if len(channels) == 3 and (void := values == max(_VOID_COLOUR)).any():
        void[void] = (pixels[void][:, :3] == _VOID_COLOUR).all(axis=1)
        if void.any():
            return LabelImage(values * ~void, void)
    return LabelImage(values)

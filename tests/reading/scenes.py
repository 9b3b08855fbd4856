"""Frames and files for the readers' tests."""

import cv2
import numpy as np
from PIL import Image

from faintspot import FileError
from reading.videos import write_video


def make_scene(seed=0, shape=(48, 64), position=(20, 30)):
    """Return an 8-bit cloudy sky with one bright target at `position`, a row and a column."""
    rng = np.random.default_rng(seed)
    clouds = cv2.resize(rng.uniform(20, 150, (4, 4)), shape[::-1], interpolation=cv2.INTER_LINEAR)
    rows, columns = np.indices(shape)
    target = 100 * np.exp(-((rows - position[0]) ** 2 + (columns - position[1]) ** 2) / 3)
    return (clouds + target + rng.normal(0, 1, shape)).clip(0, 255).astype(np.uint8)


def make_square_mask(position=(20, 30), value=255, shape=(48, 64)):
    """Return a mask with one 3 x 3 target."""
    mask = np.zeros(shape, np.uint8)
    mask[position[0] - 1 : position[0] + 2, position[1] - 1 : position[1] + 2] = value
    return mask


def save_file(path, content=None, **options):
    """Write text, bytes or an image, creating the parent directories."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        content = content.encode()
    if isinstance(content, bytes):
        path.write_bytes(content)
    else:
        Image.fromarray(make_scene() if content is None else content).save(path, **options)
    return path


def save_video(path, frames):
    """Write a lossless 8-bit video, creating the parent directories."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_video(path, frames, "ffv1", "gray")


def collect_until_error(iterable):
    """Return the items of `iterable`, and the `FileError` with which it must end."""
    items = []
    try:
        items.extend(iterable)
    except FileError as error:
        return items, error
    raise AssertionError("the iteration ended without a FileError")

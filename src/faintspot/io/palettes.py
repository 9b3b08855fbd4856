"""The false-colour palettes that can be inverted."""

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

Colours = NDArray[np.float32]
"""Rows of red, green and blue, from 0 to 255."""

MONOTONIC_PALETTES = ("ironbow", "inferno", "magma", "plasma", "viridis", "cividis", "hot")
"""Luma increases along these, so it determines the level even if compression blurred the hue."""
RAINBOW_PALETTES = ("jet", "turbo", "parula")
"""Luma increases and decreases along these, so only the exact colour determines the level."""
_IRONBOW_STOPS = (
    "000008 0a0070 38008f 66009b 93009c b70395 cb1385 db2f57 e84a12 "
    "f06503 f68000 fb9a00 febb00 fecf04 ffe635 fff59e fffff6"
)
_BATCH_SIZE = 4096


@cache
def get_palette(name: str) -> Colours:
    """Return the colours of levels 0 to 255."""
    if name == "ironbow":
        stops = np.frombuffer(bytes.fromhex(_IRONBOW_STOPS), np.uint8).reshape(-1, 3)
        positions = np.linspace(0, 255, len(stops))
        channels = [np.interp(range(256), positions, channel) for channel in stops.T]
        return np.array(channels, np.float32).T.copy()
    ramp = np.arange(256, dtype=np.uint8)[None]
    bgr = cv2.applyColorMap(ramp, getattr(cv2, f"COLORMAP_{name.upper()}"))
    return bgr[0, :, ::-1].astype(np.float32)


@cache
def get_luma_table(name: str) -> NDArray[np.uint8]:
    """Return the level of each luma from 0 to 255 in a monotonic palette."""
    luma = cv2.cvtColor(get_palette(name)[None], cv2.COLOR_RGB2GRAY)[0]
    return np.interp(range(256), np.maximum.accumulate(luma), range(256)).round().astype(np.uint8)


def find_nearest_levels(colours: Colours, name: str) -> NDArray[np.intp]:
    entries = get_palette(name)
    return ((entries**2).sum(axis=1) - 2 * colours @ entries.T).argmin(axis=1)


def map_colours_to_levels(image: NDArray[np.uint8], name: str) -> NDArray[np.uint8]:
    """Return each pixel's nearest level, which is cached for each unique colour."""
    codes = cv2.cvtColor(image[..., :3], cv2.COLOR_RGB2RGBA).view("<u4")[..., 0] & 0xFFFFFF
    table = _get_level_cache(name)
    uncached = np.unique(codes[table.take(codes) == 0]).astype("<u4")
    for batch in np.array_split(uncached, 1 + len(uncached) // _BATCH_SIZE):
        colours = batch.view(np.uint8).reshape(-1, 4)[:, :3].astype(np.float32)
        table[batch] = find_nearest_levels(colours, name) + 1
    return (table.take(codes) - 1).astype(np.uint8)


@cache
def _get_level_cache(name: str) -> NDArray[np.uint16]:
    """Return the level plus one of each 24-bit colour. Only the pages written are resident."""
    return np.zeros(2**24, np.uint16)

"""Converting a colour image to levels that increase with temperature."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from faintspot.core.errors import FileError
from faintspot.core.frame import Pixels
from faintspot.io.palettes import (
    MONOTONIC_PALETTES,
    RAINBOW_PALETTES,
    Colours,
    find_nearest_levels,
    get_luma_table,
    get_palette,
    map_colours_to_levels,
)
from faintspot.io.warnings import get_warning_subject, warn_once

Rgb = NDArray[Any]
Conversion = Callable[[Rgb], Pixels]

_MAX_ANALYSED_PIXELS = 2**20
_SAMPLE_COUNT = 4000
# The 8-bit chroma that noise can reach, and that which no camera's colour cast reaches.
_NOISE_CHROMA, _STRONG_CHROMA = 24, 100
_MAX_NEUTRAL_CHROMA = 6
_MIN_NEUTRAL_FRACTION = 0.9
_MAX_BLACK_VALUE = 8
# Mean 8-bit distances from a palette: identical, stored losslessly, and compressed.
_IDENTICAL_RESIDUAL, _LOSSLESS_RESIDUAL, _LOSSY_RESIDUAL = 1, 3, 20
_MAX_TINT_DECREASE = 4
_MAX_TINT_HUE_DEGREES = 30
_MIN_TINT_FRACTION = 0.95
_UNKNOWN_PALETTE = (
    "is a colour or false-colour image whose palette cannot be inverted: "
    "give the radiometric file, or export it in white-hot grey"
)


def convert_to_grey(pixels: NDArray[Any], source: str | Path = "the array") -> Pixels:
    """Return one level per pixel from grey or RGB. An alpha channel is ignored."""
    if pixels.ndim == 2:
        return pixels
    if pixels.shape[2] < 3:
        return np.ascontiguousarray(pixels[..., 0])
    return (choose_conversion(pixels, source) or compute_luma)(pixels)


def choose_conversion(rgb: Rgb, source: str | Path) -> Conversion | None:
    """Return the conversion for an image's colours, or None if they are too weak to decide."""
    step = int(np.ceil(np.sqrt(rgb.shape[0] * rgb.shape[1] / _MAX_ANALYSED_PIXELS)))
    image = _convert_to_uint8(rgb[::step, ::step])
    red, green, blue = cv2.split(image)[:3]
    value = cv2.max(cv2.max(red, green), blue)
    chroma = cv2.subtract(value, cv2.min(cv2.min(red, green), blue))
    if chroma.max() < _NOISE_CHROMA:
        return None
    sample = slice(None, None, chroma.size // _SAMPLE_COUNT | 1)
    values, chromas = value.ravel()[sample], chroma.ravel()[sample]
    # Grey with a coloured caption is mostly unsaturated. Black is excluded: palettes begin with it.
    is_lit = values > _MAX_BLACK_VALUE
    if 2 * np.count_nonzero(is_lit & (chromas <= values // 4)) <= np.count_nonzero(is_lit):
        is_neutral = bool(np.mean(chromas <= _MAX_NEUTRAL_CHROMA) > _MIN_NEUTRAL_FRACTION)
        if inversion := _find_palette_inversion(image, sample, source, is_neutral):
            return inversion
    if chroma.max() > _STRONG_CHROMA:
        warn_once(f"{get_warning_subject(source)}: has strong colour but no palette; luma is read")
    return compute_luma


def compute_luma(rgb: Rgb) -> Pixels:
    """Return the luma, which is exact where the channels are equal."""
    if rgb.dtype in (np.uint8, np.uint16):
        return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY if rgb.shape[2] == 3 else cv2.COLOR_RGBA2GRAY)
    green = rgb[..., 1].astype(np.result_type(rgb.dtype, np.float32))
    return green + 0.299 * (rgb[..., 0] - green) + 0.114 * (rgb[..., 2] - green)


def _find_palette_inversion(
    image: Rgb, sample: slice, source: str | Path, is_neutral: bool
) -> Conversion | None:
    """Return None for a tint, or if the image `is_neutral` and fits no palette."""
    lumas, colours = _select_colour_per_luma(image, sample)
    residuals = {
        name: _measure_residual(colours, name, find_nearest_levels(colours, name))
        for name in (*MONOTONIC_PALETTES, *RAINBOW_PALETTES)
    }
    name, by_colour = min(residuals, key=residuals.__getitem__), True
    if residuals[name] > _IDENTICAL_RESIDUAL and _is_tint(colours):
        return None
    if residuals[name] > _LOSSLESS_RESIDUAL:
        luma_residuals = {
            candidate: _measure_residual(colours, candidate, get_luma_table(candidate)[lumas])
            for candidate in MONOTONIC_PALETTES
        }
        nearest = min(luma_residuals, key=luma_residuals.__getitem__)
        if name in RAINBOW_PALETTES or luma_residuals[nearest] > _LOSSY_RESIDUAL:
            if is_neutral:
                return None
            raise FileError(source, _UNKNOWN_PALETTE)
        name, by_colour = nearest, False
    subject = get_warning_subject(source)
    warn_once(f"{subject}: false colour is converted to levels, as the {name} palette")
    return partial(_invert_palette, name, by_colour)


def _select_colour_per_luma(image: Rgb, sample: slice) -> tuple[NDArray[np.intp], Colours]:
    """Return the lumas present with one colour each, so that a target weighs as much as the sky."""
    luma, pixels = compute_luma(image).ravel(), image.reshape(-1, image.shape[2])
    all_indices = np.arange(luma.size, dtype=np.int32)
    indices = np.full(256, -1, np.int32)
    indices[luma] = all_indices
    # The last pixel of a luma can be in a caption. One from the sample is more typical.
    indices[luma[sample][::-1]] = all_indices[sample][::-1]
    lumas = np.flatnonzero(indices >= 0)
    return lumas, pixels[indices[lumas], :3].astype(np.float32)


def _invert_palette(name: str, by_colour: bool, rgb: Rgb) -> Pixels:
    image = _convert_to_uint8(rgb)
    if by_colour:
        return map_colours_to_levels(image, name)
    return cv2.LUT(compute_luma(image), get_luma_table(name))


def _measure_residual(colours: Colours, name: str, levels: NDArray[Any]) -> float:
    return float(np.abs(colours - get_palette(name)[levels]).max(axis=1).mean())


def _is_tint(colours: Colours) -> bool:
    """Return whether the colours have one hue, or are weak and increase in every channel."""
    chroma = np.ptp(colours, axis=1)
    decreases = np.maximum.accumulate(colours) - colours
    is_monotonic = decreases.mean(axis=0).max() < _MAX_TINT_DECREASE
    if chroma.max() <= _NOISE_CHROMA or (chroma.max() < _STRONG_CHROMA and is_monotonic):
        return True
    hues = (colours - colours.mean(axis=1, keepdims=True))[chroma > _NOISE_CHROMA]
    hues /= np.linalg.norm(hues, axis=1, keepdims=True)
    mean_hue = hues.mean(axis=0)
    min_projection = np.cos(np.radians(_MAX_TINT_HUE_DEGREES)) * np.linalg.norm(mean_hue)
    return bool(np.mean(hues @ mean_hue > min_projection) >= _MIN_TINT_FRACTION)


def _convert_to_uint8(rgb: Rgb) -> Rgb:
    if rgb.dtype == np.uint8:
        return np.ascontiguousarray(rgb)
    finite = np.nan_to_num(rgb[..., :3].astype(np.float64, order="C"), posinf=0, neginf=0).clip(0)
    peak = float(finite.max())
    full_scale = next((scale for scale in (1, 255, 65535) if scale / 8 < peak <= scale), peak or 1)
    return (finite * (255 / full_scale)).round().astype(np.uint8)

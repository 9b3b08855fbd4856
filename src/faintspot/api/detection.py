"""Detecting targets in one image with one call."""

from functools import lru_cache
from typing import Any

from faintspot.api.loading import load_frame_detector
from faintspot.core.detections import Detections
from faintspot.methods.base import Source
from faintspot.methods.resolution import MethodSpec, is_model_path

_load_cached: Any = lru_cache(maxsize=4, typed=True)(load_frame_detector)


def detect(source: Source, method: MethodSpec = None, **options: Any) -> Detections:
    """Detect the targets in one still image.

    Parameters
    ----------
    source : path, bytes, binary file object, array or Frame
        An image file on disk or in memory, or an array of any real dtype: (rows, columns), or
        (rows, columns, channels) as OpenCV returns it.
    method : optional
        Anything that `load` takes, except a multi-frame method. The default is "cascade".
    **options
        The options of `load`, such as `threshold`, `polarity` and `ignore`.

    Returns
    -------
    Detections
        One row for each target, with the columns `x`, `y`, `left`, `top`, `width`, `height`,
        `area` (all in pixels), `score` and `masks`.

    Raises
    ------
    NoDataError
        If every pixel is NaN, infinite or masked.

    Examples
    --------
    >>> detections = detect("frame.tiff")
    >>> detections[detections.score > 0.9].x
    """
    # Loading costs more than a frame, so cache the detectors that depend on no file or array.
    is_named = method is None or (isinstance(method, str) and not is_model_path(method))
    is_hashable = all(isinstance(value, str | int | float) for value in options.values())
    is_cacheable = is_named and is_hashable and "ignore" not in options
    return (_load_cached if is_cacheable else load_frame_detector)(method, **options)(source)

"""From a method's name, a model file, a function or an object to a loaded detector."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from typing import Any, cast

from faintspot.core.errors import FileError, UsageError
from faintspot.core.model import Model, PackedMask
from faintspot.io.ignore_mask import read_ignore_mask
from faintspot.io.model_file import check_model_values
from faintspot.methods.base import LoadedDetector, Source
from faintspot.methods.detector import FrameDetector
from faintspot.methods.resolution import MethodSpec, is_model_path, load_model, select_model
from faintspot.methods.table import DEFAULT_TRACKING_METHOD, apply_parameters, find_method
from faintspot.ops.runtime import Runtime

__all__ = [
    "MethodSpec",
    "is_model_path",
    "is_multi_frame_only",
    "load",
    "load_frame_detector",
    "load_model",
    "load_tracking_detector",
]


def load(
    method: MethodSpec = None,
    *,
    threshold: float | None = None,
    threads: int | None = None,
    device: str | None = None,
    polarity: str | None = None,
    ignore: Source | None = None,
    explain: bool = False,
    **parameters: Any,
) -> FrameDetector:
    """Load a detector, to call on many frames or to pass to `track`, `calibrate` and `evaluate`.

    Parameters
    ----------
    method : str, path, Model, function or detector, optional
        One of the following. The default is "cascade".

        - A name from `faintspot methods`.
        - A model file, or a `Model`.
        - An `.onnx` file of a segmentation network, as `torch.onnx.export` writes it.
        - A function from an image (float32, 0 to 1, targets bright) to a score map.
        - An object with `name`, `threshold` and `evidence(frame)`, or a `SequenceDetector`.
        - A loaded detector, whose settings become the defaults of the other parameters.
    threshold : float, optional
        The minimum score of a detection, on the method's scale: a probability from 0 to 1 for
        the learned methods and networks, and standard deviations of the score map or the map's
        own units for the others (their parameter `rule`). The default is the model's.
    threads : int, optional
        The number of CPU threads for one frame. The default is 1. It does not affect results.
    device : {"cpu", "cuda"}, optional
        Where networks run. The default is "cpu".
    polarity : {"bright", "dark", "both"}, optional
        Whether targets are brighter or darker than their background: "dark" is for black-hot
        footage and cold targets. The default is the model's, or else "bright"; "both" is for
        "motion" alone, and is its default.
    ignore : array or path, optional
        A mask of the frames' size, painted or true where no target is to be reported. The
        default is the model's, if it has one; an all-black mask turns that off.
    explain : bool, optional
        Add the features behind each score to `Detections.extras` (lci and lci-plus).
    **parameters
        The method's own parameters, which `faintspot methods NAME` lists.

    Returns
    -------
    Detector
        Call it with a `Frame`, an array, a path or a file in memory to get `Detections`. A
        multi-frame method gives a `SequenceDetector`, for `track` or `Tracker`.

    Raises
    ------
    UsageError
        If the method, a parameter's name or a value is invalid.
    FileError
        If the model file or the ignore mask cannot be read.
    """
    options: dict[str, Any] = {"threshold": threshold, "threads": threads, "device": device}
    options |= {"polarity": polarity, "ignore": ignore, "explain": explain}
    return cast(FrameDetector, _load_detector(method, None, **options, **parameters))


def load_frame_detector(method: MethodSpec = None, **options: Any) -> FrameDetector:
    """Load the detector that `detect` runs for `method`. `options` are those of `load`."""
    return cast(FrameDetector, _load_detector(method, False, **options))


def load_tracking_detector(method: MethodSpec = None, **options: Any) -> LoadedDetector:
    """Load the detector that `track` runs for `method`. `options` are those of `load`."""
    return _load_detector(DEFAULT_TRACKING_METHOD if method is None else method, True, **options)


def is_multi_frame_only(method: MethodSpec) -> bool:
    """Return whether `method` has no model for single frames."""
    return find_method(select_model(load_model(method), multi_frame=False).method).multi_frame


def _load_detector(
    method: MethodSpec,
    multi_frame: bool | None,
    /,
    threads: int | None = None,
    device: str | None = None,
    **options: Any,
) -> LoadedDetector:
    """`multi_frame` selects between a model and its companion; None selects the model itself."""
    model = load_model(method)
    loaded = method if isinstance(method, LoadedDetector) else None
    base = loaded.runtime if loaded else Runtime()
    runtime = Runtime(base.threads if threads is None else threads, device or base.device)
    with wrap_model_errors(method):
        if multi_frame is not None:
            model = select_model(model, multi_frame)
        row = find_method(model.method)
        if multi_frame is False and row.multi_frame:
            raise UsageError(f"{model.method} needs a sequence of frames: use it with track")
        model = _configure_model(model, **options)
        if loaded and (model, runtime) == (loaded.model, loaded.runtime):
            return loaded
        ignore = None if model.ignore is None else model.ignore.to_array()
        detector = row.get_detector_class()(model, runtime, model.polarity, ignore)
        detector.validate()  # An unusable model fails here, and not at its first frame.
    return detector


def _configure_model(
    model: Model,
    /,
    threshold: float | None = None,
    polarity: str | None = None,
    ignore: Source | None = None,
    explain: bool = False,
    **parameters: Any,
) -> Model:
    """Return `model` with the options of `load` applied."""
    if explain:
        if "explain" not in find_method(model.method).get_parameters(model):
            raise UsageError(f"{model.method} cannot explain its scores; lci and lci-plus can")
        parameters["explain"] = True
    if threshold is not None or parameters:
        # The companion would not honour these, so the model that they configure serves alone.
        model = replace(apply_parameters(model, parameters), companion=None)
    if threshold is not None:
        model = replace(model, threshold=float(threshold))
    shared: dict[str, Any] = {} if polarity is None else {"polarity": polarity}
    if ignore is not None:
        shared["ignore"] = PackedMask.from_array(read_ignore_mask(ignore))
    if shared:
        companion = model.companion and replace(model.companion, **shared)
        model = replace(model, companion=companion, **shared)
    check_model_values(model)
    return model


@contextmanager
def wrap_model_errors(method: MethodSpec) -> Iterator[None]:
    """Raise `FileError` for unusable weights, if `method` is a model file."""
    try:
        yield
    except (KeyError, TypeError, ValueError) as error:
        if isinstance(error, UsageError) or not isinstance(method, str | PathLike):
            raise
        cause = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise FileError(method, f"is not a usable model: {cause}") from error

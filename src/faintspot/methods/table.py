"""The table of methods."""

from collections.abc import Callable, Mapping
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

from faintspot.core.errors import UsageError
from faintspot.core.model import Model
from faintspot.io.onnx_file import read_onnx_graph
from faintspot.methods.method_types import (
    CustomMethod,
    CustomSequenceMethod,
    FunctionMethod,
    FunctionModel,
    MapMethod,
    Method,
    NetworkMethod,
    SequenceMethod,
)
from faintspot.ops.threshold import Rule

DEFAULT_METHOD = "cascade"
DEFAULT_TRACKING_METHOD = "motion"
PLUGIN_GROUP = "faintspot.methods"
_NETWORK_THRESHOLD = 0.5


def _make_classical_method(
    name: str, description: str, threshold: float, rule: Rule = "sigma"
) -> MapMethod:
    module = name.replace("-", "_")
    code = f"faintspot.methods.classical.{module}:compute_{module}"
    return MapMethod(name, description, code, threshold, rule)


def _make_baseline_network(name: str) -> NetworkMethod:
    return NetworkMethod(
        name,
        f"a network baseline; make its model file with `faintspot train --method {name}`",
        parameter_defaults={"scaling": "standard", "multiple": 16},
    )


_METHODS = (
    Method(
        "cascade",
        "the default: the most accurate overall, at video rate on one core",
        "faintspot.methods.cascade.detect:build",
        screens_targets=True,
    ),
    Method(
        "lci",
        "the paper's detector: 16 named features and RUSBoost",
        "faintspot.methods.lci.detect:build",
        parameter_defaults={"explain": False, "full_mask_score": 0.0},
    ),
    Method(
        "lci-plus",
        "more accurate than lci, and it also explains its scores",
        "faintspot.methods.lci.detect:build",
        parameter_defaults={"explain": False, "full_mask_score": 0.0},
    ),
    _make_classical_method("top-hat", "filter: the fastest, for plain backgrounds", 15),
    _make_classical_method(
        "max-median", "filter: point targets beside edges; misses wider ones", 6.4
    ),
    _make_classical_method(
        "lcm", "local contrast: the original; finds the brightest regions", 420, "absolute"
    ),
    _make_classical_method("mpcm", "local contrast: both bright and dark targets", 20),
    _make_classical_method(
        "tllcm", "local contrast: few false alarms at a filter's speed", 23, "absolute"
    ),
    _make_classical_method(
        "wslcm", "local contrast: tllcm, with more suppression of clutter", 1500, "absolute"
    ),
    _make_classical_method(
        "ipi", "low rank: the patch-image model; good masks, slow", 0.2, "absolute"
    ),
    _make_classical_method("nipps", "low rank: ipi with fewer edges left over; the slowest", 12),
    _make_classical_method(
        "nram", "low rank: faster than ipi, and strict on edges", 0.06, "absolute"
    ),
    _make_classical_method(
        "ript", "low rank: a patch tensor, weighted against edges", 22, "absolute"
    ),
    _make_classical_method(
        "pstnn", "low rank: the fastest of its kind; favours corners and points", 50, "absolute"
    ),
    _make_classical_method(
        "mslstipt", "low rank: a multi-frame model, run on one frame", 0.17, "absolute"
    ),
    _make_classical_method("rtrc", "low rank: a general tensor-ring decomposition of patches", 20),
    _make_classical_method("tmesnn", "low rank: decomposes the frame itself, with no patches", 20),
    SequenceMethod(
        "motion",
        "the default for track: a multi-frame network, and trees over whole tracks",
        "faintspot.methods.motion.detector:MotionDetector",
        screens_targets=True,
    ),
    _make_baseline_network("acm"),
    _make_baseline_network("alcnet"),
    NetworkMethod("onnx", "your own segmentation network; give its .onnx file as the model"),
)
_FUNCTION = FunctionMethod("function", "your own function", "")
_USER_METHODS = (
    _FUNCTION,
    CustomMethod("detector", "your own class", "faintspot.methods.custom:CustomDetector"),
    CustomSequenceMethod(
        "sequence-detector", "your own class", "faintspot.methods.custom:CustomSequenceDetector"
    ),
)


@cache
def _find_plugins() -> tuple[Method, ...]:
    """Return the methods of installed packages, except those with a built-in method's name."""
    from importlib.metadata import entry_points

    reserved_names = {"all", *(method.name for method in _METHODS + _USER_METHODS)}
    return tuple(
        MapMethod(
            entry_point.name,
            f"a plug-in: {entry_point.value}",
            f"{entry_point.module}:{entry_point.attr}",
        )
        for entry_point in sorted(
            entry_points(group=PLUGIN_GROUP), key=lambda entry_point: entry_point.name
        )
        if entry_point.name not in reserved_names
    )


def list_methods(include_multi_frame: bool = False) -> tuple[Method, ...]:
    """Return the methods, plug-ins included. `--method all` runs those that are `ready`."""
    return tuple(
        row for row in _METHODS + _find_plugins() if include_multi_frame or not row.multi_frame
    )


def find_method(name: str) -> Method:
    """Return a method's row. Users' own models are named `function:NAME` and `onnx:NAME`."""
    # Looking for plug-ins reads every installed package's metadata, so built-ins come first.
    for method in _METHODS + _USER_METHODS:
        if method.name == name.partition(":")[0]:
            return method
    for method in _find_plugins():
        if method.name == name:
            return method
    names = ", ".join(method.name for method in list_methods(include_multi_frame=True))
    raise UsageError(f"unknown method {name!r}; the methods are {names}")


def apply_parameters(model: Model, settings: Mapping[str, Any]) -> Model:
    """Return `model` with `settings` validated and applied. Values may be command-line text."""
    return find_method(model.method).configure_model(model, settings)


def make_function_model(function: Callable[..., Any]) -> Model:
    """Return the model of a user's function from an image to a score map."""
    name = getattr(function, "__name__", type(function).__name__)
    return FunctionModel(f"function:{name}", _FUNCTION.threshold, function=function)


def read_network_model(path: str | PathLike[str]) -> Model:
    """Return the model of a user's ONNX segmentation network."""
    return Model(
        f"onnx:{Path(path).stem}",
        _NETWORK_THRESHOLD,
        weights={"network.onnx": read_onnx_graph(path)},
    )

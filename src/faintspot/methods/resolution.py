"""The one place where a method, in any form that users give it, becomes a `Model`."""

import sys
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

from faintspot.core.detector import BasicDetector
from faintspot.core.errors import UsageError
from faintspot.core.model import Model
from faintspot.core.sequences import SequenceDetector
from faintspot.io.model_file import read_model
from faintspot.methods.base import LoadedDetector
from faintspot.methods.custom import CustomModel
from faintspot.methods.table import (
    DEFAULT_METHOD,
    find_method,
    make_function_model,
    read_network_model,
)

MethodSpec = (
    str | PathLike[str] | Model | BasicDetector | SequenceDetector | Callable[..., Any] | None
)
"""A method's name, a model or its file, an ONNX file, a detector, or a score map function."""

_TORCH_MODULE_MESSAGE = (
    "pass a torch.nn.Module as an ONNX file: torch.onnx.export(module.eval(), "
    "(torch.zeros(1, 1, 256, 256),), 'network.onnx', dynamic_shapes=[{2: 'rows', 3: 'columns'}]), "
    "then load('network.onnx', scaling=..., output='logit' or 'probability'), where scaling, mean "
    "and std describe the input that it was trained on"
)


def load_model(method: MethodSpec) -> Model:
    """Return the model that `method` stands for. None stands for the default method."""
    match method:
        case None:
            return find_method(DEFAULT_METHOD).get_default_model()
        case Model():
            return method
        case str() | PathLike():
            return _read_named_model(method)
        case LoadedDetector():
            return method.model
        case type():
            raise UsageError(f"method must be an instance of {method.__name__}, got the class")
        case SequenceDetector():
            name = f"sequence-detector:{method.name}"
            return CustomModel(name, float(method.threshold), detector=method)
        case BasicDetector():
            return CustomModel(f"detector:{method.name}", float(method.threshold), detector=method)
        case object(evidence=_):
            members = "name", "threshold"
            missing = ", ".join(member for member in members if not hasattr(method, member))
            raise UsageError(f"{type(method).__name__} is not a Detector: it lacks {missing}")
        case _ if _is_torch_module(method):
            raise UsageError(_TORCH_MODULE_MESSAGE)
        case _ if callable(method):
            return make_function_model(method)
    raise UsageError(
        "method must be a name, a model or its path, a function or a detector, "
        f"got {type(method).__name__}"
    )


def select_model(model: Model, multi_frame: bool) -> Model:
    """Return the companion of `model` if that is of the requested type, and otherwise `model`."""
    companion = model.companion
    if companion is not None and find_method(companion.method).multi_frame == multi_frame:
        return companion
    return model


def is_model_path(method: str | PathLike[str]) -> bool:
    """Return whether `method` names a file. A method's name has priority over a file's."""
    if not isinstance(method, str) or Path(method).suffix or Path(method).name != method:
        return True
    try:
        find_method(method)
    except UsageError:
        return Path(method).is_file()
    return False


def _is_torch_module(method: object) -> bool:
    torch = sys.modules.get("torch")  # An instance can only exist if the user has imported torch.
    return torch is not None and isinstance(method, torch.nn.Module)


def _read_named_model(method: str | PathLike[str]) -> Model:
    if not is_model_path(method):
        return find_method(str(method)).get_default_model()
    if Path(method).suffix.lower() == ".onnx":
        return read_network_model(method)
    return read_model(method)

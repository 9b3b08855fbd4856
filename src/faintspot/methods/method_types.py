"""The types of row in the table of methods. A method's code is imported on first use."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pkgutil import resolve_name
from typing import Any, ClassVar

import numpy as np

from faintspot.core.detector import Analyse
from faintspot.core.errors import FaintspotError, UsageError
from faintspot.core.frame import Image
from faintspot.core.model import Model
from faintspot.io.model_file import read_shipped_model
from faintspot.methods.base import LoadedDetector
from faintspot.methods.parameters import Parameter, get_parameters
from faintspot.ops.runtime import Runtime
from faintspot.ops.threshold import MapEvidence, Rule


@dataclass(frozen=True)
class Method:
    """A method with shipped weights, and the base class of every row of the table."""

    name: str
    description: str
    code: str
    """`module:function` of a function from a `Model` and a `Runtime` to an `Analyse`."""
    parameter_defaults: Mapping[str, Any] = field(default_factory=dict, kw_only=True)
    """Defaults for the parameters that users may set."""

    screens_targets: bool = field(default=False, kw_only=True)
    """Whether its scores are probabilities that can show real targets in calibration footage."""

    ready: ClassVar[bool] = True
    """Whether it runs by its name alone, with no file from the user."""
    gives_map: ClassVar[bool] = False
    """Whether its evidence is a `MapEvidence`."""
    multi_frame: ClassVar[bool] = False
    """Whether it reads sequences."""

    def get_detector_class(self) -> type[LoadedDetector]:
        return resolve_name("faintspot.methods.detector:FrameDetector")

    def takes_raw_pixels(self, model: Model) -> bool:
        """Return whether the method takes the frame's own values, with no preprocessing."""
        return False

    def get_default_model(self) -> Model:
        return read_shipped_model(self.name)

    def get_parameters(self, model: Model | None = None) -> dict[str, Parameter]:
        """Return the parameters that users may set, by name."""
        return {
            name: Parameter(name, value, type(value))
            for name, value in self.parameter_defaults.items()
        }

    def configure_model(self, model: Model, settings: Mapping[str, Any]) -> Model:
        """Return `model` with the user's `settings`, validated."""
        if not settings:
            return model
        return replace(
            model, parameters={**model.parameters, **self._validate_parameters(model, settings)}
        )

    def build(self, model: Model, runtime: Runtime) -> Analyse:
        """Load the method. Damaged weights raise `ValueError`."""
        return resolve_name(self.code)(model, runtime)

    def _validate_parameters(self, model: Model, settings: Mapping[str, Any]) -> dict[str, Any]:
        known_parameters = self.get_parameters(model)
        for name in settings:
            if name not in known_parameters:
                hint = (
                    f"its parameters are {', '.join(known_parameters)}"
                    if known_parameters
                    else "it has none"
                )
                raise UsageError(f"unknown parameter {name!r} of {model.method}; {hint}")
        return {
            name: known_parameters[name].validate_value(value) for name, value in settings.items()
        }


@dataclass(frozen=True)
class SequenceMethod(Method):
    """A multi-frame method with shipped weights. `code` names its detector class."""

    multi_frame = True

    def get_detector_class(self) -> type[LoadedDetector]:
        return resolve_name(self.code)


@dataclass(frozen=True)
class CustomMethod(Method):
    """An instance of a user's own detector class. `code` names the class that adapts it."""

    ready = False

    def get_detector_class(self) -> type[LoadedDetector]:
        return resolve_name(self.code)


@dataclass(frozen=True)
class CustomSequenceMethod(CustomMethod):
    """An instance of a user's own multi-frame detector class."""

    multi_frame = True


@dataclass(frozen=True)
class MapMethod(Method):
    """A function from an image to a score map, which `code` names."""

    threshold: float = 10.0
    rule: Rule = "sigma"

    gives_map = True

    def get_default_model(self) -> Model:
        return Model(self.name, self.threshold)

    def get_function(self, model: Model | None) -> Callable[..., Any]:
        try:
            return resolve_name(self.code)
        except (ImportError, AttributeError) as error:
            raise FaintspotError(f"cannot load {self.name} from {self.code}: {error}") from error

    def get_parameters(self, model: Model | None = None) -> dict[str, Parameter]:
        return get_parameters(self.get_function(model)) | {
            "rule": Parameter("rule", self.rule, Rule)
        }

    def build(self, model: Model, runtime: Runtime) -> Analyse:
        settings = self._validate_parameters(model, model.parameters)
        rule = settings.pop("rule", self.rule)
        return partial(
            _compute_evidence, model.method, partial(self.get_function(model), **settings), rule
        )


def _compute_evidence(
    name: str, function: Callable[[Image], Any], rule: Rule, image: Image
) -> MapEvidence:
    scores = np.asarray(function(image))
    if scores.shape != image.shape or scores.dtype.kind not in "buif":
        raise FaintspotError(
            f"{name} must return real numbers of the frame's shape {image.shape}, "
            f"got {scores.dtype} of shape {scores.shape}"
        )
    scores = np.ascontiguousarray(scores, np.float32)
    if not np.isfinite(scores).all():
        raise FaintspotError(f"{name} returned a score map that holds NaN or infinity")
    return MapEvidence.of(scores, rule)


@dataclass(frozen=True)
class FunctionModel(Model):
    """The model of a user's function. The function itself is never saved in a model file."""

    function: Callable[..., Any] = field(kw_only=True)

    storable = False


@dataclass(frozen=True)
class FunctionMethod(MapMethod):
    """A function that a user passed in."""

    ready = False

    def get_function(self, model: Model | None) -> Callable[..., Any]:
        if not isinstance(model, FunctionModel):
            raise UsageError(
                "a model file cannot hold a function: pass the function itself to faintspot.load, "
                "or install it as a plug-in"
            )
        return model.function


@dataclass(frozen=True)
class NetworkMethod(Method):
    """A segmentation network in ONNX form, whose weights the user supplies or trains."""

    code: str = "faintspot.methods.network:build"

    ready = False
    gives_map = True

    def takes_raw_pixels(self, model: Model) -> bool:
        return model.parameters.get("scaling") == "raw"

    def get_default_model(self) -> Model:
        raise UsageError(f"{self.name} has no shipped weights: {self.description}")

    def get_parameters(self, model: Model | None = None) -> dict[str, Parameter]:
        parameters = get_parameters(resolve_name(self.code))
        return parameters | {
            name: replace(parameters[name], default=value)
            for name, value in self.parameter_defaults.items()
        }

    def build(self, model: Model, runtime: Runtime) -> Analyse:
        settings = self._validate_parameters(model, {**self.parameter_defaults, **model.parameters})
        return resolve_name(self.code)(model, runtime, **settings)

"""A method's parameters: its function's keyword arguments, validated by their annotations."""

import inspect
import math
import sys
from annotationlib import Format, ForwardRef
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import numpy as np

from faintspot.core.errors import UsageError

_TYPE_NAMES = {int: "an integer", float: "a finite number", bool: "true or false", str: "text"}


@dataclass(frozen=True)
class Constraint:
    """`Annotated` metadata: a condition on the converted value, and its description."""

    description: str
    predicate: Callable[[Any], bool]


WindowSize = Annotated[
    int, Constraint("an odd number from 3 to 63", lambda size: size in range(3, 64, 2))
]
PatchSize = Annotated[int, Constraint("an integer from 2 to 256", lambda size: 2 <= size <= 256)]
Count = Annotated[int, Constraint("an integer from 1 to 10000", lambda count: 1 <= count <= 10_000)]
Positive = Annotated[float, Constraint("a number from 1e-6 to 1e6", lambda x: 1e-6 <= x <= 1e6)]
Fraction = Annotated[float, Constraint("a number between 0 and 1", lambda x: 0 < x < 1)]

# An unannotated default of 2 does not imply that 2.5 is invalid.
_ANNOTATION_BY_DEFAULT_TYPE = {bool: bool, int: int | float, float: float}


@dataclass(frozen=True)
class Parameter:
    """One parameter of a method."""

    name: str
    default: Any
    annotation: Any

    def validate_value(self, value: Any) -> Any:
        """Return `value` converted to `annotation`. It may be text from the command line."""
        try:
            return _convert_value(self._split_items(value), self.annotation)
        except ValueError as error:
            raise UsageError(f"{self.name} must be {error}, got {value!r}") from None

    def _split_items(self, value: Any) -> Any:
        """Split "3,5" for a tuple."""
        if value is None or not any(map(_is_variadic_tuple, _list_alternatives(self.annotation))):
            return value
        if isinstance(value, str):
            value = [item.strip() for item in value.strip("[]()").split(",")]
        items = list(value) if isinstance(value, Iterable) else [value]
        if not items and self.default != ():
            raise ValueError("one or more values")
        return items


def _convert_value(value: Any, annotation: Any) -> Any:
    """Raise `ValueError` with the requirement that `value` fails. Unknown types accept anything."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if _is_variadic_tuple(annotation):
        return tuple(_convert_value(item, arguments[0]) for item in value)
    if origin is Union:
        *others, last = sorted(arguments, key=lambda option: option is not type(None))
        for option in others if value is None else [o for o in others if o is not type(None)]:
            with suppress(ValueError):
                return _convert_value(value, option)
        return _convert_value(value, last)
    if origin is Annotated and isinstance(constraint := arguments[-1], Constraint):
        with suppress(ValueError):
            if constraint.predicate(value := _convert_value(value, arguments[0])):
                return value
        raise ValueError(constraint.description)
    return _convert_with_msgspec(value, annotation)


def _convert_with_msgspec(value: Any, annotation: Any) -> Any:
    import msgspec

    value = value.item() if isinstance(value, np.generic) else value
    try:
        result = msgspec.convert(value, annotation, strict=False, dec_hook=lambda _, item: item)
    except msgspec.ValidationError as error:
        if get_origin(annotation) is Literal:
            raise ValueError(" or ".join(map(repr, get_args(annotation)))) from None
        expected = str(error).removeprefix("Expected ").partition(", got")[0]
        raise ValueError(_TYPE_NAMES.get(annotation, expected)) from None
    except TypeError:  # A user's annotation that msgspec has no schema for.
        return value
    if isinstance(result, float) and not math.isfinite(result):
        raise ValueError(_TYPE_NAMES[float])
    return result


def get_parameters(function: Callable[..., Any]) -> dict[str, Parameter]:
    """Return the arguments of `function`, after the first, that have defaults."""
    try:
        signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
    except ValueError:  # Compiled functions, such as OpenCV's, have no signature.
        return {}
    return {
        argument.name: Parameter(argument.name, argument.default, _resolve_type(argument, function))
        for argument in list(signature.parameters.values())[1:]
        if argument.default is not argument.empty
    }


def _resolve_type(argument: inspect.Parameter, function: Callable[..., Any]) -> Any:
    """Return the annotation, evaluated if it is a string, or else a type that fits the default."""
    annotation = argument.annotation
    if isinstance(annotation, str):
        target = inspect.unwrap(getattr(function, "func", function))
        module = sys.modules.get(target.__module__)
        namespace = getattr(target, "__globals__", None) or getattr(module, "__dict__", {})
        annotation = ForwardRef(annotation).evaluate(globals=namespace, format=Format.FORWARDREF)
    if annotation is argument.empty or isinstance(annotation, ForwardRef):
        return _ANNOTATION_BY_DEFAULT_TYPE.get(type(argument.default), Any)
    return annotation


def _list_alternatives(annotation: Any) -> list[Any]:
    """Return the members of a union, or the annotation itself, without `Annotated` metadata."""
    options = get_args(annotation) if get_origin(annotation) is Union else [annotation]
    return [get_args(item)[0] if get_origin(item) is Annotated else item for item in options]


def _is_variadic_tuple(annotation: Any) -> bool:
    return get_origin(annotation) is tuple and get_args(annotation)[-1:] == (...,)

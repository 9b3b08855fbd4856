"""Building a Click command from the `Annotated` parameters of a function.

Typer does the same, but imports pydantic for it, which adds 0.15 s to every start.
"""

import inspect
import signal
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, Union, get_args, get_origin

import click

_INTERRUPT_EXIT_STATUS = 128 + signal.SIGINT


@dataclass(frozen=True)
class Option:
    """An option, named after its parameter unless `name` is given. A list may be repeated."""

    name: str | None = None
    _: KW_ONLY
    help: str
    metavar: str | None = None
    min: int | None = None


@dataclass(frozen=True, kw_only=True)
class Argument:
    """A positional argument. A list takes any number of values."""

    help: str
    metavar: str | None = None


def build_command(name: str, function: Callable[..., None]) -> click.Command:
    """Return the command that calls `function`, whose docstring is its help."""

    def run_command(**values: Any) -> None:
        lists = {key: list(v) or None for key, v in values.items() if isinstance(v, tuple)}
        try:
            function(**(values | lists))
        except KeyboardInterrupt:
            raise click.exceptions.Exit(_INTERRUPT_EXIT_STATUS) from None

    parameters = list(map(_build_parameter, inspect.signature(function).parameters.values()))
    return click.Command(name, callback=run_command, params=parameters, help=function.__doc__)


def _build_parameter(parameter: inspect.Parameter) -> click.Parameter:
    value_type, declaration = get_args(parameter.annotation)
    if get_origin(value_type) is Union:
        value_type = get_args(value_type)[0]
    if is_list := get_origin(value_type) is list:
        value_type = get_args(value_type)[0]
    options: dict[str, Any] = {
        # The command reports a path that cannot be read, and goes on with the others.
        "type": click.Path(readable=False, path_type=Path) if value_type is Path else value_type,
        "required": parameter.default is parameter.empty,
        "metavar": declaration.metavar,
        "help": declaration.help,
    }
    if isinstance(declaration, Argument):
        return click.Argument([parameter.name], nargs=-1 if is_list else 1, **options)
    if value_type is bool:
        options["is_flag"] = True
    elif parameter.default not in (None, parameter.empty):
        options |= {"default": parameter.default, "show_default": True}
    if declaration.min is not None:
        options["type"] = click.IntRange(declaration.min)
        options["type"].name = "integer"
    flag = declaration.name or f"--{parameter.name.replace('_', '-')}"
    return click.Option([flag, parameter.name], multiple=is_list, **options)

"""The options that several commands share, and their parsers."""

import json
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from faintspot.cli.declarations import Option
from faintspot.core.errors import UsageError

if TYPE_CHECKING:
    from faintspot.io.raw import RawLayout
    from faintspot.methods.detector import FrameDetector

_RESERVED_PARAMETERS = {
    *("method", "threshold", "threads", "device", "polarity", "ignore", "explain"),
    *("max_speed", "max_gap"),
}
"""These have options of their own, so --set refuses them."""

Method = Annotated[
    str | None, Option("--method", metavar="NAME", help="One of `faintspot methods`.")
]
ModelFile = Annotated[
    Path | None, Option("--model", metavar="FILE", help="A model file, in place of --method.")
]
Threshold = Annotated[
    float | None,
    Option("--threshold", metavar="T", help="The minimum score. [default: the model's]"),
]
Threads = Annotated[
    int | None, Option("--threads", metavar="N", min=1, help="Cores to use. [default: all]")
]
Device = Annotated[str, Option("--device", metavar="cpu|cuda", help="Where networks run.")]
Polarity = Annotated[
    str | None,
    Option(
        "--polarity",
        metavar="bright|dark|both",
        help="The sign of the targets' contrast: dark for black-hot footage or cold targets. "
        "[default: the model's]",
    ),
]
Ignore = Annotated[
    Path | None,
    Option("--ignore", metavar="MASK.png", help="An image that is white where to ignore."),
]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Set a parameter of the method. May be repeated."),
]
Scheduler = Annotated[
    str | None,
    Option("--scheduler", metavar="ADDRESS", help="Run on the workers of this Dask scheduler."),
]
RawSize = Annotated[
    str | None,
    Option("--raw-size", metavar="WIDTHxHEIGHT", help="Read headerless frames of this size."),
]
RawDtype = Annotated[
    str | None,
    Option(
        "--raw-dtype",
        metavar="DTYPE",
        help="Their NumPy type, such as uint8, float32, or '>u2' for big-endian. [default: uint16]",
    ),
]
Classes = Annotated[
    str | None, Option("--classes", metavar="A,B,C", help="The names of mask values 1, 2, ...")
]
Report = Annotated[
    Path | None, Option("--report", metavar="FILE.html", help="Write an HTML report.")
]


def resolve_core_count(threads: int | None, device: str = "cpu") -> int:
    """Return `threads`, or by default the number of cores that this process may use.

    A GPU is fed by one process, because its context does not survive a fork.
    """
    return (threads or os.process_cpu_count() or 1) if device == "cpu" else 1


def get_method_spec(method: str | None, model: Path | None) -> str | Path | None:
    """Return whichever of --method and --model was given."""
    if method is not None and model is not None:
        raise UsageError("give --method or --model, not both: a model file names its method")
    return method if model is None else model


def parse_parameters(settings: list[str] | None) -> dict[str, Any]:
    """Parse the values of --set. Numbers, booleans and lists are JSON; the rest is text."""
    values = {}
    for setting in settings or ():
        key, separator, text = setting.partition("=")
        if not separator:
            raise UsageError(f"--set takes KEY=VALUE, not {setting!r}")
        if (key := key.strip()) in _RESERVED_PARAMETERS:
            raise UsageError(f"{key} is not a parameter for --set: use --{key.replace('_', '-')}")
        try:
            values[key] = json.loads(text)
        except ValueError:
            values[key] = text
    return values


def parse_raw_layout(size: str | None, dtype: str | None) -> RawLayout | None:
    """Parse --raw-size and --raw-dtype."""
    from faintspot.io.raw import RawLayout

    if size is None:
        if dtype is not None:
            raise UsageError("--raw-dtype needs --raw-size WIDTHxHEIGHT")
        return None
    match = re.fullmatch(r"\s*(?P<width>\d+)\s*[xX]\s*(?P<height>\d+)\s*", size)
    if not match:
        raise UsageError(f"--raw-size takes WIDTHxHEIGHT, such as 640x512, not {size!r}")
    return RawLayout((int(match["height"]), int(match["width"])), dtype or "uint16")


def load_detector(
    method: str | None,
    model: Path | None,
    settings: list[str] | None = None,
    **options: Any,
) -> FrameDetector:
    """Load the single-frame detector of --method or --model. `options` are those of `load`."""
    from faintspot.api.loading import load_frame_detector

    spec = get_method_spec(method, model)
    return load_frame_detector(spec, **(parse_parameters(settings) | options))

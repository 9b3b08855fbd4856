"""The options that `detect` and `track` share, and their validation."""

import math
import re
from datetime import datetime
from pathlib import Path
from typing import Annotated

from faintspot.cli.declarations import Option
from faintspot.core.errors import UsageError
from faintspot.io.atomic import check_writable

_YEAR_RANGE = range(1900, 3000)
_FPS_RANGE = 1e-6, 1e6

Out = Annotated[
    Path | None,
    Option("--out", metavar="DIR", help="Write the results here, and not as CSV to stdout."),
]
Masks = Annotated[bool, Option("--masks", help="Write a mask for every frame.")]
Overlay = Annotated[bool, Option("--overlay", help="Write images or video with targets marked.")]
Coco = Annotated[bool, Option("--coco", help="Write the results as COCO JSON too.")]
Resume = Annotated[bool, Option("--resume", help="Finish the run that was started in --out.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the results of an earlier run.")]
Start = Annotated[
    str | None,
    Option(
        "--start",
        metavar="CLOCK",
        help="The clock at the first frame, such as 2026-06-01T21:30:00+02:00. "
        "[default: the file's, if it has one]",
    ),
]
Fps = Annotated[
    float | None,
    Option("--fps", metavar="N", help="Frames per second of inputs that have no timestamps."),
]
Join = Annotated[bool, Option("--join", help="Read a camera's consecutive files as one sequence.")]
Duration = Annotated[
    float | None,
    Option("--duration", metavar="SECONDS", help="Stop each stream or sequence after this time."),
]


def parse_start(text: str | None) -> datetime | None:
    """Parse --start. A date alone is refused, and a missing zone stays missing."""
    if text is None:
        return None
    try:
        start = datetime.fromisoformat(re.sub(r"\s+(?=[-+Z])", "", text.strip().upper()))
    except ValueError:
        start = None
    if start is None or start.year not in _YEAR_RANGE or not re.search(r"\d[Tt _]\d", text):
        raise UsageError(
            "--start takes an ISO 8601 date and time, such as 2026-06-01T21:30:00+02:00, "
            f"not {text!r}"
        )
    return start


def check_timing(fps: float | None, duration: float | None) -> None:
    """Validate --fps and --duration."""
    if fps is not None and not _FPS_RANGE[0] <= fps <= _FPS_RANGE[1]:
        raise UsageError(f"--fps takes a number from {_FPS_RANGE[0]} to {_FPS_RANGE[1]}, not {fps}")
    if duration is not None and not 0 < duration < math.inf:
        raise UsageError(f"--duration takes a positive number of seconds, not {duration}")


def check_outputs(
    out: Path | None, report: Path | None, resume: bool, overwrite: bool, **flags: bool
) -> None:
    """Raise now for outputs that would fail after the work. `flags` are those that need --out."""
    for name, is_set in {**flags, "resume": resume}.items():
        if is_set and out is None:
            raise UsageError(f"--{name} needs --out DIR")
    if resume and overwrite:
        raise UsageError("give --resume or --overwrite, not both")
    if report is None:
        return
    if report.suffix.lower() not in {".html", ".htm"}:
        raise UsageError(f"--report takes a file name that ends in .html, not {report}")
    if report.exists() and not (resume or overwrite):
        raise UsageError(f"{report} exists already: add --overwrite, or choose another name")
    check_writable(report)

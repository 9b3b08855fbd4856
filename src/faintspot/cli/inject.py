"""`faintspot inject`: add known targets to footage, or write the stand-in for MWIRSTD."""

from pathlib import Path
from typing import Annotated, Any

from click.exceptions import Exit

from faintspot.cli import options
from faintspot.cli.console import print_message, show_progress
from faintspot.cli.declarations import Argument, Option
from faintspot.core.errors import UsageError


def _make_option(name: str, metavar: str, text: str) -> Any:
    return Option(f"--{name}", metavar=metavar, help=text)


def command(
    out: Annotated[Path, _make_option("out", "DIR", "The labelled dataset's directory.")],
    inputs: Annotated[
        list[Path] | None, Argument(metavar="[INPUT]...", help="Stills, directories or videos.")
    ] = None,
    snr: Annotated[
        list[str] | None,
        _make_option(
            "snr", "A,B,...", "Peaks, over the noise. [default: 2,3,4,6,8,12,16,32,64,128]"
        ),
    ] = None,
    blur: Annotated[
        list[str] | None,
        _make_option("blur", "A,B,...", "Gaussian sigmas in pixels. [default: 1.2]"),
    ] = None,
    path: Annotated[
        list[str] | None,
        _make_option("path", "A,B,...", "straight, weave or hover. [default: straight]"),
    ] = None,
    speed: Annotated[
        float | None, _make_option("speed", "PX", "Pixels a frame. [default: 2]")
    ] = None,
    targets: Annotated[
        int | None, _make_option("targets", "N", "Targets in each frame. [default: 5]")
    ] = None,
    noise: Annotated[
        float | None, _make_option("noise", "COUNTS", "The camera's noise. [default: measured]")
    ] = None,
    sequence: Annotated[
        bool, Option("--sequence", help="A directory holds the frames of a sequence, not stills.")
    ] = False,
    polarity: options.Polarity = None,
    ignore: options.Ignore = None,
    raw_size: options.RawSize = None,
    raw_dtype: options.RawDtype = None,
    stand_in: Annotated[
        bool, Option("--stand-in", help="Take no input: synthesise a set shaped like MWIRSTD.")
    ] = False,
    seed: Annotated[int, Option("--seed", metavar="N", min=0, help="The random seed.")] = 0,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace a dataset that inject wrote earlier.")
    ] = False,
) -> None:
    """Add targets of known blur, SNR and path to your footage, and write a labelled dataset."""
    from faintspot.api.injection import inject, write_stand_in

    arguments = {
        "snr": _parse_numbers("snr", snr),
        "blur": _parse_numbers("blur", blur),
        "path": _split_values(path),
        "speed": speed,
        "targets": targets,
        "noise": noise,
        "sequence": sequence or None,
        "polarity": None if polarity == "bright" else polarity,
        "ignore": ignore,
        "raw": options.parse_raw_layout(raw_size, raw_dtype),
    }
    specified: dict[str, Any] = {
        name: value for name, value in arguments.items() if value is not None
    }
    if stand_in and (inputs or specified):
        raise UsageError("--stand-in takes no input, and only --out, --seed and --overwrite")
    if not (stand_in or inputs):
        raise UsageError("give the footage to add targets to, or --stand-in")
    with show_progress() as progress:
        shared_arguments: dict[str, Any] = {
            "seed": seed,
            "overwrite": overwrite,
            "progress": progress,
        }
        result = (
            inject(inputs, out, **specified, **shared_arguments)
            if inputs
            else write_stand_in(out, **shared_arguments)
        )
    print_message(
        f"wrote {result.frames:,} frames with {result.targets:,} labelled targets to {out}"
    )
    if result.failed:
        raise Exit(1)


def _split_values(texts: list[str] | None) -> list[str] | None:
    """Return the values of an option that is repeated or holds commas."""
    return [value.strip() for value in ",".join(texts).split(",")] if texts else None


def _parse_numbers(name: str, texts: list[str] | None) -> list[float] | None:
    try:
        return [float(value) for value in _split_values(texts) or ()] or None
    except ValueError as error:
        raise UsageError(f"--{name} takes numbers such as 1.5,3,6: {error}") from None

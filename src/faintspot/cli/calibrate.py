"""`faintspot calibrate`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from click.exceptions import Exit

from faintspot.cli import options
from faintspot.cli.console import print_message, show_progress
from faintspot.cli.declarations import Argument, Option
from faintspot.core.errors import FileError

if TYPE_CHECKING:
    from faintspot.api.calibration import Calibration
    from faintspot.api.calibration.screening import LikelyTarget

_MAX_LISTED_TARGETS = 10
_MAX_STEM_LENGTH = 60


def command(
    footage: Annotated[
        list[Path],
        Argument(metavar="FOOTAGE...", help="Stills or video with few or no targets."),
    ],
    out: Annotated[Path, Option("--out", metavar="MODEL", help="The model file to write.")],
    false_per_frame: Annotated[
        float, Option(metavar="RATE", help="The false detections a frame to allow.")
    ] = 0.01,
    method: options.Method = None,
    model: options.ModelFile = None,
    track: Annotated[
        bool, Option("--track", help="Count the rows of `track`. Implied by --method motion.")
    ] = False,
    check: Annotated[
        list[Path] | None,
        Option(metavar="FOOTAGE", help="Measure the new rate on this other footage."),
    ] = None,
    assume_empty: Annotated[
        bool,
        Option("--assume-empty", help="Count every detection as false, likely targets included."),
    ] = False,
    settings: options.Settings = None,
    polarity: options.Polarity = None,
    ignore: options.Ignore = None,
    raw_size: options.RawSize = None,
    raw_dtype: options.RawDtype = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier model.")] = False,
    threads: options.Threads = None,
    device: options.Device = "cpu",
) -> None:
    """Set a method's threshold from your own footage, and report what it costs in sensitivity."""
    from faintspot.api.calibration.calibrator import Calibrator
    from faintspot.api.calibration.screening import TargetsInFootageError
    from faintspot.batch.pool import map_in_order
    from faintspot.io.atomic import check_inputs_preserved, check_writable
    from faintspot.ops.threads import limit_threads

    check_inputs_preserved([out], [*footage, *(check or ()), ignore])
    check_writable(out, overwrite)
    method_spec, core_count = (
        options.get_method_spec(method, model),
        options.resolve_core_count(threads, device),
    )
    runtime_options: dict[str, Any] = {"threads": core_count, "device": device}
    load_options = options.parse_parameters(settings) | {"polarity": polarity, "ignore": ignore}
    raw = options.parse_raw_layout(raw_size, raw_dtype)
    mapper = partial(map_in_order, workers=core_count)
    errors: list[FileError] = []
    calibrator = Calibrator(
        false_per_frame, assume_empty, raw, mapper=mapper, on_error=errors.append
    )
    try:
        with limit_threads(core_count), show_progress() as calibrator.progress:
            result = calibrator.calibrate(
                footage, method_spec, track, **load_options, **runtime_options
            )
        result.save(out)
        _print_result(result, out)
        for part in filter(None, (result, result.companion)) if check else ():
            with limit_threads(core_count), show_progress() as calibrator.progress:
                rate = calibrator.measure_rate(check or (), part, **runtime_options)
            subject = "" if part is result else f", {part.model.method}"
            print(
                f"on the other footage{subject}: {rate or 'not measured, as it holds no sequence'}"
            )
    except TargetsInFootageError as error:
        if error.likely_targets:
            _show_targets(error.likely_targets, out)
        raise
    finally:
        for message in dict.fromkeys(map(str, errors)):
            print_message(message)
    if errors:
        raise Exit(1)


def _print_result(result: Calibration, out: Path) -> None:
    print(f"wrote {out}: {_format_calibration(result)}")
    targets = result.likely_targets
    if (companion := result.companion) is not None:
        print(f"for {'track' if companion.tracked else 'detect'}: {_format_calibration(companion)}")
        targets += companion.likely_targets
    elif result.model.companion is None and not result.tracked:
        print(f"track with this model links the detections of {result.model.method}")
    _show_targets(targets, out)


def _format_calibration(result: Calibration) -> str:
    return (
        f"{result.model.method}, threshold {result.threshold:.6g} "
        f"(was {result.previous_threshold:.6g})\n"
        f"on this footage: {result.rate}\n"
        f"its frames are worth {result.rate.independent_frames} independent ones; "
        "the interval holds for more footage of the same scenes\n"
        f"sensitivity: {result.sensitivity}"
    )


def _show_targets(targets: Sequence[LikelyTarget], out: Path) -> None:
    """List one target for each of the first frames, and write crops of them beside the model."""
    page = out.with_name(f"{out.stem[:_MAX_STEM_LENGTH]}.targets.html")
    if not targets and not page.exists():
        return
    from faintspot.report.likely_targets import update_target_page

    by_frame = list({(target.source, target.frame): target for target in targets}.values())
    for target in by_frame[:_MAX_LISTED_TARGETS]:
        print_message(f"likely target: {target}")
    if len(by_frame) > _MAX_LISTED_TARGETS:
        print_message(f"likely targets in {len(by_frame) - _MAX_LISTED_TARGETS} more frames")
    if update_target_page(page, targets):
        print_message(f"{page} shows the likely targets")

"""`faintspot detect`."""

from typing import TYPE_CHECKING, Annotated

from faintspot.cli import options, run_options
from faintspot.cli.declarations import Argument, Option
from faintspot.cli.running import check_inputs, execute_run

if TYPE_CHECKING:
    from faintspot.methods.detector import FrameDetector

_PROBE_FRAME_SIZE = 32


def command(
    inputs: Annotated[
        list[str] | None,
        Argument(
            metavar="[INPUT]...",
            help="Stills, videos or directories of them; or one stream address, - or camera.",
        ),
    ] = None,
    sample: Annotated[bool, Option("--sample", help="Run on a built-in demo scene.")] = False,
    method: options.Method = None,
    model: options.ModelFile = None,
    threshold: options.Threshold = None,
    parameters: options.Settings = None,
    polarity: options.Polarity = None,
    ignore: options.Ignore = None,
    raw_size: options.RawSize = None,
    raw_dtype: options.RawDtype = None,
    start: run_options.Start = None,
    fps: run_options.Fps = None,
    join: run_options.Join = False,
    duration: run_options.Duration = None,
    out: run_options.Out = None,
    masks: run_options.Masks = False,
    overlay: run_options.Overlay = False,
    coco: run_options.Coco = False,
    explain: Annotated[
        bool, Option("--explain", help="Add each feature and its contribution (lci methods).")
    ] = False,
    report: options.Report = None,
    resume: run_options.Resume = False,
    overwrite: run_options.Overwrite = False,
    threads: options.Threads = None,
    device: options.Device = "cpu",
    scheduler: options.Scheduler = None,
) -> None:
    """Detect targets in each frame of stills, directories, videos and streams."""
    check_inputs(inputs, sample)
    flags = {"masks": masks, "overlay": overlay, "coco": coco}
    run_options.check_outputs(out, report, resume, overwrite, **flags)
    run_options.check_timing(fps, duration)
    start_clock = run_options.parse_start(start)
    from faintspot.batch.settings import MASKS, OVERLAYS, RunSettings
    from faintspot.batch.stages import DetectionStage

    raw = options.parse_raw_layout(raw_size, raw_dtype)
    common = {"threshold": threshold, "device": device, "polarity": polarity, "ignore": ignore}
    detector = options.load_detector(method, model, parameters, explain=explain, **common)
    settings = RunSettings(
        DetectionStage(detector, _get_feature_names(detector)),
        raw=raw,
        fps=fps,
        start=start_clock,
        duration=duration,
        join=join,
        output_directory=out,
        media=frozenset([MASKS] * masks + [OVERLAYS] * overlay),
        coco=coco,
        model_file=model,
        ignore_file=ignore,
        core_count=options.resolve_core_count(threads, device),
    )
    execute_run(settings, inputs, scheduler, report, resume, overwrite)


def _get_feature_names(detector: FrameDetector) -> tuple[str, ...]:
    """The header precedes the first detection, so the names come from a synthetic frame."""
    import numpy as np

    if not detector.model.parameters.get("explain"):
        return ()
    return tuple(detector.analyse(np.eye(_PROBE_FRAME_SIZE, dtype=np.float32)).above(0).extras)

"""`faintspot track`."""

from typing import Annotated

from faintspot.cli import options, run_options
from faintspot.cli.declarations import Argument, Option
from faintspot.cli.running import check_inputs, execute_run


def command(
    inputs: Annotated[
        list[str] | None,
        Argument(
            metavar="[INPUT]...",
            help="Videos, multi-page files or directories of frames, each one sequence; "
            "or one stream address, - or camera.",
        ),
    ] = None,
    sample: Annotated[bool, Option("--sample", help="Run on a built-in demo clip.")] = False,
    method: options.Method = None,
    model: options.ModelFile = None,
    threshold: options.Threshold = None,
    parameters: options.Settings = None,
    polarity: options.Polarity = None,
    ignore: options.Ignore = None,
    max_speed: Annotated[
        float | None,
        Option("--max-speed", metavar="PIXELS", help="A track's limit per frame. [default: 100]"),
    ] = None,
    max_gap: Annotated[
        int | None,
        Option("--max-gap", metavar="FRAMES", help="How long a track may be unseen. [default: 12]"),
    ] = None,
    raw_size: options.RawSize = None,
    raw_dtype: options.RawDtype = None,
    start: run_options.Start = None,
    fps: run_options.Fps = None,
    join: run_options.Join = False,
    duration: run_options.Duration = None,
    out: run_options.Out = None,
    masks: run_options.Masks = False,
    overlay: run_options.Overlay = False,
    clips: Annotated[bool, Option("--clips", help="Write a short video of each pass.")] = False,
    events: Annotated[
        bool, Option("--events", help="Print each track's start and end as JSON, not CSV.")
    ] = False,
    coco: run_options.Coco = False,
    report: options.Report = None,
    resume: run_options.Resume = False,
    overwrite: run_options.Overwrite = False,
    threads: options.Threads = None,
    device: options.Device = "cpu",
    scheduler: options.Scheduler = None,
) -> None:
    """Track targets through sequences and streams, by motion and appearance."""
    check_inputs(inputs, sample)
    flags = {"masks": masks, "overlay": overlay, "clips": clips, "coco": coco}
    run_options.check_outputs(out, report, resume, overwrite, **flags)
    run_options.check_timing(fps, duration)
    start_clock = run_options.parse_start(start)
    from faintspot.api.tracking import Tracker
    from faintspot.batch.settings import CLIPS, MASKS, MOT, OVERLAYS, PATHS, RunSettings
    from faintspot.batch.stages import TrackingStage

    raw = options.parse_raw_layout(raw_size, raw_dtype)
    common = {"threshold": threshold, "device": device, "polarity": polarity, "ignore": ignore}
    tracker = Tracker(
        options.get_method_spec(method, model),
        max_speed=max_speed,
        max_gap=max_gap,
        **(options.parse_parameters(parameters) | common),
    )
    media = [MASKS] * masks + [OVERLAYS] * overlay + [CLIPS] * clips + [MOT, PATHS] * bool(out)
    settings = RunSettings(
        TrackingStage(tracker),
        raw=raw,
        fps=fps,
        start=start_clock,
        duration=duration,
        join=join,
        output_directory=out,
        media=frozenset(media),
        coco=coco,
        events=events,
        model_file=model,
        ignore_file=ignore,
        core_count=options.resolve_core_count(threads, device),
    )
    execute_run(settings, inputs, scheduler, report, resume, overwrite)

"""`faintspot eval`."""

from itertools import count
from pathlib import Path
from typing import Annotated

from faintspot.cli import options, run_options
from faintspot.cli.console import show_progress
from faintspot.cli.declarations import Argument, Option
from faintspot.core.errors import UsageError


def command(
    datasets: Annotated[list[Path], Argument(metavar="DATASET...", help="Labelled data.")],
    split: Annotated[
        str, Option(metavar="test|val|train|all", help="The split to score.")
    ] = "test",
    method: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="One of `faintspot methods`, several with commas, or `all`."),
    ] = None,
    model: Annotated[
        list[Path] | None,
        Option(metavar="[NAME=]FILE", help="A model or ONNX file. May be repeated."),
    ] = None,
    predictions: Annotated[
        list[Path] | None,
        Option(metavar="[NAME=]DIR", help="Saved masks, probabilities or logits. May be repeated."),
    ] = None,
    rule: Annotated[
        str | None,
        Option(metavar="NAME", help="centroid, box, point or mwirstd. [default: by label type]"),
    ] = None,
    classes: options.Classes = None,
    single_frames: Annotated[
        bool, Option("--single-frames", help="Score sequences without tracking.")
    ] = False,
    threshold: options.Threshold = None,
    settings: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="[NAME:]KEY=VALUE",
            help="Set a parameter, of the method NAME if given. May be repeated.",
        ),
    ] = None,
    polarity: options.Polarity = None,
    ignore: options.Ignore = None,
    curves: Annotated[
        bool, Option("--curves", help="Score other thresholds too. Implied by --out and --report.")
    ] = False,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write the tables and figures in this directory.")
    ] = None,
    frames: Annotated[
        list[str] | None,
        Option(
            metavar="NAME,...",
            help="The frames of the figures in --out. [default: where methods differ most]",
        ),
    ] = None,
    report: options.Report = None,
    overwrite: run_options.Overwrite = False,
    threads: options.Threads = None,
    device: options.Device = "cpu",
    scheduler: options.Scheduler = None,
) -> None:
    """Score methods, models and saved predictions on labelled data."""
    if predictions and ignore:
        raise UsageError("--predictions are scored as they are, so --ignore cannot apply to them")
    from faintspot.api.evaluation import EvaluationJob, add_complexity
    from faintspot.batch.evaluation import run_evaluation_jobs
    from faintspot.cli.evaluation_outputs import EvaluationOutputs
    from faintspot.cli.method_selection import ALL, MethodSelection
    from faintspot.datasets.layouts import open_dataset

    method_names = _split_names(method)
    if ALL in method_names and not (out or report or as_json):
        out = _find_unused_directory("comparison")
    if frames and not out:
        raise UsageError("--frames needs --out DIR")
    load_options = {"device": device, "polarity": polarity, "ignore": ignore}
    selection = MethodSelection(
        method_names,
        model or [],
        predictions or [],
        options.parse_parameters(settings),
        threshold,
        single_frames,
        load_options,
    )
    paths = list(dict.fromkeys(datasets))
    opened = [open_dataset(path, split, classes) for path in paths]
    methods = selection.load_methods(opened)
    curves = curves or bool(out or report) or any(len(rows) > 1 for rows in methods)
    has_unique_names = len({dataset.name for dataset in opened}) == len(opened)
    jobs = []
    for path, dataset, rows in zip(paths, opened, methods, strict=True):
        name = dataset.name if has_unique_names else str(path)
        jobs.append((EvaluationJob(rows, name, dataset.sequential, rule, curves), dataset))
    input_paths = [*paths, *selection.list_paths(), *filter(None, [ignore])]
    outputs = EvaluationOutputs(jobs, input_paths, as_json, out, report, _split_names(frames))
    outputs.check(overwrite)
    with show_progress() as progress:
        core_count = options.resolve_core_count(threads, device)
        results = run_evaluation_jobs(jobs, core_count, scheduler, progress)
    if curves or model:
        for (job, _), job_results in zip(jobs, results, strict=True):
            add_complexity(job, job_results)
    outputs.write(results)


def _split_names(arguments: list[str] | None) -> list[str]:
    return [name.strip() for name in ",".join(arguments or ()).split(",") if name.strip()]


def _find_unused_directory(stem: str) -> Path:
    paths = (Path(stem if number == 1 else f"{stem}-{number}") for number in count(1))
    return next(path for path in paths if not path.exists())

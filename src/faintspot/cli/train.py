"""`faintspot train`."""

from pathlib import Path
from typing import Annotated

from faintspot.cli import options
from faintspot.cli.console import print_message, show_progress
from faintspot.cli.declarations import Argument, Option
from faintspot.core.errors import FileError


def command(
    datasets: Annotated[list[Path], Argument(metavar="DATASET...", help="Labelled data.")],
    out: Annotated[Path, Option("--out", metavar="MODEL", help="The model file to write.")],
    method: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="cascade, motion, lci, lci-plus, acm, alcnet, motion-network or enlargement. "
            "[default: motion for sequences, cascade for stills]",
        ),
    ] = None,
    start: Annotated[
        str | None,
        Option("--from", metavar="MODEL", help="Fine-tune a model file, `cascade` or `motion`."),
    ] = None,
    continue_from: Annotated[
        Path | None,
        Option(metavar="STATE", help="Go on from a network's .state file, at the full rate."),
    ] = None,
    recipe: Annotated[
        Path | None, Option(metavar="FILE", help="A TOML file that overrides the default settings.")
    ] = None,
    hold_out: Annotated[
        list[str] | None,
        Option(metavar="DATASET[/SAMPLE]", help="Validate on this only. Wildcards are allowed."),
    ] = None,
    single_frames: Annotated[
        bool, Option("--single-frames", help="Learn from the frames of sequences one by one.")
    ] = False,
    minutes: Annotated[float | None, Option(metavar="M", help="The time budget.")] = None,
    steps: Annotated[
        int | None, Option(metavar="N", min=1, help="Optimiser steps, or boosting rounds.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", min=0, help="Seeds every random choice.")] = 0,
    resume: Annotated[bool, Option("--resume", help="Finish the run in MODEL.checkpoint.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier model.")] = False,
    classes: options.Classes = None,
    no_classes: Annotated[bool, Option("--no-classes", help="Do not learn classes.")] = False,
    polarity: options.Polarity = None,
    threads: options.Threads = None,
    device: options.Device = "cpu",
) -> None:
    """Train a model on the train splits of labelled data, or fine-tune one."""
    from faintspot.io.atomic import check_inputs_preserved, check_writable
    from faintspot.io.model_file import write_model
    from faintspot.train.fitting import fit

    checkpoint, state = (out.with_name(out.name + suffix) for suffix in (".checkpoint", ".state"))
    # Whatever would stop the model from being saved is found now, and not after the training.
    check_inputs_preserved([out, checkpoint, state], [*datasets, start, continue_from, recipe])
    check_writable(out, overwrite)
    if start is None:
        check_writable(state, overwrite or resume)
    if checkpoint.exists() and not (resume or overwrite):
        raise FileError(checkpoint, "is an unfinished run: give --resume, or --overwrite")
    with show_progress() as progress:
        model = fit(
            datasets,
            method=method,
            start=start,
            continue_from=continue_from,
            recipe=recipe,
            hold_out=hold_out or (),
            steps=steps,
            minutes=minutes,
            seed=seed,
            single_frames=single_frames,
            classes=() if no_classes else classes,
            polarity=polarity,
            threads=threads,
            device=device,
            checkpoint=checkpoint,
            resume=resume,
            state_output=state,
            progress=progress,
        )
    write_model(model, out)
    checkpoint.unlink(missing_ok=True)
    print_message(f"wrote {out}: {model.method}, threshold {model.threshold:.3g}")

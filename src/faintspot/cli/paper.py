"""`faintspot paper`."""

from pathlib import Path
from typing import Annotated

from faintspot.cli.console import print_message, show_progress
from faintspot.cli.declarations import Argument, Option
from faintspot.core.errors import FaintspotError, FileError, UsageError


def command(
    datasets: Annotated[list[Path], Argument(metavar="DATASET...", help="Labelled stills.")],
    figure: Annotated[
        Path, Option(metavar="FILE.png", help="Output path of the ROC figure.")
    ] = Path("roc.png"),
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier figure.")] = False,
) -> None:
    """Measure Tables 3 to 6 and the ROC figure of the paper that lci implements."""
    from faintspot.datasets.layouts import open_dataset
    from faintspot.io.atomic import check_writable
    from faintspot.io.model_file import read_shipped_model
    from faintspot.ops.threads import limit_threads
    from faintspot.report.curves import Panel, draw_curves

    if figure.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise UsageError(f"--figure must end in .png, .svg or .pdf, got {figure}")
    if figure.exists() and not overwrite:
        raise FileError(figure, "exists already; --overwrite replaces it")
    check_writable(figure)
    splits = [(open_dataset(path, "train"), open_dataset(path, "test")) for path in datasets]
    try:
        from faintspot.train.lci.paper import measure_feature_subsets, measure_stages
        from faintspot.train.lci.paper_tables import format_tables
    except ModuleNotFoundError as error:
        raise FaintspotError(f"Table 4 needs {error.name}: install the train extra") from error
    model = read_shipped_model("lci")
    with limit_threads(1), show_progress() as progress:
        results = {test.name: measure_stages(model, test, progress) for _, test in splits}
        ablations = {train.name: measure_feature_subsets(train, progress) for train, _ in splits}
    print(format_tables(results, ablations))
    panels = []
    for name, curves in ablations.items():
        lines = {
            subset: (roc.false_positive_rate, roc.true_positive_rate)
            for subset, roc in curves.items()
        }
        axes = ("False positive rate", "True positive rate")
        panels.append(Panel(name, *axes, lines, log_x=True, linear_below=0.001))
    draw_curves(figure, panels)
    print_message(f"wrote {figure}")

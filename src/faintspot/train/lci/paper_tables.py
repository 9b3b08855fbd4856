"""The measured results beside the paper's published ones, as Markdown."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from faintspot.train.lci.paper import FEATURE_SUBSETS, RocCurve, StageResults

_PUBLISHED: dict[str, dict[int, Sequence[object]]] = {
    "NUAA-SIRST": {
        3: (0.9834, 2.86),
        4: (0.94412, 0.938, 0.97083, 0.97425, 0.97559, 0.98762, 0.98882),
        5: (44.35, 90.6, 9.06),
        6: ("20 to 60", "10 to 240", "40"),
    },
    "NUDT-SIRST": {
        3: (0.9665, 1.86),
        4: (0.9747, 0.96678, 0.99342, 0.9953, 0.99541, 0.99573, 0.99661),
        5: (49.64, 90.64, 9.833),
    },
}
_STAGE_NAMES = ("Candidate extraction", "Multi-feature modelling", "Classifier and detector")


def format_tables(
    results: Mapping[str, StageResults], ablations: Mapping[str, Mapping[str, RocCurve]]
) -> str:
    """Return Tables 3 to 6, with a column for each dataset, by name."""
    candidates = {
        name: (result.candidate_recall, result.false_candidates) for name, result in results.items()
    }
    aucs = {name: [roc.auc for roc in curves.values()] for name, curves in ablations.items()}
    counts = {name: result.counts for name, result in results.items()}
    metrics = {name: (100 * c.iou, 100 * c.pd, 1e6 * c.fa) for name, c in counts.items()}
    times = {name: list(1000 * result.seconds) for name, result in results.items()}
    tables = (
        _format_table(3, "candidates", ("Recall", "False per image"), candidates),
        _format_table(4, "AUC by feature subset", FEATURE_SUBSETS, aucs),
        _format_table(5, "detection", ("IoU %", "Pd %", "Fa per million"), metrics),
        _format_table(6, "milliseconds a frame", _STAGE_NAMES, times),
    )
    return "\n\n".join("\n".join(lines) for lines in tables)


def _format_table(
    number: int, title: str, rows: Iterable[str], measured: Mapping[str, Sequence[float]]
) -> Iterator[str]:
    columns = {"": list(rows)}
    for name, values in measured.items():
        columns[name] = [f"{value:.4g}" for value in values]
        if published := _PUBLISHED.get(name, {}).get(number):
            columns[f"{name}, paper"] = [str(value) for value in published]
    yield f"Table {number}: {title}\n"
    for cells in (columns, ["---"] * len(columns), *zip(*columns.values(), strict=True)):
        yield f"| {' | '.join(cells)} |"

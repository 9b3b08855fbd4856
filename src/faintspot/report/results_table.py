"""A paper's results table, with methods as rows and datasets as columns: LaTeX, Markdown, CSV."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from math import isnan, nan
from typing import NamedTuple

from faintspot.io.csv_text import format_row
from faintspot.metrics.evaluation import Evaluation
from faintspot.metrics.seeds import compute_mean_and_std, get_seed_group_names
from faintspot.metrics.summary import group_by_dataset
from faintspot.report.metric_columns import COLUMNS, MISSING, MetricColumn, list_headline_metrics
from faintspot.report.names import escape_latex, escape_markdown, shorten_names
from faintspot.report.tables import format_markdown_table

_COST_METRICS = ("parameter_count", "flops")
_LATEX_UNITS = {"%": r"\%", "x 1e-6": "$10^{-6}$"}


class _Cell(NamedTuple):
    mean: float = nan
    std: float = nan
    """Over seeds. NaN for a single run."""


@dataclass(frozen=True)
class _TableColumn:
    dataset: str
    """Empty for a metric of the method alone."""
    metric: MetricColumn
    cells: list[_Cell]

    @property
    def header(self) -> str:
        return f"{self.dataset} {self.metric.header}".lstrip()

    def format_cells(self, bold: str, plus_minus: str) -> list[str]:
        """`bold` is a format string for the best value, and for any that prints the same."""
        means = [cell.mean for cell in self.cells if not isnan(cell.mean)]
        is_ranked = self.dataset and len(means) > 1
        best = (min if self.metric.is_lower_better else max)(means) if is_ranked else None
        texts = []
        for cell in self.cells:
            mean, std = map(self.metric.format_value, cell)
            is_best = best is not None and mean == self.metric.format_value(best)
            text = bold.format(mean) if is_best else mean
            texts.append(text if std == MISSING else f"{text}{plus_minus}{std}")
        return texts


class ResultsTable:
    """The headline metrics. The runs of one method with several seeds share a row."""

    def __init__(self, results: Sequence[Evaluation]) -> None:
        groups = get_seed_group_names(result.method for result in results)
        labels = shorten_names(groups.values())
        self._labels = list(labels.values())

        def collect_runs(subset: Sequence[Evaluation], key: str) -> list[list[float]]:
            values = [(groups[r.method], getattr(r, key)) for r in subset if r.counts.frames]
            return [[v for g, v in values if g == group and v is not None] for group in labels]

        self._columns = []
        for key in _COST_METRICS:
            runs = collect_runs(results, key)
            if any(runs):
                cells = [_Cell(*values[:1]) for values in runs]
                self._columns.append(_TableColumn("", COLUMNS[key], cells))
        for dataset, subset in group_by_dataset(results).items():
            largest = max(subset, key=lambda result: result.counts.frames)
            for key in list_headline_metrics(largest.rule, largest.counts):
                runs = collect_runs(subset, key)
                cells = [_Cell(*compute_mean_and_std(v)) if v else _Cell() for v in runs]
                self._columns.append(_TableColumn(dataset, COLUMNS[key], cells))

    def format_markdown(self) -> str:
        headers = ["method", *(escape_markdown(column.header) for column in self._columns)]
        cells = [column.format_cells("**{}**", " ± ") for column in self._columns]
        rows = list(zip(map(escape_markdown, self._labels), *cells, strict=True))
        return format_markdown_table(headers, rows) + "\n"

    def format_csv(self) -> str:
        """Return unrounded numbers, with a further column wherever there is a deviation."""
        columns: list[list[str | float]] = [["method", *self._labels]]
        for column in self._columns:
            for suffix, values in zip(["", " std"], zip(*column.cells, strict=True), strict=True):
                if not suffix or not all(map(isnan, values)):
                    scaled = ("" if isnan(v) else v * column.metric.scale for v in values)
                    columns.append([column.header + suffix, *scaled])
        return "".join(format_row(*row) for row in zip(*columns, strict=True))

    def format_latex(self) -> str:
        """Return a `tabular` environment, which needs no package."""
        spans = [(name, len(list(g))) for name, g in groupby(c.dataset for c in self._columns)]
        metrics = [column.metric for column in self._columns]
        header_rows = [
            ["", *(rf"\multicolumn{{{n}}}{{|c}}{{{escape_latex(name)}}}" for name, n in spans)],
            ["Method", *map(_format_latex_title, metrics)],
            ["", *(rf"{{\scriptsize {m.counted}s}}" if m.counted else "" for m in metrics)],
        ]
        cells = [column.format_cells(r"\textbf{{{}}}", r"\,$\pm$\,") for column in self._columns]
        body_rows = zip(map(escape_latex, self._labels), *cells, strict=True)
        lines = [
            rf"\begin{{tabular}}{{l{''.join('|' + 'r' * count for _, count in spans)}}}",
            r"\hline",
            *(" & ".join(row) + r" \\" for row in header_rows),
            r"\hline",
            *(" & ".join(row) + r" \\" for row in body_rows),
            r"\hline",
            r"\end{tabular}",
        ]
        return "\n".join(lines) + "\n"


def _format_latex_title(metric: MetricColumn) -> str:
    unit = _LATEX_UNITS.get(metric.unit, metric.unit)
    title = "Params" if metric.key == "parameter_count" else metric.title
    return f"{title} ({unit})" if unit else title

"""Evaluations as Markdown tables, which are also readable in a terminal."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from math import isnan

from tabulate import tabulate

from faintspot.metrics.bootstrap import CONFIDENCE, Estimate
from faintspot.metrics.counts import Counts, compute_ratio
from faintspot.metrics.evaluation import Evaluation
from faintspot.metrics.seeds import compute_mean_and_std, group_seeds
from faintspot.metrics.summary import group_by_dataset
from faintspot.metrics.target_roc import BUDGETS
from faintspot.report.metric_columns import (
    COLUMNS,
    MISSING,
    list_headline_metrics,
    list_main_metrics,
)
from faintspot.report.names import escape_markdown

type Row = dict[str, str]
"""Cell text by header."""

_NAME_HEADERS = ("method", "class", "minus")
_format_percent = COLUMNS["pd"].format_value


def format_tables(results: Sequence[Evaluation]) -> str:
    """Return, for each dataset, the main table and every further table that has a row."""
    blocks = []
    for group in group_by_dataset(results).values():
        blocks += [_format_heading(group), _format_table(map(_make_main_row, group))]
        for title, make_rows in _FURTHER_TABLES.items():
            if rows := list(make_rows(group)):
                blocks += [title, _format_table(rows)]
    return "\n\n".join(blocks)


def format_markdown_table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Return a table of cells that are Markdown already. Names align left, and values right."""
    alignment = ["left" if header in _NAME_HEADERS else "right" for header in headers]
    return tabulate(rows, headers, "pipe", disable_numparse=True, colalign=alignment)


def _format_table(rows: Iterable[Row]) -> str:
    """A column in which every value is missing is omitted."""
    rows = list(rows)
    headers = list({h: None for row in rows for h, cell in row.items() if cell != MISSING})
    order = list(dict.fromkeys(header for row in rows for header in row))
    headers.sort(key=order.index)
    cells = [[row.get(header, MISSING) for header in headers] for row in rows]
    for row in cells:
        row[:] = [
            escape_markdown(cell) if header in _NAME_HEADERS else cell
            for header, cell in zip(headers, row, strict=True)
        ]
    return format_markdown_table(headers, cells)


def _format_heading(results: Sequence[Evaluation]) -> str:
    largest = max(results, key=lambda result: result.counts.frames)
    counts = largest.counts
    text = f"{escape_markdown(largest.dataset)}: {counts.frames} frames, {counts.targets} targets"
    if partial_count := counts.frames - counts.complete_frames:
        text += f", {partial_count} frames only partly reviewed"
    return f"{text}, {largest.rule} rule" if largest.rule else text


def _format_metrics(source: Evaluation | Counts, keys: Iterable[str]) -> Row:
    return {COLUMNS[key].header: COLUMNS[key].format_value(getattr(source, key)) for key in keys}


def _make_main_row(result: Evaluation) -> Row:
    tracks = result.tracks
    has_classes = not isnan(tracks.class_accuracy)
    return {
        "method": result.method,
        **_format_metrics(result, ["threshold", *list_main_metrics(result.rule, result.counts)]),
        "unjudged": str(result.counts.unjudged or MISSING),
        "ID switches": MISSING if tracks.id_switches is None else str(tracks.id_switches),
        "class accuracy %": _format_percent(tracks.class_accuracy),
        "majority %": _format_percent(tracks.majority_rate) if has_classes else MISSING,
        **_format_metrics(result, ["ms_per_frame"]),
    }


def _make_segmentation_rows(results: Sequence[Evaluation]) -> Iterator[Row]:
    for result in results:
        keys = ["scr_gain", "bsf", "parameter_count", "flops"]
        if result.rule == "centroid" and result.counts.targets:
            keys[:0] = "pixel_precision", "pixel_recall", "pixel_f1", "pixel_auc", "hiou"
        if set((row := _format_metrics(result, keys)).values()) != {MISSING}:
            yield {"method": result.method, **row}


def _make_class_rows(results: Sequence[Evaluation]) -> Iterator[Row]:
    for result in results:
        scored = result.classes
        if len(result.by_class) < 2 and not scored:
            continue
        for name, counts in sorted(result.by_class.items()):
            keys = list_main_metrics(result.rule, counts) if scored else ()
            yield {
                "method": result.method,
                "class": name,
                "targets": str(counts.targets),
                "targets found %": _format_percent(
                    compute_ratio(result.class_hits[name], counts.targets)
                ),
                **_format_metrics(scored.get(name, counts), keys),
            }


def _make_snr_rows(results: Sequence[Evaluation]) -> Iterator[Row]:
    for result in results:
        if bins := result.by_snr:
            yield {"method": result.method} | {b.label: _format_percent(b.pd) for b in bins}


def _make_budget_rows(results: Sequence[Evaluation], metric: str) -> Iterator[Row]:
    if not any(result.curve for result in results):
        return
    for result in results:
        if result.counts.targets and (metric == "fa") == (result.rule == "centroid"):
            roc, scale = result.roc, COLUMNS[metric].scale
            row = {"method": result.method}
            for budget in BUDGETS[metric]:
                row[f"{budget * scale:g}"] = _format_percent(roc.find_best_pd(metric, budget))
            if result.curve and result.target_steps.frames < result.counts.frames:
                row["lower bound from"] = f"{len(result.curve)} thresholds"
            yield row


def _format_estimates(result: Evaluation, estimates: dict[str, Estimate], sign: str = "") -> Row:
    row = {}
    for key in list_headline_metrics(result.rule, result.counts):
        if key in estimates:
            value, low, high = (COLUMNS[key].format_value(v, sign) for v in estimates[key])
            row[COLUMNS[key].header] = f"{value} ({low} to {high})"
    return row


def _make_interval_rows(results: Sequence[Evaluation]) -> Iterator[Row]:
    for result in results:
        if row := _format_estimates(result, result.intervals):
            yield {"method": result.method, **row}


def _make_difference_rows(results: Sequence[Evaluation]) -> Iterator[Row]:
    """Compare the best method with each of the others."""
    column = COLUMNS[list_headline_metrics(results[0].rule, results[0].counts)[0]]
    ranked = [result for result in results if not isnan(getattr(result, column.key))]
    if len(ranked) < 2:
        return
    best = (min if column.is_lower_better else max)(ranked, key=lambda r: getattr(r, column.key))
    for result in results:
        if result is not best and (row := _format_estimates(best, best.compare(result), "+")):
            yield {"method": best.method, "minus": result.method, **row}


def _make_seed_rows(results: Sequence[Evaluation]) -> Iterator[Row]:
    for name, runs in group_seeds(results).items():
        row = {"method": name, "runs": str(len(runs))}
        for key in list_headline_metrics(runs[0].rule, runs[0].counts):
            mean_and_std = compute_mean_and_std([getattr(run, key) for run in runs])
            row[COLUMNS[key].header] = " +/- ".join(map(COLUMNS[key].format_value, mean_and_std))
        yield row


_FURTHER_TABLES: dict[str, Callable[[Sequence[Evaluation]], Iterator[Row]]] = {
    "Segmentation, score maps and cost": _make_segmentation_rows,
    "By class (found: hit by a detection of any class)": _make_class_rows,
    "Pd % by injected signal-to-noise ratio": _make_snr_rows,
    "Best Pd % at an Fa (x 1e-6) of at most": lambda results: _make_budget_rows(results, "fa"),
    "Best recall % at false detections a frame of at most": lambda results: _make_budget_rows(
        results, "false_per_frame"
    ),
    f"{CONFIDENCE:.0%} bootstrap intervals": _make_interval_rows,
    f"Paired differences, with {CONFIDENCE:.0%} bootstrap intervals": _make_difference_rows,
    "Mean and standard deviation over seeds": _make_seed_rows,
}

"""Evaluations as plain data, for JSON and CSV."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from math import isfinite
from typing import Any

from faintspot.metrics.bootstrap import Estimate
from faintspot.metrics.breakdown import Bin
from faintspot.metrics.counts import Counts, compute_ratio
from faintspot.metrics.evaluation import Evaluation
from faintspot.metrics.seeds import summarise_seeds
from faintspot.metrics.target_roc import BUDGETS

_METRICS = (
    *("iou", "niou", "pd", "fa", "recall", "precision", "f1", "false_per_frame"),
    *("pixel_precision", "pixel_recall", "pixel_f1"),
)
_MWIRSTD_METRICS = ("mwirstd", "box_iou")
_COUNT_FIELDS = ("frames", "targets", "hits", "false_targets")


def summarise_all(results: Sequence[Evaluation]) -> dict[str, Any]:
    """Return one object, whose own metrics are the first method's, pooled over the datasets.

    With several results, `results` lists each. Several methods add times and `differences`, and
    the runs of one method with several seeds add `seeds`.
    """
    if len(results) == 1:
        return summarise_evaluation(results[0])
    first = [result for result in results if result.method == results[0].method]
    pooled = Evaluation(first[0].method, ", ".join(r.dataset for r in first), first[0].threshold)
    pooled = replace(pooled, parameter_count=first[0].parameter_count, flops=first[0].flops)
    for result in first:
        pooled.add(result)
    is_comparison = len(first) < len(results)
    summary = summarise_evaluation(pooled)
    summary["results"] = [summarise_evaluation(result, is_comparison) for result in results]
    if is_comparison:
        summary["differences"] = list(summarise_differences(results))
        summary["seeds"] = [
            row
            for group in group_by_dataset(results).values()
            for row in summarise_seeds(group, _list_metrics(group[0].rule, "hiou", "pixel_auc"))
        ]
    return replace_non_finite(summary)


def summarise_evaluation(result: Evaluation, include_time: bool = False) -> dict[str, Any]:
    """Return the metrics for strict JSON, in which an undefined or infinite value is None.

    Without `include_time`, equal inputs always give an equal summary.
    """
    summary = {
        "method": result.method,
        "dataset": result.dataset,
        "rule": result.rule,
        "threshold": result.threshold,
        **_summarise_counts(result.counts, result.rule),
        "hiou": result.hiou,
        "pixel_auc": result.pixel_auc,
        "rejected": result.counts.rejected,
        "unjudged": result.counts.unjudged,
        "id_switches": result.tracks.id_switches,
        "class_accuracy": result.tracks.class_accuracy,
        "majority_rate": result.tracks.majority_rate,
        "classed_tracks": result.tracks.classes.total(),
        "scr_gain": result.scr_gain,
        "bsf": result.bsf,
        "parameters": result.parameter_count,
        "flops": result.flops,
        **({"ms_per_frame": result.ms_per_frame} if include_time else {}),
        "intervals": {
            name: [estimate.low, estimate.high]
            for name, estimate in _select_estimates(result.intervals, result.rule)
        },
        "classes": _summarise_classes(result),
        "by_size": _summarise_bins(result.by_size),
        "by_contrast": _summarise_bins(result.by_contrast),
        "by_snr": _summarise_bins(result.by_snr),
        "curve": [
            {"threshold": threshold, **_summarise_counts(counts, result.rule)}
            for threshold, counts in result.curve
        ],
        "best_pd": _summarise_budgets(result),
        "failed": [str(error) for error in result.failed],
    }
    return replace_non_finite(summary)


def summarise_differences(results: Sequence[Evaluation]) -> Iterator[dict[str, Any]]:
    """Yield `method` minus `baseline`, for each metric of each pair of methods on a dataset."""
    for dataset, group in group_by_dataset(results).items():
        for baseline, result in combinations(group, 2):
            pair = {"dataset": dataset, "method": result.method, "baseline": baseline.method}
            for name, (value, low, high) in _select_estimates(
                result.compare(baseline), result.rule
            ):
                yield pair | {"metric": name, "difference": value, "low": low, "high": high}


def group_by_dataset(results: Iterable[Evaluation]) -> dict[str, list[Evaluation]]:
    """Return the results by dataset name, both in their original order."""
    groups: dict[str, list[Evaluation]] = {}
    for result in results:
        groups.setdefault(result.dataset, []).append(result)
    return groups


def replace_non_finite(data: Any) -> Any:
    """Return `data` with None in place of every NaN and infinity, at any depth."""
    if isinstance(data, dict):
        return {key: replace_non_finite(value) for key, value in data.items()}
    if isinstance(data, list):
        return [replace_non_finite(value) for value in data]
    return None if isinstance(data, float) and not isfinite(data) else data


def _list_metrics(rule: str, *further: str) -> tuple[str, ...]:
    return *_METRICS, *(_MWIRSTD_METRICS if rule == "mwirstd" else ()), *further


def _select_estimates(estimates: dict[str, Estimate], rule: str) -> list[tuple[str, Estimate]]:
    return [(name, estimates[name]) for name in _list_metrics(rule, "hiou") if name in estimates]


def _summarise_counts(counts: Counts, rule: str) -> dict[str, Any]:
    return {name: getattr(counts, name) for name in _list_metrics(rule, *_COUNT_FIELDS)}


def _summarise_budgets(result: Evaluation) -> list[dict[str, Any]]:
    if not result.curve:
        return []
    roc = result.roc
    return [
        {"metric": metric, "budget": budget, "pd": roc.find_best_pd(metric, budget)}
        for metric, budgets in BUDGETS.items()
        for budget in budgets
    ]


def _summarise_classes(result: Evaluation) -> dict[str, dict[str, Any]]:
    """Return each class's class-agnostic recall, and its metrics if classes were predicted."""
    scored = result.classes
    return {
        name: {
            "targets": counts.targets,
            "found": compute_ratio(result.class_hits[name], counts.targets),
            **(_summarise_counts(scored[name], result.rule) if scored else {}),
        }
        for name, counts in sorted(result.by_class.items())
    }


def _summarise_bins(bins: list[Bin]) -> list[dict[str, Any]]:
    return [{"label": item.label, **vars(item), "pd": item.pd} for item in bins]

"""The ROC curves of evaluations, as chart panels and as CSV rows."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from faintspot.metrics.evaluation import Evaluation
from faintspot.metrics.pixel_roc import PixelRoc
from faintspot.metrics.target_roc import BUDGETS
from faintspot.report.curves import Panel
from faintspot.report.metric_columns import COLUMNS

_AXIS_LABELS = {
    "fa": "Fa (false pixels per million pixels)",
    "false_per_frame": "false targets per frame",
}
_AXIS_MARGIN = 3.4
"""An axis extends to this multiple of the largest budget, or of the largest working point."""
_MIN_FALSE_POSITIVE_RATE = 1e-6
_PIXEL_ROC_POINT_COUNT = 200


def make_panels(results: Sequence[Evaluation], labels: Mapping[str, str]) -> Iterator[Panel]:
    """Yield the panels of one dataset. `labels` has the legend entry of each method."""
    results = [result for result in results if result.counts.targets]
    if not results:
        return
    title = results[0].dataset
    if results[0].counts.complete_frames:
        for metric in ["fa"] * (results[0].rule == "centroid") + ["false_per_frame"]:
            yield _make_target_panel(results, labels, metric)
    rocs = {labels[result.method]: _decimate(result.pixel_roc) for result in results}
    if lines := {
        label: _subdivide(roc) for label, roc in rocs.items() if len(roc.true_positive_rate)
    }:
        axes = "false positive rate (pixels)", "true positive rate (pixels)"
        yield Panel(title, *axes, lines, True, _MIN_FALSE_POSITIVE_RATE, max_x=1)
    if bins := {labels[result.method]: result.by_snr for result in results if result.by_snr}:
        by_snr = {k: ([b.centre for b in row], [b.pd for b in row]) for k, row in bins.items()}
        ticks = sorted({item.low for row in bins.values() for item in row})
        axes = "injected signal-to-noise ratio", "Pd (targets)"
        yield Panel(title, *axes, by_snr, log_x=True, ticks=ticks)


def _make_target_panel(
    results: Sequence[Evaluation], labels: Mapping[str, str], metric: str
) -> Panel:
    """Plot the best Pd within each value of `metric`, with a dot at the working threshold."""
    scale = COLUMNS[metric].scale
    markers = {labels[r.method]: (getattr(r, metric) * scale, r.pd) for r in results}
    max_x = _AXIS_MARGIN * max(BUDGETS[metric][-1] * scale, *(x for x, _ in markers.values()))
    lines = {}
    for result in results:
        roc = result.roc
        order = np.argsort(getattr(roc, metric), kind="stable")
        x, y = getattr(roc, metric)[order] * scale, np.maximum.accumulate(roc.pd[order])
        is_corner = np.diff(y, prepend=-1) > 0
        is_corner[-1:] = True
        lines[labels[result.method]] = x[is_corner].repeat(2)[1:], y[is_corner].repeat(2)[:-1]
    axes = _AXIS_LABELS[metric], "Pd (targets)"
    linear_below = BUDGETS[metric][0] * scale
    return Panel(results[0].dataset, *axes, lines, True, linear_below, markers=markers, max_x=max_x)


def list_target_roc_rows(result: Evaluation) -> Iterator[dict[str, Any]]:
    """Yield the operating points at which Pd changes."""
    if result.curve and result.counts.targets:
        columns = {name: v.tolist() for name, v in vars(result.roc.select_corners()).items()}
        # A threshold is exact only with all its digits, which CSV formatting would round.
        columns["threshold"] = list(map(np.format_float_positional, columns["threshold"]))
        for values in zip(*columns.values(), strict=True):
            yield dict(zip(columns, values, strict=True))


def list_pixel_roc_rows(result: Evaluation) -> Iterator[dict[str, Any]]:
    """Yield a few hundred points of the pixel ROC curve."""
    for values in np.transpose(_decimate(result.pixel_roc)).tolist():
        yield dict(zip(PixelRoc._fields, values, strict=True))


def _subdivide(roc: PixelRoc) -> PixelRoc:
    """Add points between tied scores, where the curve is straight on a linear axis only."""
    steps = np.geomspace(_MIN_FALSE_POSITIVE_RATE / 10, 1, _PIXEL_ROC_POINT_COUNT, endpoint=False)
    indices = roc.false_positive_rate.searchsorted(steps, "right")
    return PixelRoc(
        np.insert(roc.false_positive_rate, indices, steps),
        np.insert(roc.true_positive_rate, indices, np.interp(steps, *roc)),
    )


def _decimate(roc: PixelRoc) -> PixelRoc:
    """Keep the points around uniform steps of the true and of the log false positive rate."""
    if not len(roc.true_positive_rate):
        return roc
    false_steps = np.geomspace(_MIN_FALSE_POSITIVE_RATE / 10, 1, _PIXEL_ROC_POINT_COUNT)
    true_steps = np.linspace(0, 1, _PIXEL_ROC_POINT_COUNT)
    indices = np.concatenate(
        list(map(np.searchsorted, roc, [false_steps, true_steps], strict=True))
    )
    indices = np.union1d(indices, (indices - 1).clip(0))
    return PixelRoc(*(rate[indices] for rate in roc))

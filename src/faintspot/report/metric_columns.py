"""The header, unit and precision of each metric in tables, and which metrics suit each rule."""

from dataclasses import dataclass
from math import isnan

from faintspot.metrics.counts import Counts

MISSING = "-"


@dataclass(frozen=True)
class MetricColumn:
    """The presentation of one attribute of `Evaluation` or `Counts`."""

    key: str
    title: str
    counted: str = ""
    """"pixel" or "target", where the title does not say which of them the metric counts."""
    unit: str = "%"
    scale: float = 100
    format_spec: str = ".2f"
    is_lower_better: bool = False

    @property
    def header(self) -> str:
        return " ".join(filter(None, [self.counted, self.title, self.unit]))

    def format_value(self, value: float | None, sign: str = "") -> str:
        """Return `value` in the column's unit. `sign` is "+" to show the sign of a difference."""
        if value is None or isnan(value):
            return MISSING
        return format(value * self.scale, sign + self.format_spec)


COLUMNS = {
    column.key: column
    for column in (
        MetricColumn("threshold", "threshold", "", "", 1, ".4g"),
        MetricColumn("iou", "IoU", "pixel"),
        MetricColumn("niou", "nIoU", "pixel"),
        MetricColumn("hiou", "hIoU", "target x pixel"),
        MetricColumn("pd", "Pd", "target"),
        MetricColumn("recall", "recall", "target"),
        MetricColumn("fa", "Fa", "pixel", "x 1e-6", 1e6, is_lower_better=True),
        MetricColumn("precision", "precision", "target"),
        MetricColumn("f1", "F1", "target"),
        MetricColumn("false_per_frame", "false targets/frame", "", "", 1, ".3f", True),
        MetricColumn("pixel_precision", "precision", "pixel"),
        MetricColumn("pixel_recall", "recall", "pixel"),
        MetricColumn("pixel_f1", "F1", "pixel"),
        MetricColumn("pixel_auc", "AUC", "pixel", "", 1, ".4f"),
        MetricColumn("mwirstd", "score", "", "", 1, ".3f"),
        MetricColumn("box_iou", "box IoU"),
        MetricColumn("scr_gain", "SCR gain", "", "", 1, ".3g"),
        MetricColumn("bsf", "BSF", "", "", 1, ".3g"),
        MetricColumn("parameter_count", "parameters", "", "M", 1e-6, ".4g"),
        MetricColumn("flops", "FLOPs", "", "G", 1e-9, ".4g"),
        MetricColumn("ms_per_frame", "ms/frame", "", "", 1, ".1f"),
    )
}


def list_headline_metrics(rule: str, counts: Counts) -> tuple[str, ...]:
    """Return the metrics that papers report under `rule`. The first one ranks the methods."""
    if not counts.targets:
        return "fa", "false_per_frame"
    if rule == "mwirstd":
        return "mwirstd", "recall", "box_iou", "pixel_precision"
    if rule == "centroid":
        return "iou", "niou", "pd", "fa"
    return "f1", "recall", "precision", "false_per_frame"


def list_main_metrics(rule: str, counts: Counts) -> tuple[str, ...]:
    """Return the metrics of the main table. Under the box and point rules none counts pixels."""
    headline = list_headline_metrics(rule, counts)
    if not counts.targets:
        return headline
    if rule == "mwirstd":
        return *headline, "pixel_recall", "false_per_frame"
    if rule == "centroid":
        return *headline, "precision", "f1", "false_per_frame"
    return "recall", "precision", "f1", "false_per_frame"

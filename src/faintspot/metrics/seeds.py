"""The runs of one method with several random seeds, and their mean and standard deviation."""

import re
from collections.abc import Iterable, Iterator, Sequence
from math import inf, nan
from typing import Any

import numpy as np

from faintspot.metrics.evaluation import Evaluation

_SEED_TOKEN = re.compile(r"(?i)[-_. ]?(?<![a-z])seed[-_= ]?\d+|#\d+$")


def strip_seed(method: str) -> str:
    """Return the name without its seed: `UNet` for `UNet_seed3`, `UNet/seed-3` or `UNet#3`."""
    parts = [_SEED_TOKEN.sub("", part).lstrip("-_") or None for part in re.split(r"[/\\]", method)]
    return "/" * method.startswith("/") + "/".join(filter(None, parts)) or "seeds"


def get_seed_group_names(methods: Iterable[str]) -> dict[str, str]:
    """Return each method's group name: its own, unless another differs from it only by seed."""
    groups: dict[str, list[str]] = {}
    for method in dict.fromkeys(methods):
        groups.setdefault(strip_seed(method) if _SEED_TOKEN.search(method) else method, []).append(
            method
        )
    return {
        method: name if len(members) > 1 else method
        for name, members in groups.items()
        for method in members
    }


def compute_mean_and_std(values: Sequence[float]) -> tuple[float, float]:
    """Return the mean and the sample standard deviation, which is NaN for a single value."""
    mean = sum(values) / len(values)
    is_defined = len(values) > 1 and abs(mean) < inf
    return mean, float(np.std(values, ddof=1)) if is_defined else nan


def group_seeds(results: Sequence[Evaluation]) -> dict[str, list[Evaluation]]:
    """Return the results of one dataset by group name, for the groups with several runs."""
    names = get_seed_group_names(result.method for result in results)
    groups: dict[str, list[Evaluation]] = {}
    for result in results:
        groups.setdefault(names[result.method], []).append(result)
    return {name: runs for name, runs in groups.items() if len(runs) > 1}


def summarise_seeds(
    results: Sequence[Evaluation], metrics: Sequence[str]
) -> Iterator[dict[str, Any]]:
    """Yield the mean and deviation of each metric, for each group of runs on one dataset."""
    for name, runs in group_seeds(results).items():
        group = {"dataset": runs[0].dataset, "method": name, "runs": len(runs)}
        for metric in metrics:
            mean, std = compute_mean_and_std([getattr(run, metric) for run in runs])
            yield group | {"metric": metric, "mean": mean, "std": std}

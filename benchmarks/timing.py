"""Timing one piece of work, for every benchmark."""

import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Case:
    """Work that can be run again and again. `per` is how many frames or rows one run handles."""

    name: str
    run: Callable[[], object]
    per: int = 1


def run_command(*arguments: object) -> None:
    """Run the command line as a user would, start-up included."""
    words = [sys.executable, "-m", "faintspot", *map(str, arguments)]
    subprocess.run(words, check=True, capture_output=True)


def measure_seconds(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def measure_median_seconds(run: Callable[[], object], budget: float = 0.2) -> float:
    """The median time of the runs that fit in `budget` seconds, after one to warm the caches."""
    first = measure_seconds(run)
    if first > 10 * budget:
        return first
    times = [measure_seconds(run)]
    while sum(times) < budget:
        times.append(measure_seconds(run))
    return float(np.median(times))

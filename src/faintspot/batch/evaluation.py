"""Scoring on several cores or machines."""

from collections.abc import Iterable
from functools import partial

from faintspot.api.evaluation import EvaluationJob, score_dataset
from faintspot.batch.pool import map_in_order
from faintspot.core.progress import Progress
from faintspot.datasets.dataset import Dataset
from faintspot.metrics.evaluation import Evaluation
from faintspot.ops.threads import limit_threads


def run_evaluation_jobs(
    jobs: Iterable[tuple[EvaluationJob, Dataset]],
    worker_count: int,
    scheduler: str | None,
    progress: Progress,
) -> list[list[Evaluation]]:
    """Return each job's results. A file that fails is listed in them, and the rest are scored."""
    mapper = partial(map_in_order, workers=worker_count, scheduler=scheduler)
    # Each frame gets one thread, here as in a worker, so that times are comparable.
    with limit_threads(1):
        return [
            score_dataset(job, dataset, mapper, progress, keep_going=True) for job, dataset in jobs
        ]

"""Checking and writing the outputs of `eval`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from click.exceptions import Exit

from faintspot.api.evaluation import EvaluationJob
from faintspot.api.frame_selection import (
    FrameComparison,
    compare_frames,
    find_named_frames,
    select_disputed_frames,
)
from faintspot.cli.console import print_message
from faintspot.cli.run_options import check_outputs
from faintspot.datasets.dataset import Dataset
from faintspot.io.atomic import check_inputs_preserved
from faintspot.metrics.evaluation import Evaluation
from faintspot.metrics.summary import summarise_all


@dataclass(frozen=True)
class EvaluationOutputs:
    """Standard output, the `--out` directory and the `--report` page."""

    jobs: Sequence[tuple[EvaluationJob, Dataset]]
    input_paths: Sequence[Path]
    as_json: bool
    output_directory: Path | None
    report: Path | None
    frame_names: Sequence[str]

    def check(self, overwrite: bool) -> None:
        """Raise now any error that would prevent writing the results."""
        check_outputs(None, self.report, resume=False, overwrite=overwrite)
        check_inputs_preserved([self.report], self.input_paths)
        if self.output_directory:
            from faintspot.report.comparison import check_comparison_directory

            find_named_frames(self.frame_names, [dataset for _, dataset in self.jobs])
            check_comparison_directory(self.output_directory, self._list_input_files(), overwrite)

    def write(self, results_by_job: Sequence[list[Evaluation]]) -> None:
        """Write the files, then print the results even if that failed."""
        results = [result for job_results in results_by_job for result in job_results]
        failures = dict.fromkeys(str(error) for result in results for error in result.failed)
        for message in failures:
            print_message(message)
        if not any(result.counts.frames for result in results):
            print_message("no frame could be scored")
            raise Exit(1)
        if failures:
            print_message(f"the metrics exclude the files that failed: {len(failures)}")
        try:
            if self.output_directory:
                from faintspot.report.comparison import write_comparison

                write_comparison(
                    results, self.output_directory, self._compare_frames(results_by_job)
                )
                print_message(f"wrote the tables and figures in {self.output_directory}")
            if self.report:
                from faintspot.report.evaluation import write_evaluation_report

                write_evaluation_report(results, self.report)
        finally:
            print(self._format_results(results))
        if failures:
            raise Exit(1)

    def _format_results(self, results: Sequence[Evaluation]) -> str:
        if self.as_json:
            return json.dumps(summarise_all(results), allow_nan=False)
        from faintspot.report.tables import format_tables

        return format_tables(results)

    def _compare_frames(self, results_by_job: Sequence[list[Evaluation]]) -> list[FrameComparison]:
        keys = find_named_frames(self.frame_names, [dataset for _, dataset in self.jobs])
        if not self.frame_names:
            keys = [select_disputed_frames(results) for results in results_by_job]
        return [
            comparison
            for (job, dataset), dataset_keys in zip(self.jobs, keys, strict=True)
            for comparison in compare_frames(job, dataset, dataset_keys)
        ]

    def _list_input_files(self) -> list[Path]:
        paths = list(self.input_paths)
        for job, dataset in self.jobs:
            for sample in dataset.samples:
                paths += filter(None, [sample.path, sample.mask, *sample.stills])
                for method in job.methods.values():
                    paths += method.list_files(sample)
        return paths

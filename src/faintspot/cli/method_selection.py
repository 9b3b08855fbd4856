"""From the options of `eval` to the rows that it compares."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from faintspot.api.scored_methods import SavedMethod, ScoredMethod, load_scored_method
from faintspot.cli.scoped_settings import distribute_settings
from faintspot.core.errors import FileError, UsageError
from faintspot.datasets.dataset import Dataset
from faintspot.datasets.prediction_directories import find_prediction_directories
from faintspot.datasets.predictions import SavedPredictions
from faintspot.methods.table import list_methods

ALL = "all"


@dataclass(frozen=True)
class MethodSelection:
    """The command's options that choose and configure methods."""

    method_names: Sequence[str]
    models: Sequence[Path]
    predictions: Sequence[Path]
    settings: dict[str, Any]
    threshold: float | None
    single_frames: bool
    load_options: dict[str, Any]

    def load_methods(self, datasets: Sequence[Dataset]) -> list[dict[str, ScoredMethod]]:
        """Return each dataset's methods, by the name of their rows."""
        dataset_names = [dataset.name for dataset in datasets]
        specs = [self._list_specs(dataset) for dataset in datasets]
        directories = [self._find_directories(dataset, dataset_names) for dataset in datasets]
        all_specs = {name: spec for group in specs for name, spec in group.items()}
        saved_names = {name for group in directories for name in group}
        if clashes := saved_names & all_specs.keys():
            raise UsageError(f"two rows are named {min(clashes)}: rename one, as NAME=PATH")
        if self.threshold is not None and len(all_specs) + len(saved_names) > 1:
            raise UsageError(
                "--threshold is for one method, since each has its own scale: "
                "use --set NAME:threshold=T"
            )
        settings = distribute_settings(self.settings, all_specs, saved_names)
        methods = [
            dict(self._load_rows(*arguments, settings))
            for arguments in zip(datasets, specs, directories, strict=True)
        ]
        _check_files_unshared(methods, datasets)
        return methods

    def list_paths(self) -> list[Path]:
        """Return the model files and prediction directories."""
        return [path for _, path in _assign_path_labels([*self.models, *self.predictions])]

    def _list_specs(self, dataset: Dataset) -> dict[str, str | Path | None]:
        """Return what to load by row name. The default method is None, with an empty name."""
        if not (self.method_names or self.models or self.predictions):
            return {"": None}
        is_tracked = dataset.sequential and not self.single_frames
        rows = list_methods(include_multi_frame=is_tracked) if ALL in self.method_names else ()
        ready = [row.name for row in rows if row.ready]
        names = [n for name in self.method_names for n in (ready if name == ALL else [name])]
        return {name: name for name in names} | dict(_assign_path_labels(self.models))

    def _find_directories(self, dataset: Dataset, dataset_names: list[str]) -> dict[str, Path]:
        directories: dict[str, Path] = {}
        for label, path in _assign_path_labels(self.predictions):
            matches = find_prediction_directories(path, dataset, dataset_names)
            for name, directory in matches.items():
                if label != str(path):
                    name = Path(label) if len(matches) == 1 else Path(label, name.name)
                directories[str(name)] = directory
        return directories

    def _load_rows(
        self,
        dataset: Dataset,
        specs: dict[str, str | Path | None],
        directories: dict[str, Path],
        settings: dict[str, dict[str, Any]],
    ) -> Iterator[tuple[str, ScoredMethod]]:
        if not specs and not directories:
            raise UsageError(f"none of the --predictions directories is for {dataset.name}")
        for name, spec in specs.items():
            options = {"threshold": self.threshold} | self.load_options | settings[name]
            method = load_scored_method(spec, dataset, self.single_frames, **options)
            yield name or method.name, method
        for name, directory in directories.items():
            threshold = settings[name].get("threshold", self.threshold)
            yield name, SavedMethod(SavedPredictions.open(directory, dataset, threshold))


def _assign_path_labels(arguments: Sequence[Path]) -> Iterator[tuple[str, Path]]:
    """Split each `NAME=PATH`. Paths with one name are runs of one method: `NAME#1`, `NAME#2`."""
    pairs = []
    for argument in dict.fromkeys(arguments):
        name, separator, value = str(argument).partition("=")
        is_named = separator and name and value and not argument.exists()
        pairs.append((name, Path(value)) if is_named else (str(argument), argument))
    totals, seen = Counter(name for name, _ in pairs), Counter[str]()
    for name, path in pairs:
        seen[name] += 1
        yield f"{name}#{seen[name]}" if totals[name] > 1 else name, path


def _check_files_unshared(
    methods: Sequence[dict[str, ScoredMethod]], datasets: Sequence[Dataset]
) -> None:
    """Refuse a prediction file that is named like different frames of two datasets."""
    frame_paths: dict[Path, Path] = {}
    for dataset, rows in zip(datasets, methods, strict=True):
        for method, sample in product(rows.values(), dataset.samples):
            for path in method.list_files(sample):
                if frame_paths.setdefault(path, sample.path) != sample.path:
                    raise FileError(
                        path,
                        f"is named like both {frame_paths[path]} and {sample.path}: put each "
                        "dataset's predictions in a directory that is named after the dataset",
                    )

"""The results of a run's finished stages, saved so that an interrupted run can resume."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faintspot.core.errors import FileError
from faintspot.io.atomic import write_atomically
from faintspot.io.errors import wrap_read_errors
from faintspot.ops.trees import Trees
from faintspot.train.job import Job
from faintspot.train.lci.examples import ExampleTable
from faintspot.train.lci.recipe import LciRecipe

_FINGERPRINT = "fingerprint"


class StageCheckpoint:
    """Named arrays in one .npz file, which is rewritten after each stage."""

    def __init__(self, job: Job, recipe: LciRecipe) -> None:
        self._path = job.checkpoint
        names = {dataset.name: [s.name for s in dataset.samples] for dataset in job.datasets}
        settings = [job.method, job.seed, job.polarity, recipe.model_dump(mode="json")]
        fingerprint = json.dumps([*settings, names, dict(job.data_sizes)], sort_keys=True)
        self._arrays: dict[str, Any] = {_FINGERPRINT: np.frombuffer(fingerprint.encode(), np.uint8)}
        if self._path and job.resume and self._path.exists():
            with wrap_read_errors(self._path), np.load(self._path, allow_pickle=False) as archive:
                if not np.array_equal(archive.get(_FINGERPRINT, []), self._arrays[_FINGERPRINT]):
                    cause = "is from a run with another method, data, seed or recipe"
                    raise FileError(self._path, f"{cause}, so it cannot be resumed")
                self._arrays = dict(archive)

    def load_or_fit(self, name: str, fit: Callable[[], Trees]) -> Trees:
        if name not in self._arrays:
            self._save({name: np.frombuffer(fit().to_bytes(), np.uint8)})
        return Trees.from_bytes(self._arrays[name].tobytes())

    def load_or_extract(self, extract: Callable[[], ExampleTable]) -> ExampleTable:
        """Return the classifier's training rows."""
        if "features" not in self._arrays:
            self._save(vars(extract()))
        return ExampleTable(*(self._arrays[name] for name in ExampleTable.__dataclass_fields__))

    def _save(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._arrays |= arrays
        if self._path:
            with write_atomically(self._path) as partial, partial.open("wb") as file:
                np.savez(file, **self._arrays)

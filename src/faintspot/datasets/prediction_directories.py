"""Finding each method's directory of saved predictions for a dataset."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from faintspot.core.errors import FileError
from faintspot.datasets.dataset import Dataset
from faintspot.datasets.prediction_files import FileRole, find_prediction_files, get_directory_role
from faintspot.io.errors import wrap_read_errors
from faintspot.io.run_schema import RECORD
from faintspot.io.warnings import warn_once

_MAX_DEPTH = 4


def find_prediction_directories(
    path: Path, dataset: Dataset, dataset_names: Collection[str] = ()
) -> dict[Path, Path]:
    """Return the directory of each method that `path` holds for `dataset`, by the method's name.

    `path` may be one method's directory, or hold one subdirectory per method. A directory that is
    named after the dataset may come before or after the method's: `results/UNet` also stands for
    `results/UNet/DATASET` and for `results/DATASET/UNet`. `dataset_names` are those of the whole
    comparison; with several, a method's name omits them, so that it is the same on each dataset.
    """
    own_key, keys = _make_key(dataset.name), {_make_key(name) for name in dataset_names}
    name = path
    positions = [index for index, part in enumerate(path.parts) if _make_key(part) in keys]
    holds_datasets = any(_find_subdirectory(path, key) for key in keys)
    if len(keys) > 1 and positions and not holds_datasets:
        parent, rest = Path(*path.parts[: positions[-1]]), path.parts[positions[-1] + 1 :]
        name, own = parent.joinpath(*rest), _find_subdirectory(parent, own_key)
        if path.is_dir() and not (own and own.joinpath(*rest).is_dir()):
            warn_once(f"{path} is for another dataset, so {name} has no row for {dataset.name}")
            return {}
        path = own.joinpath(*rest) if own else path
    elif not path.exists() and (own := _find_subdirectory(path.parent, own_key)):
        path = own / path.name if (own / path.name).is_dir() else path
    if not path.is_dir():
        raise FileError(path, f"is not a directory of predictions for {dataset.name}")
    search = _DirectorySearch(dataset, keys - {own_key})
    directories = dict(search.expand(path, name, _MAX_DEPTH))
    if not directories:
        raise FileError(
            path,
            f"holds no prediction that is named after a frame of {dataset.name}, such as "
            f"{dataset.samples[0].name}; files named as ground truth (_GT) are not predictions",
        )
    return directories


class _DirectorySearch:
    def __init__(self, dataset: Dataset, other_dataset_keys: set[str]) -> None:
        self._dataset = dataset
        self._other_dataset_keys = other_dataset_keys
        self._layout_names = {
            part.casefold()
            for sample in dataset.samples
            for part in (*sample.name.split("/"), *sample.path.parts[-3:-1])
            if get_directory_role(part) is None
        }

    def expand(self, directory: Path, name: Path, depth: int) -> Iterator[tuple[Path, Path]]:
        """Yield the name and the directory of each method in `directory`."""
        if (directory / RECORD).is_file() and (directory / "masks").is_dir():
            yield from self._select_directories(directory / "masks", name)
            return
        if depth and (own := _find_subdirectory(directory, _make_key(self._dataset.name))):
            yield from self.expand(own, name, depth - 1)
            return
        children = _list_subdirectories(directory)
        others = [child for child in children if _make_key(child.name) in self._other_dataset_keys]
        methods: list[tuple[Path, Path]] = []
        if depth and not others and not self._mirrors_dataset(directory, children):
            for child in children:
                if get_directory_role(child.name) in (None, FileRole.PREDICTION):
                    methods += self.expand(child, name / child.name, depth - 1)
        if methods:
            yield from methods
        elif not others:
            masks = directory / "masks"
            yield from self._select_directories(masks if masks.is_dir() else directory, name)

    def _mirrors_dataset(self, directory: Path, children: list[Path]) -> bool:
        """Return whether `directory` directly holds frames, sequences or splits of the dataset."""
        if any(child.name.casefold() in self._layout_names for child in children):
            return True
        stems = (path.stem.casefold() for path in directory.iterdir() if path.is_file())
        return any({stem, stem.rpartition("_")[0]} & self._layout_names for stem in stems)

    def _select_directories(self, directory: Path, name: Path) -> list[tuple[Path, Path]]:
        return [(name, directory)] if find_prediction_files(directory, self._dataset) else []


def _make_key(name: str) -> str:
    """Return a form of a dataset's name in which IRSTD-1K equals irstd_1k."""
    return re.sub(r"[-_ ]", "", name).casefold()


def _list_subdirectories(directory: Path) -> list[Path]:
    with wrap_read_errors(directory):
        return sorted(p for p in directory.iterdir() if p.is_dir() and not p.name.startswith("."))


def _find_subdirectory(directory: Path, key: str) -> Path | None:
    children = _list_subdirectories(directory) if directory.is_dir() else []
    return next((child for child in children if _make_key(child.name) == key), None)

"""Finding the saved prediction of each frame, by file name."""

import re
from collections import Counter
from enum import IntEnum
from pathlib import Path

from faintspot.core.errors import FileError
from faintspot.datasets.dataset import Dataset, Sample
from faintspot.datasets.index import PathIndex
from faintspot.datasets.items import DatasetItem
from faintspot.datasets.masks import MaskPaths, order_by_frame_number
from faintspot.io.directories import list_frame_files, normalize_name, walk_directories


class FileRole(IntEnum):
    """What the name of a file or directory says that it holds, in order of preference."""

    PREDICTION = 0
    MASK = 1
    """Also the role of a name that says nothing."""
    IMAGE = 2
    GROUND_TRUTH = 3


_ROLE_WORDS = {
    FileRole.PREDICTION: r"pred(?:ict(?:ed|ion)?)?s?(?:[_-]?masks?)?|prob(?:abilit(?:y|ies)|s)?"
    r"|logits?|out(?:put)?s?|results?|seg",
    FileRole.GROUND_TRUTH: r"(?:gts?|ground[_ -]?truths?|truths?|true|labels?|annotations?)"
    r"(?:[_-]?masks?)?|masks?[_-]?gt",
    FileRole.MASK: "masks?|pixels0",
    FileRole.IMAGE: "images?|imgs?|inputs?",
}
_ROLE_NAME = re.compile("(?i)" + "|".join(f"(?P<{r.name}>{w})" for r, w in _ROLE_WORDS.items()))
_ROLE_SUFFIX = re.compile(rf"(?i)(?:\.(?:png|jpe?g|bmp|tiff?))?[_.-](?:{_ROLE_NAME.pattern[4:]})$")
_FRAME_EXTENSION = re.compile(r"(?i)\.(?:png|jpe?g|bmp|tiff?)$")


def get_directory_role(name: str) -> FileRole | None:
    """Return the role that the whole of `name` denotes, if any."""
    match = _ROLE_NAME.fullmatch(name)
    return FileRole[str(match.lastgroup)] if match else None


def find_prediction_files(root: Path, dataset: Dataset) -> dict[str, MaskPaths]:
    """Return the files below `root` by sample name, or an empty dict if no frame has one.

    Only the files of the most preferred role are used, and never those of ground truth, so that
    neither `a_GT.png` nor `a.png` is scored in place of `a_Pred.png`.
    """
    items = _list_files_by_role(root, dataset)
    for role in (FileRole.PREDICTION, FileRole.MASK, FileRole.IMAGE):
        if not items[role]:
            continue
        index = PathIndex(items[role], root)
        files = {sample.name: _find_sample_files(sample, index) for sample in dataset.samples}
        if uses := Counter(path for paths in files.values() for path in paths if path):
            path, use_count = uses.most_common(1)[0]
            if use_count > 1:
                cause = "keep the directory of each sequence"
                raise FileError(path, f"is named like {use_count} frames: {cause}")
            return files
    return {}


def _list_files_by_role(root: Path, dataset: Dataset) -> dict[FileRole, list[DatasetItem]]:
    # A frame or a sequence may itself be named like a role.
    own_names = {
        normalize_name(name)
        for sample in dataset.samples
        for name in [*sample.name.split("/"), *(still.stem for still in sample.stills)]
    }
    items: dict[FileRole, list[DatasetItem]] = {role: [] for role in FileRole}
    for listing in walk_directories(root):
        if listing.error:
            raise listing.error
        parts = listing.directory.relative_to(root).parts
        roles = {
            part: part_role
            for part in parts
            if (part_role := get_directory_role(part)) is not None
            and normalize_name(part) not in own_names
        }
        prefix = "".join(f"{part}/" for part in parts if part not in roles)
        # The outermost role decides: a run's masks are in masks/images/.
        directory_role = next(iter(roles.values()), FileRole.MASK)
        for name in list_frame_files(listing):
            stem, role = name.rpartition(".")[0], directory_role
            if normalize_name(stem) not in own_names:
                if suffix := _ROLE_SUFFIX.search(stem):
                    stem, role = stem[: suffix.start()], FileRole[str(suffix.lastgroup)]
                stem = _FRAME_EXTENSION.sub("", stem)
            if FileRole.GROUND_TRUTH not in roles.values():
                key = normalize_name(prefix + stem)
                items[role].append(DatasetItem(listing.directory / name, key))
    return items


def _find_sample_files(sample: Sample, index: PathIndex) -> MaskPaths:
    if not sample.stills and (path := _find_frame_file(sample.path, sample.name, index)):
        return (path,)
    numbered = [item.path for item in index.find_directory(sample.name)]
    if not sample.stills:
        return order_by_frame_number(numbered)
    named = tuple(_find_frame_file(s, f"{sample.name}/{s.stem}", index) for s in sample.stills)
    is_renumbered = not all(named) and len(numbered) == len(named)
    return order_by_frame_number(numbered) if is_renumbered else named


def _find_frame_file(frame_path: Path, key: str, index: PathIndex) -> Path | None:
    """Return the file with the longest path suffix in common with `frame_path`, or with `key`."""
    items = index.find_files(f"{frame_path.with_suffix('')}.") or index.find_files(f"{key}.")
    paths = sorted({item.path for item in items}, key=lambda path: (len(path.parts), path))
    if len(paths) > 1 and len(paths[0].parts) == len(paths[1].parts):
        cause = f"and {paths[1]} could both be the prediction for {frame_path}: keep one of them"
        raise FileError(paths[0], cause)
    return paths[0] if paths else None

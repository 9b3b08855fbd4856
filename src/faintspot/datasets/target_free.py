"""Distinguishing target-free footage from footage whose labels were not understood."""

import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from faintspot.core.errors import FileError
from faintspot.datasets.annotations import AnnotationSet
from faintspot.datasets.formats.box_list import is_box_list
from faintspot.datasets.inventory import FileInventory
from faintspot.datasets.items import DatasetItem
from faintspot.datasets.label_tables import is_product_output
from faintspot.datasets.mask_detection import find_mask_among_frames
from faintspot.datasets.mask_values import interleave
from faintspot.datasets.naming import (
    IMAGE_DIRECTORY,
    LABEL_DIRECTORY,
    LABEL_ENDING,
    LABEL_WORD,
    get_frame_key,
    parse_split_name,
)
from faintspot.io.delimited import read_head
from faintspot.io.directories import get_suffix, normalize_name
from faintspot.io.errors import wrap_read_errors
from faintspot.io.warnings import warn_once

CLASS_LIST_NAMES = ("classes.txt", "obj.names", "classes.names")
_UNREAD_CAUSE = "may hold labels, in a format or under a name that is not recognised"
_MAX_PROBED_FILES = 500
_MAX_PARENT_LEVELS = 3
_BINARY_DATA_SUFFIXES = {
    *(".mat", ".pkl", ".pickle", ".h5", ".hdf5", ".npz", ".pt", ".parquet", ".tfrecord"),
    *(".record", ".xls", ".xlsx", ".ods", ".roi", ".shp", ".sqlite"),
}
_NON_LABEL_SUFFIXES = {
    *(".md", ".rst", ".html", ".pdf", ".log", ".srt", ".xmp", ".gpx", ".ini", ".cfg", ".toml"),
    *(".py", ".ipynb", ".m", ".sh", ".md5", ".sha256", ".faintspot", ".onnx"),
}
_DOCUMENT_STEM = re.compile(r"(?i).*(?:read_?me|licen[cs]e|copying|citation|changelog|notes?\b).*")
_GEOMETRY_WORD = re.compile(
    r"(?i)\w*box\w*|rects?|polygons?|points?|centroids?|regions?|shapes|objects?|targets?"
    r"|segmentation|coord\w*|annotations?|labels?|[cxy]?[xy](?:min|max|tl|br)?"
)
_METADATA_WORD = re.compile(
    r"(?i)\w*(?:time|temp|expos|serial|emiss|humid|calib|firmware|camera|sensor|fps)\w*"
    r"|date|utc|gain|lens|model|lat\w*|lon\w*|alt\w*|gps|wind|weather|duration|pan|tilt|zoom"
)
_NUMBER = re.compile(r"(?<![\w./:-])-?\d+(?:\.\d+)?(?:e[-+]?\d+)?(?![\w./:-])")


def check_target_free(inventory: FileInventory) -> None:
    """Raise `FileError` if anything suggests that the frames have labels; otherwise warn."""
    root = inventory.root
    for file in interleave(inventory.sidecars, _MAX_PROBED_FILES)[:_MAX_PROBED_FILES]:
        if may_hold_labels(file.path):
            remedy = "convert it to a supported format or, if there are no targets, move it away"
            raise FileError(file.path, f"{_UNREAD_CAUSE}: {remedy}")
    if inventory.expects_labels:
        remedy = "if they hold no targets, give the directory that they are in"
        raise FileError(root, f"has no masks or labels for its images; {remedy}")
    if labels := _find_labels_above(root.resolve()):
        raise FileError(root, f"has its labels in {labels}: give {labels.parent}")
    arrays = (i.path for i in inventory.frames if i.path.suffix.lower() == ".npy")
    named_array = next((path for path in arrays if LABEL_WORD.search(path.stem)), None)
    if mask := named_array or find_mask_among_frames(inventory.frames):
        raise FileError(mask, "looks like a mask or labels: put masks in masks/, beside images/")
    warn_once(f"{root}: has no labels, so every frame counts as free of targets")


def reject_unread_labels(items: list[DatasetItem], inventory: FileInventory) -> list[DatasetItem]:
    """Fail each item that counts as empty although an unread label file is named after it."""
    empty = {
        index: item.labels
        for index, item in enumerate(items)
        if isinstance(item.labels, AnnotationSet) and not item.labels.get_all()
    }
    namesakes = defaultdict(list)
    for file in inventory.sidecars if empty else ():
        namesakes[file.split, get_frame_key(file)].append(file.path)
    checked = list(items)
    for index, labels in empty.items():
        item = items[index]
        paths = namesakes.get((item.split, normalize_name(item.key)), [])
        if labels.path not in paths and (unread := next(filter(may_hold_labels, paths), None)):
            checked[index] = item.with_error(f"{_UNREAD_CAUSE} beside the other labels", unread)
    return checked


def may_hold_labels(path: Path) -> bool:
    """Return whether a file that was not read as labels could be labels, by name and contents."""
    suffix = get_suffix(path.name)
    if suffix in _NON_LABEL_SUFFIXES or _DOCUMENT_STEM.fullmatch(path.stem) or not path.is_file():
        return False
    if suffix in _BINARY_DATA_SUFFIXES:
        return not _METADATA_WORD.search(path.stem) or bool(LABEL_WORD.search(path.stem))
    with wrap_read_errors(path):
        if suffix == ".csv" and is_product_output(path):
            return False
        if LABEL_WORD.search(path.stem) or path.name.lower() in CLASS_LIST_NAMES:
            return True
        text = read_head(path)
    if "\0" in text and suffix not in (".csv", ".tsv", ".txt", ".json", ".xml"):
        return False
    return _has_coordinates(path.stem, text.replace("\0", ""))


def _has_coordinates(stem: str, text: str) -> bool:
    """Return whether `text` has numbers that are not explained as camera metadata or prose."""
    text = re.sub(r"<\?xml.*?\?>|(?<=[\"\w]):(?!\d\d[:.])", " ", text)
    numbers = _NUMBER.findall(text)
    words = re.findall(r"[^\W\d_]+", f"{stem} {text}")
    if len(numbers) < 2:
        return False
    if len(set(filter(_GEOMETRY_WORD.fullmatch, set(words))) - {"x"}):
        return True
    is_list = all(len(_NUMBER.findall(line)) < 2 for line in text.split("\n")) and not (
        text.lstrip().startswith(("{", "[", "<"))
    )
    is_prose = len(words) > 2 * len(numbers) and not re.search(r"\d[\s,;]+\d|[{<]", text)
    return not (is_list or is_prose or any(map(_METADATA_WORD.fullmatch, set(words))))


def _find_labels_above(root: Path) -> Path | None:
    """Return labels that lie beside `root` or beside one of its image or split directories."""
    for directory in [root, *root.parents][:_MAX_PARENT_LEVELS]:
        is_role = IMAGE_DIRECTORY.fullmatch(directory.name) or parse_split_name(directory.name)
        if directory != root and not is_role:
            continue
        with suppress(OSError):
            for path in sorted(directory.parent.iterdir()):
                if is_role and LABEL_DIRECTORY.fullmatch(path.stem):
                    return path
                if directory == root and path != root and _refers_to_directory(path, root.name):
                    return path
    return None


def _refers_to_directory(path: Path, name: str) -> bool:
    """Return whether `path` is labels named after the directory `name`, or listing its frames."""
    is_namesake = LABEL_ENDING.sub("", path.stem) == name
    if is_namesake and path.is_dir():
        return path.stem != name
    if get_suffix(path.name) not in (".csv", ".txt", ".json", ".xml") or not path.is_file():
        return False
    if is_namesake:
        return may_hold_labels(path) and "score" not in read_head(path).partition("\n")[0]
    is_label_list = LABEL_WORD.search(path.stem) or (path.suffix == ".txt" and is_box_list(path))
    return bool(is_label_list and re.search(rf"(?<![\w-]){re.escape(name)}[/\\]", read_head(path)))

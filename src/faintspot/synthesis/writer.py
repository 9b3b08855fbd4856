"""Writing frames with known targets as a labelled dataset, atomically."""

import csv
import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count, takewhile
from os import PathLike
from pathlib import Path
from typing import TextIO

import cv2
import numpy as np

from faintspot.core.detections import Detections
from faintspot.core.errors import UsageError
from faintspot.core.frame import Pixels
from faintspot.io.atomic import read_manifest, replace_files, wrap_write_errors

COLUMNS = "source,frame,x,y,left,top,width,height,track,class,snr,blur,peak"
_TARGETS_FILE = "targets.csv"
_CLASSES_FILE = "classes.txt"
_SPLIT_FILE = "img_idx/{}_synthetic.txt"
_TEMPORARY_PREFIXES = (".faintspot-", ".partial-")
_ENCODER_PARAMETERS = {
    ".jpg": (cv2.IMWRITE_JPEG_QUALITY, 95),
    ".png": (),
    ".tiff": (cv2.IMWRITE_TIFF_COMPRESSION, cv2.IMWRITE_TIFF_COMPRESSION_NONE),
}


class DatasetWriter:
    """Adds stills or sequences to `images/`, `masks/` and `targets.csv`."""

    def __init__(self, directory: Path, classes: Sequence[str], targets_file: TextIO) -> None:
        self._directory, self._classes = directory, list(classes)
        self._used_names: set[str] = set()
        self._csv_writer = csv.writer(targets_file, lineterminator="\n")
        self._csv_writer.writerow(COLUMNS.split(","))
        self._write_lines(_CLASSES_FILE, classes)

    def reserve_name(self, requested_name: str) -> str:
        """Return an unused name, free of path separators and of spreadsheet delimiters."""
        name = stem = re.sub(r"^[.\s]|[/\\;\t\r\n\ud800-\udfff]|\s$", "_", requested_name)
        while name.casefold() in self._used_names:
            name = f"{stem}-{len(self._used_names)}" if name == stem else f"{name}_"
        self._used_names.add(name.casefold())
        return name

    def write_frame(
        self, name: str, index: int | None, pixels: Pixels, labels: Detections, suffix: str
    ) -> None:
        """Write frame `index` of the sequence `name`, or the still `name` if `index` is None."""
        stem = name if index is None else f"{name}/{index}"
        class_ids = np.array([self._classes.index(label) + 1 for label in labels.label], np.uint8)
        self._write_image(f"images/{stem}{suffix}", pixels)
        self._write_image(f"masks/{stem}.png", labels.paint(class_ids))
        columns = (
            *(labels.x.round(3), labels.y.round(3)),
            *(labels.left, labels.top, labels.width, labels.height, labels.track, labels.label),
            *([f"{value:.6g}" for value in labels.extras[key]] for key in ("snr", "blur", "peak")),
        )
        source = f"images/{name}{suffix if index is None else ''}"
        self._csv_writer.writerows((source, index or 0, *row) for row in zip(*columns, strict=True))

    def write_split(self, split: str, names: Iterable[str]) -> None:
        self._write_lines(_SPLIT_FILE.format(split), names)

    def _write_lines(self, name: str, lines: Iterable[str]) -> None:
        self._write_file(name, "".join(f"{line}\n" for line in lines).encode())

    def _write_image(self, name: str, pixels: Pixels) -> None:
        suffix = Path(name).suffix
        self._write_file(name, cv2.imencode(suffix, pixels, _ENCODER_PARAMETERS[suffix])[1].data)

    def _write_file(self, name: str, content: bytes | memoryview) -> None:
        path = self._directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


@contextmanager
def create_dataset(
    directory: Path,
    classes: Sequence[str],
    overwrite: bool,
    inputs: Iterable[str | PathLike[str] | None] = (),
) -> Generator[DatasetWriter]:
    """Yield a writer whose files appear in `directory` only if the block raises no exception.

    They replace the files of an earlier dataset, and no others. None of `inputs` is replaced.
    """
    with replace_files(directory, inputs, _list_unrecorded_files(directory)) as staging:
        _check_replaceable(directory, overwrite)  # Inside the lock, so no run can intervene.
        with (staging / _TARGETS_FILE).open("w", encoding="utf-8", newline="") as targets_file:
            yield DatasetWriter(staging, classes, targets_file)


def _check_replaceable(directory: Path, overwrite: bool) -> None:
    if all(entry.name.startswith(_TEMPORARY_PREFIXES) for entry in directory.iterdir()):
        return
    if not (_TARGETS_FILE in read_manifest(directory) or _has_targets_file(directory)):
        raise UsageError(f"{directory} is not empty, and inject did not write it: choose another")
    if not overwrite:
        raise UsageError(f"{directory} already holds a dataset, and `overwrite` is not set")


def _has_targets_file(directory: Path) -> bool:
    if not (directory / _TARGETS_FILE).is_file():
        return False
    with (directory / _TARGETS_FILE).open("rb") as file:
        return file.readline(2 * len(COLUMNS)).strip() == COLUMNS.encode()


def _list_unrecorded_files(directory: Path) -> Iterator[str]:
    """Yield the files of a dataset that has no manifest, as faintspot 0.1 wrote them."""
    with wrap_write_errors(directory):
        if not _has_targets_file(directory):
            return
        with (directory / _TARGETS_FILE).open(encoding="utf-8", errors="replace") as file:
            sources = {line[0] for line in csv.reader(file) if line}
    yield from (_TARGETS_FILE, _CLASSES_FILE)
    for source in sources:
        if match := re.fullmatch(r"images/([^/\\.][^/\\]*)", source):
            yield from _list_source_files(directory, match[1])


def _list_source_files(directory: Path, name: str) -> Iterator[str]:
    if not (directory / "images" / name).is_dir():
        yield from (f"images/{name}", f"masks/{Path(name).stem}.png")
        return
    is_stand_in = not (directory / f"images/{name}/0.tiff").exists()
    if is_stand_in:
        yield from map(_SPLIT_FILE.format, ("train", "test"))
    suffix = ".jpg" if is_stand_in else ".tiff"
    pairs = ([f"images/{name}/{index}{suffix}", f"masks/{name}/{index}.png"] for index in count())
    for pair in takewhile(lambda pair: all((directory / path).exists() for path in pair), pairs):
        yield from pair

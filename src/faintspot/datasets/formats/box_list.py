"""Box lists: one line per image, `path left,top,right,bottom,class ...`."""

import re
from pathlib import Path

from faintspot.core.errors import FileError
from faintspot.datasets.annotations import AnnotationSet, LabelTable
from faintspot.datasets.formats.fields import get_class_name, quote_value
from faintspot.datasets.geometry import Annotation
from faintspot.io.delimited import read_head, read_text

_NUMBER = r"-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?"
_BOX = re.compile(rf"{_NUMBER}(?:, *{_NUMBER}){{3,4}}")
_PATH = re.compile(r"(?i).*?\.(?:png|jpe?g|bmp|tiff?|pgm|npy|webp)(?!\S)")


def is_box_list(path: Path) -> bool:
    """Return whether an image path near the start of the file is followed by a box."""
    matches = filter(None, map(_PATH.match, read_head(path).split("\n")))
    return any(_BOX.match(match.string[match.end() :].lstrip()) for match in matches)


def read_box_list(path: Path, classes: tuple[str, ...] = ()) -> LabelTable:
    """Read a box list. A line that has only a path is a frame without targets."""
    table = LabelTable(path, {}, lists_empty_frames=True, has_frame_indices=False)
    for line_number, line in enumerate(map(str.strip, read_text(path).split("\n")), 1):
        if not line or line.startswith("#"):
            continue
        match = _PATH.match(line)
        boxes = re.sub(", +", ",", line[match.end() :]).split() if match else []
        if not match or not all(map(_BOX.fullmatch, boxes)):
            cause = "is not an image path followed by left,top,right,bottom,class"
            raise FileError(path, f"line {line_number} ({quote_value(line)}) {cause}")
        annotations = table.by_source.setdefault(match[0], AnnotationSet(path))
        for box in boxes:
            left, top, right, bottom, *class_index = map(float, box.split(","))
            if left or top or right or bottom:
                names = (get_class_name(i, classes, path, line_number) for i in class_index)
                origin = f"line {line_number} ({box})"
                edges = left, top, right, bottom
                annotations.add(Annotation(edges, next(names, ""), origin=origin))
    return table

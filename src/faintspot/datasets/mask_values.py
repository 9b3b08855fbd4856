"""Interpreting mask values as foreground, class indices or void."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from faintspot.core.detections import Detections
from faintspot.core.errors import FileError
from faintspot.core.frame import Mask, Pixels
from faintspot.io.masks import VOID_VALUE, LabelImage, read_label_image, read_masks
from faintspot.io.warnings import warn_once
from faintspot.ops.components import find_components

MWIRSTD_CLASSES = ("rocket", "debris", "other")
BINARY_THRESHOLD = 127
"""Published results count the anti-aliased edge of an 8-bit mask from above this value."""
_CLASS_NAMES_HINT = "name classes 1, 2, ... with the `classes` option, or one a line in classes.txt"
_PROBE_COUNT = 15
_MAX_PROBED_FILES = 2000
_MAX_PROBED_PAGES = 200
_MAX_UNNAMED_CLASS = 32
"""Beside 255, values up to this are class indices, and higher ones are anti-aliasing."""
_MAX_FOREGROUND_FRACTION = 0.9
_MAX_CHECKED_COMPONENTS = 100


@dataclass(frozen=True)
class MaskEncoding:
    """The meaning of the values in one dataset's masks."""

    classes: tuple[str, ...] = ()
    """The names of values 1, 2, ...; empty if the masks are binary."""
    has_void: bool = False
    """Whether 255 is void even in a mask that holds no other value."""

    def decode(self, image: LabelImage, path: Path) -> tuple[Detections, Detections | None]:
        """Return the targets, and the void regions if there are any."""
        values, void = image
        if void is None and (self.has_void or self.classes) and (values == VOID_VALUE).any():
            class_values = values * (values != VOID_VALUE)
            if class_values.max() <= BINARY_THRESHOLD and (self.has_void or class_values.any()):
                values, void = class_values, values == VOID_VALUE
        if self.classes:
            targets = find_class_targets(values, self.classes, path)
        else:
            targets = find_components(_threshold_foreground(values, path))
        return targets, None if void is None else find_components(void)


def infer_mask_encoding(paths: Sequence[Path], names: tuple[str, ...]) -> MaskEncoding:
    """Infer the encoding from a sample of the masks. `names` are the known class names."""
    value_sets = iterate_value_sets(paths[:: 1 + len(paths) // _MAX_PROBED_FILES])
    probes = list(islice(value_sets, _PROBE_COUNT))
    if not probes:
        _check_not_all_void(paths)
        return MaskEncoding(names)
    max_class = max(len(names), _MAX_UNNAMED_CLASS)
    beside_void = [rest for p in probes if VOID_VALUE in p and (rest := p - {VOID_VALUE})]
    class_like_count = sum(rest <= set(range(1, max_class + 1)) for rest in beside_void)
    only_bright_count = probes.count({VOID_VALUE})
    has_void = class_like_count > len(beside_void) / 2 and class_like_count >= only_bright_count / 4
    if has_void:
        probes = [rest for probe in probes if (rest := probe - {VOID_VALUE})]
    if is_mostly_binary(probes):
        return MaskEncoding()
    values = set().union(*probes)
    if values == {1} and not names:
        values |= next((more for more in value_sets if more - {1, VOID_VALUE}), set())
        values -= {VOID_VALUE}
    is_one_level = len(values) == 1 and max(values) > max(len(names), len(MWIRSTD_CLASSES))
    if is_one_level or any(value % 1 for value in values):
        return MaskEncoding((), has_void)
    if names or not any(1 < value <= BINARY_THRESHOLD for value in values):
        return MaskEncoding(names, has_void)
    assumed = ", ".join(MWIRSTD_CLASSES)
    warn_once(f"mask values 1, 2, 3 are taken as {assumed}; if not, {_CLASS_NAMES_HINT}")
    return MaskEncoding(MWIRSTD_CLASSES, has_void)


def _check_not_all_void(paths: Sequence[Path]) -> None:
    """Reject 0/255 masks that were saved with VOC's palette, which would have no targets."""
    for path in interleave(paths, _PROBE_COUNT)[:_PROBE_COUNT]:
        try:
            void = read_label_image(path).void
        except FileError:
            continue
        if void is not None:
            raise FileError(path, "holds only void (255), and no mask in the set holds a target")


def iterate_value_sets(paths: Sequence[Path]) -> Iterator[set[float]]:
    """Yield the positive values of each non-empty mask file, in `interleave` order."""
    for path in interleave(paths, _PROBE_COUNT):
        with suppress(FileError):  # The error is raised again when the frame is read.
            masks = islice(read_masks(path), _MAX_PROBED_PAGES)
            if values := {float(value) for mask in masks for value in np.unique(mask[mask > 0])}:
                yield values


def interleave[T](items: Sequence[T], count: int) -> list[T]:
    """Reorder `items` so that about the first `count` are evenly spaced over the sequence."""
    step = 1 + len(items) // count
    return [item for start in range(step) for item in items[start::step]]


def is_mostly_binary(value_sets: list[set[float]]) -> bool:
    """Return whether most masks exceed `BINARY_THRESHOLD`, and so hold no class indices."""
    return 2 * sum(max(values) > BINARY_THRESHOLD for values in value_sets) > len(value_sets)


def find_class_targets(values: Pixels, classes: tuple[str, ...], path: Path) -> Detections:
    """Return the components of each class, in raster order. Adjacent classes are not merged."""
    per_class = [Detections.of(values.shape)]
    for value in np.unique(values[values != 0]):
        if value not in range(1, len(classes) + 1):
            raise _create_class_error(path, value)
        components = find_components(values == value)
        per_class.append(
            replace(components, label=np.full(len(components), classes[int(value) - 1]))
        )
    targets = Detections.concatenate(per_class)
    return targets[np.lexsort((targets.left, targets.top))]


def _threshold_foreground(values: Pixels, path: Path) -> Mask:
    peak = values.max()
    if not peak >= 0:
        raise _create_class_error(path, peak)
    mask = values > (BINARY_THRESHOLD if BINARY_THRESHOLD < peak <= 255 else peak / 2)
    area = np.count_nonzero(mask)
    if area > mask.size * _MAX_FOREGROUND_FRACTION:
        raise FileError(path, "is nearly all target: a mask is black, with its targets white")
    if area < np.count_nonzero(values) and path.suffix.lower() not in (".jpg", ".jpeg"):
        # Anti-aliasing touches a target. A separate component of one value is another class.
        _, components = cv2.connectedComponents((values > 0).view(np.uint8))
        below_threshold = np.setdiff1d(components[values > 0], components[mask])
        for component in below_threshold[:_MAX_CHECKED_COMPONENTS]:
            levels = values[components == component]
            if len(levels) > 3 and levels.min() == levels.max():
                raise _create_class_error(path, levels[0])
    return mask


def _create_class_error(path: Path, value: float) -> FileError:
    return FileError(path, f"holds the value {value:g}, which has no class: {_CLASS_NAMES_HINT}")

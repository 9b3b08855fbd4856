"""Finding the label tables among a dataset's files, and identifying their formats."""

import json
from pathlib import Path

from faintspot.core.errors import FileError
from faintspot.datasets.annotations import AnnotationSet, LabelTable
from faintspot.datasets.formats.anti_uav import is_anti_uav, parse_anti_uav
from faintspot.datasets.formats.box_list import is_box_list, read_box_list
from faintspot.datasets.formats.coco import is_coco, parse_coco
from faintspot.datasets.formats.csv_rows import REVIEW_COLUMNS, read_csv_rows
from faintspot.datasets.formats.csv_table import read_csv_table
from faintspot.datasets.formats.labelme import is_labelme, parse_labelme
from faintspot.datasets.formats.mot import read_mot
from faintspot.datasets.inventory import FileInventory
from faintspot.datasets.items import DatasetItem
from faintspot.datasets.naming import LABEL_WORD, get_frame_key
from faintspot.io.delimited import read_text
from faintspot.io.directories import get_suffix, normalize_name
from faintspot.io.errors import wrap_read_errors

_ATTRIBUTE_COLUMNS = {"snr", "track", "class"}
_JSON_FORMATS = ((is_coco, parse_coco), (is_anti_uav, parse_anti_uav), (is_labelme, parse_labelme))


def read_json_table(path: Path) -> LabelTable | None:
    """Read COCO, Anti-UAV or LabelMe labels. Return None for other JSON."""
    document = json.loads(read_text(path))
    return next((parse(document, path) for test, parse in _JSON_FORMATS if test(document)), None)


def is_product_output(path: Path) -> bool:
    """Return whether a CSV file holds a run's results or a review, and not ground truth."""
    if path.stem in ("detections", "tracks"):
        return True
    return bool(read_csv_rows(path)[0].keys() & REVIEW_COLUMNS)


def find_attribute_tables(inventory: FileInventory) -> list[LabelTable]:
    """Read the CSV files that add a track ID, a class or an SNR to the targets of masks."""
    tables = []
    for file in inventory.get_sidecars(".csv", ".tsv"):
        with wrap_read_errors(file.path):
            if read_csv_rows(file.path)[0].keys() & _ATTRIBUTE_COLUMNS:
                tables.append(read_csv_table(file.path))
    return tables


def find_label_tables(inventory: FileInventory, classes: tuple[str, ...]) -> list[LabelTable]:
    """Read every file that is a label table. `classes` names numeric classes from 0."""
    frame_keys = {normalize_name(item.key) for item in inventory.frames}
    sequence_keys = {normalize_name(i.key if i.is_clip else i.parent_key) for i in inventory.frames}
    tables = []
    for file in inventory.get_sidecars(".csv", ".tsv", ".json", ".txt"):
        key, suffix = get_frame_key(file), get_suffix(file.path.name)
        has_namesake = key in frame_keys or key in sequence_keys
        try:
            with wrap_read_errors(file.path):
                if suffix == ".json":
                    table = read_json_table(file.path)
                elif suffix != ".txt":
                    table = _read_csv(file, inventory.root, key in frame_keys)
                elif key in sequence_keys or file.path.stem.lower() == "gt":
                    table = _read_sequence_text(file.path, classes)
                else:
                    table = None if has_namesake else _read_other_text(file.path, classes)
        except FileError as error:
            if not has_namesake:
                raise
            # The table of one still or sequence fails that sample only.
            table = LabelTable(file.path, {"": AnnotationSet(file.path, error=error)})
        if table is not None:
            tables.append(table)
    return tables


def _read_csv(file: DatasetItem, root: Path, has_namesake: bool) -> LabelTable | None:
    if is_product_output(file.path):
        return None
    is_expected = has_namesake or LABEL_WORD.search(str(file.path.relative_to(root)))
    return read_csv_table(file.path) if is_expected or read_csv_rows(file.path)[0] else None


def _read_sequence_text(path: Path, classes: tuple[str, ...]) -> LabelTable:
    if is_box_list(path):
        return read_box_list(path, classes)
    return read_csv_table(path) if read_csv_rows(path)[0] else read_mot(path)


def _read_other_text(path: Path, classes: tuple[str, ...]) -> LabelTable | None:
    if is_box_list(path):
        return read_box_list(path, classes)
    return read_csv_table(path) if LABEL_WORD.search(path.stem) and read_csv_rows(path)[0] else None

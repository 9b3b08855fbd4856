"""Writing a finished run as COCO JSON, row by row so that memory does not depend on its size."""

import json
import shutil
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from faintspot.io.atomic import write_atomically
from faintspot.io.coco_ids import DESCRIPTION, CocoIds, find_coco_ids
from faintspot.io.csv_text import unescape_cell
from faintspot.io.directories import is_still_sequence
from faintspot.io.raw import RawLayout
from faintspot.io.run_files import read_inputs, read_named_rows, read_record
from faintspot.io.run_schema import COCO, COCO_RESULTS, DETECTIONS, InputRow
from faintspot.io.sequences import list_stills

_DEFAULT_CATEGORY = "target"


class _InputImages(NamedTuple):
    row: InputRow
    first_id: int
    annotated_ids: dict[int, Any]
    """By frame index."""

    def get_image_id(self, frame_index: int) -> Any:
        return self.annotated_ids.get(frame_index, self.first_id + frame_index)


def write_coco(run_directory: Path, raw: RawLayout | None) -> None:
    """Write one image for each frame, and one scored annotation for each detection.

    The annotations are also written alone, which is the form that pycocotools' `loadRes` reads.
    Images and categories that a COCO annotation file near the inputs lists have its IDs.
    """
    record, rows = read_record(run_directory), list(read_inputs(run_directory))
    files = [[] if record["live"] else _list_image_files(record, row, raw) for row in rows]
    ids = find_coco_ids({file for row_files in files for file in row_files})
    inputs, first_id = [], ids.next_image_id
    for row, row_files in zip(rows, files, strict=True):
        annotated = {i: ids.images.pop(f) for i, f in enumerate(row_files) if f in ids.images}
        inputs.append(_InputImages(row, first_id, annotated))
        first_id += row.frames
    categories = _number_categories(record["classes"], ids)
    results_path = run_directory / COCO_RESULTS
    with write_atomically(results_path) as temporary, temporary.open("w") as file:
        annotations = enumerate(_list_annotations(run_directory, inputs, categories), 1)
        _write_list(file, ({"id": number, **entry} for number, entry in annotations))
    with write_atomically(run_directory / COCO) as temporary, temporary.open("w") as file:
        file.write(f'{{"info": {json.dumps({"description": DESCRIPTION})},\n"categories": ')
        _write_list(file, ({"id": number, "name": name} for name, number in categories.items()))
        file.write(',\n"images": ')
        _write_list(file, _list_images(inputs))
        file.write(',\n"annotations": ')
        with results_path.open() as results:
            shutil.copyfileobj(results, file)
        file.write("}\n")


def _list_image_files(record: dict[str, Any], row: InputRow, raw: RawLayout | None) -> list[Path]:
    path = Path(record["directory"], row.source).resolve()
    if row.frames and is_still_sequence(path):
        return list_stills(path, raw)
    return [path] if row.frames == 1 else []


def _number_categories(classes: Sequence[str], ids: CocoIds) -> dict[str, Any]:
    """Return the ID of each category. The first is that of detections without a class."""
    if len(ids.categories) == 1 or (ids.categories and not classes):
        return ids.categories
    unused_ids = (n for n in count(1) if n not in ids.categories.values())
    names = classes or [_DEFAULT_CATEGORY]
    return {n: ids.categories[n] if n in ids.categories else next(unused_ids) for n in names}


def _write_list(file: TextIO, entries: Iterable[dict[str, Any]]) -> None:
    file.write("[")
    file.writelines(f"{',' * bool(n)}\n{json.dumps(entry)}" for n, entry in enumerate(entries))
    file.write("]")


def _list_images(inputs: Iterable[_InputImages]) -> Iterator[dict[str, Any]]:
    for images in inputs:
        row = images.row
        changes = dict(change.split(":") for change in row.size_changes.split())
        width, height = row.width, row.height
        for index in range(row.frames):
            if str(index) in changes:
                width, height = map(int, changes[str(index)].split("x"))
            entry = {"id": images.get_image_id(index), "file_name": row.source, "frame_id": index}
            yield entry | {"width": width, "height": height}


def _list_annotations(
    run_directory: Path, inputs: Iterable[_InputImages], categories: dict[str, Any]
) -> Iterator[dict[str, Any]]:
    detections = read_named_rows(run_directory / DETECTIONS)
    default_category = next(iter(categories.values()))
    for images in inputs:
        for cells in islice(detections, images.row.detections):
            label = unescape_cell(cells.get("class", ""))
            yield {
                "image_id": images.get_image_id(int(cells["frame"])),
                "category_id": categories.get(label, default_category),
                "bbox": [int(cells[name]) for name in ("left", "top", "width", "height")],
                "area": int(cells["area"]),
                "score": float(cells["score"]),
                "iscrowd": 0,
                **({"track_id": int(cells["track"])} if "track" in cells else {}),
            }

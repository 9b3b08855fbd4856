"""Associating the rows of label tables with the stills, clips and directories that they name."""

from collections.abc import Iterator
from pathlib import Path

from faintspot.core.errors import FileError
from faintspot.datasets.annotations import AnnotationSet, LabelTable
from faintspot.datasets.index import PathIndex
from faintspot.datasets.inventory import FileInventory
from faintspot.datasets.items import DatasetItem, InvalidLabels, create_missing_item
from faintspot.datasets.naming import find_split_word, get_frame_key
from faintspot.io.directories import normalize_name
from faintspot.io.frames import is_sequence
from faintspot.io.warnings import warn_once


def associate_tables(
    inventory: FileInventory, tables: list[LabelTable], *, require_all: bool = True
) -> list[DatasetItem]:
    """Return the frames with their annotations, in the inventory's order.

    A frame in a directory that no table covers fails if `require_all`, and is omitted otherwise.
    """
    index = PathIndex(inventory.frames, inventory.root)
    files = {file.path: file for file in inventory.sidecars}
    labelled: dict[Path, DatasetItem] = {}
    table_by_directory: dict[Path, LabelTable] = {}
    for table in tables:
        file, names_sources = files[table.path], "" not in table.by_source
        split = file.split or (find_split_word(file.path.stem) if names_sources else "")
        for item in _associate_table(table, file._replace(split=split), index):
            if item.path in labelled:
                item = item.with_error(f"is labelled twice, the second time in {table.path}")
            labelled[item.path] = item._replace(split=item.split or split)
            if names_sources:
                table_by_directory[item.path.parent] = table
    unlisted = [item for item in inventory.frames if item.path not in labelled]
    labelled |= _label_unlisted(unlisted, table_by_directory, require_all)
    order = {item.path: position for position, item in enumerate(inventory.frames)}
    return sorted(labelled.values(), key=lambda item: order.get(item.path, len(order)))


def associate_attributes(inventory: FileInventory, tables: list[LabelTable]) -> list[DatasetItem]:
    """Return only the frames that `tables` name, with their annotations."""
    index = PathIndex(inventory.frames if tables else (), inventory.root)
    files = {file.path: file for file in inventory.sidecars}
    return [item for table in tables for item in _associate_table(table, files[table.path], index)]


def _label_unlisted(
    items: list[DatasetItem], table_by_directory: dict[Path, LabelTable], require_all: bool
) -> dict[Path, DatasetItem]:
    """A CSV may omit empty frames. COCO lists them, and so must the CSV of a single split."""
    kept, empty, omitted = {}, [], []
    for item in items:
        table = table_by_directory.get(item.path.parent)
        if table is None:
            if require_all:
                kept[item.path] = item.with_error("has no labels")
        elif table.lists_empty_frames or (find_split_word(table.path.stem) and not item.split):
            omitted.append(item.path)
        else:
            kind = next(iter(table.by_source.values())).kind
            kept[item.path] = item._replace(labels=AnnotationSet(table.path, kind))
            empty.append(item.path)
    if empty:
        warn_once(f"{empty[0]}: has no row of labels, so counts as empty ({len(empty)} in all)")
    if omitted and require_all:
        warn_once(f"{omitted[0]}: is not in the labels, so is left out ({len(omitted)} in all)")
    return kept


def _associate_table(
    table: LabelTable, file: DatasetItem, index: PathIndex
) -> Iterator[DatasetItem]:
    for source, annotations in table.by_source.items():
        name = source or file.path.stem
        items, is_directory = (
            _find_named_source(source, file, index) if source else _find_implied_source(file, index)
        )
        if not items:
            yield create_missing_item(table.path, name, file.split)
        elif annotations.error:
            invalid = InvalidLabels(annotations.error)
            yield from (item._replace(labels=invalid, is_numbered=is_directory) for item in items)
        elif (is_directory or items[0].is_clip) and not table.has_frame_indices:
            if get_frame_key(file) and file.path.suffix.lower() == ".json":
                yield create_missing_item(table.path, name, file.split)
            else:
                cause = "is about a sequence, and has no frame column"
                yield from (item.with_error(cause, table.path) for item in items)
        elif is_directory and len({item.path.parent for item in items}) == 1:
            yield from _label_numbered_stills(items, annotations)
        elif len(items) == 1:
            labels = annotations if items[0].is_clip else annotations.select_still()
            yield items[0]._replace(labels=labels)
        else:
            alternatives = f"{items[0].path} or {items[1].path}"
            raise FileError(table.path, f"is ambiguous: {name} could be {alternatives}")


def _label_numbered_stills(
    stills: list[DatasetItem], annotations: AnnotationSet
) -> list[DatasetItem]:
    try:
        annotations.check_frame_count(len(stills))
    except FileError as error:
        return [still._replace(labels=InvalidLabels(error), is_numbered=True) for still in stills]
    return [
        still._replace(labels=annotations.select_still(frame_index), is_numbered=True)
        for frame_index, still in enumerate(stills)
    ]


def _find_named_source(
    source: str, file: DatasetItem, index: PathIndex
) -> tuple[list[DatasetItem], bool]:
    """Return the file or the directory's stills that `source` names, and which of the two."""
    for find in (index.find_files, index.find_directory):
        # A bare name resolves relative to the table before it matches elsewhere.
        if items := _prefer_split(find(f"{file.parent_key}/{source}") or find(source), file.split):
            return items, find == index.find_directory
    external = file.path.parent / source
    if external.is_file():
        return [DatasetItem(external, external.stem, is_clip=is_sequence(external))], False
    return [], False


def _find_implied_source(file: DatasetItem, index: PathIndex) -> tuple[list[DatasetItem], bool]:
    """For a table that names no file: its namesake, or else its directory's only sequence."""
    key = get_frame_key(file)
    if items := [item for item in index.find_files(key) if normalize_name(item.key) == key]:
        return _prefer_split(items, file.split), False
    in_directory = index.find_directory(key) or index.find_directory(key.rpartition("/")[0])
    items = _prefer_split(in_directory, file.split)
    clips = [item for item in items if item.is_clip]
    return (clips if len(clips) == 1 else [], False) if clips else (items, True)


def _prefer_split(items: list[DatasetItem], split: str) -> list[DatasetItem]:
    return [item for item in items if item.split == split] or items

"""A run's directory: its record, its tables, and the files in it that faintspot wrote."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any

from faintspot.batch.outputs import list_mask_stems
from faintspot.batch.settings import (
    CHECKPOINTS,
    CLIPS,
    MASKS,
    MEDIA_OUTPUTS,
    MOT,
    OVERLAYS,
    PATHS,
    RunSettings,
)
from faintspot.batch.tables import RunTables, list_table_files
from faintspot.core.errors import FileError, UsageError
from faintspot.io.atomic import delete_files, read_manifest, write_atomically, write_manifest
from faintspot.io.raw import RawLayout
from faintspot.io.run_files import read_inputs, read_record
from faintspot.io.run_schema import (
    COCO,
    COCO_RESULTS,
    DETECTIONS,
    INPUTS,
    RECORD,
    RUN_MANIFEST,
    SPANS,
    TRACKS,
    InputRow,
    SpanRow,
    TrackRow,
    get_columns,
)
from faintspot.io.sequences import list_stills

_TEMPORARY_PATTERN = f".{'[0-9a-f]' * 8}.[0-9]*.partial"


class RunDirectory:
    """The directory `path` of a run whose run.json is `record`."""

    def __init__(self, path: Path, settings: RunSettings, record: dict[str, Any]) -> None:
        self.path, self.record = path, record
        headers = {
            DETECTIONS: settings.detection_columns,
            TRACKS: get_columns(TrackRow),
            SPANS: get_columns(SpanRow),
            INPUTS: get_columns(InputRow),
        }
        self.tables = RunTables(path, {n: headers[n] for n in headers if n in record["outputs"]})

    def read_earlier_record(self) -> dict[str, Any] | None:
        """Return the record of the run that is in the directory, if there is one."""
        return read_record(self.path) if (self.path / RECORD).exists() else None

    def check_outputs_are_free(self, earlier: dict[str, Any] | None) -> None:
        """Raise `UsageError` if an output would mix with or replace something of the user's."""
        for name in self.record["outputs"]:
            is_earlier_output = earlier is not None and name in earlier["outputs"]
            if not is_earlier_output and os.path.lexists(self.path / name):
                raise UsageError(
                    f"{self.path / name} exists, and is no part of an earlier run: "
                    "move it, or choose another `output_directory`"
                )

    def write_record(self, **outcome: Any) -> None:
        with write_atomically(self.path / RECORD) as temporary:
            temporary.write_text(json.dumps(self.record | outcome, indent=1) + "\n")

    def delete_media_except(self, rows: Iterable[InputRow]) -> None:
        """Delete the media files of all inputs but `rows`."""
        names = {row.name for row in rows}
        files = self._read_media_manifest()
        stale = {file for file in files if names.isdisjoint(_list_candidate_input_names(file))}
        delete_files(self.path, stale)
        self._write_media_manifest(files - stale)

    def delete_temporary_files(self) -> None:
        """Delete the temporary files of killed processes."""
        below = ((self.path / name).rglob(_TEMPORARY_PATTERN) for name in MEDIA_OUTPUTS)
        for path in chain(self.path.glob(_TEMPORARY_PATTERN), *below):
            path.unlink(missing_ok=True)

    def delete_checkpoints(self) -> None:
        shutil.rmtree(self.path / CHECKPOINTS, ignore_errors=True)

    def compact_manifest(self) -> None:
        """Sort the manifest, so that it does not depend on the order in which workers wrote."""
        self._write_media_manifest(self._read_media_manifest())

    def delete_run(self) -> None:
        """Delete the files that the run in the directory wrote."""
        self.delete_temporary_files()
        self.delete_checkpoints()
        files = list_run_files(self.path)
        # Without inputs.csv nothing counts as completed, and without run.json nothing as a run.
        delete_files(self.path, [INPUTS, *sorted(files - {RECORD}), RUN_MANIFEST, RECORD])

    def _read_media_manifest(self) -> set[str]:
        return {name for name in read_manifest(self.path, RUN_MANIFEST) if "/" in name}

    def _write_media_manifest(self, files: set[str]) -> None:
        if files:
            write_manifest(self.path, files, RUN_MANIFEST)
        else:
            (self.path / RUN_MANIFEST).unlink(missing_ok=True)


def _list_candidate_input_names(file: str) -> list[str]:
    """Return the input names that can have produced the media file `file`."""
    output, _, name = file.partition("/")
    if output == CLIPS:
        return [name.rpartition("_")[0]]
    stem = name.rpartition(".")[0]
    return [stem, str(PurePosixPath(name).parent)] if output == MASKS else [stem]


def list_run_files(directory: Path) -> set[str]:
    """Return the relative paths of the files that the run in `directory` wrote."""
    files = read_manifest(directory, RUN_MANIFEST)
    if not (directory / RECORD).exists():
        return files
    record = read_record(directory)
    tables = {DETECTIONS, INPUTS, SPANS, TRACKS, COCO, COCO_RESULTS}.intersection(record["outputs"])
    files |= {RECORD, *chain.from_iterable(map(list_table_files, tables))}
    if record["format"] == 1:
        with suppress(FileError):
            for row in read_inputs(directory):
                files.update(_list_format_1_media(record, row))
    return {name for name in files if ".." not in PurePosixPath(name).parts}


def _list_format_1_media(record: dict[str, Any], row: InputRow) -> Iterator[str]:
    """Format 1 has no manifest, but its file names follow from inputs.csv."""
    source = Path(record["directory"], row.source)
    is_sequence = row.frames > 1 or source.is_dir()
    suffixes = {MOT: [".txt"], PATHS: [".png"], OVERLAYS: [".mp4", *[".jpg"] * (not is_sequence)]}
    if MASKS in record["outputs"]:
        raw = record["raw"] and RawLayout(tuple(record["raw"]["shape"]), record["raw"]["dtype"])
        stems = list_mask_stems(list_stills(source, raw)) if source.is_dir() else range(row.frames)
        suffixes[MASKS] = [*(f"/{stem}.png" for stem in stems), *[".png"] * (not is_sequence)]
    for output in suffixes.keys() & record["outputs"] if row.frames else ():
        yield from (f"{output}/{row.name}{suffix}" for suffix in suffixes[output])

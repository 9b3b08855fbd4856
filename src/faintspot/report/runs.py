"""The page for a run of `detect` or `track`."""

import os
import zlib
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from faintspot.core.errors import UsageError
from faintspot.counting.corrections import MAX_JOIN_OVERLAP
from faintspot.counting.crossings import DEFAULT_DEAD_BAND
from faintspot.counting.matching import MIN_MATCH_RADIUS
from faintspot.counting.run_table import POSITION_SCALE, RunTable, read_run
from faintspot.counting.timelines import ROUND_PERIODS, ROUNDING_TICKS
from faintspot.io.atomic import check_inputs_preserved
from faintspot.io.run_files import read_tracks
from faintspot.report.images import MAX_FRAMES
from faintspot.report.page import truncate_errors, write_page
from faintspot.report.run_commands import build_training_commands
from faintspot.report.run_images import RunImages, collect_images
from faintspot.report.run_payload import PAGE_COLUMNS, pack_metadata, pack_rows
from faintspot.report.run_selection import PageSelection, select_content
from faintspot.report.run_summary import MAX_SCENES, ScoreIndex, count_by_stop, list_scenes

_SHARED_CONSTANTS = {
    "deadBand": DEFAULT_DEAD_BAND,
    "minMatchRadius": MIN_MATCH_RADIUS,
    "maxJoinOverlap": MAX_JOIN_OVERLAP,
    "positionScale": POSITION_SCALE,
    "roundPeriods": ROUND_PERIODS,
    "roundingTicks": ROUNDING_TICKS,
}


def write_run_report(
    run_dir: str | PathLike[str],
    html_path: str | PathLike[str],
    *,
    max_frames: int = MAX_FRAMES,
    temporary_run: bool = False,
) -> None:
    """Write the page for reviewing a run. Its images are read from the run's inputs.

    Parameters
    ----------
    run_dir
        The output directory of `faintspot detect` or `faintspot track`.
    html_path
        The file to write. It must not be one of the run's inputs or tables.
    max_frames
        The number of whole frames to embed, in which missed targets can be marked.
    temporary_run
        Whether `run_dir` is about to be deleted, so that the page must not refer to it.
    """
    if max_frames < 1:
        raise UsageError(f"max_frames must be at least 1, got {max_frames}")
    run, path = read_run(Path(run_dir), PAGE_COLUMNS), Path(html_path)
    footage = [run.get_input_path(index) for index in range(len(run.inputs))]
    tables = [*run.directory.glob("*.csv"), *run.directory.glob("*.json")]
    check_inputs_preserved([path], footage + tables)
    scores = ScoreIndex(run)
    scenes, omitted_scene_count = list_scenes(scores)
    selection = select_content(scores, [scene["start"] for scene in scenes], max_frames)
    images = collect_images(run, selection)
    crop_rows = np.searchsorted(selection.rows, list(images.crops)).tolist()
    data = {
        "id": zlib.crc32(run.run_frame.tobytes(), zlib.crc32(ascii(run.record).encode())),
        "constants": _SHARED_CONSTANTS,
        "isTrackRun": run.record["command"] == "track",
        "runDirectory": None if temporary_run else str(run.directory.absolute()),
        "frameCount": sum(row.analysed_frames for row in run.inputs),
        "frameSize": run.frame_size,
        "stops": scores.stops.tolist(),
        "counts": count_by_stop(scores),
        "classes": list(dict.fromkeys([*run.classes, *run.record.get("classes", ())])),
        "scenes": scenes,
        "metadata": pack_metadata(run),
        "rows": pack_rows(scores, selection.rows),
        "tracks": list(_describe_tracks(run, images, None if temporary_run else path.parent)),
        "frames": images.frames,
        "crops": list(zip(crop_rows, images.crops.values(), strict=True)),
        "tilesPerTrack": selection.tiles_per_track,
    }
    write_page(
        "run.html",
        path,
        data,
        record=run.record,
        input_count=len(run.inputs),
        training=build_training_commands(run.record),
        left_out=list(_describe_omissions(run, selection, images, omitted_scene_count)),
        failures=truncate_errors([row.error for row in run.inputs if row.error] + images.errors),
    )


def _describe_tracks(
    run: RunTable, images: RunImages, page_directory: Path | None
) -> Iterator[dict[str, Any]]:
    clips = {}
    if run.track_count and page_directory:
        clips = {(row.source, row.track): row.clip for row in read_tracks(run.directory)}
    for index, row in enumerate(run.track_rows[run.track_starts[:-1]]):
        track_id = int(run.columns["track"][row])
        clip = clips.get((run.inputs[run.columns["source"][row]].source, track_id))
        yield {
            "id": track_id,
            "className": run.classes[run.track_class[index]],
            "sprite": images.sprites.get(index),
            "clip": clip and page_directory and _format_link(run.directory / clip, page_directory),
        }


def _format_link(path: Path, page_directory: Path) -> str:
    """Return a relative URL, which survives moving the page together with the run."""
    path, page_directory = path.resolve(), page_directory.resolve()
    if path.anchor != page_directory.anchor:
        return path.as_uri()
    return quote(os.fsencode(path.relative_to(page_directory, walk_up=True).as_posix()))


def _describe_omissions(
    run: RunTable, selection: PageSelection, images: RunImages, omitted_scene_count: int
) -> Iterator[str]:
    if not run.record.get("complete"):
        yield "The run is unfinished. The page has what it had written."
    if run.record.get("live"):
        yield "A stream is not stored, so the page has no images: judge by paths and event clips."
        return
    if len(selection.run_frames) < (frame_count := int(run.input_starts[-1])):
        yield (
            f"The page has {len(images.frames):,} of the {frame_count:,} frames: some with the "
            "best detections, some from the whole range of scores, and some with no detection."
        )
    if np.diff(run.track_starts).max(initial=0) > selection.tiles_per_track:
        yield (
            f"Every track is listed, with its whole path. Its close-up plays at most "
            f"{selection.tiles_per_track} of its frames, evenly spaced."
        )
    if not run.track_count and len(images.crops) < run.row_count:
        yield (
            f"The gallery has {len(images.crops):,} of the {run.row_count:,} detections: the best, "
            "and others from the whole range of scores. Every detection in a frame of the page "
            "can be marked there. The totals and the timeline cover them all."
        )
    if omitted_scene_count:
        yield (
            f"The {MAX_SCENES} sequences with most detections have their own map and timeline. "
            f"The other {omitted_scene_count:,} appear only in those of the whole run."
        )

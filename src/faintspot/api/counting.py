"""`faintspot.count`."""

import logging
import math
from datetime import timedelta
from os import PathLike
from pathlib import Path

from faintspot.core.errors import FileError, UsageError
from faintspot.counting.boundaries import BoundarySpecs, check_inside_frame, parse_boundaries
from faintspot.counting.crossings import DEFAULT_DEAD_BAND
from faintspot.counting.paths import list_track_paths
from faintspot.counting.result import OUTPUT_NAMES, CountResult, write_outputs
from faintspot.counting.run_table import RunTable, read_run
from faintspot.counting.tables import find_all_crossings, tabulate_counts
from faintspot.counting.timelines import build_time_axis, parse_period
from faintspot.io.atomic import check_inputs_preserved, check_writable

_logger = logging.getLogger(__name__)


def count(
    run: str | PathLike[str],
    lines: BoundarySpecs = (),
    zones: BoundarySpecs = (),
    *,
    every: str | int | timedelta | None = None,
    review: str | PathLike[str] | None = None,
    by_class: bool = False,
    dead_band: float = DEFAULT_DEAD_BAND,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
) -> CountResult:
    """Count the tracks of a run that cross lines, or enter and leave zones.

    Parameters
    ----------
    run
        The output directory of `faintspot track`.
    lines
        Line segments in pixels: "exit=160,0,160,256", `(160, 0, 160, 256)`, a list of either, or a
        mapping from names. For a line that runs down the frame, "in" is from left to right.
    zones
        Polygons of three or more vertices, in the same forms. "In" is entering.
    every
        The length of a period: a `timedelta`, a duration such as "15m", or a number of frames
        such as "500f". By default, the whole run is one period.
    review
        A review.csv from the run's page. Its lines and zones are used if none are given.
    by_class
        Give each class its own rows, in place of its own columns.
    dead_band
        Pixels on each side of a line or outline within which a target may hover uncounted.
    out
        A directory for counts.csv, crossings.csv, counts.png and lines.png.
    overwrite
        Replace those files if they exist.

    Returns
    -------
    CountResult
        Its `rows` have these keys. A time is a `datetime` where the run has a clock, and otherwise
        a number in `unit`.

        - name: of the line or zone
        - in, out, net: the crossings in each direction, and in minus out
        - first, last: the times of the first and last crossing, or None
        - start, end: the times that bound the period
        - recorded, coverage: how much of the period has footage, in `unit` and as a fraction
        - unit: "s" or "frame"
        - source: the sequence that the times refer to, where there is no clock
        - in_CLASS, out_CLASS: for each class; or `class`, with `by_class`

        Its `crossings` have name, direction, source, frame, time (seconds), clock, x, y (pixels),
        track and class.
    """
    if not (math.isfinite(dead_band) and dead_band >= 0):
        raise UsageError(f"dead_band must be 0 or more pixels, got {dead_band}")
    boundaries = parse_boundaries(lines, zones)
    review_table = None
    if review is not None:  # These modules import OpenCV, which counting alone does not need.
        from faintspot.counting.corrections import apply_review
        from faintspot.datasets.review_table import read_review_table

        review_table = read_review_table(Path(review))
    if review_table and not boundaries:
        boundaries = parse_boundaries(review_table.lines, review_table.zones)
    if not boundaries:
        raise UsageError("nothing to count across: give a line, X1,Y1,X2,Y2, or a zone")
    run_table = _read_track_run(Path(run))
    for boundary in boundaries:
        check_inside_frame(boundary, *run_table.frame_size)
    period_ticks, unit = (None, None) if every is None else parse_period(every, run_table)
    if out is not None:
        output_paths = [Path(out, name) for name in OUTPUT_NAMES]
        check_inputs_preserved(output_paths, [review_table.path] if review_table else [])
        for path in output_paths:
            check_writable(path, overwrite)
    paths = apply_review(run_table, review_table) if review_table else list_track_paths(run_table)
    crossings = find_all_crossings(build_time_axis(run_table, unit), paths, boundaries, dead_band)
    result = CountResult(tabulate_counts(crossings, period_ticks, by_class), crossings)
    if out is not None:
        write_outputs(result, period_ticks, Path(out))
    return result


def _read_track_run(directory: Path) -> RunTable:
    run = read_run(directory)
    if run.record["command"] != "track":
        raise UsageError(f"{directory} is a run of detect, which has no tracks: use track")
    if not run.input_starts[-1]:
        raise FileError(directory, "has no frames to count: none of its inputs was finished")
    if not run.record.get("complete"):
        _logger.warning(f"{directory} is unfinished: the counts cover only what it had written")
    if errors := [row.error for row in run.inputs if row.error]:
        _logger.warning(
            f"{len(errors):,} of the run's inputs had errors, so the counts lack "
            f"their unread frames; the first: {errors[0]}"
        )
    return run

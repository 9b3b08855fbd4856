"""The directory that `eval --out` writes: tables, figures, and the numbers behind them."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from os.path import lexists
from pathlib import Path
from typing import Any

from faintspot.api.frame_selection import FrameComparison
from faintspot.core.errors import FileError
from faintspot.io.atomic import check_inputs_preserved, check_writable, read_manifest, replace_files
from faintspot.io.csv_text import encode_utf8, format_row
from faintspot.metrics.evaluation import Evaluation
from faintspot.metrics.summary import group_by_dataset, replace_non_finite, summarise_all
from faintspot.report.curves import draw_curves
from faintspot.report.frame_figures import draw_frame_grid, draw_response_surfaces
from faintspot.report.names import shorten_names
from faintspot.report.results_table import ResultsTable
from faintspot.report.roc_panels import list_pixel_roc_rows, list_target_roc_rows, make_panels
from faintspot.report.tables import format_tables

_FILES_WITHOUT_MANIFEST = (
    *("comparison.md", "comparison.csv", "results.json"),
    *("curves.csv", "curves.png"),
)
"""The files of a directory that version 0.1 wrote. It always wrote the first three."""
FILES = (
    *_FILES_WITHOUT_MANIFEST,
    *("table.tex", "table.md", "table.csv", "per_image.csv", "intervals.csv", "differences.csv"),
    *("roc.csv", "pixel_roc.csv", "roc.pdf", "roc.svg", "frames.png", "responses.png"),
)
_PER_IMAGE_COUNTS = ("targets", "hits", "false_targets", "false_pixels", "pixels")
_PER_IMAGE_MASK_COUNTS = ("true_pixels", "predicted_pixels", "intersection_pixels", "iou")

type _Record = dict[str, Any]


def check_comparison_directory(directory: Path, inputs: Sequence[Path], overwrite: bool) -> None:
    """Raise an error if `write_comparison` would fail, or replace an input or a user's file."""
    paths = [directory / name for name in FILES]
    check_inputs_preserved(paths, inputs, directory)
    previous = _list_previous_outputs(directory)
    for path in paths:
        if lexists(path) and not overwrite:
            raise FileError(path, "exists already; `overwrite` replaces an earlier comparison")
        if lexists(path) and path.name not in previous:
            raise FileError(path, "exists, and is not from an earlier comparison: move it")
    if foreign := previous - set(FILES):
        raise FileError(directory, f"holds another command's output, such as {min(foreign)}")
    check_writable(paths[0])


def write_comparison(
    results: Sequence[Evaluation], directory: Path, frames: Sequence[FrameComparison] = ()
) -> None:
    """Write those of `FILES` that have content. On any failure, earlier outputs are kept."""
    with replace_files(directory, previous=_list_previous_outputs(directory)) as staging:
        for name, text in _format_text_files(results).items():
            if text:
                (staging / name).write_bytes(encode_utf8(text))
        labels = shorten_names(result.method for result in results)
        by_dataset = [list(make_panels(g, labels)) for g in group_by_dataset(results).values()]
        if panels := [panel for dataset_panels in by_dataset for panel in dataset_panels]:
            vector_paths = [staging / "roc.pdf", staging / "roc.svg"]
            draw_curves(staging / "curves.png", panels, vector_paths, max(map(len, by_dataset)))
        if frames:
            draw_frame_grid(staging / "frames.png", frames, labels)
            draw_response_surfaces(staging / "responses.png", frames, labels)


def _list_previous_outputs(directory: Path) -> set[str]:
    if names := read_manifest(directory):
        return names
    is_comparison = all((directory / name).is_file() for name in _FILES_WITHOUT_MANIFEST[:3])
    return set(_FILES_WITHOUT_MANIFEST if is_comparison else ())


def _format_text_files(results: Sequence[Evaluation]) -> dict[str, str]:
    summary, table = summarise_all(results), ResultsTable(results)
    summaries = summary.get("results", [summary])

    def format_by_result(list_records: Callable[[Any], Iterable[_Record]], items: Any) -> str:
        return _format_csv(
            {"dataset": result.dataset, "method": result.method, **record}
            for result, item in zip(results, items, strict=True)
            for record in list_records(item)
        )

    return {
        "comparison.md": format_tables(results) + "\n",
        "comparison.csv": _format_csv(
            {key: value for key, value in row.items() if not isinstance(value, list | dict)}
            | {"ms_per_frame": result.ms_per_frame}
            for result, row in zip(results, summaries, strict=True)
        ),
        "results.json": json.dumps(summary, indent=1) + "\n",
        "table.tex": table.format_latex(),
        "table.md": table.format_markdown(),
        "table.csv": table.format_csv(),
        "per_image.csv": format_by_result(_list_frame_records, results),
        "intervals.csv": format_by_result(_list_interval_records, summaries),
        "differences.csv": _format_csv(summary.get("differences", ())),
        "curves.csv": format_by_result(lambda row: row["curve"], summaries),
        "roc.csv": format_by_result(list_target_roc_rows, results),
        "pixel_roc.csv": format_by_result(list_pixel_roc_rows, results),
    }


def _list_frame_records(result: Evaluation) -> Iterator[_Record]:
    keys = _PER_IMAGE_COUNTS + _PER_IMAGE_MASK_COUNTS * (result.label_type == "mask")
    for name, index, counts in result.per_frame:
        yield {"image": name, "frame": index} | {key: getattr(counts, key) for key in keys}


def _list_interval_records(summary: _Record) -> Iterator[_Record]:
    for metric, (low, high) in summary["intervals"].items():
        yield {"metric": metric, "value": summary[metric], "low": low, "high": high}


def _format_csv(records: Iterable[_Record]) -> str:
    """Return a table with the union of the keys as columns, or "" if there is no record."""
    rows = replace_non_finite(list(records))
    columns = list(dict.fromkeys(key for row in rows for key in row))
    cells = [["" if row.get(key) is None else row[key] for key in columns] for row in rows]
    return "".join(format_row(*row) for row in [columns, *cells]) if rows else ""

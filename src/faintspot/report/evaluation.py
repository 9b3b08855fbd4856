"""The page of `eval`: any number of methods on any number of datasets."""

from collections.abc import Sequence
from itertools import chain, groupby, zip_longest
from operator import attrgetter
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from faintspot.core.frame import Frame
from faintspot.io.frames import is_sequence
from faintspot.metrics.evaluation import Evaluation
from faintspot.metrics.examples import ErrorExample
from faintspot.metrics.summary import replace_non_finite, summarise_evaluation
from faintspot.report.images import MAX_FRAMES, encode_crop, encode_frame, reread_frames
from faintspot.report.metric_columns import COLUMNS, list_main_metrics
from faintspot.report.page import truncate_errors, write_page

type _FrameKey = tuple[str, int]


def write_evaluation_report(
    evaluations: Sequence[Evaluation], html_path: str | PathLike[str]
) -> None:
    """Write an offline page with the metrics, the curves, and the most severe errors.

    Parameters
    ----------
    evaluations : sequence of Evaluation
        Results of `evaluate`. The threshold slider and the curves need `curves=True`.
    html_path : path
        The file to write. An existing file is replaced.
    """
    # The lists are interleaved, so that every method has frames if not all of them fit.
    lists = [
        examples for result in evaluations for examples in (result.misses, result.false_alarms)
    ]
    examples = filter(None, chain.from_iterable(zip_longest(*lists)))
    requested = list({(example.source, example.frame): example for example in examples}.values())
    errors = list(dict.fromkeys(str(error) for result in evaluations for error in result.failed))
    frames = _encode_frames(requested[:MAX_FRAMES], errors)
    frame_indices = {key: index for index, key in enumerate(frames)}
    omissions = []
    if len(requested) > MAX_FRAMES:
        omissions.append(
            f"The misses and false alarms are in {len(requested):,} frames. The {MAX_FRAMES} with "
            "the most severe errors can be opened, and the others are left out."
        )
    data = {
        "results": [_describe_result(result, frame_indices) for result in evaluations],
        "frames": list(frames.values()),
        "columns": {key: vars(column) for key, column in COLUMNS.items()},
    }
    write_page(
        "evaluation.html",
        Path(html_path),
        replace_non_finite(data),
        input_paths=[Path(example.source) for example in requested],
        datasets=list(dict.fromkeys(result.dataset for result in evaluations)),
        left_out=omissions,
        failures=truncate_errors(errors),
    )


def _describe_result(result: Evaluation, frame_indices: dict[_FrameKey, int]) -> dict[str, Any]:
    return summarise_evaluation(result, include_time=True) | {
        "metrics": list(list_main_metrics(result.rule, result.counts)),
        "failed": len(result.failed),
        "misses": [_describe_example(item, frame_indices) for item in result.misses],
        "false_alarms": [_describe_example(item, frame_indices) for item in result.false_alarms],
    }


def _encode_frames(
    requested: list[ErrorExample], errors: list[str]
) -> dict[_FrameKey, dict[str, Any]]:
    frames = {}
    get_source = attrgetter("source")
    for source, group in groupby(sorted(requested, key=get_source), get_source):
        examples = {example.frame: example for example in group}
        for frame in reread_frames(Path(source), list(examples), None, errors):
            if not _contains_crop(frame, examples[frame.index]):
                errors.append(f"No image from {source}: frame {frame.index} was not found")
                continue
            origin = {"source": source, "index": frame.index, "still": not is_sequence(source)}
            frames[source, frame.index] = encode_frame(frame.pixels, len(requested)) | origin
    return frames


def _contains_crop(frame: Frame, example: ErrorExample) -> bool:
    """A dataset may index only some of a directory's files, so an index can give another frame."""
    rows, columns = example.crop.shape
    window = frame.pixels[example.top :, example.left :][:rows, :columns]
    return np.array_equal(window, example.crop, equal_nan=True)


def _describe_example(example: ErrorExample, frame_indices: dict[_FrameKey, int]) -> dict[str, Any]:
    rows, columns = example.crop.shape
    left, top = example.left - 0.5, example.top - 0.5
    return {
        "frame": frame_indices.get((example.source, example.frame)),
        "source": example.source,
        "x": example.x,
        "y": example.y,
        "area": example.area,
        "value": example.value,
        "crop": encode_crop(example.crop, example.x - example.left, example.y - example.top),
        "counterparts": [
            {"x": x, "y": y, "position": [(x - left) / columns, (y - top) / rows]}
            for x, y in example.counterparts
        ],
    }

"""Labelled datasets with synthetic targets, in the user's own footage or in synthetic scenes."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from faintspot.core.errors import FaintspotError, FileError, UsageError
from faintspot.core.frame import Pixels
from faintspot.core.progress import Progress, no_progress
from faintspot.io.frames import get_frame_count, is_sequence, read_frames
from faintspot.io.ignore_mask import read_ignore_mask
from faintspot.io.inputs import Input, find_inputs, find_sequences
from faintspot.io.prefetch import prefetch_items
from faintspot.io.raw import RawLayout
from faintspot.ops.scaling import is_dark
from faintspot.synthesis import standin
from faintspot.synthesis.injector import DEFAULT_SNRS, InjectionConfig, Injector
from faintspot.synthesis.writer import create_dataset

AnyPath = str | PathLike[str]
_log = logging.getLogger("faintspot")


@dataclass
class Injection:
    """The result of `inject`.

    Attributes
    ----------
    directory : Path
        The dataset's directory.
    frames : int
        The number of frames written.
    targets : int
        The number of rows in `targets.csv`: one for each target in each frame.
    failed : list of FileError
        The inputs that could not be read completely.
    """

    directory: Path
    frames: int = 0
    targets: int = 0
    failed: list[FileError] = field(default_factory=list)


def inject(
    inputs: AnyPath | Iterable[AnyPath],
    out: AnyPath,
    *,
    snr: float | Sequence[float] = DEFAULT_SNRS,
    blur: float | Sequence[float] = 1.2,
    path: str | Sequence[str] = "straight",
    speed: float = 2.0,
    targets: int = 5,
    noise: float | None = None,
    polarity: str = "bright",
    ignore: AnyPath | Pixels | None = None,
    sequence: bool = False,
    raw: RawLayout | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> Injection:
    """Add Gaussian targets to footage, and write a labelled dataset.

    Parameters
    ----------
    inputs : path or iterable of paths
        Stills, videos or directories.
    out : path
        The dataset's directory. It must be new, empty, or an earlier output of `inject`.
    snr : float or sequence of float
        Each target's peak over the noise's standard deviation. Targets cycle through the values.
    blur : float or sequence of float
        The Gaussian's sigma in pixels, from 0.5 to 20. One value is sampled for each target.
    path : str or sequence of str
        "straight", "weave" or "hover". One is sampled for each target in a sequence.
    speed : float
        In pixels per frame.
    targets : int
        The number of targets in each frame, up to 1,000.
    noise : float, optional
        The noise's standard deviation in counts. By default it is estimated for each frame.
    polarity : {"bright", "dark"}
        Whether the targets are brighter or darker than their background.
    ignore : array or path, optional
        A mask, as for `load`, under which no target is placed.
    sequence : bool
        Treat a directory's stills as the frames of one sequence.
    raw : RawLayout, optional
        The layout of headerless files.
    seed : int
        The same seed and inputs give the same files.
    overwrite : bool
        Replace the files of an earlier dataset in `out`. Other files are kept.
    progress : callable, optional
        Called with the stage's name, the frames done and their total.

    Returns
    -------
    Injection
        The counts of `frames` and `targets`, and the inputs that `failed`.

    Examples
    --------
    >>> fs.inject("night.mp4", "faint", snr=[2, 4, 8])
    >>> fs.evaluate(fs.load(), fs.open_dataset("faint")).by_snr
    """
    config = InjectionConfig(
        _to_tuple(snr), _to_tuple(blur), _to_tuple(path), speed, targets, noise, is_dark(polarity)
    )
    ignore_mask = None if ignore is None else read_ignore_mask(ignore)
    injector = Injector(config, np.random.default_rng(seed), ignore_mask)
    result = Injection(Path(out))
    sources = _find_sources(inputs, result.directory, sequence, raw)
    are_stills = not sequence and not any(is_sequence(source.path, raw) for source in sources)
    frame_counts = [1 if are_stills else get_frame_count(source.path, raw) for source in sources]
    total = sum(filter(None, frame_counts)) if all(frame_counts) else None
    classes = list(dict.fromkeys(map(config.get_label, config.path)))
    ignore_path = ignore if isinstance(ignore, str | PathLike) else None
    input_paths = [ignore_path, *(source.path for source in sources)]
    with create_dataset(result.directory, classes, overwrite, input_paths) as writer:
        for source in sources:
            name = writer.reserve_name(source.name)
            try:
                frames = read_frames(source.path, raw)
                injected = injector(frames if are_stills else prefetch_items(frames), are_stills)
                for index, (pixels, labels) in enumerate(injected):
                    writer.write_frame(name, None if are_stills else index, pixels, labels, ".tiff")
                    result.frames += 1
                    result.targets += len(labels)
                    progress("inject", result.frames, total)
            except FileError as error:
                result.failed.append(error)
        _check_result(result, injector)
    return result


def write_stand_in(
    out: AnyPath, *, seed: int = 0, overwrite: bool = False, progress: Progress = no_progress
) -> Injection:
    """Write the synthetic stand-in for MWIRSTD: 9 training sequences and 5 test sequences."""
    result = Injection(Path(out))
    names = {split: list[str]() for split in standin.LENGTHS}
    clips = [(split, length) for split, lengths in standin.LENGTHS.items() for length in lengths]
    total = sum(length for _, length in clips)
    with create_dataset(result.directory, standin.CLASSES, overwrite) as writer:
        for number, (split, length) in enumerate(clips, 1):
            names[split].append(f"seq{number}")
            frames = standin.render_sequence(length, np.random.default_rng([seed, number]))
            for index, (pixels, labels) in enumerate(prefetch_items(frames)):
                writer.write_frame(names[split][-1], index, pixels, labels, ".jpg")
                result.frames += 1
                result.targets += len(labels)
                progress("stand-in", result.frames, total)
        for split, members in names.items():
            writer.write_split(split, members)
    return result


def _to_tuple(values: object) -> tuple[Any, ...]:
    return tuple(np.atleast_1d(np.asarray(values)).tolist())


def _find_sources(
    inputs: AnyPath | Iterable[AnyPath], out: Path, sequence: bool, raw: RawLayout | None
) -> list[Input]:
    paths = [inputs] if isinstance(inputs, str | PathLike) else list(inputs)
    for path in paths:
        if not isinstance(path, str | PathLike):
            raise UsageError(f"inputs must be paths, got {type(path).__name__}")
        if Path(path).resolve().is_relative_to(out.resolve()):
            raise UsageError(f"{path} lies in the output directory {out}: choose another")
    find = find_sequences if sequence else find_inputs
    return list(find(paths, exclude=[out], raw=raw))


def _check_result(result: Injection, injector: Injector) -> None:
    """Log the problems. Raise if there is no target, which keeps any earlier dataset."""
    fatal_error = result.failed.pop() if result.failed and not result.frames else None
    for error in result.failed:
        _log.warning("%s", error)
    if not result.frames:
        raise fatal_error or UsageError("there is no frame to add targets to")
    if injector.flat_frame_count:
        _log.warning("%d flat frames got no targets: set `noise`", injector.flat_frame_count)
    if injector.unplaced_count:
        _log.warning("%d targets were left out, for lack of space", injector.unplaced_count)
    if not result.targets:
        raise FaintspotError("no target could be added, so nothing was written")

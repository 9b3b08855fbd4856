"""The clips of a training run: which to record, within the time budget, with checkpoints."""

import hashlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from functools import cache, partial
from itertools import islice
from math import inf
from zipfile import BadZipFile

import numpy as np

from faintspot.core.errors import FileError
from faintspot.core.frame import Image
from faintspot.datasets.dataset import Dataset, Sample
from faintspot.io.atomic import write_atomically
from faintspot.methods.motion.candidates import CandidateStream
from faintspot.ops.no_data import preprocess_pixels
from faintspot.train.job import Job
from faintspot.train.motion.augmentation import Clip
from faintspot.train.motion.recipe import MotionRecipe
from faintspot.train.motion.records import ClipRecord, record_clip
from faintspot.train.motion.synthetic import augment_clip, generate_clip, generate_streamed_clip
from faintspot.train.splitting import group_scenes, select_hold_out

SYNTHETIC = "synthetic"
_MIN_SEGMENT_LENGTH = 60
_AUGMENTED_LENGTH = 90
_HOLD_OUT_LENGTH_FACTOR = 3
_MAX_STILL_COUNT = 200
_MAX_SEGMENTS_PER_CLIP = 3
_CHECKPOINT_SECONDS = 60


@dataclass(frozen=True)
class ClipPlan:
    """A clip to record."""

    name: str
    source: str
    """The dataset, its held-out part, or `SYNTHETIC`."""
    scene: str
    """Clips of one scene are never split between training and validation."""
    is_real: bool
    """False if some or all of its targets are synthetic."""
    read: Callable[[], Clip]

    @property
    def is_synthetic(self) -> bool:
        return self.source == SYNTHETIC


def plan_clips(job: Job, recipe: MotionRecipe) -> list[ClipPlan]:
    """Return the clips in a random order, so that those within a time budget are a fair sample."""
    plans: list[ClipPlan] = []
    for dataset, is_held_out in zip(
        job.datasets, select_hold_out(job.datasets, recipe), strict=True
    ):
        held_out = {dataset.samples[index].name for index in np.flatnonzero(is_held_out)}
        plans += _plan_dataset(dataset, held_out, job, recipe) if dataset.sequential else []
    get_stills = cache(lambda: list(islice(_read_empty_stills(job), _MAX_STILL_COUNT)))

    def generate(index: int) -> Clip:
        rng = np.random.default_rng([job.seed, index])
        is_streamed = index >= recipe.synthetic_clips
        return generate_streamed_clip(rng) if is_streamed else generate_clip(rng, get_stills())

    for index in range(recipe.synthetic_clips + recipe.streamed_clips):
        name = f"{SYNTHETIC}/{index}"
        plans.append(ClipPlan(name, SYNTHETIC, name, False, partial(generate, index)))
    plans = [plans[index] for index in np.random.default_rng(job.seed).permutation(len(plans))]
    first_real = next(plan for plan in plans if plan.is_real)
    return [first_real, *(plan for plan in plans if plan is not first_real)]


def _plan_dataset(
    dataset: Dataset, held_out: set[str], job: Job, recipe: MotionRecipe
) -> Iterator[ClipPlan]:
    samples = [sample for sample in dataset.samples if not sample.is_still]
    scenes = group_scenes(samples, job.threads)
    frame_count = job.data_sizes.get(dataset.name, {}).get("frames", 0)
    length = recipe.get_source(dataset.name).frames_per_clip
    if length is None and frame_count > recipe.max_frames:
        length = max(_MIN_SEGMENT_LENGTH, recipe.max_frames // len(samples))
    mean_length = frame_count // len(samples)

    def make_plan(index: int, suffix: str, read: Callable[[], Clip]) -> ClipPlan:
        name = samples[index].name
        source = f"{dataset.name} (held out)" if name in held_out else dataset.name
        scene = f"{dataset.name}/{scenes[index]}"
        return ClipPlan(f"{dataset.name}/{name}{suffix}", source, scene, not suffix, read)

    for index, sample in enumerate(samples):
        count = length and length * (_HOLD_OUT_LENGTH_FACTOR if sample.name in held_out else 1)
        yield make_plan(
            index, "", partial(_read_segment, sample, count, mean_length, [job.seed, index])
        )
    weights = np.bincount(scenes)[scenes] ** -0.5  # Scenes with few clips are drawn more often.
    for number in range(min(recipe.augmented_clips, _MAX_SEGMENTS_PER_CLIP * len(samples))):
        seed = [job.seed, number, 1]
        index = int(np.random.default_rng(seed).choice(len(samples), p=weights / weights.sum()))
        yield make_plan(
            index, f"+{number}", partial(_read_augmented, samples[index], mean_length, seed)
        )


def _read_segment(
    sample: Sample, length: int | None, mean_length: int, seed: list[int]
) -> Iterator:
    """Yield `length` frames from a random start, or from the first frame of a short clip."""
    if length is None:
        yield from sample.frames()
        return
    start = int(np.random.default_rng(seed).integers(max(mean_length - length, 1)))
    frames = islice(sample.frames(), start, start + length)
    head = list(islice(frames, _MIN_SEGMENT_LENGTH // 2))
    is_short = len(head) < _MIN_SEGMENT_LENGTH // 2
    yield from islice(sample.frames(), length) if is_short else [*head]
    yield from frames


def _read_augmented(sample: Sample, mean_length: int, seed: list[int]) -> Clip:
    frames = list(_read_segment(sample, _AUGMENTED_LENGTH, mean_length, [*seed, 1]))
    return augment_clip(frames, np.random.default_rng([*seed, 2]))


def _read_empty_stills(job: Job) -> Iterator[Image]:
    for dataset in job.datasets:
        for frame, truth in () if dataset.sequential else dataset:
            if truth.complete and not (truth.targets or truth.ignored):
                yield preprocess_pixels(frame.pixels)[0]


def record_clips(
    plans: list[ClipPlan],
    start_stream: Callable[[], CandidateStream],
    job: Job,
    identity: bytes,
    deadline: float = inf,
    keep_patches: bool = False,
) -> dict[str, ClipRecord]:
    """Record `plans` until `deadline`, on the clock of `time.monotonic`; return them by name.

    Records are saved to the job's checkpoint, which a run with the same `identity` resumes from.
    """
    digest = hashlib.sha256(identity + repr((job.seed, job.data_sizes)).encode()).hexdigest()
    records = _load_checkpoint(job, digest)
    saved_count, saved_time = len(records), time.monotonic()
    try:
        for plan in plans:
            job.progress("Finding candidates", len(records), len(plans))
            if records and time.monotonic() > deadline:
                break
            if plan.name not in records:
                clip = _stop_at_deadline(plan.read(), deadline)
                records[plan.name] = record_clip(
                    clip, start_stream(), plan.is_real, plan.is_real and keep_patches
                )
            if time.monotonic() - saved_time > _CHECKPOINT_SECONDS:
                _save_checkpoint(job, digest, records)
                saved_count, saved_time = len(records), time.monotonic()
    finally:
        if len(records) > saved_count:
            _save_checkpoint(job, digest, records)
    return records


def _stop_at_deadline(clip: Clip, deadline: float) -> Clip:
    for index, labelled in enumerate(clip):
        if index >= _MIN_SEGMENT_LENGTH and time.monotonic() > deadline:
            return
        yield labelled


def _save_checkpoint(job: Job, digest: str, records: dict[str, ClipRecord]) -> None:
    if job.checkpoint is None:
        return
    arrays = {
        f"{field.name}{index}": getattr(record, field.name)
        for index, record in enumerate(records.values())
        for field in fields(ClipRecord)
    }
    with write_atomically(job.checkpoint) as path, path.open("wb") as file:
        np.savez(file, digest=digest, names=list(records), **arrays)


def _load_checkpoint(job: Job, digest: str) -> dict[str, ClipRecord]:
    if not (job.resume and job.checkpoint and job.checkpoint.exists()):
        return {}
    try:
        with np.load(job.checkpoint) as arrays:
            if arrays["digest"] != digest:
                raise FileError(job.checkpoint, "is from a run with other data, settings or start")
            return {
                name: ClipRecord(*(arrays[f"{field.name}{index}"] for field in fields(ClipRecord)))
                for index, name in enumerate(arrays["names"].tolist())
            }
    except (BadZipFile, EOFError, KeyError, ValueError) as error:
        raise FileError(job.checkpoint, "is not a checkpoint of motion") from error

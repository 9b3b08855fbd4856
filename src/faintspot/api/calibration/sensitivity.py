"""The effect of a new threshold on targets injected into the calibration footage."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import cycle, islice

import numpy as np

from faintspot.api.calibration.counter import FalseAlarmCounter
from faintspot.core.detections import Detections
from faintspot.core.frame import Frame
from faintspot.synthesis.injector import DEFAULT_SNRS, InjectionConfig, Injector

_FRAMES_PER_SNR = 3
_TARGETS_PER_FRAME = 4
_CLIP_LENGTH = 30
_MATCH_RADIUS = 3.0


@dataclass(frozen=True)
class Sensitivity:
    """How many injected targets each threshold finds. All tuples are parallel to `snr`.

    Attributes
    ----------
    snr : tuple of float
        The targets' peaks over the noise, ascending.
    targets : tuple of int
        The number injected, counted once for each frame.
    hits_before, hits_after : tuple of int
        The number found at the previous threshold and at the new one.
    """

    snr: tuple[float, ...]
    targets: tuple[int, ...]
    hits_before: tuple[int, ...]
    hits_after: tuple[int, ...]

    @property
    def retained_fraction(self) -> float:
        """The hits at the new threshold over those at the previous one."""
        return sum(self.hits_after) / sum(self.hits_before) if any(self.hits_before) else 1.0

    def __str__(self) -> str:
        if not self.targets:
            return "not measured, because the frames are too small or flat to inject targets into"
        after, before = map(self._format_min_snr, (self.hits_after, self.hits_before))
        return (
            f"finds {sum(self.hits_after)} of {sum(self.targets)} injected targets of SNR "
            f"{self.snr[0]:g} to {self.snr[-1]:g} (was {sum(self.hits_before)}); "
            f"finds half {after} (was {before})"
        )

    def _format_min_snr(self, hits: tuple[int, ...]) -> str:
        levels = zip(self.snr, self.targets, hits, strict=True)
        snr = next((snr for snr, count, hit_count in levels if 2 * hit_count >= count), None)
        return "at no SNR" if snr is None else f"from SNR {snr:g}"


def measure_sensitivity(counter: FalseAlarmCounter, threshold: float) -> Sensitivity:
    """Compare `threshold` with the detector's own, on Gaussian targets in sampled frames."""
    inject = _inject_into_stills if counter.tracker is None else _inject_into_clip
    config = InjectionConfig(dark=counter.detector.polarity == "dark")
    truths: dict[int, Detections] = {}

    def record_truths(pairs: Iterable[tuple[Frame, Detections]]) -> Iterator[Frame]:
        for index, (frame, truth) in enumerate(pairs):
            truths[index] = truth
            yield frame

    counts, before, after = Counter[float](), Counter[float](), Counter[float]()
    frames = record_truths(inject(counter, config))
    results = counter.sweep_frames(frames, [counter.detector.threshold, threshold])
    for index, (_, tables) in enumerate(results):
        snrs = truths[index].extras["snr"].astype(float)
        counts.update(snrs.tolist())
        for hits, detections in zip((before, after), tables, strict=True):
            hits.update(snrs[_find_hits(truths[index], detections)].tolist())
    levels = tuple(sorted(counts))
    return Sensitivity(levels, *(tuple(c[snr] for snr in levels) for c in (counts, before, after)))


def _inject_into_stills(
    counter: FalseAlarmCounter, config: InjectionConfig
) -> Iterator[tuple[Frame, Detections]]:
    # Each frame has one SNR, because bright targets lower faint ones' scores under the sigma rule.
    samples, rng = cycle(counter.footage.samples), np.random.default_rng(0)
    for snr in DEFAULT_SNRS:
        level_config = replace(config, snr=(snr,), targets=_TARGETS_PER_FRAME)
        injector = Injector(level_config, rng, counter.detector.ignore)
        for frame in islice(samples, _FRAMES_PER_SNR):
            [(pixels, truth)] = injector([frame], still=True)
            if len(truth):
                yield replace(frame, pixels=pixels), truth


def _inject_into_clip(
    counter: FalseAlarmCounter, config: InjectionConfig
) -> Iterator[tuple[Frame, Detections]]:
    frames = counter.footage.read_clip(_CLIP_LENGTH)
    config = replace(config, targets=len(DEFAULT_SNRS))
    injector = Injector(config, np.random.default_rng(0), counter.detector.ignore)
    for frame, (pixels, truth) in zip(frames, injector(frames, still=False), strict=True):
        yield replace(frame, pixels=pixels), truth


def _find_hits(truth: Detections, detections: Detections) -> np.ndarray:
    distances = np.hypot(truth.x[:, None] - detections.x, truth.y[:, None] - detections.y)
    return np.asarray((distances <= _MATCH_RADIUS).any(axis=1))

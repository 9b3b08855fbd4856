"""Building an evaluation from the frames of one still or sequence."""

from collections.abc import Sequence
from dataclasses import replace
from math import isnan, nan

import numpy as np

from faintspot.core.detections import Detections
from faintspot.core.detector import Evidence
from faintspot.core.frame import Frame, ScoreMap
from faintspot.core.truth import Truth
from faintspot.metrics.contrast import measure_contrasts, measure_enhancement
from faintspot.metrics.counts import Counts
from faintspot.metrics.curves import get_counts_at_thresholds, sweep_grid
from faintspot.metrics.evaluation import Evaluation, add_counts, join_names
from faintspot.metrics.exact_sweep import sweep_map, sweep_table
from faintspot.metrics.examples import update_examples
from faintspot.metrics.hiou import count_hiou
from faintspot.metrics.matching import MISSED, Match, Matcher, match
from faintspot.metrics.pixel_roc import count_pixel_scores
from faintspot.metrics.tracks import TrackScorer
from faintspot.ops.threshold import MapEvidence


class SampleScorer:
    """Adds the frames of one sample to `result`, in order. `thresholds` enables the curves."""

    def __init__(
        self, result: Evaluation, sample_name: str, rule: str | None, thresholds: Sequence[float]
    ) -> None:
        self._result = result
        self._sample_name = sample_name
        self._rule = rule
        self._thresholds = thresholds
        self._tracks = TrackScorer()

    def add_frame(
        self, frame: Frame, truth: Truth, detections: Detections, evidence: Evidence
    ) -> None:
        """Score `detections`, which are those of `evidence` at the working threshold."""
        result = self._result
        matcher = Matcher(truth, self._rule)
        regions, pixels = matcher.find_regions(detections)
        matched = matcher.match_regions(detections, regions, pixels)
        counts = matched.counts
        if truth.kind == "mask" and truth.complete and matcher.rule.merges_rows:
            counts += count_hiou(regions, pixels, matcher)
        result.rule = join_names(result.rule, matcher.rule.name)
        result.label_type = join_names(result.label_type, truth.kind)
        result.counts += counts
        result.per_frame.append(self._sample_name, frame.index, counts)
        if self._thresholds and result.threshold is not None:
            known = self._sweep_all_thresholds(evidence, matcher)
            grid = dict(sweep_grid(evidence, matcher, self._thresholds, known))
            add_counts(result.by_threshold, grid | {result.threshold: matched.counts})
        self._tracks.update(detections, truth.targets, matched)
        self._score_classes(detections, truth, matched)
        self._record_errors(frame, truth, detections, matched)
        # SCRG and BSF need the target's own pixels, which a box or a point does not give.
        if truth.kind == "mask" and truth.targets:
            self._score_map(frame, truth, get_response_map(evidence))

    def finish(self) -> Evaluation:
        """Return the result, with the counts of the sample's tracks."""
        self._result.tracks = self._tracks.compute_counts()
        return self._result

    def _sweep_all_thresholds(self, evidence: Evidence, matcher: Matcher) -> dict[float, Counts]:
        """Accumulate the exact curves, and return the grid points that follow from them."""
        match evidence:
            case MapEvidence(scores=scores):
                steps = sweep_map(evidence, matcher)
            case Detections():
                steps = sweep_table(evidence, matcher)
                ascending = evidence[evidence.score.argsort()]
                scores = np.where(evidence.mask(), ascending.paint(ascending.score), -np.inf)
            case _:  # A tracker's evidence, for one, exposes no scores.
                return {}
        self._result.target_steps.add(steps)
        if matcher.truth.kind != "mask" or not matcher.truth.complete:
            return {}
        self._result.pixel_steps.add(count_pixel_scores(scores, matcher))
        return get_counts_at_thresholds(steps, scores, matcher, self._thresholds)

    def _record_errors(
        self, frame: Frame, truth: Truth, detections: Detections, matched: Match
    ) -> None:
        result, targets = self._result, truth.targets
        is_missed = matched.hit_by == MISSED
        missed_positions = np.stack([targets.x, targets.y], axis=1)[is_missed]
        false_positions = np.stack([detections.x, detections.y], axis=1)[matched.false]
        scores = {row: float(detections.score[row]) for row in matched.false.tolist()}
        result.false_alarms = update_examples(
            result.false_alarms, frame, detections, scores, missed_positions
        )
        if not targets:
            return
        areas = targets.area if truth.kind != "point" else np.full(len(targets), nan)
        snrs = targets.extras.get("snr", np.full(len(targets), nan))
        ratios = [contrast.ratio for contrast in measure_contrasts(frame.pixels, targets)]
        for is_hit, area, ratio, snr in zip(
            (~is_missed).tolist(), areas, ratios, snrs, strict=True
        ):
            result.sizes.add_target(area, is_hit)
            result.contrasts.add_target(ratio, is_hit)
            result.snrs.add_target(snr, is_hit)
        contrasts = {row: 0 if isnan(r) else r for row, r in enumerate(ratios) if is_missed[row]}
        result.misses = update_examples(result.misses, frame, targets, contrasts, false_positions)

    def _score_map(self, frame: Frame, truth: Truth, score_map: ScoreMap | None) -> None:
        if score_map is not None:
            for gain, suppression in measure_enhancement(frame.pixels, score_map, truth.targets):
                self._result.gains.append(gain)
                self._result.suppressions.append(suppression)

    def _score_classes(self, detections: Detections, truth: Truth, matched: Match) -> None:
        labels = truth.targets.label
        self._result.class_hits.update(labels[matched.hit_by != MISSED].tolist())
        for name in {*labels.tolist(), *detections.label.tolist()} - {""}:
            rows = labels == name
            boxes = None if truth.boxes is None else truth.boxes[rows]
            class_truth = replace(truth, targets=truth.targets[rows], boxes=boxes)
            counts = match(detections[detections.label == name], class_truth, self._rule).counts
            add_counts(self._result.by_class, {name: counts})


def get_response_map(evidence: Evidence) -> ScoreMap | None:
    """Return the method's response at every pixel, or None if it scores only candidates."""
    return None if isinstance(evidence, Detections) else getattr(evidence, "map", None)

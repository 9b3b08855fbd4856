"""The metrics of whole sequences: identity switches, and the accuracy of track classes."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from math import nan

from faintspot.core.detections import NO_TRACK, Detections
from faintspot.metrics.counts import compute_ratio
from faintspot.metrics.matching import MISSED, Match


@dataclass(frozen=True)
class TrackCounts:
    """Counts over whole sequences. Add them with `+`."""

    switches: int = 0
    identified_hits: int = 0
    """Hits in which both the true target and the detection have a track ID."""
    classes: Counter[tuple[str, str]] = field(default_factory=Counter)
    """The confusion matrix of tracks, by true class and predicted class."""

    def __add__(self, other: TrackCounts) -> TrackCounts:
        return TrackCounts(
            self.switches + other.switches,
            self.identified_hits + other.identified_hits,
            self.classes + other.classes,
        )

    @property
    def id_switches(self) -> int | None:
        return self.switches if self.identified_hits else None

    @property
    def class_accuracy(self) -> float:
        """The fraction of tracks with the true class. NaN if the method predicts no classes."""
        if not any(predicted for _, predicted in self.classes):
            return nan
        correct = sum(n for (true, predicted), n in self.classes.items() if true == predicted)
        return correct / self.classes.total()

    @property
    def majority_rate(self) -> float:
        """The accuracy of always predicting the most frequent class."""
        true = Counter(name for name, _ in self.classes.elements())
        return compute_ratio(max(true.values(), default=0), true.total())


class TrackScorer:
    """Accumulates the matches of one sequence, frame by frame."""

    def __init__(self) -> None:
        self._switches = self._identified_hits = 0
        self._last_track: dict[int, int] = {}
        self._true_votes: dict[int, Counter[str]] = defaultdict(Counter)
        self._predicted_votes: dict[int, Counter[str]] = defaultdict(Counter)

    def update(self, detections: Detections, targets: Detections, matched: Match) -> None:
        for true_id, true_class, row in zip(
            targets.track.tolist(), targets.label.tolist(), matched.hit_by.tolist(), strict=True
        ):
            if row == MISSED or (track := int(detections.track[row])) == NO_TRACK:
                continue
            if true_id != NO_TRACK:
                self._identified_hits += 1
                self._switches += self._last_track.get(true_id, track) != track
                self._last_track[true_id] = track
            if true_class:
                self._true_votes[track][true_class] += 1
                self._predicted_votes[track][str(detections.label[row])] += 1

    def compute_counts(self) -> TrackCounts:
        """Return the counts. A track's true and predicted classes are the modes over its hits."""
        classes = Counter(
            (votes.most_common(1)[0][0], self._predicted_votes[track].most_common(1)[0][0])
            for track, votes in self._true_votes.items()
        )
        return TrackCounts(self._switches, self._identified_hits, classes)

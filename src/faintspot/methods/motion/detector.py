"""A `motion` model with its runtime options."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from faintspot.core.errors import UsageError
from faintspot.core.model import Model
from faintspot.core.sequences import LinkLimits, SequenceAnalyser
from faintspot.methods.base import LoadedDetector
from faintspot.methods.detector import FrameDetector
from faintspot.methods.motion.format1.embedding import get_frame_model

if TYPE_CHECKING:
    from faintspot.methods.motion.candidates import CandidateStream


@dataclass(frozen=True, eq=False)
class MotionDetector(LoadedDetector):
    """The multi-frame detector, a `SequenceDetector`. Pass it to `Tracker` or `track`."""

    multi_frame = True
    polarities = ("bright", "dark", "both")

    @property
    def has_network(self) -> bool:
        """False for a format-1 model, which has trees on a running background."""
        return "frame_offsets" in self.model.parameters

    @property
    def default_polarity(self) -> str:
        return "both" if self.has_network else "bright"

    def validate(self) -> None:
        _ = self._start_analyser

    def start_sequence(self, limits: LinkLimits) -> SequenceAnalyser:
        return self._start_analyser(limits)

    def __call__(self, source: object) -> None:
        raise UsageError(f"{self.name} needs a sequence of frames: pass it to track or Tracker")

    @cached_property
    def frame_detector(self) -> FrameDetector:
        """The detector for single frames: the companion, the embedded model, or the default."""
        return self._load_frame_detector(self.model.companion or get_frame_model(self.model))

    @cached_property
    def start_candidate_stream(self) -> Callable[[], CandidateStream]:
        """The function that starts the network on a sequence. It needs no trees."""
        from faintspot.methods.motion.candidates import CandidateStream
        from faintspot.methods.motion.network import HeatmapNetwork
        from faintspot.methods.motion.weights import NETWORK_MEMBER, read_frame_offsets

        network = HeatmapNetwork(self.model.weights[NETWORK_MEMBER], self.runtime)
        # For "dark", `preprocess` inverts the frames.
        offsets, bright_only = read_frame_offsets(self.model), self.polarity != "both"
        return lambda: CandidateStream(network, offsets, self.preprocess, bright_only)

    @cached_property
    def _start_analyser(self) -> Callable[[LinkLimits], SequenceAnalyser]:
        if not self.has_network:
            return self._load_format1()
        from faintspot.methods.motion.analyser import NetworkAnalyser
        from faintspot.methods.motion.class_votes import load_classifier
        from faintspot.methods.motion.weights import MotionWeights

        weights, start_stream = MotionWeights.from_model(self.model), self.start_candidate_stream
        classifier = load_classifier(weights, self.runtime)
        return lambda limits: NetworkAnalyser(weights, classifier, start_stream(), limits)

    def _load_format1(self) -> Callable[[LinkLimits], SequenceAnalyser]:
        from faintspot.methods.motion.format1.analyser import load_analyser_factory

        if self.polarity == "both":
            raise UsageError("polarity must be bright or dark for a motion model of format 1")
        return load_analyser_factory(
            self.model, self._load_frame_detector(get_frame_model(self.model))
        )

    def _load_frame_detector(self, model: Model) -> FrameDetector:
        polarity = "dark" if self.polarity == "dark" else "bright"
        return FrameDetector(model, self.runtime, polarity, self.ignore)

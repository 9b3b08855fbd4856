"""The class of each track, from the votes of all its observations so far."""

import numpy as np
from numpy.typing import NDArray

from faintspot.methods.motion.format1.linker import MAX_GAP, Floats
from faintspot.ops.trees import Trees


class Format1ClassVotes:
    """Sums each live track's class probabilities. With no classes, every label is empty."""

    def __init__(self, classes: dict[str, Trees]) -> None:
        self._classes = classes
        self._votes: dict[int, tuple[int, Floats]] = {}
        self._frame_count = 0

    def __call__(self, tracks: NDArray[np.int64], features: NDArray, scores: Floats) -> list[str]:
        """Return the leading class of each track. Votes are weighted by `scores`."""
        if not self._classes:
            return [""] * len(tracks)
        self._frame_count += 1
        self._votes = {
            k: v for k, v in self._votes.items() if self._frame_count - v[0] <= MAX_GAP + 1
        }
        probabilities = np.column_stack(
            [t.predict_probability(features) for t in self._classes.values()]
        )
        totals = scores[:, None] * probabilities / (probabilities.sum(axis=1, keepdims=True) + 1e-9)
        for track, total in zip(tracks.tolist(), totals, strict=True):
            if track in self._votes:
                total += self._votes[track][1]
            self._votes[track] = self._frame_count, total
        names = list(self._classes)
        return [names[k] for k in totals.argmax(axis=1)]

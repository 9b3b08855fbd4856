"""From a segmentation network's output channels to one score and one class per pixel."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from faintspot.core.errors import FaintspotError
from faintspot.core.frame import ScoreMap

PROBABILITY_THRESHOLD = 0.5
LOGIT_THRESHOLD = 0.0


def reduce_channels(
    channels: NDArray[Any], class_count: int, is_logit: bool
) -> tuple[ScoreMap, NDArray[np.uint8] | None]:
    """Return each pixel's score, and its class index if there are several classes.

    `channels` has shape (channel, row, column), with one channel per class, or a background
    channel before those. With a background channel, the score exceeds the default threshold
    exactly where the argmax is not the background.
    """
    if len(channels) == 1:
        return channels[0].astype(np.float32, copy=False), None
    has_background = len(channels) == max(class_count, 1) + 1
    if not has_background and len(channels) != class_count:
        raise FaintspotError(
            f"has {len(channels)} channels for {class_count} classes: name the classes, one for "
            "each channel other than a leading background channel"
        )
    foreground = channels[int(has_background) :]
    scores = foreground.max(axis=0).astype(np.float32, copy=False)
    if has_background and is_logit:
        scores = scores - channels[0]
    elif has_background:
        scores = scores / np.maximum(scores + channels[0], np.finfo(np.float32).tiny)
    elif np.mean(channels[0] > (LOGIT_THRESHOLD if is_logit else PROBABILITY_THRESHOLD)) > 0.5:
        raise FaintspotError(
            f"has {len(channels)} channels for {class_count} classes, but the first one covers "
            f"most of the frame: if it is the background, name {class_count - 1} classes"
        )
    class_map = foreground.argmax(axis=0).astype(np.uint8) if len(foreground) > 1 else None
    return scores.astype(np.float32, copy=False), class_map


def exclude_ties(scores: ScoreMap, threshold: float) -> ScoreMap:
    """Lower the scores that equal `threshold`: networks are scored with >, and `above` uses >=."""
    is_tie = scores == threshold
    if not is_tie.any():
        return scores
    return np.where(is_tie, np.float32(threshold - np.finfo(np.float32).eps), scores)

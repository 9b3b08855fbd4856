"""Max-median filter.

Deshpande, Er, Venkateswarlu et al., "Max-mean and max-median filters for detection of small
targets", SPIE Signal and Data Processing of Small Targets, 1999.
"""

from faintspot.core.frame import Image, ScoreMap
from faintspot.methods.classical.shared.cells import compute_maximum
from faintspot.methods.classical.shared.ranks import compute_line_median
from faintspot.methods.parameters import WindowSize

_LINES = ((0, 1), (1, 0), (1, 1), (1, -1))


def compute_max_median(image: Image, size: WindowSize = 5) -> ScoreMap:
    """Return `image` minus the maximum of the medians along four lines of `size` pixels."""
    return image - compute_maximum(compute_line_median(image, size, *line) for line in _LINES)

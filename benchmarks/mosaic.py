"""Compare a 4096 x 4096 mosaic of 64 frames with the same frames singly.

python benchmarks/mosaic.py data/IRSTD-1K [--method NAME]
"""

import argparse
import time
from itertools import islice

import numpy as np

import faintspot as fs
from faintspot.ops.threads import limit_threads

FRAME_SIZE, GRID_SIZE = 512, 8
MATCH_RADIUS = 3


def time_detection(detector, frames):
    start = time.process_time()
    return [detector(frame) for frame in frames], time.process_time() - start


def get_mosaic_positions(tables):
    """Return the mosaic coordinates of the frames' targets, as complex numbers."""
    corners = (
        complex(*divmod(index, GRID_SIZE)[::-1]) * FRAME_SIZE for index in range(len(tables))
    )
    return np.concatenate([t.x + 1j * t.y + c for t, c in zip(tables, corners, strict=True)])


def count_matches(expected, positions):
    return int((abs(expected[:, None] - positions) < MATCH_RADIUS).any(axis=1).sum())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset", help=f"its test frames must be {FRAME_SIZE} x {FRAME_SIZE}")
    parser.add_argument("--method")
    arguments = parser.parse_args()
    frames, truths = zip(*islice(fs.open_dataset(arguments.dataset), GRID_SIZE**2), strict=True)
    rows = np.reshape(
        [frame.pixels for frame in frames], (GRID_SIZE, GRID_SIZE, FRAME_SIZE, FRAME_SIZE)
    )
    mosaic = rows.swapaxes(1, 2).reshape(GRID_SIZE * FRAME_SIZE, -1)
    detector = fs.load(arguments.method)
    detector(frames[0])
    tables, seconds = time_detection(detector, frames)
    single = get_mosaic_positions(tables)
    labelled = get_mosaic_positions([truth.targets for truth in truths])
    hit_count = count_matches(labelled, single)
    print(f"singly: {len(single)} detected, with {hit_count} of {len(labelled)} labelled")
    # With a shift, the frames' edges no longer lie on the tiles' seams.
    for shift in (0, 200):
        shifted = np.roll(mosaic, (shift, shift), (0, 1))
        (table,), mosaic_seconds = time_detection(detector, [shifted])
        positions = (table.x - shift) % len(mosaic) + 1j * ((table.y - shift) % len(mosaic))
        print(
            f"mosaic shifted by {shift}: {len(positions)} detected, with "
            f"{count_matches(labelled, positions)} labelled; "
            f"{count_matches(single, positions) / len(single):.0%} kept; "
            f"{mosaic_seconds / seconds:.2f} times the time"
        )


if __name__ == "__main__":
    with limit_threads(1):
        main()

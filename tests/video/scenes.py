"""Clips rendered without the package's own generator, so that the tests are independent of it."""

from collections import Counter

import cv2
import numpy as np

NOISE = 10


def render_gaussian(shape, x, y, sigma=1.2):
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    return np.exp(-((columns - x) ** 2) / (2 * sigma**2)) * np.exp(
        -((rows - y) ** 2) / (2 * sigma**2)
    )


def make_line(start, velocity, length):
    return np.add(start, np.outer(np.arange(length), velocity))


def render_clip(
    paths=(), snr=20, length=40, shape=(96, 128), clutter=0, views=None, pattern=0, seed=0
):
    """Return 16-bit frames with a target on each path. `views` has each frame's camera offset."""
    rng = np.random.default_rng(seed)
    scene = cv2.GaussianBlur(rng.normal(size=np.add(shape, 200)), (0, 0), 3)
    scene *= clutter / scene.std()
    fixed = pattern * rng.normal(size=shape)
    frames = []
    for index, (right, down) in enumerate(np.zeros((length, 2)) if views is None else views):
        shift = np.array([[1, 0, -100 - right], [0, 1, -100 - down]], float)
        signal = cv2.warpAffine(scene, shift, shape[::-1]) + fixed + rng.normal(size=shape)
        signal += sum(snr * render_gaussian(shape, *p[index]) for p in paths if index < len(p))
        frames.append(np.rint(20_000 + NOISE * signal).astype(np.uint16))
    return frames


def get_tracked_fraction(tables, path):
    """Return the largest fraction of a path's frames in which one track is within 3 px of it."""
    tracks = Counter(
        track
        for rows, (x, y) in zip(tables, path, strict=False)
        for track in rows.track[np.hypot(rows.x - x, rows.y - y) < 3]
    )
    return max(tracks.values(), default=0) / len(path)


def count_false_rows(tables, *paths):
    return sum(
        all(np.hypot(x - path[rows.frame][0], y - path[rows.frame][1]) >= 3 for path in paths)
        for rows in tables
        for x, y in zip(rows.x, rows.y, strict=True)
    )


def count_track_rows(tables):
    """Return the row count of each track, in order of appearance."""
    return list(Counter(track for rows in tables for track in rows.track.tolist()).values())

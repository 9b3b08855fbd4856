from dataclasses import replace
from itertools import chain

import cv2
import numpy as np
import pytest

import faintspot as fs
from faintspot.api.tracking import load_tracker
from faintspot.io.model_file import write_model
from video.scenes import (
    NOISE,
    count_false_rows,
    count_track_rows,
    get_tracked_fraction,
    make_line,
    render_clip,
    render_gaussian,
)

PATH = make_line((15, 20), (2, 1), 40)


@pytest.fixture(scope="module")
def tracker():
    return load_tracker()


@pytest.fixture
def track(tracker):
    return lambda frames: list(fs.track(frames, tracker))


@pytest.mark.parametrize(("clutter", "pattern"), [(5, 0), (30, 0.7), (80, 0)])
def test_target_at_snr_3_is_tracked_in_panning_clutter(track, clutter, pattern):
    path, views = make_line((20, 30), (1.8, 0.9), 60), make_line((0, 0), (0.4, -0.15), 60)
    tables = track(
        render_clip([path], 3, shape=(128, 160), clutter=clutter, views=views, pattern=pattern)
    )
    assert get_tracked_fraction(tables, path) >= 0.8
    assert count_false_rows(tables, path) <= 0.2 * 60


@pytest.mark.parametrize("velocity", [(0, 0), (0.1, 0), (2, 1), (5, 0)])
@pytest.mark.parametrize("noise", [0, 2])
def test_bright_target_is_reported_from_its_first_frame(track, velocity, noise):
    path, rng = make_line((15, 20), velocity, 20), np.random.default_rng(0)
    frames = [
        rng.normal(50, noise, (64, 128)) + 100 * render_gaussian((64, 128), *point)
        for point in path
    ]
    tables = track(np.uint8(frames))
    assert [rows.track.tolist() for rows in tables] == [[1]] * 20
    assert np.abs([(rows.x[0], rows.y[0]) for rows in tables] - path).max() < 0.3


def test_track_persists_when_target_stops_in_clutter(track):
    path = PATH[np.minimum(np.arange(70), 20)]
    assert get_tracked_fraction(track(render_clip([path], 40, length=70, clutter=3)), path) >= 0.9


@pytest.mark.parametrize("clutter", [0, 20])
def test_camera_defects_give_no_rows(track, clutter):
    rng = np.random.default_rng(2)
    views = make_line((0, 0), (0.5, 0), 50) + rng.normal(0, 0.7, (50, 2))
    frames = np.array(render_clip(clutter=clutter, views=views), float)
    frames[:, 30, 40] += 100 * NOISE
    frames[:, 50, 20] = 0
    frames[:, 70, 90] += 30 * NOISE * (rng.random(50) < 0.5)
    frames[15:] *= 1.5
    frames[25:33] = frames[24]
    frames[33:] += 500
    assert sum(map(len, track(frames))) == 0


def test_track_id_persists_after_gain_change_and_frozen_frames(track):
    frames = np.array(
        render_clip([PATH], 8, clutter=20, views=make_line((0, 0), (0.5, 0.2), 40)), float
    )
    frames[10:] = 0.6 * frames[10:] + 300
    frames[18:28] = frames[17]
    frames[28:] += 500
    tables = track(frames)
    assert [rows.track.tolist() for rows in tables[5:]] == [[1]] * 35
    assert abs(tables[30].x[0] - PATH[30, 0]) < 1


def test_crossing_targets_keep_their_ids(track):
    other = make_line((15, 60), (2, -1), 40)
    tables = track(render_clip([PATH, other]))
    assert min(get_tracked_fraction(tables, PATH), get_tracked_fraction(tables, other)) >= 0.9


def test_flock_is_tracked(track):
    rng = np.random.default_rng(0)
    starts = 20 * np.indices((10, 10)).reshape(2, -1).T + rng.uniform(12, 18, (100, 2))
    paths = [make_line(start, rng.normal((1.5, 0.5), 0.2), 15) for start in starts]
    tables = track(render_clip(paths, 25, length=15, shape=(224, 240)))
    assert np.mean([get_tracked_fraction(tables, path) for path in paths]) >= 0.9


def test_ignored_and_missing_pixels_give_no_rows():
    frames = np.array(render_clip([PATH], clutter=10, views=make_line((0, 0), (0.5, 0), 40)), float)
    ignore = np.zeros((96, 128), bool)
    ignore[:, 60:] = True
    frames[:, 70:, :30] = np.nan
    tables = list(fs.track(frames, ignore=ignore))
    assert get_tracked_fraction(tables[:18], PATH[:18]) >= 0.8
    assert count_false_rows(tables, PATH) == sum(map(len, tables[24:])) == 0


@pytest.mark.parametrize("shape", [(1, 1), (3, 200), (16, 16), (17, 47), (50, 50)])
def test_tiny_flat_and_missing_frames_give_empty_tables(track, shape):
    noise = np.random.default_rng(0).normal(size=(3, *shape))
    frames = [np.zeros(shape), *noise, np.full(shape, np.nan), np.ones(shape), *noise]
    assert [len(rows) for rows in track(frames)] == [0] * 9
    assert track([]) == []


def test_damaged_model_and_unknown_option_are_named(tracker, tmp_path):
    weights = {**tracker.model.weights, "rows.trees": b"junk"}
    write_model(replace(tracker.model, weights=weights), tmp_path / "bad")
    with pytest.raises(fs.FileError, match="bad: is not a usable model"):
        load_tracker(tmp_path / "bad")
    with pytest.raises(fs.UsageError, match="'size'"):
        load_tracker(size=3)


def test_rows_are_invariant_to_gain_offset_and_declared_polarity():
    frames = np.array(render_clip([PATH], 8, clutter=10))
    bright = list(fs.track(frames, polarity="bright"))
    dark = list(fs.track(300 - 0.25 * frames, polarity="dark"))
    assert get_tracked_fraction(bright, PATH) >= 0.9
    for first, second in zip(bright, dark, strict=True):
        np.testing.assert_allclose(first.x, second.x, atol=0.1)


@pytest.mark.parametrize(
    ("polarity", "expected"), [(None, [1, 1]), ("bright", [1, 0]), ("dark", [0, 1])]
)
def test_both_polarities_are_found_unless_one_is_selected(polarity, expected):
    paths = PATH[:25], make_line((110, 70), (-2, 0.5), 25)
    frames = np.array(render_clip(paths[:1], length=25, clutter=5), float)
    frames -= [20 * NOISE * render_gaussian((96, 128), *point) for point in paths[1]]
    tables = list(fs.track(frames, polarity=polarity))
    assert [get_tracked_fraction(tables, path) for path in paths] == pytest.approx(
        expected, abs=0.1
    )
    assert count_false_rows(tables, *paths) == 0


@pytest.mark.parametrize("repeat_count", [1, 3])
def test_delay_is_20_frames_even_with_repeated_frames(tracker, repeat_count):
    frames = np.repeat(render_clip([make_line((5, 40), (5, 0), 24)], length=24), repeat_count, 0)[
        :24
    ]
    updates = [tracker.update(frame) for frame in frames]
    assert [len(tables) for tables in updates] == [0] * 20 + [1] * 4
    assert count_track_rows([*chain(*updates), *tracker.flush()]) == [24]


def test_short_occlusion_is_filled_and_marked(track):
    path = PATH[:30].copy()
    path[14:17] = -50
    tables = track(render_clip([path], length=30))
    assert get_tracked_fraction(tables, PATH[:30]) == 1
    assert [rows.extras["seen"][0] for rows in tables] == [1] * 14 + [0] * 3 + [1] * 13


@pytest.mark.parametrize("speed", [40, 75, 98])
def test_fast_target_is_one_track(track, speed):
    path = make_line((8 - 4 * speed, 20), (speed, 2), 16)
    visible_count = np.count_nonzero((path[:, 0] > 0) & (path[:, 0] < 640))
    assert count_track_rows(track(render_clip([path], 30, 16, (64, 640)))) == [visible_count]


def test_target_is_tracked_under_roll_and_zoom(track):
    scene = render_clip(length=1, shape=(200, 200), clutter=40)[0].astype(np.float32)
    frames = np.array(render_clip([PATH], 10, 30), np.float32)
    for index, frame in enumerate(frames):
        matrix = cv2.getRotationMatrix2D((100, 100), 0.3 * index, 1.005**index) - [0, 0, 40]
        frame += cv2.warpAffine(scene, matrix, (128, 96), flags=cv2.INTER_CUBIC)
    tables = track(frames)
    assert get_tracked_fraction(tables, PATH[:30]) >= 0.9
    assert count_false_rows(tables, PATH) == 0


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ghosts", [60]),
        ("pause_60s", [30, 30]),
        ("dropped_3_at_4px", [32]),
        ("tripled_fast", [33]),
        ("uturn6", [26]),
        ("bounce", [44, 44]),
    ],
)
def test_each_animal_is_one_track(track, data, name, expected):
    assert count_track_rows(track(data / "broken-tracks" / f"{name}.mp4")) == expected

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faintspot.core.sequences import LinkLimits
from faintspot.ops.assignment import assign_greedily, find_neighbours
from faintspot.tracking.association import LaterFrame, Measurements
from faintspot.tracking.linker import Linker
from video.scenes import make_line


def link_frames(frames, lookahead=0, shape=(2000, 2000), **limits):
    linker, ids = Linker(shape, LinkLimits(**limits)), []
    points = [np.reshape(frame, (-1, 2)) @ np.array([1, 1j]) for frame in frames]
    for index, positions in enumerate(points):
        later = enumerate(points[index + 1 : index + 1 + lookahead], 1)
        ones = np.ones(len(positions))
        indices = linker.link(
            Measurements(positions, 3 * ones, ones, np.zeros((len(ones), 0))),
            later_frames=[LaterFrame(step, p, np.ones(len(p))) for step, p in later],
        )
        ids.append(linker.tracks["id"][indices].tolist())
    return ids, linker


@settings(max_examples=40)
@given(st.integers(0, 150), st.integers(0, 150), st.integers(1, 60), st.integers(0, 99))
def test_neighbour_search_equals_exhaustive_search(query_count, point_count, radius, seed):
    rng = np.random.default_rng(seed)
    queries, points = (rng.integers(-50, 150, (n, 2)) * 1.0 for n in (query_count, point_count))
    radii = rng.integers(0, radius, query_count)
    expected = np.argwhere((np.abs(queries[:, None] - points) <= radii[:, None, None]).all(axis=2))
    assert (
        sorted(np.transpose(find_neighbours(queries, points, radii)).tolist()) == expected.tolist()
    )


def test_greedy_assignment_takes_pairs_in_order():
    assert assign_greedily(np.array([0, 1, 0, 1]), np.array([5, 5, 6, 7])) == {0: 5, 1: 7}


@settings(max_examples=25)
@given(st.floats(0, 100), st.floats(0, 6.28))
def test_track_id_persists_at_any_speed(speed, heading):
    path = make_line((1000, 1000), speed * np.array([np.cos(heading), np.sin(heading)]), 9)
    assert link_frames(path)[0] == [[1]] * 9


def test_max_speed_limits_association():
    assert link_frames(make_line((0, 0), (20, 0), 3), max_speed=10)[0] == [[1], [2], [3]]


@pytest.mark.parametrize(
    ("max_gap", "gap", "expected"), [(12, 12, 1), (12, 13, 2), (3, 4, 2), (40, 40, 1)]
)
def test_track_id_persists_for_max_gap_frames(max_gap, gap, expected):
    path = list(make_line((0, 0), (3, 1), 55))
    path[10 : 10 + gap] = [[]] * gap
    assert link_frames(path, max_gap=max_gap)[0][-1] == [expected]


def test_crossing_targets_keep_ids_through_a_merged_detection():
    pairs = zip(make_line((0, 0), (2, 1), 41), make_line((0, 40), (2, -1), 41), strict=True)
    frames = [[(a + b) / 2] if np.hypot(*(a - b)) < 4 else [a, b] for a, b in pairs]
    assert link_frames(frames)[0][-1] == [1, 2]


@pytest.mark.parametrize("speed", [2, 6, 15])
def test_track_id_persists_through_a_reversal(speed):
    path = make_line((0, 0), (speed, 0), 15)
    assert link_frames([*path, *path[-2::-1]])[0] == [[1]] * 29


@pytest.mark.parametrize(("mean_velocity", "lookahead"), [((2, 1), 0), ((60, 10), 2)])
def test_flock_keeps_ids_in_any_row_order(mean_velocity, lookahead):
    rng = np.random.default_rng(0)
    start = 30.0 * np.indices((14, 14)).reshape(2, -1).T + rng.uniform(10, 28, (196, 2))
    velocity = rng.normal(mean_velocity, 0.1 * mean_velocity[0], start.shape)
    orders = [rng.permutation(196) for _ in range(10)]
    frames = [(start + time * velocity)[order] for time, order in enumerate(orders)]
    ids = link_frames(frames, lookahead, (800, 1300))[0]
    by_target = np.array([np.array(i)[np.argsort(o)] for i, o in zip(ids, orders, strict=True)])
    # A flock that appears at once, at twice its spacing a frame, is ambiguous at first.
    assert (by_target[2 * lookahead :] == by_target[-1]).mean() >= (0.95 if lookahead else 1)


def test_ended_tracks_are_dropped():
    points = np.random.default_rng(0).uniform(0, 1e5, (100, 10, 2))
    assert len(link_frames(points, shape=(10**5, 10**5))[1].tracks) <= 40

"""Which paths cross a line or a zone."""

import numpy as np
import pytest
from counting.synthetic_runs import make_path

from faintspot.counting.boundaries import parse_boundaries
from faintspot.counting.crossings import DEFAULT_DEAD_BAND, find_crossings

[LINE, ZONE, NARROW_ZONE] = parse_boundaries(
    "50,10,50,80", ["30,30,70,30,70,70,30,70", "48,10,52,10,52,80,48,80"]
)


def list_directions(points, boundary):
    x, y = np.array(points, float).T
    is_start = np.arange(len(x)) == 0
    return find_crossings(x, y, is_start, boundary, DEFAULT_DEAD_BAND)[1].tolist()


def make_horizontal_path(*columns):
    return [(x, 40) for x in columns]


HOVERING = [50 + offset for offset in (2, -3, 1, -1, 4, -2, 0, 3, -3)]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ((20, 40, 60), [1]),
        ((90, 10), [-1]),
        ((30, 50, 70), [1]),
        ((30, 70, 30, 70), [1, -1, 1]),
        (HOVERING, []),
        ((30, *HOVERING), []),
        ((*HOVERING, 70), []),
        ((30, *HOVERING, 30), []),
        ((30, *HOVERING, 70), [1]),
        ((30, 40, 50), []),
        ((36, 44, 52), [1]),
        ((52, 49, 46, 43), [-1]),
        ((40,), []),
    ],
)
def test_line_counts_passes_and_not_hovering(columns, expected):
    assert list_directions(make_horizontal_path(*columns), LINE) == expected


def test_line_does_not_count_paths_beyond_its_endpoints():
    assert list_directions([(20, 90), (80, 90)], LINE) == []
    assert list_directions([(20, 40), (20, 90), (80, 90), (80, 40), (20, 40)], LINE) == [-1]


@pytest.mark.parametrize(
    ("boundary", "points", "expected"),
    [
        (ZONE, make_path((0, 50), (50, 50)), [1]),
        (ZONE, make_path((50, 50), (50, 90)), [-1]),
        (ZONE, make_path((0, 0), (100, 100), 11), [1, -1]),
        (ZONE, [(0, 50), (100, 50)], [1, -1]),
        (ZONE, make_horizontal_path(10, *(x - 20 for x in HOVERING), 10), []),
        (NARROW_ZONE, make_path((30, 40), (70, 40), 41), [1, -1]),
        (NARROW_ZONE, make_path((30, 40), (70, 40), 4), [1, -1]),
    ],
)
def test_zone_counts_entries_and_exits_at_any_speed(boundary, points, expected):
    assert list_directions(points, boundary) == expected


def test_net_count_equals_change_of_side_for_random_walks():
    rng = np.random.default_rng(0)
    [endless_line] = parse_boundaries("50,-9999,50,9999", ())
    for _ in range(200):
        start, end = rng.choice([10, 50], 2)
        points = np.cumsum(rng.normal(0, rng.uniform(1, 20), (60, 2)), axis=0).round() + 40
        zone_path = [(start, 50), *points, (end, 50)]
        assert sum(list_directions(zone_path, ZONE)) == (end - start) // 40
        line_path = [(start * 2, 50), *points, (end * 2, 50)]
        assert sum(list_directions(line_path, endless_line)) == (end - start) // 40

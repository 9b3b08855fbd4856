"""`fs.count` and `faintspot count` on runs with known tracks."""

import csv
from datetime import datetime, timedelta

import cv2
import pytest
from click.testing import CliRunner
from counting.synthetic_runs import SyntheticSequence, SyntheticTrack, make_path, write_run

import faintspot as fs
from faintspot.cli.main import app

LINE = "exit=64,0,64,96"
RIGHTWARDS, LEFTWARDS = make_path((19, 30), (109, 30)), make_path((109, 60), (19, 60))
START = "2026-06-01T21:30:07+02:00"


def get_columns(result, *names):
    return [tuple(row[name] for name in names) for row in result.rows]


@pytest.fixture
def night(tmp_path):
    """Three files of 10 s, with 20 s unrecorded before the last. One track spans two files."""
    tracks = [
        SyntheticTrack(RIGHTWARDS, 0, "bat"),
        SyntheticTrack(RIGHTWARDS, 95, "bat"),
        SyntheticTrack(LEFTWARDS, 100, "=bird"),
        SyntheticTrack(RIGHTWARDS, 280),
    ]
    sources = ("a.npy", "b.npy", "c.npy")
    return write_run(tmp_path, SyntheticSequence(tracks, sources, clock=START, pauses={2: 20}))


def test_whole_run_has_one_row_per_boundary_with_class_columns(night):
    result = fs.count(night, [LINE, (64, 96, 64, 0)], {"box": [(40, 20), (90, 20), (64, 50)]})
    assert get_columns(result, "name", "in", "out", "net", "in_bat", "out_=bird") == [
        ("exit", 3, 1, 2, 2, 1),
        ("line2", 1, 3, -2, 0, 0),
        ("box", 3, 3, 0, 2, 0),
    ]
    start = datetime.fromisoformat(START)
    expected = start + timedelta(seconds=0.5), start + timedelta(seconds=48.5), 30, 0.6
    assert get_columns(result, "first", "last", "recorded", "coverage")[0] == expected
    assert result.to_dict()["in"] == [3, 1, 3]


def test_periods_align_to_clock_and_distinguish_unrecorded_from_empty(night):
    result = fs.count(night, LINE, every="10s")
    assert [f"{row['start']:%M:%S}" for row in result.rows] == [f"30:{k}0" for k in range(6)]
    assert get_columns(result, "in", "out", "recorded") == [
        *((1, 0, 3), (1, 1, 10), (0, 0, 7)),
        *((0, 0, 0), (0, 0, 3), (1, 0, 7)),
    ]
    assert fs.count(night, LINE, every=timedelta(seconds=10)).rows == result.rows


def test_rounded_timestamps_add_no_period(tmp_path):
    run = write_run(tmp_path, SyntheticSequence([], fps=9.999))
    assert len(fs.count(run, LINE, every="5s").rows) == 2


def test_by_class_rows_sum_to_totals(night):
    result = fs.count(night, LINE, by_class=True)
    assert get_columns(result, "class", "in", "out") == [("", 1, 0), ("=bird", 0, 1), ("bat", 2, 0)]


def test_sequences_share_periods_only_if_they_have_clocks(tmp_path):
    def count_clips(*clocks):
        sequences = [
            SyntheticSequence([SyntheticTrack(RIGHTWARDS)], (f"{index}.npy",), clock=clock)
            for index, clock in enumerate(clocks)
        ]
        run = write_run(tmp_path, *sequences)
        assert get_columns(fs.count(run, LINE), "in", "recorded") == [(2, 20)]
        return get_columns(fs.count(run, LINE, every="1m"), "source", "in", "recorded")

    assert count_clips(None, None) == [("0.npy", 1, 10), ("1.npy", 1, 10)]
    assert count_clips("2026-06-01T19:32:00Z", START) == [("", 1, 10), ("", 0, 0), ("", 1, 10)]


def test_run_without_times_is_counted_by_frame(tmp_path):
    run = write_run(tmp_path, SyntheticSequence([SyntheticTrack(RIGHTWARDS, 40)], fps=None))
    for every in ("40f", "40 frames", 40):
        result = fs.count(run, LINE, every=every)
        expected = [(0, 0, None, 40), (40, 1, 45, 40), (80, 0, None, 20)]
        assert get_columns(result, "start", "in", "first", "recorded") == expected
    with pytest.raises(fs.UsageError, match=r"no times for clip\.npy.*500f"):
        fs.count(run, LINE, every="15m")


def test_run_without_tracks_has_zero_counts(tmp_path):
    run = write_run(tmp_path, SyntheticSequence([]))
    result = fs.count(run, LINE, every="5s", out=tmp_path / "counts")
    assert get_columns(result, "in", "out", "coverage") == [(0, 0, 1)] * 2


def test_command_prints_csv_and_writes_outputs_once(night, tmp_path):
    out = tmp_path / "counts"
    arguments = ["count", str(night), "--line", "=$é=64,0,64,96", "--out", str(out)]
    printed = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout
    [row] = csv.DictReader(printed.splitlines())
    assert (row["name"], row["in"], row["out"]) == ("'=$é", "3", "1")
    assert row["first"] == "2026-06-01T21:30:07.500+02:00"
    assert (out / "counts.csv").read_text() == printed
    crossings = csv.DictReader((out / "crossings.csv").read_text().splitlines())
    assert [(row["direction"], row["source"], row["frame"], row["track"]) for row in crossings] == [
        *(("in", "a.npy", "5", "1"), ("in", "b.npy", "0", "2")),
        *(("out", "b.npy", "5", "3"), ("in", "c.npy", "85", "4")),
    ]
    assert cv2.imread(str(out / "counts.png")).std() > 0
    # The green "in" label is to the right of the red "out" label.
    image = cv2.imread(str(out / "lines.png"))
    in_column, out_column = (
        (image == bgr).all(axis=2).nonzero()[1].mean() for bgr in ((85, 157, 31), (15, 72, 217))
    )
    assert in_column > out_column
    with pytest.raises(fs.FileError, match="exists already"):
        fs.count(night, LINE, out=out)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "give a line"),
        ({"lines": "200,0,200,96"}, "outside the frame, which is 128 x 96"),
        ({"zones": "-9,-9,-1,-9,-1,-1"}, "outside the frame"),
        ({"lines": "1,2,3"}, "X1,Y1,X2,Y2"),
        ({"lines": "1,2,3,nan"}, "X1,Y1,X2,Y2"),
        ({"zones": "1,2,30,40"}, "X3,Y3"),
        ({"lines": "5,5,5,5"}, "zero length"),
        ({"zones": "0,0,5,5,9,9"}, "zero area"),
        ({"lines": "0.5,0,0.5,1"}, "in pixels"),
        ({"lines": [LINE, LINE]}, "named 'exit'"),
        ({"lines": LINE, "every": "15"}, "with its unit"),
        ({"lines": LINE, "every": "0s"}, "positive"),
        ({"lines": LINE, "every": "soon"}, "15m"),
        ({"lines": LINE, "dead_band": -1}, "dead_band"),
    ],
)
def test_invalid_arguments_name_the_cause(night, arguments, message):
    with pytest.raises(fs.UsageError, match=message):
        fs.count(night, **arguments)


def test_too_many_periods_and_detect_runs_are_refused(tmp_path):
    run = write_run(tmp_path, SyntheticSequence([], frame_count=10**6))
    with pytest.raises(fs.UsageError, match="longer period"):
        fs.count(run, LINE, every="1ms")
    with pytest.raises(fs.UsageError, match="run of detect"):
        fs.count(write_run(tmp_path, SyntheticSequence([]), command="detect"), LINE)

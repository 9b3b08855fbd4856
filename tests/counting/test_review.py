"""A review as a correction to counts, and as a dataset."""

import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from counting.synthetic_runs import SyntheticSequence, SyntheticTrack, make_path, write_run

import faintspot as fs
from faintspot.cli.main import app
from faintspot.datasets.review_table import format_review_source
from faintspot.report.run_commands import build_training_commands

FORMAT_1 = Path(__file__).parent / "format_1"
"""A clip of three targets, with its run and review as version 0.1.0 wrote them in /survey."""
HEADER = "source,frame,x,y,left,top,width,height,verdict,complete,track,class,annotation,boundary"
LINE = "exit=64,0,64,96"
FIRST, SECOND = (SyntheticTrack(make_path((19, y), (109, y)), 40) for y in (20, 50))
BEFORE_LINE = SyntheticTrack(make_path((10, 80), (55, 80)), 0)
AFTER_LINE = SyntheticTrack(make_path((75, 80), (120, 80)), 13)


def format_rows(track, verdict, track_id="", label="", annotation="track", source="clip.npy"):
    return [
        f"{source},{frame},{x},{y},{x - 1},{y - 1},3,3,{verdict},0,{track_id},{label},{annotation},"
        for frame, (x, y) in enumerate(track.points, track.first_frame)
    ]


def write_review(directory, *rows):
    (directory / "review.csv").write_text("\n".join([HEADER, *rows]))
    return directory / "review.csv"


def count_reviewed(directory, tracks, *rows):
    run = write_run(directory, SyntheticSequence(tracks))
    [row] = fs.count(run, LINE, review=write_review(directory, *rows)).rows
    return row


def test_format_1_run_is_counted_by_frame_with_and_without_its_review():
    def list_counts(**options):
        rows = fs.count(FORMAT_1 / "run", "32,0,32,48", every="10f", **options).rows
        return [(row["in"], row["out"]) for row in rows]

    assert list_counts() == [(0, 0), (2, 1)]
    assert list_counts(review=FORMAT_1 / "review.csv") == [(0, 0), (1, 1)]


@pytest.fixture
def format_1_review(tmp_path):
    shutil.copy(FORMAT_1 / "clip.tif", tmp_path)
    text = (FORMAT_1 / "review.csv").read_text()
    (tmp_path / "review.csv").write_text(text.replace("/survey", str(tmp_path)))
    return tmp_path / "review.csv"


def test_training_command_of_the_page_runs_twice_on_a_format_1_review(format_1_review, monkeypatch):
    monkeypatch.chdir(format_1_review.parent)
    commands = build_training_commands({"command": "track", "method": "motion", "polarity": "both"})
    arguments = [*shlex.split(commands["train"])[1:], "--steps", "2", "--threads", "1"]
    for _ in range(2):
        assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    model = fs.load(shlex.split(commands["use"])[-1]).model
    assert (model.method, model.polarity) == ("motion", "both")
    assert model.provenance["data"]["review"]["targets"] == 1


def test_format_1_review_opens_as_stills_and_as_a_sequence(format_1_review):
    dataset = fs.open_dataset(format_1_review)
    labels = [(frame.index, [*t.targets.x], [*t.rejected.x]) for frame, t in dataset]
    assert not dataset.sequential and labels == [(4, [], [18]), (14, [43], [])]
    assert [frame.index for frame, _ in dataset.as_sequences()] == list(range(20))


def test_verdicts_apply_by_position_to_a_run_with_other_track_ids(tmp_path):
    rows = *format_rows(FIRST, "wrong", 1), *format_rows(SECOND, "right", 2, "owl")
    longer = SyntheticTrack([(9, 21), *((x + 1, y) for x, y in FIRST.points)], 39)
    crossing = SyntheticTrack(make_path((109, 20), (19, 20), 11), 40)
    row = count_reviewed(tmp_path, [SECOND, crossing, longer], *rows)
    assert (row["in"], row["out"], row["in_owl"]) == (1, 1, 1)


def test_joined_tracks_cross_in_the_gap_between_them(tmp_path):
    tracks = [BEFORE_LINE, AFTER_LINE]
    for second_id, expected in ((1, 1), (2, 0)):
        rows = *format_rows(BEFORE_LINE, "right", 1), *format_rows(AFTER_LINE, "right", second_id)
        assert count_reviewed(tmp_path, tracks, *rows)["in"] == expected


@pytest.mark.parametrize("tracks", [[], [FIRST]])
def test_missed_path_counts_once_whether_or_not_the_run_found_it(tmp_path, tracks):
    row = count_reviewed(tmp_path, tracks, *format_rows(FIRST, "right", 1, "", "missed"))
    assert (row["in"], row["first"]) == (1, 4.5)


def test_review_supplies_lines_and_missed_passes(tmp_path):
    review = write_review(
        tmp_path,
        f'clip.npy,0,,,,,,,,0,,,line,"{LINE}"',
        "clip.npy,69,70,48,,,,,right,0,1,,pass,",
        "clip.npy,70,58,48,,,,,right,0,1,,pass,",
    )
    [crossing] = fs.count(write_run(tmp_path, SyntheticSequence([])), review=review).crossings
    assert [crossing[name] for name in ("name", "direction", "time")] == ["exit", "out", 7]
    with pytest.raises(fs.FileError, match="no verdicts"):
        fs.open_dataset(review)


def test_review_matches_moved_footage_but_not_other_footage_of_the_same_name(tmp_path):
    rows = format_rows(FIRST, "wrong", 1, source=r"D:\survey\clip.npy")
    assert count_reviewed(tmp_path, [FIRST, SECOND], *rows)["in"] == 1
    with pytest.raises(fs.FileError, match="review of other footage"):
        count_reviewed(tmp_path, [SECOND], *rows)


def test_source_that_is_not_utf8_is_stored_as_a_uri(tmp_path):
    name = "m\udcf6we.npy"
    run = write_run(tmp_path, SyntheticSequence([FIRST], (name,)))
    rows = format_rows(FIRST, "wrong", 1, source=format_review_source(tmp_path / name))
    assert fs.count(run, LINE, review=write_review(tmp_path, *rows)).rows[0]["in"] == 0


def test_review_of_tracks_opens_as_sequences_with_context(tmp_path):
    write_run(tmp_path, SyntheticSequence([FIRST, SECOND], frame_count=150), footage=True)
    missed = SyntheticTrack([(5, 6)], 140)
    review = write_review(
        tmp_path,
        *format_rows(FIRST, "right", 7, "bat"),
        *format_rows(SECOND, "wrong", 8, "moth"),
        *format_rows(missed, "right", annotation="missed"),
        "clip.npy,141,,,,,,,,1,,,frame,",
    )
    dataset = fs.open_dataset(review)
    assert dataset.sequential and dataset.classes == ("bat",)
    indices = [[frame.index for frame, _ in sample.frames()] for sample in dataset.samples]
    assert indices == [list(range(10, 80)), list(range(110, 150))]
    truths = {frame.index: truth for frame, truth in dataset}
    accepted, rejected = truths[41].targets, truths[41].rejected
    assert (*accepted.x, *accepted.track, *accepted.label, *rejected.track) == (29, 7, "bat", 8)
    assert (*truths[140].targets.x, *truths[140].targets.extras["missed"]) == (5, 1)
    assert [index for index, truth in truths.items() if truth.complete] == [141]
    assert len(list(dataset.as_stills())) == 12

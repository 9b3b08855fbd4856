"""What --resume and --overwrite keep, repeat and refuse."""

import json
import os
import shutil
from pathlib import Path

import pytest

from faintspot.core.errors import UsageError
from faintspot.io.atomic import check_inputs_preserved, replace_files
from faintspot.io.run_columns import read_detection_columns
from faintspot.io.run_files import read_spans, read_tracks
from faintspot.report.runs import write_run_report

from .scenes import TOP_HAT, make_passes, read_files, read_table, save_image, save_video

FORMAT_1 = Path(__file__).with_name("format_1")
MEDIA = "--masks", "--overlay"


def save_frames(directory, frames, first_index=0):
    for index, pixels in enumerate(frames, first_index):
        save_image(f"{directory}/{index:02}.tif", pixels)


@pytest.mark.parametrize("command", ["detect", "track"])
def test_resume_refuses_other_footage_but_accepts_a_copy(cli, monkeypatch, tmp_path, command):
    save_frames("first/night", make_passes(4, (0, 20)))
    save_frames("second/night", make_passes(4, (0, 30)))
    shutil.copytree("first", "copy")
    statuses = []
    for directory in ("first", "second", "copy"):
        monkeypatch.chdir(tmp_path / directory)
        statuses.append(cli(command, "night", *TOP_HAT, "--out", "../run", "--resume").status)
        assert {round(float(row["y"])) for row in read_table("../run/detections.csv")} == {20}
    assert statuses == [0, 2, 0]


def test_resume_detects_one_changed_byte_with_the_same_size_and_mtime(cli):
    path = save_video("a.mkv", make_passes(5, (0, 20)))
    cli("detect", path, *TOP_HAT, "--out", "run")
    status, content = path.stat(), bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert (
        "a.mkv has other content" in cli("detect", path, *TOP_HAT, "--out", "run", "--resume").err
    )


@pytest.mark.parametrize(
    "change", ["frames", "joined file", "earlier input", "mounted", "repaired"]
)
def test_resume_gives_the_files_of_a_fresh_run_after_inputs_are_added(cli, change):
    frames = make_passes(12, (0, 20))
    save_frames("in/b", frames[:6])
    save_video("in/c/1.mkv", frames[:6])
    save_video("in/d/1.mkv", frames)
    if change == "repaired":
        Path("in/c/0.mkv").write_bytes(b"no video")
    inputs = ["disk", "in"] if change == "mounted" else ["in"]
    arguments = "track", *inputs, *TOP_HAT, *MEDIA, "--clips", "--join", "--out"
    assert cli(*arguments, "run").status == (change in ("mounted", "repaired"))
    kept_file = Path("run/overlays/d/1.mp4")
    modification_time = kept_file.stat().st_mtime_ns
    if change == "frames":
        save_frames("in/b", frames[6:], 6)
    else:
        paths = {"joined file": "in/c/2", "earlier input": "in/a/1", "repaired": "in/c/0"}
        save_video(f"{paths.get(change, 'disk/x')}.mkv", frames[6:])
    assert cli(*arguments, "run", "--resume").status == cli(*arguments, "fresh").status == 0
    assert read_files("run") == read_files("fresh")
    assert kept_file.stat().st_mtime_ns == modification_time


@pytest.mark.parametrize("renamed_count", range(3))
def test_resume_recovers_from_a_kill_while_tables_are_reordered(cli, monkeypatch, renamed_count):
    save_frames("in", make_passes(2, (0, 20)), 1)
    arguments = "detect", "in", *TOP_HAT, "--out"
    cli(*arguments, "run")
    save_frames("in", make_passes(1, (0, 30)))
    renames, original = iter(range(9)), Path.replace

    def replace_or_exit(path, target):
        if path.suffix == ".next" and next(renames) == renamed_count:
            raise SystemExit(137)
        return original(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_or_exit)
        assert cli(*arguments, "run", "--resume").status == 137
    assert cli(*arguments, "run", "--resume").status == cli(*arguments, "fresh").status == 0
    assert read_files("run") == read_files("fresh")


def test_overwrite_and_resume_keep_user_files(cli):
    save_video("a.mkv", make_passes(3, (0, 20)))
    save_frames("in", make_passes(1, (0, 20)))
    cli("detect", "a.mkv", *TOP_HAT, *MEDIA, "--out", "run")
    user_files = dict.fromkeys(("masks/a/7.png", "masks/01.png", "notes.txt"), b"mine")
    for name, content in user_files.items():
        Path("run", name).write_bytes(content)
    arguments = "detect", "in", *TOP_HAT, "--masks", "--out"
    assert cli(*arguments, "run", "--overwrite").status == cli(*arguments, "fresh").status == 0
    assert read_files("run") == read_files("fresh") | user_files
    save_frames("in", make_passes(1), 1)
    for flag in ("--overwrite", "--resume"):
        assert "01.png exists, and faintspot did not write it" in cli(*arguments, "run", flag).err
        assert user_files.items() <= read_files("run").items()


@pytest.mark.parametrize("inputs", [["tpyo"], ["a.mkv", "tpyo"], ["bad.mkv"], ["empty"]])
def test_failed_overwrite_leaves_the_earlier_run_unchanged(cli, inputs):
    save_video("a.mkv", make_passes(3, (0, 20)))
    Path("bad.mkv").write_bytes(b"no video")
    Path("empty").mkdir()
    cli("track", "a.mkv", *TOP_HAT, *MEDIA, "--out", "run")
    before = read_files("run")
    assert cli("track", *inputs, *TOP_HAT, "--out", "run", "--overwrite").status == 1
    assert read_files("run") == before


def test_partly_failed_overwrite_keeps_both_runs_until_resumed(cli):
    frames = make_passes(3, (0, 20))
    save_video("in/a.mkv", frames)
    save_video("in/b.mkv", frames)
    cli("detect", "in", *TOP_HAT, *MEDIA, "--out", "run")
    before = read_files("run")
    Path("in/b.mkv").write_bytes(b"no video")
    arguments = "detect", "in", *TOP_HAT, "--masks", "--out"
    result = cli(*arguments, "run", "--overwrite")
    assert (result.status, "replacement.partial" in result.err) == (1, True)
    assert before.items() < read_files("run").items()
    save_video("in/b.mkv", frames)
    assert cli(*arguments, "run", "--resume").status == cli(*arguments, "fresh").status == 0
    assert read_files("run") == read_files("fresh")


def test_input_that_failed_before_does_not_block_overwrite(cli):
    save_video("in/a.mkv", make_passes(3, (0, 20)))
    Path("in/bad.mkv").write_bytes(b"no video")
    cli("detect", "in", *TOP_HAT, "--out", "run")
    cli("detect", "in", *TOP_HAT, "--threshold", 13, "--out", "run", "--overwrite")
    assert json.loads(Path("run/run.json").read_text())["threshold"] == 13


@pytest.mark.parametrize("output", ["in/a.npy", "in/../in/a.npy", "hard.npy", "linked/a.npy"])
@pytest.mark.parametrize("source", ["in/a.npy", "in", "linked"])
def test_output_that_is_an_input_by_any_path_is_refused(tmp_path, output, source):
    (tmp_path / "in").mkdir()
    for name in ("a.npy", "model.faintspot"):
        (tmp_path / "in" / name).touch()
    (tmp_path / "hard.npy").hardlink_to(tmp_path / "in/a.npy")
    (tmp_path / "linked").symlink_to("in")
    check_inputs_preserved([tmp_path / "in/model.faintspot", None], [tmp_path / source])
    with pytest.raises(UsageError, match="would replace the input"):
        check_inputs_preserved([tmp_path / output], [tmp_path / source])


def test_replace_files_changes_nothing_unless_the_block_succeeds(tmp_path):
    with replace_files(tmp_path) as staging:
        (staging / "old").write_bytes(b"1")
    (tmp_path / "mine").write_bytes(b"2")
    before = read_files(tmp_path)
    with pytest.raises(ZeroDivisionError), replace_files(tmp_path) as staging:
        (staging / "old").write_bytes(bytes(1 // 0))
    assert read_files(tmp_path) == before
    with replace_files(tmp_path) as staging:
        (staging / "new").write_bytes(b"3")
    assert {path.name for path in tmp_path.glob("[!.]*")} == {"mine", "new"}


def test_format_1_run_opens_reports_explains_resume_and_is_overwritten(cli):
    shutil.copytree(FORMAT_1, ".", dirs_exist_ok=True)
    run = Path("run")
    columns, inputs, _ = read_detection_columns(run, ["x", "track", "seen"])
    assert [row.source for row in inputs] == ["'24 night.npy"]
    assert columns["x"].round().tolist() == list(range(6, 18, 2))
    assert (columns["track"].tolist(), columns["seen"].tolist()) == ([1] * 6, [1] * 6)
    assert [track.frames for track in read_tracks(run)] == [6]
    assert [span[1:4] for span in read_spans(run)] == [(0, 5, None)]
    write_run_report(run, "page.html")
    assert "24 night" in Path("page.html").read_text()
    before = read_files(run)
    arguments = "track", "'24 night.npy", *TOP_HAT, "--out"
    result = cli(*arguments, run, "--masks", "--resume")
    assert (result.status, "format 1" in result.err, read_files(run)) == (2, True, before)
    (run / "masks/mine.png").write_bytes(b"mine")
    assert cli(*arguments, run, "--overwrite").status == cli(*arguments, "fresh").status == 0
    assert read_files(run) == read_files("fresh") | {"masks/mine.png": b"mine"}

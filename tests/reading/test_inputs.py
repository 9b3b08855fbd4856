import json

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from faintspot import FileError, UsageError, read_frames
from faintspot.io.directories import get_natural_sort_key
from faintspot.io.inputs import find_inputs, find_sequences
from faintspot.io.sequences import list_stills
from reading.scenes import collect_until_error, make_scene, save_file, save_video


def create_files(root, *names):
    for name in names:
        save_file(root / name, b"x")


def get_names(inputs):
    return [item.name for item in inputs]


@given(st.lists(st.integers(0, 10**12), unique=True), st.sampled_from(["", "f_", "帧 "]))
def test_numbers_sort_by_value(numbers, prefix):
    files = [f"{prefix.upper() if n % 2 else prefix}{n:0{n % 5}}.png" for n in sorted(numbers)]
    assert sorted(set(files), key=get_natural_sort_key) == files


def test_only_frame_files_are_listed(tmp_path, caplog):
    create_files(
        tmp_path, "f10.PNG", "F2.Jpg", "sub/一.tif", "._f2.jpg", ".cache/a.png", "__MACOSX/a.png"
    )
    create_files(tmp_path, "f10.txt", "f10.xml", "f10.json", "Thumbs.db", "night.xyz", "out/a.png")
    save_file(tmp_path / "labels.csv", "Survey\nfile;x;y\nf10.PNG;1,5;2\n")
    save_file(tmp_path / "times.csv", "".join(f"{n},{n / 25}\n" for n in range(50)))
    (tmp_path / "sub" / "loop").symlink_to(tmp_path)
    assert get_names(find_inputs([tmp_path], exclude=[tmp_path / "out"])) == ["F2", "f10", "sub/一"]
    assert "1 .xyz" in caplog.text


def test_run_results_are_excluded_and_adjacent_frames_are_included(tmp_path):
    create_files(tmp_path, "night/a.png", "night/masks/a.png", "night/detections.csv")
    record = {"faintspot": "1", "command": "detect", "outputs": ["masks"]}
    save_file(tmp_path / "night" / "run.json", json.dumps(record))
    assert get_names(find_inputs([tmp_path])) == ["night/a"]


def test_output_names_are_unique(tmp_path):
    create_files(tmp_path, "a/x.png", "a/x.tif", "a/clip.mp4", "a/clip/0.png", "b/X.png", "c/x.png")
    inputs = find_inputs([tmp_path / "a", tmp_path / "b", tmp_path / "c" / "x.png"])
    assert get_names(inputs) == ["clip", "x", "x_tif", "clip~2/0", "X_png", "x~2"]


def test_unreadable_input_fails_when_read(tmp_path):
    (tmp_path / "empty").mkdir()
    inputs = list(find_inputs([tmp_path / "empty", tmp_path / "lost.png"]))
    for item, cause in zip(inputs, ["holds no frames", "No such file"], strict=True):
        with pytest.raises(FileError, match=cause):
            next(read_frames(item.path))


def test_stream_address_is_rejected_without_its_password():
    with pytest.raises(UsageError, match=r"user:\*\*\*@camera/live is a stream"):
        next(find_inputs(["rtsp://user:secret@camera/live"]))


def test_each_video_stack_and_directory_of_stills_is_a_sequence(tmp_path):
    root = tmp_path / "season"
    stills = [save_file(root / name) for name in ("2.tif", "10.tif")]
    save_file(root / "may" / "1.png")
    save_video(root / "may" / "clip.mkv", [make_scene()] * 2)
    tifffile.imwrite(root / "stack.tif", np.stack([make_scene()] * 2))
    assert get_names(find_sequences([root])) == ["season", "stack", "may", "may/clip"]
    assert list_stills(root) == stills
    with pytest.raises(UsageError, match="give their directory"):
        find_sequences(stills)


def test_invalid_stills_are_reported_and_the_others_keep_their_indices(tmp_path):
    for number in range(12):
        save_file(tmp_path / f"f{number}.png", np.full((4, 6 if number else 5), number, np.uint8))
    create_files(tmp_path, "f10.png")
    frames, error = collect_until_error(read_frames(tmp_path))
    expected = [1, 2, 3, 4, 5, 6, 7, 8, 9, 11]
    assert [f.index for f in frames] == [f.pixels[0, 0] for f in frames] == expected
    assert "f0.png: is 5 x 4 pixels, and the other frames are 6 x 4" in str(error)
    assert "f10.png: is not an image" in str(error)

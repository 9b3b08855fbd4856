import numpy as np
import pytest

from faintspot import FileError, open_dataset
from reading.scenes import make_scene, make_square_mask, save_file, save_video


def save_frames(directory):
    for seed, name in enumerate("ab"):
        save_file(directory / f"{name}.png", make_scene(seed))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("data.json", '{"a.png": [[29, 19, 3, 3]]}'),
        ("a.json", '{"u":29,"v":19}'),
        ("export.json", '[{"time": 3, "bbox": [29, 19, 3, 3]}]'),
        ("export.jsonl", '{"file": "a.png", "x": 29, "y": 19}'),
        ("cvat.xml", '<annotations><image name="a.png"><box xtl="29" ytl="19"/></image>'),
        ("spots.csv", "file,east,north\na.png,3,4\n"),
        ("spots.txt", "a.png 29 19\n"),
        ("spots.dat", "0 29 19\n1 30 19\n"),
        ("spots.yaml", "a.png:\n  - [29, 19]\n"),
        ("spots.mat", b"MATLAB 5.0\0"),
        ("spots.xlsx", b"PK\0"),
        ("ground_truth.bin", b"\0"),
        ("classes.txt", "bat"),
        ("answers/a.png", make_square_mask()),
        ("a_seg.png", make_square_mask()),
        ("gt_01.bmp", make_square_mask()),
    ],
)
def test_unrecognised_labels_are_not_target_free(name, content, tmp_path):
    save_frames(tmp_path)
    save_file(tmp_path / name, content)
    with pytest.raises(FileError, match=name.rpartition("/")[2]):
        open_dataset(tmp_path)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("README.txt", "No targets. 640 x 512, 30 fps, 2 nights."),
        ("site.txt", "Recorded at the north barn on 3 June, with 2 cameras."),
        ("camera.json", '{"width": 640, "height": 512, "fps": 30}'),
        ("log.csv", "frame,time,temperature\n0,21:30:00,12.5\n1,21:30:01,12.5\n"),
        ("clock.txt", "0.00\n0.04\n0.08\n"),
        ("files.txt", "a.png\nb.png\n"),
        ("review.csv", "source,frame,x,y,verdict\na.png,0,3,4,wrong\n"),
        ("Thumbs.db", b"\0\1"),
        ("dropped.png", make_square_mask(value=0)),
    ],
)
def test_logs_and_documentation_leave_footage_target_free(name, content, tmp_path):
    save_frames(tmp_path)
    save_file(tmp_path / name, content)
    assert {len(truth.targets) for _, truth in open_dataset(tmp_path)} == {0}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("night.csv", "frame,x,y\n0,3,4"),
        ("night_gt/a.png", make_square_mask()),
        ("list.txt", "night/a.png 29,19,32,22,0"),
        ("labels.csv", "file,x,y\nnight/a.png,3,4"),
    ],
)
def test_labels_beside_the_directory_are_reported(name, content, tmp_path):
    save_frames(tmp_path / "night")
    save_file(tmp_path / name, content)
    with pytest.raises(FileError, match="has its labels in"):
        open_dataset(tmp_path / "night")


def test_clip_finds_shared_labels_and_rejects_unread_ones(tmp_path):
    clip, other = (save_video(tmp_path / f"{name}.mkv", [make_scene()] * 2) for name in "ab")
    save_file(tmp_path / "b_labels.mat", b"\0")
    assert [len(truth.targets) for _, truth in open_dataset(clip)] == [0, 0]
    with pytest.raises(FileError, match=r"b_labels\.mat"):
        open_dataset(other)
    save_file(tmp_path / "labels.csv", "video,frame,x,y\na.mkv,1,3,4\nb.mkv,0,3,4")
    assert [len(truth.targets) for _, truth in open_dataset(clip)] == [0, 1]


def test_frame_without_yolo_file_is_not_empty_if_it_has_other_labels(tmp_path):
    save_frames(tmp_path)
    save_file(tmp_path / "a.txt", "0 .5 .5 .1 .1")
    save_file(tmp_path / "b.json", '{"box": [29, 19, 3, 3]}')
    with pytest.raises(FileError, match=r"b\.json: may hold labels"):
        list(open_dataset(tmp_path))


@pytest.mark.parametrize(("frame", "mask"), [("1", "2"), ("ir", "bw"), ("img", "seg")])
def test_masks_are_paired_by_name_ending(frame, mask, tmp_path):
    for number in range(3):
        save_file(tmp_path / f"{number:04}_{frame}.png", make_scene(number))
        save_file(tmp_path / f"{number:04}_{mask}.png", make_square_mask())
    masks = [truth.targets.mask() for _, truth in open_dataset(tmp_path)]
    np.testing.assert_array_equal(masks, [make_square_mask() > 0] * 3)

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from faintspot import FileError, read_frames
from faintspot.io.continuity import check_related_frames
from faintspot.io.directories import sort_names
from faintspot.io.inputs import find_inputs, find_sequences
from faintspot.io.name_groups import split_series
from faintspot.io.sequences import list_stills
from reading.scenes import make_scene, make_square_mask, save_file


def list_sequences(directory):
    return {
        item.name: [file.name for file in list_stills(item.path)]
        for item in find_sequences([directory])
    }


@given(st.lists(st.integers(0, 3000), unique=True), st.sampled_from(["", "ir_"]))
def test_decimal_times_sort_by_value(hundredths, prefix):
    names = [f"{prefix}{1700000000 + n / 100}.png" for n in sorted(hundredths)]
    assert sort_names(set(names)) == names
    assert len(split_series(names)) <= 1


@pytest.mark.parametrize(
    "names",
    [
        ["0.png", "0.04.png", "0.2.png", "1.png", "10.5.png"],
        ["cam1.8.png", "cam1.9.png", "cam1.10.png", "cam1.11.png"],
        ["2026.6.9.png", "2026.6.10.png", "2026.6.11.png"],
        ["2026-06-01_23-59-59.5.png", "2026-06-02_00-00-00.04.png", "2026-06-02_00-00-00.5.png"],
        [f"IR_{second}_{ms:03}.png" for second in (213005, 213006) for ms in (0, 40, 80)],
        [f"1700000000{second}_{n}.png" for second in (1, 2) for n in range(3)],
        ["21h59m59s.png", "22h00m00s.png", "22h00m59s.png"],
        ["f1_day.png", "f2_day.png", "f3_night.png", "f4_night.png"],
        ["1.jpg", "2.png", "3.JPEG"],
        ["a.png", "b.png", "c.png"],
    ],
)
def test_one_series_is_one_sequence_in_order(names, tmp_path):
    for name in names:
        save_file(tmp_path / "night" / name, b"x")
    assert list_sequences(tmp_path / "night") == {"night": names}


@pytest.mark.parametrize(
    ("template", "variants"),
    [
        ("{index:03}_{variant}", ["left", "right"]),
        ("{variant}_{index:03}", ["clipA", "clipB"]),
        ("{variant}_{index}", ["clip1", "clip2", "clip10"]),
        ("{variant}_{index:04}", ["DJI_0007", "DJI_0008"]),
        ("{variant}_{index:04}", ["20260601_213000", "20260601_220000"]),
        ("frame{index:03}_{variant}", ["cam0", "cam1"]),
    ],
)
def test_each_series_is_its_own_sequence(template, variants, tmp_path):
    for number, variant in enumerate(variants):
        for index in range(4):
            name = template.format(index=index, variant=variant)
            save_file(tmp_path / f"{name}.png", np.full((4, 4), 10 * number + index, np.uint8))
    inputs = list(find_sequences([tmp_path]))
    values = [[frame.pixels[0, 0] for frame in read_frames(item.path)] for item in inputs]
    assert values == [list(range(10 * n, 10 * n + 4)) for n in range(len(variants))]
    assert all(variant in item.name for item, variant in zip(inputs, variants, strict=True))
    with pytest.raises(FileError, match=f"holds {len(variants)} sequences"):
        next(read_frames(tmp_path))


def test_second_export_is_skipped_and_second_camera_is_kept(tmp_path):
    for index in range(3):
        for directory, seed in (("exports", 0), ("cameras", 5)):
            save_file(tmp_path / directory / f"{index}.tif", make_scene().astype(np.uint16) * 50)
            save_file(tmp_path / directory / f"{index}.jpg", make_scene(seed))
    assert list_sequences(tmp_path / "exports") == {"exports": ["0.tif", "1.tif", "2.tif"]}
    assert list_sequences(tmp_path / "cameras") == {
        "cameras": ["0.jpg", "1.jpg", "2.jpg"],
        "cameras_tif": ["0.tif", "1.tif", "2.tif"],
    }
    assert len(list(read_frames(tmp_path / "exports" / "*.jpg"))) == 3


@pytest.mark.parametrize(
    "template", ["{}_mask", "{}_pixels0", "gt_{}", "masks/{}", "../masks/{}", "../Labels/val/{}"]
)
def test_masks_are_not_footage(template, tmp_path, caplog):
    frames = [save_file(tmp_path / "images" / f"{index}.png") for index in range(3)]
    for index in range(3):
        save_file(tmp_path / "images" / f"{template.format(index)}.png", make_square_mask())
    assert [item.path for item in find_inputs([tmp_path])] == frames
    assert list_sequences(tmp_path) == {"images": ["0.png", "1.png", "2.png"]}
    assert "mask" in caplog.text


def test_footage_with_a_label_name_and_masks_given_directly_are_inputs(tmp_path):
    footage = save_file(tmp_path / "gt" / "no_mask.png")
    mask = save_file(tmp_path / "masks" / "0.png", make_square_mask())
    assert [item.path for item in find_inputs([tmp_path, mask.parent])] == [footage, mask]


def test_stray_still_is_not_a_frame(tmp_path, caplog):
    for name in ("background", "f0", "f1", "f2"):
        save_file(tmp_path / "night" / f"{name}.png")
    assert list_sequences(tmp_path / "night") == {"night": ["f0.png", "f1.png", "f2.png"]}
    assert "background.png" in caplog.text


def test_unrelated_images_are_rejected_but_noise_and_pans_are_not(tmp_path):
    rng = np.random.default_rng(0)
    panorama = cv2.resize(rng.uniform(0, 255, (12, 80)), (800, 120)).astype(np.uint8)
    for index in range(6):
        save_file(tmp_path / "unrelated" / f"{index}.png", make_scene(index))
        save_file(tmp_path / "noise" / f"{index}.png", rng.integers(0, 255, (48, 64), np.uint8))
        save_file(tmp_path / "pan" / f"{index}.png", panorama[:, 25 * index :][:, :160])
    check_related_frames(tmp_path / "noise")
    check_related_frames(tmp_path / "pan")
    with pytest.raises(FileError, match="unrelated images"):
        check_related_frames(tmp_path / "unrelated")


@pytest.mark.parametrize("name", ["NUDT-SIRST", "NUAA-SIRST", "IRSTD-1K"])
def test_public_single_frame_datasets_are_not_sequences(name, data):
    with pytest.raises(FileError, match="unrelated images"):
        check_related_frames(data / name / "images")
    assert {item.path.parent.name for item in find_inputs([data / name])} == {"images"}

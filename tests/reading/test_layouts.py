import pickle

import numpy as np
import pytest
import tifffile
from PIL import Image

from faintspot import FileError, UsageError, open_dataset
from reading.scenes import collect_until_error, make_scene, make_square_mask, save_file, save_video

POSITIONS = {"a": (10, 10), "b": (30, 50), "c": (40, 20)}


def save_stills(root, images="images/{}.png", masks="masks/{}.png", names="abc", value=255):
    for seed, name in enumerate(names):
        save_file(root / images.format(name), make_scene(seed, position=POSITIONS[name]))
        save_file(root / masks.format(name), make_square_mask(POSITIONS[name], value))


def read_positions(dataset):
    """Each sample's name, with the row and column of its targets."""
    samples = pickle.loads(pickle.dumps(dataset)).samples
    return {
        sample.name: [
            position
            for _, truth in sample.frames()
            for position in zip(truth.targets.y, truth.targets.x, strict=True)
        ]
        for sample in samples
    }


def get_expected_positions(names):
    return {name: [POSITIONS[name]] for name in names}


@pytest.mark.parametrize(
    ("images", "masks", "train", "test"),
    [
        ("images/{}.png", "masks/{}.png", "img_idx/train_X.txt", "img_idx/test_X.txt"),
        ("images/{}.png", "masks/{}_pixels0.png", "idx_427/trainval.txt", "idx_427/test.txt"),
        ("images/{}.png", "masks/{}.png", "50_50/train.txt", "50_50/test.txt"),
        ("IRSTD1k_Img/{}.png", "IRSTD1k_Label/{}.png", "trainval.txt", "test.txt"),
        ("images/images/{}.bmp", "masks/masks/{}_pixels0.png", "train.txt", "test.txt"),
        ("Images/{}.TIF", "GT/{}.PNG", "Splits/train.txt", "Splits/val.txt"),
        ("{}.png", "{}_mask.png", "train.txt", "test.txt"),
    ],
)
def test_list_files_define_splits(images, masks, train, test, tmp_path):
    save_stills(tmp_path, images, masks)
    save_file(tmp_path / train, "\ufeffa\r\nb.png \r\n\r\n")
    save_file(tmp_path / test, "c")
    save_file(tmp_path / "masks" / "c.xml", "<annotation/>")
    save_file(tmp_path / "idx_320" / "other" / "test.txt", "a")
    assert read_positions(open_dataset(tmp_path, "train")) == get_expected_positions("ab")
    assert read_positions(open_dataset(tmp_path)) == get_expected_positions("c")
    assert read_positions(open_dataset(tmp_path, "all")) == get_expected_positions("abc")


def test_sirst_uses_the_lists_of_all_its_frames(tmp_path):
    save_stills(tmp_path, masks="masks/{}_pixels0.png")
    lists = {"idx_320/test": "a", "idx_427/test": "c", "idx_427/train": "a", "idx_427/val": "b"}
    for name, listed in (lists | {"idx_427/trainval": "a\nb", "idx_427/trainvaltest": "a"}).items():
        save_file(tmp_path / f"{name}.txt", listed)
    assert list(read_positions(open_dataset(tmp_path, "train"))) == ["a", "b"]
    assert list(read_positions(open_dataset(tmp_path, "test"))) == ["c"]


@pytest.mark.parametrize("layout", ["{split}/{role}", "{role}/{split}", "{split}_{role}"])
def test_directories_define_splits(layout, tmp_path):
    for split, names in [("train", "ab"), ("test", "c")]:
        patterns = (
            layout.format(split=split, role=role) + "/{}.png" for role in ("images", "masks")
        )
        save_stills(tmp_path, *patterns, names)
    assert read_positions(open_dataset(tmp_path, "train")) == get_expected_positions("ab")
    assert read_positions(open_dataset(tmp_path, "test")) == get_expected_positions("c")


@pytest.mark.parametrize("split", ["train", "test"])
def test_dataset_without_splits_is_used_whole_with_a_warning(split, tmp_path, caplog):
    save_stills(tmp_path)
    assert read_positions(open_dataset(tmp_path, split)) == get_expected_positions("abc")
    assert "all of it is used" in caplog.text


def test_missing_test_split_does_not_fall_back_to_train(tmp_path):
    save_stills(tmp_path / "train")
    with pytest.raises(FileError, match="has no test split"):
        open_dataset(tmp_path)
    with pytest.raises(UsageError, match="unknown split"):
        open_dataset(tmp_path, "holdout")


def test_missing_mask_or_image_fails_one_sample_only(tmp_path):
    save_stills(tmp_path)
    (tmp_path / "masks" / "b.png").unlink()
    save_file(tmp_path / "test.txt", "a\nb\nlost")
    valid, unmasked, lost = open_dataset(tmp_path).samples
    assert len(list(valid.frames())) == 1
    with pytest.raises(FileError, match=r"b\.png: has no mask"):
        list(unmasked.frames())
    with pytest.raises(FileError, match=r"test\.txt: names lost"):
        list(lost.frames())


def test_directory_without_labels_is_target_free(tmp_path, caplog):
    for number in range(10):
        save_file(tmp_path / f"{number}.png")
    dataset = open_dataset(tmp_path, "train")
    assert [len(truth.targets) for _, truth in dataset] == [0] * 10
    assert not dataset.sequential
    assert "free of targets" in caplog.text


def test_misplaced_masks_are_rejected(tmp_path):
    save_stills(tmp_path / "whole")
    with pytest.raises(FileError, match="has its labels in"):
        open_dataset(tmp_path / "whole" / "images")
    save_stills(tmp_path / "odd", masks="answers/{}.png")
    with pytest.raises(FileError, match="no masks or labels"):
        open_dataset(tmp_path / "odd")
    save_stills(tmp_path / "odder", "pics/{}.png", "answers/{}.png")
    with pytest.raises(FileError, match="looks like a mask"):
        list(open_dataset(tmp_path / "odder"))


def read_mask_targets(root, mask, name="a.png", **options):
    save_file(root / "images" / "a.png")
    if isinstance(mask, Image.Image):
        (root / "masks").mkdir()
        mask.save(root / "masks" / name)
    else:
        save_file(root / "masks" / name, mask)
    ((_, truth),) = open_dataset(root, **options)
    return truth.targets


def create_palette_image(indices, colours):
    image = Image.fromarray(indices)
    image.putpalette(colours)
    return image


BLACK = make_square_mask(value=0)


@pytest.mark.parametrize(
    "mask",
    [
        make_square_mask(),
        make_square_mask(value=1),
        make_square_mask(value=100),
        make_square_mask() > 0,
        make_square_mask().astype(np.uint16) * 257,
        np.maximum(make_square_mask(), make_square_mask((21, 31), 127)),
        np.dstack([make_square_mask(value=128), BLACK, BLACK]),
        np.dstack([make_square_mask()] * 3 + [~BLACK]),
        np.dstack([BLACK] * 3 + [make_square_mask()]),
        create_palette_image(make_square_mask(value=1), [0, 0, 0, 128, 0, 0]),
        create_palette_image(1 - make_square_mask(value=1), [255, 255, 255, 0, 0, 0]),
    ],
)
def test_binary_mask_encodings_are_equivalent(mask, tmp_path):
    np.testing.assert_array_equal(read_mask_targets(tmp_path, mask).mask(), make_square_mask() > 0)


def test_isolated_grey_component_is_rejected(tmp_path):
    with pytest.raises(FileError, match="value 85"):
        read_mask_targets(tmp_path, make_square_mask() + make_square_mask((5, 5), 85))


def test_class_values_are_named_and_adjacent_classes_are_not_merged(tmp_path):
    mask = make_square_mask(value=1) + make_square_mask((20, 33), 2) + make_square_mask((5, 5), 3)
    assert list(read_mask_targets(tmp_path, mask).label) == ["other", "rocket", "debris"]
    assert list(read_mask_targets(tmp_path, mask, classes=["x", "y", "z"]).label) == ["z", "x", "y"]
    save_file(tmp_path / "classes.txt", "bat\nbird\n")
    with pytest.raises(FileError, match=r"a\.png: holds the value 3, which has no class"):
        read_mask_targets(tmp_path, mask)


@pytest.mark.parametrize("unknown_value", [7, 255])
def test_unknown_class_value_fails_one_sample_only(unknown_value, tmp_path):
    save_stills(tmp_path, value=2)
    save_file(tmp_path / "masks" / "c.png", make_square_mask(value=unknown_value))
    pairs, error = collect_until_error(iter(open_dataset(tmp_path)))
    assert len(pairs) == 2
    assert f"c.png: holds the value {unknown_value}," in str(error)


def test_mask_is_resized_only_at_the_same_aspect_ratio(tmp_path, caplog):
    doubled = make_square_mask().repeat(2, 0).repeat(2, 1)
    np.testing.assert_array_equal(
        read_mask_targets(tmp_path, doubled).mask(), make_square_mask() > 0
    )
    assert "a.png: is 128 x 96 pixels and its image is 64 x 48" in caplog.text
    with pytest.raises(FileError, match="is for 48 x 64 pixels"):
        read_mask_targets(tmp_path, make_square_mask().T)


def save_sequences(root, pattern, sequences, value=2, start=1):
    """Sequences of 12 frames in which one target crosses a scene of its own."""
    for sequence in sequences:
        for n in range(12):
            name = pattern.format(seq=sequence, n=n + start, count=12 * sequence + n)
            position = 10 + 5 * sequence, 10 + 2 * n
            save_file(
                root / "images" / f"{name}.jpg", make_scene(sequence, position=position), quality=95
            )
            save_file(root / "masks" / f"{name}.png", make_square_mask(position, value))


def get_trajectories(*sequences):
    return [[(10 + 5 * sequence, 10 + 2 * n) for n in range(12)] for sequence in sequences]


@pytest.mark.parametrize(
    "pattern", ["seq{seq}/{n}", "s{seq}/frame_{n:03}", "{seq}-{n}", "Seq{seq}_{n}", "{count}"]
)
@pytest.mark.parametrize("value", [2, 255])
def test_sequences_are_recovered_in_both_mwirstd_layouts(pattern, value, tmp_path):
    save_sequences(tmp_path, pattern, [1, 2, 3, 4], value)
    (tmp_path / "images").rename(tmp_path / "imgs")
    save_sequences(tmp_path / "Sequences" / "test", pattern, [3, 4], value)
    train, test = (open_dataset(tmp_path, split) for split in ("train", "test"))
    assert train.sequential
    assert train.classes == (("rocket", "debris", "other") if value == 2 else ())
    assert list(read_positions(train).values()) == get_trajectories(1, 2)
    assert list(read_positions(test).values()) == get_trajectories(3, 4)
    assert [frame.index for frame, _ in test] == [*range(12)] * 2


@pytest.mark.parametrize("listed", ["seq2", "\n".join(f"images/seq2/{n}.jpg" for n in range(12))])
def test_lists_name_sequences_or_their_frames(listed, tmp_path):
    save_sequences(tmp_path, "seq{seq}/{n}", [1, 2], start=0)
    save_file(tmp_path / "test_MWIRSTD.txt", listed)
    assert read_positions(open_dataset(tmp_path)) == {"seq2": get_trajectories(2)[0]}
    assert read_positions(open_dataset(tmp_path, "train")) == {"seq1": get_trajectories(1)[0]}


def test_missing_listed_frame_does_not_match_another_sequence(tmp_path):
    save_sequences(tmp_path, "seq{seq}/{n}", [1])
    save_file(tmp_path / "test.txt", "/data/images/seq2/5.jpg")
    with pytest.raises(FileError, match="no such image"):
        list(open_dataset(tmp_path))


@pytest.mark.parametrize("pattern", ["{}", "site/{}", "site/frame_{}"])
@pytest.mark.parametrize(("scene_count", "position_range"), [(30, 42), (1, 42), (30, 3)])
def test_unrelated_numbered_stills_are_not_a_sequence(
    pattern, scene_count, position_range, tmp_path
):
    for n, position in enumerate(np.random.default_rng(0).integers(3, 3 + position_range, (30, 2))):
        save_file(
            tmp_path / "images" / f"{pattern.format(n)}.png",
            make_scene(n % scene_count, position=position),
        )
        save_file(tmp_path / "masks" / f"{pattern.format(n)}.png", make_square_mask(position))
    dataset = open_dataset(tmp_path)
    assert (len(dataset), dataset.sequential) == (30, False)


def test_a_few_consecutive_png_frames_in_a_flat_directory_are_a_sequence(tmp_path):
    for n in range(5):
        save_file(tmp_path / "images" / f"{n}.png", make_scene(position=(20, 10 + 2 * n)))
        save_file(tmp_path / "masks" / f"{n}.png", make_square_mask((20, 10 + 2 * n)))
    assert [len(sample.stills) for sample in open_dataset(tmp_path).samples] == [5]


def test_each_directory_is_tested_separately(tmp_path):
    save_sequences(tmp_path, "seq{seq}/{n}", [1], 255)
    for n in range(5):
        save_file(tmp_path / "images" / "fast" / f"{n}.png", make_scene(position=(20, 5 + 12 * n)))
        save_file(tmp_path / "masks" / "fast" / f"{n}.png", make_square_mask((20, 5 + 12 * n)))
        save_file(tmp_path / "images" / "misc" / f"{n}.png", make_scene(n))
        save_file(tmp_path / "masks" / "misc" / f"{n}.png", make_square_mask())
    samples = open_dataset(tmp_path).samples
    assert [sample.name for sample in samples if not sample.is_still] == ["fast", "seq1"]
    assert len(samples) == 7


def test_frame_column_does_not_make_unrelated_stills_a_sequence(tmp_path):
    for n in range(6):
        save_file(tmp_path / "frames" / f"{n}.png", make_scene(n))
    save_file(tmp_path / "labels.csv", "frame,x,y\n" + "".join(f"{n},30,20\n" for n in range(6)))
    dataset = open_dataset(tmp_path)
    assert (dataset.sequential, [len(t.targets) for _, t in dataset]) == (False, [1] * 6)


def test_error_lists_every_invalid_frame_of_a_sequence(tmp_path):
    save_sequences(tmp_path, "seq{seq}/{n}", [1])
    (tmp_path / "masks" / "seq1" / "4.png").unlink()
    save_file(tmp_path / "masks" / "seq1" / "9.png", make_square_mask(value=9))
    pairs, error = collect_until_error(iter(open_dataset(tmp_path)))
    assert len(pairs) == 10
    assert "4.jpg: has no mask" in str(error)
    assert "9.png: holds the value 9" in str(error)


def test_clip_accepts_a_directory_or_a_stack_of_masks(tmp_path):
    masks = [make_square_mask((10, 10 + n)) for n in range(5)]
    for name in "ab":
        save_video(tmp_path / "videos" / f"{name}.mkv", [make_scene()] * 5)
    for n, mask in enumerate(masks, 1):
        save_file(tmp_path / "masks" / "a" / f"{n:04}.png", mask)
    tifffile.imwrite(tmp_path / "masks" / "b.tif", np.stack(masks))
    path = [(10, 10 + n) for n in range(5)]
    assert read_positions(open_dataset(tmp_path)) == {"a": path, "b": path}
    (tmp_path / "masks" / "a" / "0005.png").unlink()
    with pytest.raises(FileError, match="no mask for frame 4"):
        list(open_dataset(tmp_path))


@pytest.mark.parametrize(
    ("name", "sizes", "targets"),
    [
        ("NUAA-SIRST", (213, 214), 263),
        ("NUDT-SIRST", (663, 664), 945),
        ("IRSTD-1K", (800, 201), 297),
        ("empty-scenes", (143, 39), 0),
        ("halmstad", (131, 42), 13978),
    ],
)
def test_public_dataset_sizes(name, sizes, targets, data):
    train, test = (open_dataset(data / name, split) for split in ("train", "test"))
    assert (len(train), len(test)) == sizes
    assert train.sequential == test.sequential == (name == "halmstad")
    assert sum(len(truth.targets) for _, truth in test) == targets


def test_resized_mask_of_misc_111_covers_its_target(data):
    samples = {sample.name: sample for sample in open_dataset(data / "NUAA-SIRST").samples}
    ((frame, truth),) = samples["Misc_111"].frames()
    near = frame.pixels[105:128, 135:158]
    assert truth.targets.mask()[105:128, 135:158].flat[near.argmax()]

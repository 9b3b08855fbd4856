import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

import faintspot as fs
from faintspot.core.errors import FileError
from faintspot.io.csv_text import format_row, unescape_cell
from faintspot.io.writers import write_mask
from faintspot.ops.overlay import Overlay

from .scenes import (
    TOP_HAT,
    decode_video,
    make_flight,
    make_scene,
    parse_rows,
    read_table,
    save_image,
    save_video,
    select_columns,
    start_command,
)

HEADER = "source,frame,x,y,left,top,width,height,area,score"


def read_image(path):
    return cv2.imread(str(path), cv2.IMREAD_UNCHANGED)


def find_coloured_pixels(image):
    return np.ptp(image, axis=2) > 60


def test_csv_on_stdout_matches_the_library(cli):
    for name, targets in (("f10", [(30, 60)]), ("f2", [(90, 20)]), ("f3", [])):
        save_image(Path(f"in/{name}.png"), make_scene(targets))
    status, out, err = cli("detect", "in", *TOP_HAT)
    assert (status, out.splitlines()[0], err) == (0, f"{HEADER},time,clock", "")
    first, second = parse_rows(out)
    assert (first["source"], second["source"], second["frame"]) == ("in/f2.png", "in/f10.png", "0")
    detections = fs.detect("in/f10.png", "top-hat", threshold=12)
    for column in HEADER.split(",")[2:]:
        assert float(second[column]) == pytest.approx(getattr(detections, column)[0], abs=1e-3)


def test_sample_needs_no_file_and_report_needs_no_output_directory(cli):
    status, out, _ = cli("detect", "--sample", "--report", "page.html")
    assert status == 0
    assert len(parse_rows(out)) == len(fs.detect(fs.sample_frame())) > 0
    assert [path.name for path in Path().iterdir()] == ["page.html"]
    assert cli("detect", "--sample", "--report", "page.html").status == 2


def test_explain_adds_columns_that_sum_to_the_score(cli):
    rows = parse_rows(cli("detect", "--sample", "--method", "lci", "--explain").out)
    assert rows
    for row in rows:
        contributions = [
            float(value) for name, value in row.items() if name.endswith("_contribution")
        ]
        assert sum(contributions) == pytest.approx(float(row["score"]), abs=1e-3)


def test_output_names_mirror_directories_and_are_unique(cli):
    positions = {"in/a.png": (20, 20), "in/a.tif": (40, 40), "in/b/a.png": (60, 60)}
    for name, target in positions.items():
        save_image(Path(name), make_scene([target]))
    save_video(Path("in/clip.mkv"), make_flight(3))
    for extra_arguments in ([], ["--overwrite"]):
        arguments = (
            "detect",
            "in",
            *TOP_HAT,
            "--out",
            "in/run",
            "--masks",
            "--overlay",
            *extra_arguments,
        )
        assert cli(*arguments)[:2] == (0, "")
    inputs = {row["source"]: row["name"] for row in read_table(Path("in/run/inputs.csv"))}
    assert inputs.keys() == {*positions, "in/clip.mkv"}
    assert (inputs["in/a.png"], inputs["in/b/a.png"]) == ("a", "b/a")
    for name, (x, y) in positions.items():
        mask = read_image(f"in/run/masks/{inputs[name]}.png")
        assert (mask.shape, mask[y, x]) == ((96, 128), 255)
        assert np.array_equal(mask > 0, fs.detect(name, "top-hat", threshold=12).mask())
        assert find_coloured_pixels(read_image(f"in/run/overlays/{inputs[name]}.jpg")).any()
    assert read_image("in/run/masks/clip/2.png")[40, 12]
    assert len(decode_video("in/run/overlays/clip.mp4")) == 3


def test_overlay_draws_a_ring_and_an_enlarged_crop():
    pixels = make_scene([(64, 30)], peak=60)
    pixels[70:] += 5000
    detections = fs.detect(pixels[:60], "top-hat", threshold=8).translate(0, 0, pixels.shape)
    image = Overlay().draw(pixels, detections)
    assert not find_coloured_pixels(image)[27:34, 61:68].any()
    for window in (np.s_[30, 45:61], np.s_[30, 68:84], np.s_[11:27, 64], np.s_[34:50, 64]):
        assert find_coloured_pixels(image)[window].any()
    crop = image[98:158, 2:62, 0]
    assert crop[26:34, 26:34].mean() > 180 > 80 > np.median(crop)


def test_bad_inputs_are_named_and_the_others_are_processed(cli):
    good = save_image(Path("good.png"), make_scene([(30, 60)]))
    Path("cut.png").write_bytes(good.read_bytes()[:3000])
    Path("empty.png").touch()
    Path("words.png").write_text("not an image")
    bad = ["cut.png", "empty.png", "missing.png", "words.png"]
    status, out, err = cli("detect", *bad, good, *TOP_HAT)
    assert (status, [row["source"] for row in parse_rows(out)]) == (1, ["good.png"])
    assert [message.split(": ")[1] for message in err.splitlines()] == bad


@pytest.mark.parametrize(("command", "threads"), [("detect", 1), ("detect", 2), ("track", 2)])
def test_a_truncated_video_keeps_the_frames_before_the_damage(cli, command, threads):
    clip = save_video(Path("clip.mkv"), make_flight(40))
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size // 2])
    good = []
    with pytest.raises(FileError):
        good.extend(frame.index for frame in fs.read_frames(clip))
    arguments = *TOP_HAT, "--out", "run", "--overlay", "--threads", threads
    status, _, err = cli(command, clip, *arguments)
    assert status == 1
    assert f"frame {len(good)}" in err
    assert [int(row["frame"]) for row in read_table(Path("run/detections.csv"))] == good
    assert len(decode_video("run/overlays/clip.mp4")) == len(good) > 10


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "--sample"),
        (["a.png", "--masks"], 2, "--masks needs --out"),
        (["a.png", "--method", "lci", "--model", "m"], 2, "not both"),
        (["a.png", "--method", "best"], 2, "top-hat"),
        (["a.png", "--set", "size"], 2, "KEY=VALUE"),
        (["a.png", *TOP_HAT, "--set", "method=1"], 2, "method"),
        (["a.png", "--raw-size", "640"], 2, "640x512"),
        (["a.png", "--report", "a.png"], 2, ".html"),
        (["a.png", "--model", "a.png"], 1, "a.png: is damaged"),
        (["a.png", "--model", "gone"], 1, "gone: No such file"),
        (["a.png", *TOP_HAT, "--ignore", "gone.png"], 1, "gone.png"),
        (["a.png", *TOP_HAT, "--out", "a.png/run"], 1, "a.png/run: cannot be written"),
    ],
)
def test_startup_error_is_one_line(cli, arguments, status, message):
    save_image(Path("a.png"), make_scene([]))
    result = cli("detect", *arguments)
    assert (result.status, result.out, result.err.count("\n")) == (status, "", 1)
    assert message in result.err


def test_raw_frames_polarity_and_ignore_together(cli):
    frames = [~make_scene([(20 + index, 30), (100, 70)], seed=index) for index in range(3)]
    np.stack(frames).astype(">u2").tofile("dump.raw")
    save_image(Path("hide.png"), (np.indices((96, 128))[1] > 80).astype(np.uint8))
    arguments = "--raw-size", "128x96", "--raw-dtype", ">u2", "--polarity", "dark"
    rows = parse_rows(cli("detect", "dump.raw", *TOP_HAT, *arguments, "--ignore", "hide.png").out)
    assert [(int(row["frame"]), round(float(row["x"]))) for row in rows] == [
        (index, 20 + index) for index in range(3)
    ]


@pytest.mark.parametrize(
    "name", ["=1+1.png", "@a.png", 'a,"b";\nc.png', "夜 空.PNG", "'24 night.png", "'=a.png"]
)
def test_source_cell_is_not_a_formula_and_opens_the_file(cli, name):
    save_image(Path("a.png"), make_scene([(30, 60)])).rename(name)
    for extra_arguments in ([], ["--resume"]):
        assert (
            cli("detect", name, *TOP_HAT, "--out", "run", "--masks", *extra_arguments).status == 0
        )
    (row,), (input_row,) = (
        read_table(Path("run/detections.csv")),
        read_table(Path("run/inputs.csv")),
    )
    assert Path(row["source"]) == Path(name)
    assert not any(cell.startswith(("=", "@")) for cell in [*row.values(), *input_row.values()])
    assert Path("run/masks", f"{unescape_cell(input_row['name'])}.png").exists()


def test_formula_text_is_escaped_but_negative_number_is_not():
    assert format_row("=cmd()", -1.5, "bird") == "'=cmd(),-1.5,bird\n"


def test_coco_lists_every_frame_and_assigns_each_box_to_its_image(cli):
    save_image(Path("a.png"), make_scene([], (50, 60)))
    save_video(Path("b.mkv"), make_flight(3))
    cli("detect", "a.png", "b.mkv", *TOP_HAT, "--out", "run", "--coco")
    coco = json.loads(Path("run/coco.json").read_text())
    images = {image["id"]: image for image in coco["images"]}
    assert [(image["file_name"], image["width"]) for image in images.values()] == [
        ("a.png", 60),
        *[("b.mkv", 128)] * 3,
    ]
    for index, annotation in enumerate(coco["annotations"]):
        left, top, width, height = annotation["bbox"]
        assert images[annotation["image_id"]]["frame_id"] == index
        assert (left + width / 2, top + height / 2) == pytest.approx((10.5 + index, 40.5), abs=0.6)
    assert index == 2


@pytest.mark.parametrize("command", ["detect", "track"])
def test_coco_results_use_the_ids_of_the_nearby_annotations(cli, command):
    image_ids = {"0.png": 7, "1.png": 0, "2.png": 3}
    for name, pixels in zip(image_ids, make_flight(3), strict=True):
        save_image(f"set/images/{name}", pixels)
    images = [{"id": number, "file_name": name} for name, number in image_ids.items()]
    document = {"images": images, "categories": [{"id": 0, "name": "bat"}], "annotations": []}
    Path("set/annotations.json").write_text(json.dumps(document))
    cli(command, "set/images", *TOP_HAT, "--out", "set/run", "--coco")
    annotations = json.loads(Path("set/run/coco.json").read_text())["annotations"]
    assert json.loads(Path("set/run/coco_results.json").read_text()) == annotations
    assert select_columns(annotations, "image_id", "category_id") == [(7, 0), (0, 0), (3, 0)]


@pytest.mark.parametrize("command", ["detect", "track"])
def test_frames_without_data_are_named_and_not_counted(cli, command):
    frames = np.float32(make_flight(8))
    frames[3:6] = np.nan
    np.save("a.npy", frames)
    status, _, err = cli(command, "a.npy", *TOP_HAT, "--out", "run")
    assert (status, "3 to 5" in err) == (1, True)
    assert select_columns(read_table("run/inputs.csv"), "analysed_frames", "damaged_frames") == [
        ("5", "3")
    ]
    assert json.loads(Path("run/run.json").read_text())["frames"] == 5


def test_size_change_is_named_and_all_outputs_continue(cli):
    frames = [make_scene([(20 + i, 20)], (48, 64) if i < 5 else (96, 128), i) for i in range(10)]
    images = (cv2.convertScaleAbs(pixels - 6950, alpha=0.8) for pixels in frames)
    Path("a.mjpeg").write_bytes(b"".join(cv2.imencode(".jpg", image)[1] for image in images))
    status, _, err = cli("track", "a.mjpeg", *TOP_HAT, "--out", "run", "--overlay", "--clips")
    assert (status, "64x48 to 128x96 at frame 5" in err) == (0, True)
    assert select_columns(read_table("run/tracks.csv"), "first_frame") == [("0",), ("5",)]
    assert len(decode_video("run/overlays/a.mp4")) == 10


def test_track_writes_all_outputs_for_a_known_path(cli):
    save_video(Path("clip.mkv"), make_flight(40))
    assert cli("track", "clip.mkv", *TOP_HAT, "--out", "run", "--overlay").status == 0
    rows = read_table(Path("run/detections.csv"))
    assert ",".join(rows[0]) == f"{HEADER},track,class,time,clock,seen"
    (track,) = read_table(Path("run/tracks.csv"))
    assert [track[key] for key in ("track", "frames", "class")] == ["1", "40", ""]
    assert float(track["speed"]) == pytest.approx(1, abs=0.1)
    mot = np.loadtxt("run/mot/clip.txt", delimiter=",")
    assert mot[:, :2].tolist() == [[frame, 1] for frame in range(1, 41)]
    assert mot[:, 2].tolist() == [int(row["left"]) + 1 for row in rows]
    assert find_coloured_pixels(read_image("run/paths/clip.png"))[39:42, 12:48].any(axis=0).all()
    last = decode_video("run/overlays/clip.mp4")[39]
    assert find_coloured_pixels(last)[39:42, 15:35].any(axis=0).all()


def test_masks_of_frame_directories_have_label_names_and_can_be_scored(cli):
    for sequence in ("1", "2"):
        for number, pixels in enumerate(make_flight(12), 7):
            truth = fs.detect(pixels, "top-hat", threshold=12).mask().astype(np.uint8)
            save_image(Path(f"data/images/{sequence}/{number}.png"), pixels)
            save_image(Path(f"data/masks/{sequence}/{number}.png"), truth)
    assert cli("track", "data/images", *TOP_HAT, "--out", "run", "--masks").status == 0
    assert read_image("run/masks/2/7.png")[40, 10]
    scored = cli("eval", "data", "--split", "all", "--predictions", "run/masks", "--json")
    assert json.loads(scored.out)["iou"] == 1


def test_semantic_maps_hold_class_numbers(tmp_path):
    detections = fs.detect(make_scene([(90, 20), (30, 60)]), "top-hat", threshold=12)
    write_mask(
        tmp_path / "m.png", replace(detections, label=["debris", "rocket"]), ["rocket", "debris"]
    )
    mask = read_image(tmp_path / "m.png")
    assert (mask[20, 90], mask[60, 30], mask[0, 0]) == (2, 1, 0)


def test_help_imports_no_heavy_library():
    code = "import sys, faintspot.cli.main; print({'numpy', 'cv2', 'tqdm'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_closed_pipe_exits_with_status_0(mixed_inputs):
    process = start_command("detect", mixed_inputs / "night 1", *TOP_HAT)
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 0)


def test_a_terminal_gets_a_progress_bar(mixed_inputs):
    controller, follower = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "80"}
    process = start_command(
        "detect", mixed_inputs / "night 1", *TOP_HAT, stderr=follower, env=environment
    )
    os.close(follower)
    output = b""
    with suppress(OSError), os.fdopen(controller, "rb", 0) as terminal:
        while block := terminal.read(4096):
            output += block
    assert b"75/75" in output
    assert len(parse_rows(process.communicate()[0])) == 75


def test_demo_clip_gives_its_true_counts(cli):
    assert cli("track", "--sample", "--out", "run").status == 0
    (row,) = parse_rows(cli("count", "run", "--line", "160,0,160,256").out)
    assert (row["in"], row["out"]) == ("8", "2")

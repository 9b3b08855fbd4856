"""Parallel, interrupted, resumed and overwritten runs."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

from faintspot.io.atomic import lock_directory, write_atomically
from faintspot.io.run_schema import RUN_MANIFEST

from .scenes import (
    TOP_HAT,
    count_lines,
    decode_video,
    make_flight,
    make_passes,
    make_scene,
    parse_rows,
    read_files,
    read_table,
    save_image,
    save_video,
    start_command,
    wait_until,
)

ALL_OUTPUTS = (*TOP_HAT, "--masks", "--overlay", "--coco")


@pytest.fixture(scope="module")
def uninterrupted_files(mixed_inputs, tmp_path_factory):
    """The files of each command, run on one core without interruption."""
    results = {}
    for command in ("detect", "track"):
        out = tmp_path_factory.mktemp(command)
        process = start_command(
            command, mixed_inputs, *ALL_OUTPUTS, "--threads", 1, "--out", out, cwd=mixed_inputs
        )
        assert "broken.avi" in process.communicate()[1]
        results[command] = read_files(out)
    return results


@pytest.mark.parametrize("command", ["detect", "track"])
def test_resume_after_sigkill_on_two_cores_gives_identical_files(
    mixed_inputs, uninterrupted_files, tmp_path, command
):
    arguments = command, mixed_inputs, *ALL_OUTPUTS, "--threads", 2, "--out", tmp_path, "--resume"
    process = start_command(*arguments, cwd=mixed_inputs)
    wait_until(lambda: count_lines(tmp_path / "inputs.csv") > 1)
    process.kill()
    process.communicate()  # This ends only when the workers have gone too.
    assert not json.loads((tmp_path / "run.json").read_text())["complete"]
    process = start_command(*arguments, cwd=mixed_inputs)
    assert "broken.avi" in process.communicate()[1]
    assert process.returncode == 1
    assert read_files(tmp_path) == uninterrupted_files[command]


def test_resuming_from_any_byte_of_the_tables(cli):
    for index, pixels in enumerate(make_flight(3)):
        save_image(Path(f'in/"{index}\n.png'), pixels)
    arguments = "detect", "in", *TOP_HAT, "--out", "run"
    cli(*arguments)
    expected_files = read_files(Path("run"))
    for length in range(0, len(expected_files["inputs.csv"]), 23):
        Path("run/inputs.csv").write_bytes(expected_files["inputs.csv"][:length])
        Path("run/detections.csv").write_bytes(expected_files["detections.csv"] + b'"half a ro')
        assert cli(*arguments, "--resume").status == 0
        assert read_files(Path("run")) == expected_files
    with write_atomically(Path("run/run.json")) as partial:
        partial.write_bytes(expected_files["run.json"])
    partial.touch()  # as a kill would have left it
    cli(*arguments, "--resume")
    assert read_files(Path("run")) == expected_files
    Path("run/detections.csv").write_bytes(expected_files["detections.csv"][:-5])
    assert "has lost rows" in cli(*arguments, "--resume").err


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (["--threshold", 5], "threshold"),
        (["--method", "cascade"], "method"),
        (["--set", "size=5"], "parameters"),
        (["--polarity", "dark"], "polarity"),
        (["--ignore", "ignore.png"], "ignore"),
        (["--masks"], "outputs"),
        (["--fps", 5], "fps"),
        (["--start", "2026-06-01T21:30"], "start"),
        ([], "inputs"),
    ],
)
def test_resume_refuses_what_changed(cli, change, named):
    save_image(Path("in/b.png"), make_scene([(30, 60)]))
    save_image("ignore.png", np.uint8(255) * np.tri(96, 128, -80, np.uint8))
    arguments = "detect", "in", *TOP_HAT, "--out", "run"
    cli(*arguments)
    before = read_files(Path("run"))
    if not change:
        shutil.move("in/b.png", "in/a.png")
    status, _, err = cli(*arguments, *change, "--resume")
    assert (status, f"its {named} changed" in err) == (2, True)
    assert read_files(Path("run")) == before


def test_only_an_earlier_run_is_replaced_and_only_with_overwrite(cli):
    save_image(Path("a.png"), make_scene([(30, 60)]))
    arguments = "detect", "a.png", *TOP_HAT, "--out", "run"
    cli(*arguments, "--overlay")
    save_image(Path("run/masks/a.png"), make_scene([]))
    before = read_files(Path("run"))
    assert "set --resume or --overwrite, or choose another --out" in cli(*arguments).err
    assert "no part of an earlier run" in cli(*arguments, "--masks", "--overwrite").err
    assert "would replace the input" in cli(*arguments, "run/overlays", "--overwrite").err
    with lock_directory(Path("run")):
        assert "in use by another run" in cli(*arguments, "--overwrite").err
    assert read_files(Path("run")) == before
    assert cli(*arguments, "--overwrite").status == 0
    assert read_files(Path("run")).keys() == before.keys() - {"overlays/a.jpg", RUN_MANIFEST}


@pytest.mark.parametrize(("flags", "full"), [([], "detections.csv"), (["--overlay"], "a.mp4")])
def test_full_disk_marks_tables_partial_and_run_resumes(cli, mixed_inputs, flags, full):
    arguments = (
        "detect",
        mixed_inputs / "a.mkv",
        mixed_inputs / "night 1",
        *TOP_HAT,
        *flags,
        "--out",
    )
    limit_file_size = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))  # noqa: E731
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    process = start_command(
        *arguments, "run", "--threads", 1, preexec_fn=limit_file_size, env=environment
    )
    (message,) = process.communicate()[1].splitlines()
    assert process.returncode == 1
    assert "cannot be written" in message
    assert flags == [] or full in message
    assert not Path("run/detections.csv").exists()
    assert Path("run/detections.csv.partial").exists()
    assert cli(*arguments, "run", "--resume").status == cli(*arguments, "whole").status == 0
    assert read_files(Path("run")) == read_files(Path("whole"))


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_valid_csv_and_playable_video(tmp_path, signal_number):
    clip, out = save_video(tmp_path / "clip.mkv", make_flight(100) * 12), tmp_path / "run"
    other = shutil.copy(clip, tmp_path / "other.mkv")
    arguments = "track", clip, other, *TOP_HAT, "--out", out, "--overlay", "--threads", 2
    restore_sigint = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    process = start_command(*arguments, preexec_fn=restore_sigint)
    wait_until(lambda: count_lines(out / "detections.csv") > 60)
    process.send_signal(signal_number)
    assert process.communicate()[1] == ""
    assert process.returncode == (130 if signal_number == signal.SIGINT else -signal_number)
    rows = read_table(out / "detections.csv")
    if signal_number == signal.SIGINT:
        assert sum(int(row["frames"]) for row in read_table(out / "tracks.csv")) == len(rows) < 1200
    assert len(decode_video(out / "overlays/clip.mp4")) >= len(rows) - 26


def start_dask(*arguments, directory):
    local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    arguments = (
        *arguments,
        *local,
        "--protocol",
        "tcp://",
        "--scheduler-file",
        directory / "dask.json",
    )
    return psutil.Popen(
        [sys.executable, "-m", "dask", *arguments], stderr=subprocess.DEVNULL, cwd=directory
    )


def test_dask_results_are_identical_after_a_worker_is_killed(
    mixed_inputs, uninterrupted_files, tmp_path
):
    cluster = [start_dask("scheduler", "--port", "0", directory=tmp_path)]
    try:
        for _ in range(2):
            cluster.append(
                start_dask("worker", "--nthreads", "1", "--no-nanny", directory=tmp_path)
            )
        for process in cluster:
            wait_until(
                lambda process=process: any(link.raddr for link in process.net_connections())
            )
        address, out = json.loads((tmp_path / "dask.json").read_text())["address"], tmp_path / "run"
        run = start_command(
            "detect",
            mixed_inputs,
            *ALL_OUTPUTS,
            "--out",
            out,
            "--scheduler",
            address,
            cwd=mixed_inputs,
        )
        cluster.append(run)
        wait_until(lambda: len(list(out.glob("overlays/*/*.jpg"))) > 10)
        run.send_signal(signal.SIGSTOP)
        cluster[1].kill()
        assert not json.loads((out / "run.json").read_text())["complete"]
        for process in (cluster[0], cluster[2], psutil.Process(run.pid)):
            assert {link.laddr.ip for link in process.net_connections()} == {"127.0.0.1"}
        run.send_signal(signal.SIGCONT)
        assert "broken.avi" in run.communicate(timeout=120)[1]
        assert read_files(out) == uninterrupted_files["detect"]
        long_run = (
            "track",
            save_video(tmp_path / "long.mkv", make_passes(1000, (490, 20))),
            *TOP_HAT,
        )
        local, remote = (start_command(*long_run, *a) for a in ([], ["--scheduler", address]))
        cluster += [local, remote]
        assert parse_rows(rows := local.communicate()[0]) and remote.communicate()[0] == rows
    finally:
        for process in cluster:
            process.kill()
            process.wait()

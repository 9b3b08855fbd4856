"""`detect` and `track` on stdin and on loopback servers, and runs that are stopped."""

import json
import os
import resource
import signal
import subprocess
import threading
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from reading.servers import HOST, find_free_port, make_responder, serve_tcp

from faintspot.batch.stages import TrackingStage
from faintspot.batch.warm_up import run_warm_up
from faintspot.io.run_columns import read_detection_columns

from .scenes import (
    TOP_HAT,
    count_lines,
    decode_video,
    make_passes,
    parse_rows,
    read_files,
    read_table,
    save_image,
    save_video,
    select_columns,
    start_command,
    wait_until,
)

RAW = "--raw-size", "64x48", "--fps", 25
PASSWORD = "s3cr#et"


def read_record(directory):
    return json.loads(Path(directory, "run.json").read_text())


def send_bytes(frames):
    return lambda connection: connection.sendall(np.stack(frames).tobytes())


def test_stdin_gives_the_rows_of_the_file_and_flushes_events_until_sigterm(cli):
    frames = make_passes(50, (0, 12), (40, 32))
    save_video("a.mkv", frames)
    expected = parse_rows(cli("track", "a.mkv", *TOP_HAT).out)
    arguments = "track", "-", *RAW, *TOP_HAT, "--out", "run", "--events", "--clips"
    with start_command(*arguments, stdin=subprocess.PIPE) as process:
        process.stdin.buffer.write(np.stack(frames).tobytes())
        process.stdin.flush()
        events = [json.loads(process.stdout.readline()) for _ in range(3)]
        assert len(read_table("run/tracks.csv")) == 1
        wait_until(lambda: count_lines(Path("run/detections.csv")) > len(expected))
        process.terminate()
        events += map(json.loads, process.stdout)
        assert process.wait() == 0
    assert [event["event"] for event in events] == ["start", "end"] * 2
    columns = "frame", "x", "y", "track", "time"
    rows = read_table("run/detections.csv")
    assert select_columns(rows, *columns) == select_columns(expected, *columns)
    assert (rows[0]["source"], read_record("run")["complete"]) == ("-", True)
    assert len(decode_video(Path("run", events[3]["clip"]))) == 50


def test_lost_connection_ends_tracks_at_once_and_is_recorded_as_a_gap(cli):
    connection_numbers, release = count(), threading.Event()

    def send_pass(connection):
        number = next(connection_numbers)
        wait_until(lambda: not number or count_lines(Path("run/tracks.csv")) > 1)
        send_bytes(make_passes(10, (0, 20)))(connection)
        if number:
            wait_until(lambda: count_lines(Path("run/detections.csv")) > 20)
            os.kill(os.getpid(), signal.SIGINT)
            release.wait()

    with serve_tcp(send_pass) as port:
        result = cli("track", f"tcp://{HOST}:{port}", *RAW, *TOP_HAT, "--out", "run")
        release.set()
    assert result.status == 0
    assert select_columns(read_table("run/tracks.csv"), "track", "frames") == [
        ("1", "10"),
        ("2", "10"),
    ]
    (gap,) = read_record("run")["gaps"]
    assert (gap["after_frame"], gap["cause"]) == (9, "the stream ended")
    assert all(row["clock"] for row in read_table("run/detections.csv"))


def test_password_is_in_no_file_name_table_page_or_message(cli):
    content = save_video("a.mkv", make_passes(5, (0, 20))).read_bytes()
    Path("a.mkv").unlink()
    responder = make_responder(f"HTTP/1.1 200 OK\r\nContent-Length: {len(content)}", content)
    with serve_tcp(responder) as port:
        address = f"http://me:{PASSWORD}@{HOST}:{port}/a.mkv"
        outputs = "--out", "run", "--clips", "--masks", "--coco", "--events", "--report", "r.html"
        results = [cli("track", address, *TOP_HAT, *outputs)]
    assert (results[0].status, len(read_table("run/detections.csv"))) == (0, 5)
    results += [
        cli("track", address, *TOP_HAT, "--out", "run", "--overwrite"),
        cli("detect", address, address),
        cli("detect", "a.png", "--fps", address),
        cli("detect", "a.png", f"--model={address}"),
        cli(address),
    ]
    assert [result.status for result in results] == [0, 1, 2, 2, 1, 2]
    assert len(read_table("run/detections.csv")) == 5
    assert PASSWORD[:4].encode() not in repr([results, read_files(".")]).encode()


def test_wrong_address_leaves_no_directory(cli):
    result = cli("detect", f"tcp://{HOST}:{find_free_port()}", *TOP_HAT, "--out", "run")
    assert (result.status, result.out, result.err.count("\n")) == (1, "", 1)
    assert not Path("run").exists()


def patch_warm_up(monkeypatch, condition):
    monkeypatch.setattr("faintspot.batch.warm_up.CONNECT_DELAY", 0)

    def warm_up():
        with suppress(KeyboardInterrupt):  # As some libraries do during their import.
            wait_until(condition)
        wait_until(condition)

    monkeypatch.setattr(
        "faintspot.batch.live.run_warm_up", lambda _, stream: run_warm_up(warm_up, stream)
    )


@pytest.mark.parametrize("protocol", ["rtsp", "tcp", "http", "udp"])
def test_connection_error_does_not_wait_for_the_warm_up(cli, monkeypatch, protocol):
    monkeypatch.setattr("faintspot.io.connections.TIMEOUT", 0.2)
    patch_warm_up(monkeypatch, lambda: False)
    result = cli("detect", f"{protocol}://{HOST}:{find_free_port()}", *TOP_HAT)
    assert (result.status, result.err.count("\n")) == (1, 1)
    assert ("timed out" if protocol == "udp" else "refused") in result.err


def test_frames_that_arrive_during_the_warm_up_are_not_dropped(cli, monkeypatch):
    monkeypatch.setattr("faintspot.io.frame_queue.MAX_DELAY", 0.5)
    sent, release = threading.Event(), threading.Event()

    def send_pass(connection):
        send_bytes(make_passes(15, (0, 20)))(connection)
        release.wait(1.2)
        sent.set()
        release.wait()

    patch_warm_up(monkeypatch, sent.is_set)
    with serve_tcp(send_pass) as port:
        result = cli("detect", f"tcp://{HOST}:{port}", *RAW, *TOP_HAT, "--duration", 0.19)
        release.set()
    assert [row["frame"] for row in parse_rows(result.out)] == list("01234")


@pytest.mark.parametrize("media", [[], ["--overlay", "--clips"]])
def test_full_disk_ends_a_live_run_with_consistent_files(tmp_path, media):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))

    np.stack(make_passes(40, (0, 12), (20, 32)) * 25).tofile(tmp_path / "frames.raw")
    run, environment = tmp_path / "run", os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    with (tmp_path / "frames.raw").open("rb") as stdin:
        options = {"stdin": stdin, "preexec_fn": limit_file_size, "env": environment}
        process = start_command("track", "-", *RAW, *TOP_HAT, *media, "--out", run, **options)
        assert "cannot be written" in process.communicate()[1]
    assert process.returncode == 1
    rows, tracks = read_table(run / "detections.csv"), read_table(run / "tracks.csv")
    assert 0 < len(rows) == sum(int(track["frames"]) for track in tracks) < 1000
    assert len(read_detection_columns(run, []).columns["frame"]) == len(rows)
    assert read_table(run / "spans.csv")[0]["last_frame"] == rows[-1]["frame"]
    assert len([decode_video(path) for path in run.rglob("*.mp4")]) == len(media)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_keeps_the_rows_of_every_frame_that_the_tracker_has_read(cli, monkeypatch, number):
    save_video("a.mkv", make_passes(60, (0, 12), (15, 32)))
    expected = parse_rows(cli("track", "a.mkv", "--duration", 30 / 25).out)
    original = TrackingStage.process

    def signal_after_frame_29(frames):
        for frame in frames:
            yield frame
            if frame.index == 29:
                signal.raise_signal(number)

    monkeypatch.setattr(
        TrackingStage,
        "process",
        lambda stage, frames, *rest: original(stage, signal_after_frame_29(frames), *rest),
    )
    assert cli("track", "a.mkv", "--out", "run").status == 128 + number
    assert read_table("run/detections.csv") == expected
    assert (expected[-1]["frame"], len(read_table("run/tracks.csv"))) == ("29", 2)
    assert (read_table("run/inputs.csv"), read_record("run")["complete"]) == ([], False)


def test_sigterm_deletes_the_temporary_files_of_a_report(cli, monkeypatch, tmp_path):
    save_image("a.png", make_passes(1, (0, 20))[0])
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "temporary"))
    monkeypatch.setattr(Path, "replace", lambda *_: signal.raise_signal(signal.SIGTERM))
    assert cli("detect", "a.png", *TOP_HAT, "--report", "r.html").status == 143
    assert read_files(".").keys() == {"a.png"}


def test_report_is_written_after_stdout_closes(mixed_inputs, tmp_path):
    process = start_command(
        "detect", mixed_inputs / "a.mkv", *TOP_HAT, "--report", tmp_path / "r.html"
    )
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 0)
    assert "a.mkv" in (tmp_path / "r.html").read_text()

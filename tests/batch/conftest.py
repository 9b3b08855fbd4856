import logging
import sys
from typing import NamedTuple

import pytest

from faintspot.cli.main import main

from .scenes import make_flight, save_image, save_video


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run the command line in this process, in an empty directory, by default on one core."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.getLogger("faintspot"), "handlers", [])

    def run_command(command, *arguments):
        argv = ["faintspot", command, *["--threads=1"] * (command != "count"), *map(str, arguments)]
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as exit_info:
            patch.setattr(sys, "argv", argv)
            patch.setattr(sys, "stderr", sys.stderr)
            main()
        return CommandResult(exit_info.value.code, *capsys.readouterr())

    return run_command


@pytest.fixture(scope="session")
def mixed_inputs(tmp_path_factory):
    """Two directories of stills, two videos and a broken file."""
    directory = tmp_path_factory.mktemp("mixed")
    frames = make_flight(150)
    for index, pixels in enumerate(frames):
        save_image(directory / f"night {index // 75}" / f"{index}.png", pixels)
    save_video(directory / "a.mkv", frames[:30])
    save_video(directory / "night 0" / "b.mkv", frames[30:60])
    (directory / "night 0" / "broken.avi").write_bytes(b"no video")
    return directory

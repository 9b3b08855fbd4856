import json
import logging
import sys
from typing import NamedTuple

import pytest

from faintspot.cli.main import main
from scoring import write_dataset


class EvalCommandResult(NamedTuple):
    status: int
    stdout: str
    stderr: str


@pytest.fixture
def run_command(capsys, monkeypatch, tmp_path):
    """Run `faintspot` in this process, with `tmp_path` as the working directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.getLogger("faintspot"), "handlers", [])

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["faintspot", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return EvalCommandResult(exit_info.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def run_eval(run_command):
    """Run `faintspot eval` on one thread, unless the arguments override that."""
    return lambda *arguments: run_command("eval", "--threads", 1, *arguments)


@pytest.fixture
def evaluate_json(run_eval):
    """Return the strict JSON of a successful `faintspot eval`."""

    def evaluate(*arguments):
        result = run_eval(*arguments, "--json")
        assert result.status == 0, result.stderr
        return json.loads(result.stdout, parse_constant=pytest.fail)

    return evaluate


@pytest.fixture
def dataset_path(tmp_path):
    return write_dataset(tmp_path / "SET-1")

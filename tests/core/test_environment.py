"""What the package may and may not do on the user's machine."""

import os
import subprocess
import sys
from pathlib import Path

import numba

import faintspot as fs
from faintspot.ops.jit import compile_cached

DETECT_WITH_AUDIT = """
import sys
from faintspot.cli.main import main

def refuse_network(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo"):
        raise RuntimeError(event)

sys.addaudithook(refuse_network)
sys.argv[1:] = "detect", "--sample"
main()
"""


def test_detect_leaves_a_new_home_directory_empty_and_opens_no_connection(tmp_path):
    environment = {
        key: value for key, value in os.environ.items() if key[:4] not in ("ORT_", "XDG_")
    }
    environment |= {"HOME": str(tmp_path), "USERPROFILE": str(tmp_path)}
    command = [sys.executable, "-c", DETECT_WITH_AUDIT]
    result = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0 and len(result.stdout.splitlines()) > 1, result.stderr
    assert not list(tmp_path.iterdir())


def test_function_compiles_without_a_writable_cache_directory(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "UserProvidedCacheLocator")
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "file" / "cache"))

    @compile_cached()
    def increment(value):
        return value + 1

    assert increment.stats.cache_path is None and increment(1) == 2


def test_only_the_shared_decorator_compiles_functions():
    paths = Path(fs.__file__).parent.rglob("*.py")
    assert [path.name for path in paths if "njit" in path.read_text("utf-8")] == ["jit.py"]

"""Print the memory of `track` while it reads 100,000 frames from stdin (Linux).

python benchmarks/stream_memory.py [--frames N] [further options of track]
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

ROWS, COLUMNS = 48, 64
LOOP_FRAME_COUNT, PASS_FRAME_COUNT = 500, 20


def make_loop() -> bytes:
    """Return raw frames of noise, which one target crosses."""
    frames = np.random.default_rng(0).normal(7000, 4, (LOOP_FRAME_COUNT, ROWS, COLUMNS))
    for index in range(PASS_FRAME_COUNT):
        frames[100 + index, 20:22, 10 + 2 * index : 12 + 2 * index] += 200
    return frames.astype(np.uint16).tobytes()


def read_resident_megabytes(pid: int) -> float:
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--frames", type=int, default=100_000)
    arguments, options = parser.parse_known_args()
    loop, loop_count = make_loop(), arguments.frames // LOOP_FRAME_COUNT
    with TemporaryDirectory() as directory:
        command = [sys.executable, "-m", "faintspot", "track", "-", "--out", directory, *options]
        command += ["--raw-size", f"{COLUMNS}x{ROWS}", "--fps", "25"]
        with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
            for count in range(1, loop_count + 1):
                process.stdin.write(loop)
                if count % max(loop_count // 10, 1) == 0:
                    megabytes = read_resident_megabytes(process.pid)
                    print(f"{count * LOOP_FRAME_COUNT:>8,} frames {megabytes:7.1f} MB", flush=True)


if __name__ == "__main__":
    main()

"""Messages and progress bars. They go to stderr, which leaves stdout to the results."""

import logging
import os
import sys
import threading
from collections.abc import Generator, Iterable
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from faintspot.core.progress import Progress, no_progress

# A file name may contain line breaks or terminal escape sequences.
_CONTROL_ESCAPES = {code: f"\\x{code:02x}" for code in [*range(32), *range(127, 160)]}
_OPTION_NAMES = {"output_directory": "--out"} | {
    name: f"--{name.replace('_', '-')}"
    for name in (
        *("assume_empty", "false_per_frame", "fps", "ignore", "join", "noise"),
        *("overwrite", "resume", "scheduler", "start", "threads"),
    )
}


def print_message(message: object) -> None:
    """Print `message` on stderr as one line, with each `parameter` spelled as its option."""
    text = str(message).strip().translate(_CONTROL_ESCAPES)
    for parameter, option in _OPTION_NAMES.items():
        text = text.replace(f"`{parameter}`", option)
    progress_bars = sys.modules.get("tqdm") if sys.stderr.isatty() else None
    (progress_bars.tqdm.write if progress_bars else print)(f"faintspot: {text}", file=sys.stderr)


def detach_stdout() -> None:
    """Redirect stdout to the null device after a failed write, so that later flushes succeed."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class _RedactingStream:
    """A text stream that applies `replacements` to everything that is written."""

    def __init__(self, stream: TextIO, replacements: dict[str, str]) -> None:
        self._stream, self._replacements = stream, replacements

    def write(self, text: str) -> int:
        for secret, redacted in self._replacements.items():
            text = text.replace(secret, redacted)
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def redact_stderr(arguments: Iterable[str]) -> None:
    """Keep the passwords in `arguments` out of stderr, where the parser quotes what it rejects."""
    replacements: dict[str, str] = {}
    for argument in (argument for argument in arguments if "://" in argument):
        from faintspot.io.addresses import redact_address

        address = argument.partition("=")[2] if argument.startswith("--") else argument
        for text in (address, str(Path(address))):
            if (redacted := redact_address(text)) != text:
                replacements |= {text: redacted, repr(text)[1:-1]: redacted}
    if replacements:
        sys.stderr = _RedactingStream(sys.stderr, replacements)


class _WarningHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_message(record.getMessage())


def show_warnings() -> None:
    """Print the library's warnings with `print_message`."""
    logging.getLogger("faintspot").handlers = [_WarningHandler()]


@contextmanager
def show_progress() -> Generator[Progress]:
    """Yield a callback that draws a bar for each stage, if stderr is a terminal."""
    if not sys.stderr.isatty():
        yield no_progress
        return

    from tqdm import tqdm

    tqdm.monitor_interval = 0  # Without its thread, worker processes can be forked meanwhile.
    tqdm.set_lock(threading.RLock())  # The default one would start multiprocessing.
    columns, rows = os.get_terminal_size(sys.stderr.fileno())
    size = {"ncols": (columns or 80) - 1, "nrows": rows or 24}  # A serial console reports 0.
    bars: dict[str, Any] = {}

    def update_bar(stage: str, done: float, total: float | None) -> None:
        if stage not in bars:
            bars[stage] = tqdm(desc=stage, total=total, leave=False, miniters=0, **size)
        bar = bars[stage]
        if done < bar.n:
            bar.reset()
        # A count in a header can be too low.
        bar.total = total and max(round(total), round(done))
        if not bar.update(round(done) - bar.n) and done == total:
            bar.refresh()

    try:
        yield update_bar
    finally:
        for bar in reversed(bars.values()):
            bar.close()

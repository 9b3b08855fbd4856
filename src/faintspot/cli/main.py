"""The `faintspot` command: its subcommands, and the exit status of each failure."""

import signal
import sys
from importlib import import_module

import click

from faintspot.cli.console import detach_stdout, print_message, redact_stderr, show_warnings
from faintspot.cli.declarations import build_command
from faintspot.core.errors import FaintspotError, UsageError
from faintspot.core.version import __version__

_COMMANDS = {
    "detect": "detect",
    "track": "track",
    "count": "count",
    "eval": "evaluate",
    "train": "train",
    "methods": "methods",
    "calibrate": "calibrate",
    "inject": "inject",
    "paper": "paper",
}
_SIGTERM_EXIT_STATUS = 128 + signal.SIGTERM


class _OrderedGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_OrderedGroup)
@click.version_option(__version__, message="faintspot %(version)s", help="Print the version.")
def app() -> None:
    """Find small, faint targets in infrared images and video."""


for _name, _module in _COMMANDS.items():
    app.add_command(build_command(_name, import_module(f"faintspot.cli.{_module}").command))


def main() -> None:
    """Run the command line. An error that the user can correct prints one line, no traceback."""
    show_warnings()
    redact_stderr(sys.argv[1:])
    # SystemExit unwinds the stack, so that temporary files are deleted and workers are stopped.
    previous_handler = signal.signal(signal.SIGTERM, lambda *_: sys.exit(_SIGTERM_EXIT_STATUS))
    try:
        try:
            app(prog_name="faintspot")
        finally:
            signal.signal(signal.SIGTERM, previous_handler)
            sys.stdout.flush()
    except FaintspotError as error:
        print_message(error)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except MemoryError:
        print_message("out of memory; fewer --threads need less")
        sys.exit(1)
    except OSError as error:
        detach_stdout()
        if not isinstance(error, BrokenPipeError):
            print_message(f"{error.filename}: {error.strerror}" if error.filename else error)
            sys.exit(1)

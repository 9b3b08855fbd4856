"""The command lines that a run's page offers."""

import json
import shlex
import zlib
from typing import Any

_DEFAULT_METHODS = {"detect": "cascade", "track": "motion"}
_TUNABLE_METHODS = ("cascade", "motion", "acm", "alcnet")


def build_training_commands(record: dict[str, Any]) -> dict[str, str]:
    """Return the commands that fine-tune the run's model on a review and use it, and a note."""
    command, method = record["command"], record["method"]
    start, note = [method], ""
    if method not in _TUNABLE_METHODS:
        start = [_DEFAULT_METHODS[command]]
        note = f"{method} cannot be fine-tuned, so this tunes the default method, {start[0]}."
    elif record.get("model_file"):
        start = [record["model_file"], "--method", method]
    elif "model_file" not in record:
        note = f"If this run had --model, give that file in place of {method}."
    # The name depends on the run, so repeating the command replaces only its own earlier result.
    identity = [record.get(key) for key in ("directory", "inputs", "model", "command")]
    model_name = f"tuned-{zlib.crc32(json.dumps(identity).encode()):08x}.faintspot"
    polarity = ["--polarity", record["polarity"]] if record.get("polarity") else []
    options = ["--from", *start, *polarity, "--out", model_name, "--overwrite"]
    return {
        "train": shlex.join(["faintspot", "train", "review.csv", *options]),
        "use": shlex.join(["faintspot", command, "INPUT", "--model", model_name]),
        "note": note,
    }

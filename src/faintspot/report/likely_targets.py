"""The page that shows the likely targets in calibration footage."""

from collections.abc import Sequence
from html import escape
from pathlib import Path

from faintspot.api.calibration.screening import LikelyTarget
from faintspot.io.atomic import wrap_write_errors, write_atomically
from faintspot.report.images import encode_crop

MAX_CROP_COUNT = 200
_HEADER = """<!doctype html><title>faintspot calibrate: likely targets</title>
<meta charset="utf-8"><meta name="color-scheme" content="light dark">
<style>
body { font-family: system-ui, sans-serif }
figure { display: inline-block; width: 132px; margin: 8px; vertical-align: top; font-size: 12px }
figure { overflow-wrap: anywhere }
img { width: 132px; image-rendering: pixelated }
</style>
"""


def update_target_page(path: Path, targets: Sequence[LikelyTarget]) -> bool:
    """Write the page, or delete an earlier one if `targets` is empty. Any other file is kept.

    Returns whether the page was written.
    """
    with wrap_write_errors(path):
        if path.exists():
            with path.open("rb") as file:
                if file.readline(len(_HEADER)).strip() != _HEADER.splitlines()[0].encode():
                    return False
        if not targets:
            path.unlink(missing_ok=True)
            return False
    with_crops = [target for target in targets if target.crop is not None]
    shown = with_crops[:: 1 + len(with_crops) // (MAX_CROP_COUNT + 1)]
    heading = f"<h1>Likely targets</h1><p>{len(shown)} of {len(targets)} are shown.</p>\n"
    with write_atomically(path) as temporary:
        page = _HEADER + heading + "\n".join(map(_format_figure, shown))
        temporary.write_text(page, encoding="utf-8", errors="replace")
    return True


def _format_figure(target: LikelyTarget) -> str:
    assert target.crop is not None
    caption = (
        f"{escape(target.source)}<br>frame {target.frame}, x={target.x:.0f}, y={target.y:.0f}"
        f"<br>score {target.score:.3f}"
    )
    url = encode_crop(target.crop, 0, 0)["url"]
    return f'<figure><img src="{url}" alt=""><figcaption>{caption}</figcaption></figure>'

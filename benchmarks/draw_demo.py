"""Draw the README's figure: a frame of the demo clip, its tracks, and their counts.

python benchmarks/draw_demo.py [docs/demo.png]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from matplotlib.figure import Figure
from timing import run_command

import faintspot as fs
from faintspot.io.run_columns import read_detection_columns
from faintspot.ops.drawing import stretch_contrast
from faintspot.synthesis.sample import SAMPLE_CLIP_DIRECTIONS, render_sample_clip

SHOWN_FRAME = 70
LINE = 160, 0, 160, 256
COLOURS = {"in": "#3ddc84", "out": "#ff8a4c"}


def draw_tracks(axes, columns):
    for track in np.unique(columns["track"]):
        x, y, frames = (columns[name][columns["track"] == track] for name in ("x", "y", "frame"))
        colour = COLOURS["in" if x[-1] > x[0] else "out"]
        axes.plot(x, y, color=colour, linewidth=1)
        is_shown = frames == SHOWN_FRAME
        axes.plot(x[is_shown], y[is_shown], "o", color=colour, fillstyle="none", markersize=9)
    axes.axvline(LINE[0], color="white", linestyle="--", linewidth=1.2)


def draw_counts(axes, row):
    bars = axes.bar(COLOURS.keys(), [row[name] for name in COLOURS], color=COLOURS.values())
    true_counts = map(SAMPLE_CLIP_DIRECTIONS.count, (1, -1))
    labels = [f"{row[n]} of {count}" for n, count in zip(COLOURS, true_counts, strict=True)]
    axes.bar_label(bars, labels, padding=2)
    axes.set(yticks=[], ylim=(0, 1.15 * row["in"]))
    axes.spines[["left", "top", "right"]].set_visible(False)


def main():
    with TemporaryDirectory() as directory:
        run_command("track", "--sample", "--out", directory)
        columns = read_detection_columns(Path(directory), ["x", "y", "track"]).columns
        [row] = fs.count(directory, LINE).rows
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    panels = figure.subplots(1, 3, width_ratios=[5, 5, 2.2])
    for axes in panels[:2]:
        axes.imshow(stretch_contrast(render_sample_clip()[SHOWN_FRAME]), "gray")
        axes.set_axis_off()
        axes.autoscale(False)
    draw_tracks(panels[1], columns)
    draw_counts(panels[2], row)
    titles = "Footage (synthetic)", "faintspot track", "faintspot count"
    for axes, title in zip(panels, titles, strict=True):
        axes.set_title(title)
    output = sys.argv[1] if sys.argv[1:] else Path(__file__).parents[1] / "docs/demo.png"
    figure.savefig(output, dpi=100)


if __name__ == "__main__":
    main()

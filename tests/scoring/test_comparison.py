"""The directory of `eval --out`."""

import csv
import errno
import html
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
from markdown_it import MarkdownIt

import faintspot as fs
from faintspot.api.frame_selection import select_disputed_frames
from faintspot.report.comparison import FILES
from faintspot.report.names import shorten_names
from faintspot.report.results_table import ResultsTable
from faintspot.report.tables import format_tables
from scoring import write_array, write_dataset, write_predictions

SPECIAL_NAMES = [r"=a_b & 5% #1 $x^2$ {c} ~ \input", "[d](e) *f* _g_ `h` | <b>i<b> &amp; --"]


def read_csv(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def read_files(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


@pytest.fixture
def skip_figures(monkeypatch):
    for name in ("draw_curves", "draw_frame_grid", "draw_response_surfaces"):
        monkeypatch.setattr(f"faintspot.report.comparison.{name}", lambda *_: None)


def test_one_command_writes_every_table_and_figure(dataset_path, tmp_path, run_eval):
    write_dataset(tmp_path / "SET-2")
    write_predictions(tmp_path / "results/SET-1/U$Net$", hit_count=3)
    write_predictions(tmp_path / "results/SET-2/U$Net$", hit_count=1)
    methods = "--method", "top-hat", "--set", "top-hat:threshold=10", "--predictions=results/U$Net$"
    result = run_eval("SET-1", "SET-2", *methods, "--out", "out", "--frames", "d.png")
    assert result.status == 0, result.stderr
    assert {path.name for path in Path("out").glob("[!.]*")} == set(FILES)
    top_hat, unet = read_csv("out/table.csv")
    assert (top_hat["method"], top_hat["SET-2 target Pd %"]) == ("top-hat", "100")
    assert (unet["SET-1 pixel IoU %"], unet["SET-2 target Pd %"]) == ("75", "25")
    latex_row = next(r for r in Path("out/table.tex").read_text().splitlines() if "Net" in r)
    assert latex_row.split(" & ")[-2:] == ["25.00", r"\textbf{0.00} \\"]
    per_image = [(row["image"], row["hits"]) for row in read_csv("out/per_image.csv")[-4:]]
    assert per_image == [("a", "1"), ("b", "0"), ("c", "0"), ("d", "0")]
    assert {"U$Net$", "SET-2"} <= set(ElementTree.parse("out/roc.svg").getroot().itertext())
    assert b"/Image " not in Path("out/roc.pdf").read_bytes().replace(b"/ImageB", b"")
    colours = np.unique(cv2.imread("out/frames.png")[:-80].reshape(-1, 3).view("V3")).tobytes()
    hit_bgr, miss_bgr = bytes([0x73, 0x9E, 0x00]), bytes([0xE9, 0xB4, 0x56])
    assert hit_bgr in colours and miss_bgr in colours


def test_seeds_share_a_row_with_mean_and_deviation(dataset_path, tmp_path, run_eval, skip_figures):
    for seed, hit_count in enumerate([1, 2, 3]):
        write_predictions(tmp_path / f"UNet/seed{seed}", hit_count=hit_count)
    runs = [f"--predictions=Ours={write_predictions(tmp_path / name)}" for name in "xy"]
    result = run_eval(dataset_path, "--predictions", "UNet", *runs, "--out", "out")
    assert "50.00 +/- 25.00" in result.stdout
    unet, ours = read_csv("out/table.csv")
    assert (unet["method"], unet["SET-1 target Pd % std"], ours["method"]) == ("UNet", "25", "Ours")
    assert "**100.00** ± 0.00" in Path("out/table.md").read_text()


@pytest.fixture
def named_results(dataset_path, tmp_path):
    result = fs.evaluate(write_predictions(tmp_path / "predicted"), dataset_path)
    return [replace(result, method=name, dataset=SPECIAL_NAMES[0]) for name in SPECIAL_NAMES]


def test_names_stay_text_in_markdown_and_csv(named_results):
    table = ResultsTable(named_results)
    for text in table.format_markdown(), format_tables(named_results):
        rendered = MarkdownIt().enable("table").render(text)
        cells = re.findall(r"<tr>\n<td[^>]*>([^<]*)</td>", rendered)
        assert list(map(html.unescape, cells[:2])) == SPECIAL_NAMES
    rows = list(csv.reader(table.format_csv().splitlines()))
    assert [row[0] for row in rows[1:]] == [f"'{SPECIAL_NAMES[0]}", SPECIAL_NAMES[1]]
    assert rows[0][1].startswith("'=")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
def test_latex_table_compiles_without_packages(named_results, tmp_path):
    table = ResultsTable(named_results).format_latex()
    document = rf"\documentclass{{article}}\begin{{document}}{table}\end{{document}}"
    (tmp_path / "paper.tex").write_text(document)
    command = ["pdflatex", "-halt-on-error", "-draftmode", "paper.tex"]
    result = subprocess.run(command, cwd=tmp_path, input="", capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_labels_are_the_shortest_unique_path_suffixes():
    labels = {"top-hat": "top-hat", "r/UNet": "UNet", "r/run/masks": "run/masks"}
    labels |= {"m/a/net.onnx": "a/net", "m/b/net.onnx": "b/net", "x.onnx": "x.onnx", "x": "x"}
    assert shorten_names(labels) == labels


def test_default_frames_are_those_on_which_methods_disagree(dataset_path, tmp_path):
    directories = [write_predictions(tmp_path / str(n), hit_count=n) for n in (2, 3)]
    assert select_disputed_frames([fs.evaluate(d, dataset_path) for d in directories])[0] == (
        "c",
        0,
    )


@pytest.fixture
def earlier_comparison(dataset_path, run_eval, skip_figures):
    """The arguments of a run that would replace a comparison beside a user's file."""
    assert run_eval(dataset_path, "--method", "top-hat", "--out", "out").status == 0
    Path("out/notes.txt").write_text("a user's file")
    return dataset_path, "--predictions", dataset_path / "masks", "--out", "out"


def test_overwrite_deletes_stale_outputs_and_keeps_other_files(earlier_comparison, run_eval):
    refused = run_eval(*earlier_comparison)
    assert refused.status == 1 and "--overwrite" in refused.stderr
    assert Path("out/curves.csv").exists()
    assert run_eval(*earlier_comparison, "--overwrite").status == 0
    assert Path("out/notes.txt").exists() and not Path("out/curves.csv").exists()


def test_full_disk_or_typo_keeps_the_earlier_outputs(earlier_comparison, run_eval, monkeypatch):
    def fail_with_full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    expected = read_files("out")
    assert run_eval("tpyo", *earlier_comparison[1:], "--overwrite").status == 1
    monkeypatch.setattr("faintspot.report.comparison.draw_frame_grid", fail_with_full_disk)
    result = run_eval(*earlier_comparison, "--overwrite")
    assert result.status == 1 and "No space left" in result.stderr and "100.00" in result.stdout
    assert read_files("out") == expected


def test_directory_without_a_manifest_is_replaced_only_if_it_is_a_comparison(
    dataset_path, run_eval, skip_figures
):
    arguments = dataset_path, "--method", "top-hat", "--out", "out", "--overwrite"
    write_array(Path("out/curves.png"), np.zeros((4, 4), np.uint8))
    assert "not from an earlier comparison" in run_eval(*arguments).stderr
    for name in ("comparison.md", "comparison.csv", "results.json"):
        Path("out", name).write_text("earlier")
    assert run_eval(*arguments).status == 0


def test_output_never_replaces_an_input(tmp_path, run_eval):
    write_dataset(tmp_path / "set", ["frames", "curves"])
    expected = read_files("set")
    result = run_eval("set", "--method", "top-hat", "--out", "set/images", "--overwrite")
    assert result.status == 2 and "would replace the input" in result.stderr
    assert read_files("set") == expected

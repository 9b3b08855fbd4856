import hashlib
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import faintspot as fs
from faintspot.cli.main import app
from faintspot.io.model_file import SHIPPED

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"(?<!your own files -->\n)^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
COMMAND = re.compile(r"^(?: {4}|\$ )?faintspot (\w+ .*)$", re.MULTILINE)
QUOTATION = re.compile(r"([\d./ ]*)<!-- (cascade|lci|lci-plus|motion) (\S+) ([\w ]+) -->")
FIGURES = json.loads((ROOT / "docs/figures.json").read_text())


def parametrize_pages(pattern):
    pages = [page for page in PAGES if re.search(pattern, page.read_text())]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def parse_commands(page):
    lines = COMMAND.findall(page.read_text().replace("\\\n", "").replace(" && ", "\n"))
    return [shlex.split(line, comments=True) for line in lines if " --" in line]


@parametrize_pages(EXAMPLE)
def test_python_examples_run(page, tmp_path):
    for index, code in enumerate(EXAMPLE.findall(page.read_text())):
        (directory := tmp_path / str(index)).mkdir()
        result = subprocess.run([sys.executable, "-c", code], cwd=directory, capture_output=True)
        assert result.returncode == 0, result.stderr.decode()


@parametrize_pages(COMMAND)
def test_commands_use_options_that_exist(page):
    for name, *words in parse_commands(page):
        known = {flag for option in app.commands[name].params for flag in option.opts}
        assert {word for word in words if word.startswith("--")} <= known


@parametrize_pages(r"\]\(")
def test_links_resolve(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


@pytest.mark.parametrize("path", sorted(SHIPPED.glob("*.faintspot")), ids=lambda path: path.stem)
def test_figures_were_measured_on_the_shipped_model(path):
    assert FIGURES[path.stem]["sha256"] == hashlib.sha256(path.read_bytes()).hexdigest()


@parametrize_pages(QUOTATION)
def test_quoted_figures_equal_the_measured_ones(page):
    for numbers, method, source, metrics in QUOTATION.findall(page.read_text()):
        for number, metric in zip(numbers.split("/"), metrics.split(), strict=True):
            decimals = len(number.strip().partition(".")[2])
            assert float(number) == round(FIGURES[method][source][metric], decimals)


def test_stub_lists_the_public_names():
    stub = Path(fs.__file__).with_suffix(".pyi").read_text()
    assert set(re.findall(r" as (\w+)", stub)) == set(fs.__all__)
    assert all(getattr(fs, name) for name in fs.__all__)

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
USER_SETTINGS = "# mypy: allow-untyped-defs, check-untyped-defs\n"
PROTOCOL_EXAMPLE = """
import faintspot as fs

def describe(detector: fs.Detector) -> tuple[str, float]:
    return detector.model.method, float(detector.evidence(fs.sample_frame()).map.max())

describe(fs.load("top-hat"))
"""


def test_documented_examples_pass_mypy(tmp_path):
    examples = {"protocol": PROTOCOL_EXAMPLE}
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for index, code in enumerate(EXAMPLE.findall(page.read_text("utf-8"))):
            examples[f"{page.stem.replace('-', '_')}_{index}"] = code
    for name, code in examples.items():
        (tmp_path / f"example_{name}.py").write_text(code + USER_SETTINGS, "utf-8")
    # In the project's directory, mypy reuses the cache of the source check.
    command = [sys.executable, "-m", "mypy", *map(str, tmp_path.glob("*.py"))]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert f"{len(examples)} source files" in result.stdout, result.stderr
    assert [line for line in result.stdout.splitlines() if "example_" in line] == []

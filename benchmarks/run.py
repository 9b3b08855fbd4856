"""Time every command and public call, at the default size and at ten times that.

    python benchmarks/run.py [AREA...]

Each `cases_AREA.py` beside this file makes its own input.
"""

import argparse
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import measure_median_seconds

AREAS = sorted(path.stem.removeprefix("cases_") for path in Path(__file__).parent.glob("cases_*"))


def measure_cases(area, scale):
    with TemporaryDirectory() as scratch:
        cases = import_module(f"cases_{area}").cases(Path(scratch), scale)
        return [(case, measure_median_seconds(case.run)) for case in cases]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("areas", nargs="*", default=AREAS, help=", ".join(AREAS))
    print("| Work | Items | ms | ms an item | Time at ten times the size |")
    print("|---|--:|--:|--:|--:|")
    for area in parser.parse_args().areas:
        for (case, small), (_, large) in zip(
            measure_cases(area, 1), measure_cases(area, 10), strict=True
        ):
            print(
                f"| {case.name} | {case.per} | {small * 1e3:,.1f} | {small * 1e3 / case.per:,.2f} "
                f"| {large / small:.1f} x |",
                flush=True,
            )


if __name__ == "__main__":
    main()

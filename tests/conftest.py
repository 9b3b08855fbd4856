from pathlib import Path

import pytest
from hypothesis import settings

import faintspot  # noqa: F401  Disables telemetry before a test module imports ONNX Runtime.

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The directory of public datasets, which is not part of the repository."""
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the public datasets are not in ../shared/data")
    return directory

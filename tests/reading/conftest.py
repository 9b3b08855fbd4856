import pytest

from faintspot.io.warnings import warn_once


@pytest.fixture(autouse=True)
def reset_warnings():
    """Clear `warn_once`, so that each test can capture its own warnings."""
    warn_once.cache_clear()

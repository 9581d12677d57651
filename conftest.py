"""Fixtures for the tests and the docstring examples."""

import os
import sys
from pathlib import Path

import pytest

os.environ.setdefault("MPLBACKEND", "Agg")


def skip_or_fail(reason):
    """Skip the test, or fail it in CI, where every dependency must be available."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def data_dir():
    """The directory of real data files, from BIOCV_DATA."""
    directory = os.environ.get("BIOCV_DATA")
    if not directory or not Path(directory).is_dir():
        skip_or_fail("BIOCV_DATA is not set to the directory of real data files")
    return Path(directory)


@pytest.fixture(scope="session")
def require():
    return lambda condition, reason: condition or skip_or_fail(reason)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.hookimpl(tryfirst=True)  # before `-m` deselects items
def pytest_collection_modifyitems(items):
    """Mark each doctest whose docstring contains "# needs R" as `needs_r`."""
    for item in items:
        if isinstance(item, pytest.DoctestItem) and "# needs R" in (item.dtest.docstring or ""):
            item.add_marker(pytest.mark.needs_r)


def pytest_runtest_setup(item):
    if item.get_closest_marker("needs_r"):
        import r_bridge

        if not r_bridge.available():
            skip_or_fail("R and rpy2 are not installed; `make test` installs them")

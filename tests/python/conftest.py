"""Fixtures and settings for all Python tests; plain helpers are in support.py."""

import os
import warnings

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("support")

import support  # noqa: E402

settings.register_profile(
    "repeatable",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("repeatable")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets, which is not part of the repository."""
    if not support.REAL_DATA.is_dir():
        pytest.skip(f"no real data at {support.REAL_DATA}")
    return support.REAL_DATA


@pytest.fixture(scope="session")
def annbatch():
    with warnings.catch_warnings(action="ignore"):
        return pytest.importorskip("annbatch", reason="needs annbatch, and so Python 3.12 or later")


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch", reason="needs torch")


@pytest.fixture(scope="session")
def jax():
    # On a GPU, JAX would take most of the memory at once, and leave torch without.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    return pytest.importorskip("jax", reason="needs JAX")


@pytest.fixture(params=support.FORMATS)
def file_format(request):
    return request.param


def pytest_configure(config):
    # The anndata and SciPy of Python 3.11 say this of the unsigned indices in annbatch's layout,
    # and then read them correctly.
    unsigned = r"indices array has non-integer dtype \(uint(8|16)\)"
    config.addinivalue_line("filterwarnings", f"ignore:{unsigned}:UserWarning")
    # Once a test has used JAX, it says this of every later fork, though no child uses JAX.
    config.addinivalue_line("filterwarnings", r"ignore:os\.fork\(\) was called:RuntimeWarning")

"""Fixtures and settings for all Python tests; plain helpers are in support/."""

import asyncio
import atexit
import gc
import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("manual_shell", "program", "remote", "support")

import remote  # noqa: E402
import sampling  # noqa: E402
import servers  # noqa: E402
import support  # noqa: E402

settings.register_profile(
    "repeatable",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("repeatable")

# A shell's background jobs ignore Ctrl-C, and pass that on to the processes that tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)

# No test, nor a process that it starts, may find the credentials of whoever runs it.
for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "GOOGLE_"))]:
    del os.environ[name]
os.environ |= dict.fromkeys(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"], os.devnull)
os.environ |= {"BOTO_CONFIG": os.devnull, "AWS_EC2_METADATA_DISABLED": "true"}


def to_thread(function, /, *arguments, **keywords):
    """zarr hands each small file and chunk to a thread, which is over half of its time here."""

    async def at_once():
        return function(*arguments, **keywords)

    if sys._getframe(1).f_globals["__name__"].startswith("zarr."):
        return at_once()
    return asyncio.threads.to_thread(function, *arguments, **keywords)


asyncio.to_thread = to_thread


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The imports make a million objects and hardly any garbage."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(gc.unfreeze)  # or some extensions report their own types as leaks


@pytest.fixture(scope="module", autouse=True)
def _old_objects_are_frozen():
    """A search for garbage among all that was imported takes half a second."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def workers_shut_down():
    with sampling.shutting_down_workers():
        yield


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


@pytest.fixture(scope="session")
def s3():
    pytest.importorskip("obstore", reason="needs obstore")
    if importlib.util.find_spec("moto") is None:
        pytest.skip("needs moto")
    with servers.S3.running() as server:
        yield server


@pytest.fixture(scope="session")
def web(tmp_path_factory):
    """A web server for all temporary folders."""
    pytest.importorskip("obstore", reason="needs obstore")
    with servers.WebServer(tmp_path_factory.getbasetemp()) as server:
        yield server


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """A local collection, which no test may change."""
    return remote.Collection(tmp_path_factory.mktemp("small"))


@pytest.fixture(scope="session")
def small_url(s3, small):
    """Its copy in S3."""
    return s3.upload(small.path)


@pytest.fixture
def s3_proxy(s3):
    with servers.Proxy(s3.port) as proxy:
        yield proxy


@pytest.fixture
def web_proxy(web):
    with servers.Proxy(web.port) as proxy:
        yield proxy


@pytest.fixture(params=support.FORMATS)
def file_format(request):
    return request.param


def pytest_configure(config):
    # The anndata and SciPy of Python 3.11 say this of the unsigned indices in annbatch's layout,
    # and then read them correctly.
    unsigned = r"indices array has non-integer dtype \(uint(8|16)\)"
    config.addinivalue_line("filterwarnings", f"ignore:{unsigned}:UserWarning")
    # That anndata says this whenever a test writes to Zarr v3 with it.
    config.addinivalue_line("filterwarnings", "ignore:zarr v3 autosharding will be:UserWarning")
    # Once a test has used JAX, it says this of every later fork, though no child uses JAX.
    config.addinivalue_line("filterwarnings", r"ignore:os\.fork\(\) was called:RuntimeWarning")


def build_interposer(name, tmp_path_factory):
    """Return the library of that file in tests/c/interposer, to load or preload."""
    if sys.platform != "linux" or not shutil.which("cc"):
        pytest.skip("needs Linux and a C compiler")
    source = Path(__file__).parents[1] / "c" / "interposer" / f"{name}.c"
    library = tmp_path_factory.mktemp("interposer") / f"{name}.so"
    flags = ["-shared", "-fPIC", "-D_GNU_SOURCE", "-D_FILE_OFFSET_BITS=64"]
    subprocess.run(["cc", *flags, source, "-o", library], check=True)
    return library


@pytest.fixture(scope="session")
def disk_faults(tmp_path_factory):
    return build_interposer("disk_faults", tmp_path_factory)


@pytest.fixture(scope="session")
def cuda_driver_library(tmp_path_factory):
    return build_interposer("cuda_driver", tmp_path_factory)


@pytest.fixture
def cuda_driver(cuda_driver_library, tmp_path_factory, monkeypatch):
    """The path of a library in the place of NVIDIA's driver: a copy, so its counters start at 0."""
    path = str(shutil.copy(cuda_driver_library, tmp_path_factory.mktemp("driver")))
    monkeypatch.setattr("annfeed._outputs.gpu.driver._LIBRARY", path)
    return path


@pytest.fixture
def gpu(torch, cuda_driver, monkeypatch):
    """A simulated device in the place of torch's."""
    from simulated_gpu import SimulatedGpu

    device = SimulatedGpu(cuda_driver)
    device.install(monkeypatch)
    yield device
    assert device.driver.counter("misuses").value == 0


@pytest.fixture(scope="session")
def renumbering(tmp_path_factory):
    return build_interposer("renumbering", tmp_path_factory)

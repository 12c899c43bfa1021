"""Runs annfeed's device tests, device benchmark and thread benchmark, within 8 minutes.

It needs Python 3.12 with torch, NumPy, SciPy, pandas, h5py and pytest, and uses CuPy and JAX if
they are there. It installs nothing, uses no network, and leaves nothing but the results.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import zipfile
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

KIT = Path(__file__).resolve().parent
NEEDED = "torch", "numpy", "scipy", "pandas", "h5py", "pytest"
DESCRIBE = """
import importlib.metadata as metadata, os, platform, torch, annfeed
print(platform.platform(), "with", len(os.sched_getaffinity(0)), "cores")
print("GPUs:", [torch.cuda.get_device_name(i) for i in range(torch.cuda.device_count())])
names = "annfeed", "anndata", "cupy", "h5py", "jax", "numpy", "pandas", "scipy", "torch", "zarr"
found = {f"{each.name} {each.version}" for each in metadata.distributions()}
print(*sorted(each for each in found if each.startswith(names)), sep="\\n")
"""


class Part(NamedTuple):
    name: str
    stopped_at: int  # seconds after the start, so that a part has what those before it left
    arguments: list[str]


def parts(results: Path) -> list[Part]:
    # What the machine's packages warn of is shown, and is no failure.
    tests = ["-q", "-W", "default", "--tb=short", "tests/python/loader/test_device.py"]
    return [
        Part("machine", 60, ["-c", DESCRIBE]),
        Part("tests", 230, ["-m", "pytest", *tests]),
        Part("device", 350, ["-m", "bench.training.device"]),
        Part("threads", 465, ["-m", "bench", "threads", "--json", str(results / "threads.json")]),
    ]


def unpack(scratch: Path) -> dict[str, str]:
    """Put the kit and its wheels' contents there, and return the variables that use them."""
    for name in "bench", "tests":
        shutil.copytree(KIT / name, scratch / name)
    shutil.copy(KIT / "pyproject.toml", scratch)
    for wheel in (KIT / "wheels").glob("*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(scratch / "packages")
    paths = [str(scratch / "packages"), *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(paths),
        "PYTHONUNBUFFERED": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "TMPDIR": str(scratch),
        "XDG_CACHE_HOME": str(scratch / "cache"),
    }


def run(part: Part, seconds: float, log: Path, scratch: Path, variables: dict[str, str]) -> str:
    """Show its output as it comes, and keep it in the log. Return how it ended."""
    with (
        log.open("w", buffering=1) as file,
        subprocess.Popen(
            [sys.executable, *part.arguments],
            cwd=scratch,
            env=variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        ) as process,
    ):
        start, limit = time.monotonic(), threading.Timer(seconds, process.kill)
        limit.daemon = True
        limit.start()
        for line in process.stdout or ():
            print(line, end="", flush=True)
            file.write(line)
        status = process.wait()
        limit.cancel()
    if status == 0:
        return "done"
    return "out of time" if time.monotonic() - start >= seconds else "failed"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the folder for the results; made if need be")
    results = parser.parse_args().results.resolve()
    if sys.version_info[:2] != (3, 12):
        parser.error(f"the kit's wheels are for Python 3.12, and this is {sys.version.split()[0]}")
    if missing := [name for name in NEEDED if not find_spec(name)]:
        parser.error(f"{sys.executable} lacks {', '.join(missing)}; use a Python that has them")
    results.mkdir(parents=True, exist_ok=True)
    start, endings, lines = time.monotonic(), set(), []
    with tempfile.TemporaryDirectory(prefix="annfeed-") as folder:
        variables = unpack(scratch := Path(folder))
        for part in parts(results):
            print(f"\n== {part.name}", flush=True)
            begun = time.monotonic()
            seconds = start + part.stopped_at - begun
            ending = run(part, seconds, results / f"{part.name}.txt", scratch, variables)
            endings.add(ending)
            lines.append(f"{part.name}: {ending} after {time.monotonic() - begun:.0f} s\n")
    (results / "summary.txt").write_text("".join(lines))
    print(f"\n== the results are in {results}\n{''.join(lines)}", end="")
    return endings != {"done"}


if __name__ == "__main__":
    sys.exit(main())

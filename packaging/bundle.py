"""usage: bundle.py WHEEL FOLDER

Makes a wheel self-contained, and writes the result to the folder. Runs on the Python of
scripts/toolchain, whose libraries the wheel was built with.
"""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from fnmatch import fnmatch
from importlib import metadata
from pathlib import Path

IS_MACOS = sys.platform == "darwin"
LIBRARIES = "annfeed/.dylibs" if IS_MACOS else "annfeed.libs"
TOOLS = [f"{sys.prefix}/bin", f"{sys.prefix}/{platform.machine()}-conda-linux-gnu/bin"]
# HDF5's S3 driver would bring a network stack and OpenSSL. annfeed gives HDF5 its own driver for
# every file, so nothing can call them.
S3_LIBRARIES = "libaws-*"
S3_SYMBOLS = "aws_*"


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def only(folder: Path, pattern: str) -> Path:
    (path,) = folder.glob(pattern)
    return path


def symbols(binary: Path, which: str) -> list[str]:
    return run("nm", "--dynamic", "--format=just-symbols", which, binary).split()


def isolate_hdf5(tree: Path, scratch: Path) -> None:
    """Give HDF5's symbols names that no other copy in a process has, and cut off its S3 driver."""
    hdf5 = only(tree, f"{LIBRARIES}/libhdf5-*")
    names = {name: f"annfeed_{name}" for name in symbols(hdf5, "--defined-only")}
    names |= {
        name: "abort" for name in symbols(hdf5, "--undefined-only") if fnmatch(name, S3_SYMBOLS)
    }
    table = scratch / "names"
    table.write_text("".join(f"{old} {new}\n" for old, new in names.items()))
    for binary in [hdf5, only(tree, "annfeed/_core.*.so")]:
        run("patchelf", "--rename-dynamic-symbols", table, binary)
    for library in run("patchelf", "--print-needed", hdf5).split():
        if fnmatch(library, S3_LIBRARIES):
            run("patchelf", "--remove-needed", library, hdf5)


def add_licenses(tree: Path) -> None:
    """Copy the licences of the package that each bundled library comes from."""
    records = [json.loads(path.read_text()) for path in Path(sys.prefix).glob("conda-meta/*.json")]
    owners = {file: record for record in records for file in record["files"]}
    folder = only(tree, "*.dist-info") / "licenses/bundled"
    for library in (tree / LIBRARIES).iterdir():
        owner = owners["lib/" + re.sub(r"-[0-9a-f]{8}(?=\.)", "", library.name)]
        shutil.copytree(
            Path(owner["extracted_package_dir"], "info/licenses"),
            folder / f"{owner['name']}-{owner['version']}",
            dirs_exist_ok=True,
        )
    # Blosc holds code of these projects, whose notices its conda package lacks.
    notices = {file.name: file for file in metadata.files("numcodecs") if "c-blosc" in file.parts}
    for name in ["BITSHUFFLE.txt", "FASTLZ.txt", "ZLIB.txt"]:
        shutil.copy(notices[name].locate(), only(folder, "blosc-*"))


def bundle(wheel: Path, output: Path, scratch: Path) -> None:
    if IS_MACOS:
        run("delocate-wheel", "--require-archs", platform.machine(), "--wheel-dir", scratch, wheel)
    else:
        policy = ["--plat", f"manylinux_2_28_{platform.machine()}", "--only-plat"]
        run("auditwheel", "repair", *policy, "--exclude", S3_LIBRARIES, "-w", scratch, wheel)
    run("wheel", "unpack", "--dest", scratch / "tree", only(scratch, "*.whl"))
    tree = only(scratch / "tree", "*")
    if not IS_MACOS:  # which binds each symbol to the library that it was linked with
        isolate_hdf5(tree, scratch)
    add_licenses(tree)
    run("wheel", "pack", "--dest-dir", output, tree)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    os.environ["PATH"] = os.pathsep.join([*TOOLS, os.environ["PATH"]])
    with tempfile.TemporaryDirectory() as folder:
        bundle(Path(sys.argv[1]), Path(sys.argv[2]), Path(folder))

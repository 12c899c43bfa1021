"""What `cmake --install` gives a C programmer, and what the binaries export."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

import annfeed
from support import BUILD, make_adata, write

ROOT = Path(__file__).parents[3]


def output(*command, **environment):
    return subprocess.run(
        command, env=os.environ | environment, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def exports(binary):
    return set(output("nm", "--dynamic", "--defined-only", "--format=just-symbols", binary).split())


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    if not BUILD.exists():
        pytest.skip("the library is built by `make dev` and `make test`")
    folder = tmp_path_factory.mktemp("prefix")
    output("cmake", "--install", BUILD, "--prefix", folder)
    return folder


def pkg_config(prefix, *questions):
    (file,) = prefix.rglob("annfeed.pc")
    return shlex.split(output("pkg-config", *questions, "annfeed", PKG_CONFIG_LIBDIR=file.parent))


def test_the_library_exports_what_the_headers_declare_and_nothing_else(prefix):
    text = output("cc", "-E", "-P", f"-I{prefix}/include", *prefix.glob("include/annfeed/*.h"))
    declared = set(re.findall(r"\b(annfeed_\w+)\(", re.sub(r"typedef[^;{]*;", "", text)))
    (library,) = prefix.rglob("libannfeed.so")
    assert "annfeed_source_open" in declared
    exported = exports(library)
    if BUILD.name == "coverage":  # gcov's runtime exports its own
        exported = {name for name in exported - {"mangle_path"} if not name.startswith("__gcov")}
    assert exported == declared


def test_the_extension_exports_only_its_entry_point():
    assert exports(annfeed._core.__file__) == {"PyInit__core"}


def test_the_example_builds_through_pkg_config_and_streams(prefix, tmp_path):
    flags = pkg_config(prefix, "--cflags", "--libs")
    output("cc", "-Wall", "-Werror", ROOT / "examples/stream.c", *flags, "-o", tmp_path / "stream")
    (folder,) = pkg_config(prefix, "--variable=libdir")
    lines = output(tmp_path / "stream", write(make_adata(300), tmp_path), LD_LIBRARY_PATH=folder)
    assert [int(line.split()[0]) for line in lines.splitlines()] == [256, 44]


def test_the_program_and_the_pkg_config_file_have_the_package_s_version(prefix):
    assert pkg_config(prefix, "--modversion") == [annfeed.__version__]
    assert annfeed.__version__ in output(prefix / "bin/annfeed", "--version")

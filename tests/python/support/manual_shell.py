"""Runs the manual's shell blocks. They can call the commands that are named here, and no others.

What builds or installs does so in a copy of the checkout, with a cache folder of its own.
"""

import os
import re
import runpy
import shlex
import shutil
import signal
import site
import subprocess
import sys
import sysconfig
import venv
from contextlib import suppress
from pathlib import Path
from unittest import mock

from manual import ROOT
from program import PROGRAM

# Enough to compile everything on one busy core.
TIMEOUT = 3600
REAL = ["as", "bash", "cat", "cc", "env", "head", "ld", "mkdir", "nproc", "pkg-config"]
WRAPPERS = Path(__file__).with_name("manual_commands.sh")
WRAPPED = re.findall(r"^(\w+)_command\(\)", WRAPPERS.read_text(), re.MULTILINE)
_NEEDS_CHECKOUT = re.compile(r"^(make|cmake|pip|python -m|scripts/)", re.MULTILINE)
_SOURCE_FILES = ["CMakeLists.txt", "LICENSE", "Makefile", "README.md", "pyproject.toml"]
_SOURCE_FOLDERS = ".ci bench cli cmake docs examples include python scripts src tests"


def environment():
    """Ours, without what the make, pytest or Slurm around us tell their children."""
    theirs = re.compile(r"MAKE(FLAGS|LEVEL)|MFLAGS|ARGS|PYTEST_.*|SLURM_.*")
    return {name: value for name, value in os.environ.items() if not theirs.fullmatch(name)}


def output_of(*command, env):
    with subprocess.Popen(
        command,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        process_group=0,
    ) as process:
        try:
            output = process.communicate(timeout=TIMEOUT)[0]
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)
            raise
    assert process.returncode == 0, f"{command}\n{output}"
    return output


def _own_cache(folder):
    """Variables that move annfeed's generated data there, but not pip's or ccache's."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    shared = {"PIP_CACHE_DIR": "pip", "CCACHE_DIR": "ccache"}
    places = {name: os.environ.get(name, usual / each) for name, each in shared.items()}
    return places | {"XDG_CACHE_HOME": folder}


def _run_as_the_only_rank(arguments):
    """torchrun under Slurm. This process has imported torch already, which saves ten seconds."""
    from torch.distributed.run import get_args_parser

    given = get_args_parser().parse_args(arguments)
    with mock.patch.object(sys, "argv", [given.training_script, *given.training_script_args]):
        runpy.run_path(given.training_script, run_name="__main__")


def _make_environment(folder):
    """An empty one for pip, which sees our packages so that torch need not be installed again."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    (packages / "tests.pth").write_text("\n".join(site.getsitepackages()))


class Shell:
    """Its home is the current folder, and it keeps its own things in `scratch`."""

    def __init__(self, scratch):
        self._home, self._scratch = Path.cwd(), scratch
        commands = scratch / "bin"
        commands.mkdir(parents=True)
        for name in REAL:
            (commands / name).symlink_to(shutil.which(name) or "absent")
        for name in WRAPPED:
            start = f"#!{shutil.which('bash')}\nsource {shlex.quote(str(WRAPPERS))}"
            (commands / name).write_text(f'{start}\n{name}_command "$@"\n')
            (commands / name).chmod(0o755)
        self._variables = {
            "HOME": self._home,
            "PATH": commands,
            "MANUAL_SCRATCH": scratch,
            "MANUAL_PYTHON": sys.executable,
            "MANUAL_HOME": Path.home(),
            "MANUAL_PATH": os.environ["PATH"],
            "ANNFEED_PROGRAM": PROGRAM,
            **_own_cache(scratch / "cache"),
        }
        if paths := os.environ.get("PYTHONPATH"):
            self._variables["PYTHONPATH"] = ":".join(str(ROOT / each) for each in paths.split(":"))

    def _copy_checkout(self):
        for name in _SOURCE_FILES:
            shutil.copy(ROOT / name, self._home)
        ignored = shutil.ignore_patterns("*.so", "__pycache__", "generated")
        for name in _SOURCE_FOLDERS.split():
            shutil.copytree(ROOT / name, self._home / name, ignore=ignored)
        _make_environment(self._scratch / "environment")
        # Pages call this by its path, and it needs more commands than they may use.
        script = self._home / "scripts/system-packages"
        script.rename(script.with_suffix(".real"))
        script.write_text('#!/bin/sh\nPATH=$MANUAL_PATH exec "$0.real" "$@"\n')
        script.chmod(0o755)

    def run(self, code):
        if _NEEDS_CHECKOUT.search(code) and not (self._home / "Makefile").exists():
            self._copy_checkout()
        command = shutil.which("bash"), "-euo", "pipefail", "-c", code
        output = output_of(*command, env=environment() | self._variables)
        if (job := self._scratch / "job").exists():
            _run_as_the_only_rank(job.read_text().splitlines())
            job.unlink()
        return output

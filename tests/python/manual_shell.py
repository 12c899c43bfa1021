"""Runs the manual's shell blocks. They can call the commands that are named here, and no others."""

import argparse
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from unittest import mock

import pytest

from manual import ROOT
from support import BUILD
from test_cli import PROGRAM

REAL = ["as", "bash", "cat", "cc", "env", "head", "ld", "mkdir", "pkg-config"]
WRAPPED = {
    # Left to itself, tuning takes most of a minute.
    "annfeed": f'[ "$1" = tune ] && set -- "$@" --seconds 1\nexec {shlex.quote(str(PROGRAM))} "$@"',
    # A cluster of one machine. Options must have the form --name=value.
    "sbatch": 'while [[ $1 = -* ]]; do shift; done\nbash -euo pipefail "$@" >&2 && echo 1',
    "srun": 'while [[ $1 = -* ]]; do shift; done\nexec "$@"',
    "scontrol": '[ "$1 $2" = "show hostnames" ] && echo "$3"',
}
_NOTING = """printf '%s\\0' "${0##*/}" "$@" >>~/calls; echo >>~/calls"""


def _output_of(*command):
    environment = os.environ | {"MAKEFLAGS": "", "ARGS": ""}  # those of the `make test` around us
    done = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=120, check=False
    )
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


class _Parsed(Exception):
    pass


def _check_options(module, arguments):
    """Run a module until it has parsed its arguments."""
    parse = argparse.ArgumentParser.parse_args

    def parse_only(*given):
        raise _Parsed(parse(*given))

    with (
        mock.patch.object(sys, "argv", [module, *arguments]),
        mock.patch.object(sys, "path", [str(ROOT), *sys.path]),
        mock.patch.object(argparse.ArgumentParser, "parse_args", parse_only),
        pytest.raises(_Parsed),
    ):
        runpy.run_module(module, run_name="__main__")


def _make(*arguments):
    """The target exists, it takes those variables, and a benchmark's options parse."""
    planned = _output_of("make", "--dry-run", "-C", ROOT, *arguments)
    for variable in re.findall(r"^(\w+)=", "\n".join(arguments), re.MULTILINE):
        assert re.search(rf"\b{variable}\)", (ROOT / "Makefile").read_text())
    for module, options in re.findall(r"python -m (bench\S*)(.*)", planned):
        _check_options(module, shlex.split(options))


def _pip(command, *requirements):
    """It installs annfeed, with extras that exist."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert command == "install"
    for requirement in requirements:
        extras = re.fullmatch(r"(?:\.|dist/annfeed-\*\.whl)(?:\[(.+)\])?", requirement)[1]
        assert set(extras.split(",") if extras else ()) <= set(project["optional-dependencies"])


def _cmake(*arguments):
    """Its settings exist. The tests' own build stands in for the one that it would make."""
    if "ANNFEED_BUILD" not in os.environ and not BUILD.exists():
        pytest.skip("the library is built by `make dev` and `make test`")
    for name in re.findall(r"-D(\w+)=", " ".join(arguments)):
        assert f"\n{name}:" in (BUILD / "CMakeCache.txt").read_text()
    if arguments[0] == "--install":
        _output_of("cmake", "--install", BUILD, *arguments[2:])


def _python(*arguments):
    """A script of the page's runs in this process; of a module, the options parse."""
    if arguments[0] == "-m":
        _check_options(arguments[1], arguments[2:])
        return
    with mock.patch.object(sys, "argv", list(arguments)):
        runpy.run_path(arguments[0], run_name="__main__")


def _torchrun(*arguments):
    """Its options parse, and the script runs as the only rank."""
    from torch.distributed.run import get_args_parser

    given = get_args_parser().parse_args(arguments)
    _python(given.training_script, *given.training_script_args)


def _system_packages():
    assert os.access(ROOT / "scripts/system-packages", os.X_OK)


# These would install, build, measure or start ranks. The shell only notes their calls.
CHECKED = {
    "cmake": _cmake,
    "make": _make,
    "pip": _pip,
    "python": _python,
    "system-packages": _system_packages,
    "torchrun": _torchrun,
}


class Shell:
    """Its home is the current folder."""

    def __init__(self):
        self._home = Path.cwd()
        # Also the checkout's folder of that name, to the pages.
        self._commands = self._home / "scripts"
        self._commands.mkdir()
        for name in REAL:
            (self._commands / name).symlink_to(shutil.which(name) or "absent")
        for name, body in (WRAPPED | dict.fromkeys(CHECKED, _NOTING)).items():
            (self._commands / name).write_text(f"#!{shutil.which('bash')}\n{body}\n")
            (self._commands / name).chmod(0o755)

    def run(self, code):
        calls = self._home / "calls"
        calls.write_text("")
        settings = f"HOME={self._home}", f"PATH={self._commands}"
        _output_of("env", *settings, "bash", "-euo", "pipefail", "-c", code)
        for call in calls.read_text().splitlines():
            name, *arguments = call.split("\0")[:-1]
            CHECKED[name](*arguments)

"""Checks a command without running it."""

import argparse
import re
import runpy
import shlex
import sys
import tomllib
from contextlib import suppress
from unittest import mock

from manual import ROOT
from manual_shell import environment, output_of


class _Parsed(Exception):
    pass


def _check_options(module, arguments):
    """Run a module until it has parsed its arguments."""
    parse = argparse.ArgumentParser.parse_args

    def parse_only(*given):
        raise _Parsed(parse(*given))

    with (
        mock.patch.object(sys, "argv", [module, *(each for each in arguments if each != "--help")]),
        mock.patch.object(sys, "path", [str(ROOT), *sys.path]),
        mock.patch.object(argparse.ArgumentParser, "parse_args", parse_only),
        suppress(_Parsed),
    ):
        runpy.run_module(module, run_name="__main__")


def _make(*arguments):
    """The target exists, it takes those variables, and a benchmark's options parse."""
    planned = output_of("make", "--dry-run", "-C", ROOT, *arguments, env=environment())
    for variable in re.findall(r"^(\w+)=", "\n".join(arguments), re.MULTILINE):
        assert re.search(rf"\b{variable}\)", (ROOT / "Makefile").read_text())
    for options in re.findall(r"^.*scripts/.* python -m bench( .*)", planned, re.MULTILINE):
        _check_options("bench", shlex.split(options))


def _pip_install(*requirements):
    """It installs annfeed, with extras that exist. Of others, pip itself only warns."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for requirement in requirements:
        extras = re.fullmatch(r"(?:\.|dist/annfeed-\*\.whl)(?:\[(.+)\])?", requirement)[1]
        assert set(extras.split(",") if extras else ()) <= set(project["optional-dependencies"])


def check(text):
    """Of its lines, those that call make or pip."""
    for line in re.findall(r"^(?:make|pip install) .*", text, re.MULTILINE):
        match shlex.split(line, comments=True):
            case ["make", *arguments]:
                _make(*arguments)
            case ["pip", "install", *requirements]:
                _pip_install(*requirements)

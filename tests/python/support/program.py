"""Running the annfeed program, and reading what it prints."""

import contextlib
import json
import os
import pty
import re
import shutil
import subprocess

from support import BUILD

PROGRAM = os.environ.get("ANNFEED_PROGRAM") or shutil.which("annfeed") or BUILD / "annfeed"


def run(*arguments, status=0, program=PROGRAM, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    result = subprocess.run(
        [program, *map(str, arguments)], encoding="utf-8", timeout=60, **pipes | options
    )
    assert result.returncode == status, result.stderr
    return result


def run_json(*arguments, **options):
    return json.loads(run(*arguments, "--json", **options).stdout)


def on_terminal(stream, *arguments, **environment):
    screen, terminal = pty.openpty()
    run(*arguments, env={"TERM": "xterm"} | environment, **{stream: terminal})
    os.close(terminal)
    shown = b""
    with open(screen, "rb", buffering=0) as file, contextlib.suppress(OSError):  # EIO ends it
        while piece := file.read(1024):
            shown += piece
    return shown.decode()


def cells_of(text):
    """The printed tables, as {first cell: the others}."""
    rows = (re.split(r" {2,}", line.strip()) for line in text.splitlines())
    return {row[0]: row[1:] for row in rows}

"""The two preshufflers, timed."""

import contextlib
import io
import json
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bench.harness.processes import forked
from bench.harness.program import PROGRAM
from bench.loading.loaders import use_zarrs


def annfeed(
    inputs: Sequence[Path], rows: int | None, output: Path, *options: str
) -> tuple[float, int]:
    """The seconds until the program has synced all to disk and ended, and its peak memory."""
    start = time.perf_counter()
    summary = json.loads(
        subprocess.check_output([PROGRAM, "shuffle", *inputs, "-o", output, "--json", *options])
    )
    seconds = time.perf_counter() - start
    if rows not in (None, summary["rows"]):
        raise RuntimeError(f"annfeed wrote {summary['rows']} of {rows} rows")
    return seconds, summary["peak_memory_bytes"]


def _annbatch(inputs: Sequence[Path], output: Path, options: dict[str, Any]) -> float:
    import annbatch

    use_zarrs()
    start = time.perf_counter()
    with contextlib.redirect_stderr(io.StringIO()):  # its progress bars
        annbatch.DatasetCollection(output).add_adatas(inputs, **options)
    return time.perf_counter() - start


def annbatch(inputs: Sequence[Path], output: Path, **options: Any) -> float:
    """Its seconds, without its imports and without waiting for the disk."""
    with forked() as process:
        return process.submit(_annbatch, inputs, output, options).result()

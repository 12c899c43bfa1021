"""Runs a shuffle, here or on a Dask cluster."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

from annfeed import _arguments, _core
from annfeed._inputs import places
from annfeed._preshuffle import input_places

if TYPE_CHECKING:
    from annfeed._core import _Runner, _Summary
    from annfeed._preshuffle.input_places import Placed
    from annfeed._preshuffle.reporter import Reporter


def check_client(client: Any) -> None:
    if client is None:
        return
    if not _arguments.is_instance(client, "distributed", "Client"):
        raise TypeError(f"client must be a dask.distributed.Client, not {type(client).__name__}")
    if client.asynchronous:
        raise TypeError("client must be a blocking Client; make one without asynchronous=True")


def shuffle(
    client: Any,
    inputs: Sequence[Placed],
    output: places.Place,
    reporter: Reporter,
    settings: Mapping[str, Any],
) -> _Summary:
    running: AbstractContextManager[_Runner | None] = nullcontext()
    if client is not None:
        from annfeed._preshuffle import dask_tasks

        running = dask_tasks.Runner(client, dask_tasks.Job(inputs, output, settings))
    opened = input_places.opened(inputs), places.opened(output)
    with running as runner:
        return _core.shuffle(*opened, reporter.progress, reporter.notices, runner, **settings)

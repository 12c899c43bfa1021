"""Runs a shuffle, here or on a Dask cluster."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from annfeed import _core, _places

if TYPE_CHECKING:
    from annfeed._core import _Summary
    from annfeed._reporter import Reporter
    from annfeed._staging import Staged


def shuffle(
    client: Any,
    inputs: Sequence[Staged],
    output: _places.Place,
    reporter: Reporter,
    settings: Mapping[str, Any],
) -> _Summary:
    opened = tuple((_places.opened(place), x, label) for place, x, label in inputs)
    return _core.shuffle(
        opened, _places.opened(output), reporter.progress, reporter.notices, **settings
    )

"""Has Dask's workers read the sections of a pass."""

from __future__ import annotations

import itertools
import pickle
import uuid
from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from annfeed import _core
from annfeed._inputs.join import LoaderData

# Results wait on the workers until their turn, so only so many are asked for ahead.
_SECTIONS_PER_THREAD = 2


class Runner:
    """A context, at whose end unfinished sections are given up."""

    def __init__(
        self, client: Any, data: LoaderData, mask: NDArray[np.bool_] | None, threads: int
    ) -> None:
        self._client, self._mask, self._threads, self._rows = client, mask, threads, data.n_obs
        self._data = self._shared((uuid.uuid4().hex, pickle.dumps(data)))
        self._sections: Iterator[Any] = iter(())
        self._running: deque[Any] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.cancel([self._data, *self._running])

    def _shared(self, value: Any) -> Any:
        """Send a value once. Unlike a scattered one, it survives the loss of a worker."""
        return self._client.submit(_same, value, pure=False)

    def begin(self, job: bytes, section_rows: int) -> None:
        shared = self._shared(job)
        starts = range(0, self._rows, section_rows)
        self._sections = (self._submit(shared, first, section_rows) for first in starts)

    def _submit(self, job: Any, first: int, rows: int) -> Any:
        mask = None if self._mask is None else self._mask[first : first + rows].tobytes()
        arguments = self._data, job, first, mask, self._threads
        return self._client.submit(read_section, *arguments, pure=False)

    def take(self) -> bytearray:
        ahead = _SECTIONS_PER_THREAD * max(sum(self._client.nthreads().values()), 1)
        self._running.extend(itertools.islice(self._sections, max(ahead - len(self._running), 0)))
        result: bytearray = self._running[0].result()
        self._running.popleft()
        return result


def _same(value: Any) -> Any:
    return value


@lru_cache(maxsize=1)
def _opened(_call: str, pickled: bytes) -> LoaderData:
    """Open the inputs once for all of a call's sections that come to this worker."""
    data: LoaderData = pickle.loads(pickled)
    return data


def read_section(
    data: tuple[str, bytes], job: bytes, first: int, mask: bytes | None, threads: int
) -> bytearray:
    # Dask runs a task for each of a worker's threads.
    common: Any = _opened(*data).joined().source, mask, threads or 1, lambda *_: None, [], None
    columns, _ = _core.stats_section(common, job, first, len(mask or b""))
    return columns[0][1][1]

"""One Parquet file as a stream of rows. Imported only when there is one."""

from __future__ import annotations

import itertools
import math
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from annfeed import _core
from annfeed._preshuffle.parquet_columns import ObsColumns
from annfeed._preshuffle.parquet_files import File
from annfeed._preshuffle.row_stream import Block
from annfeed.errors import CorruptDataError, FormatError, MismatchError

_MOST_READERS = 8
_AMPLE_MEMORY = 2 << 30
# Decoded. Larger batches are no faster, and a remote one is still worth a request.
_BATCH_BYTES = 32 << 20
# While pyarrow decodes a batch, it takes about this many times the batch's size.
_DECODING_FACTOR = 4
# pyarrow copies its buffers as they grow, which costs little while they are in the cache.
_SLICE_BYTES = 4 << 20
_BUFFER_BYTES = 1 << 20
# A page that is larger than the buffer is read without a copy.
_LOCAL_BUFFER_BYTES = 64 << 10


class _Stretch(NamedTuple):
    """Neighbouring row groups that make one batch, or one that makes several."""

    groups: list[int]
    slice_rows: int
    batch_rows: int
    is_one_batch: bool


@dataclass(frozen=True)
class Rows:
    """Is called for the file's blocks. Can be pickled."""

    file: File
    genes: str
    values: str
    obs_names: str | None
    least_token: int  # that has a name
    memory: int  # these two are 0 by default
    threads: int

    def __call__(self) -> Iterator[Block]:
        file = self.file
        with file.explaining():
            with file.open() as opened:
                parquet = pq.ParquetFile(opened, buffer_size=_BUFFER_BYTES)
                self._check_lists(parquet.schema_arrow)
                obs = ObsColumns(parquet, file.label, self.obs_names)
            for name in sorted(obs.left_out - {self.genes, self.values}):
                yield f"obsm/{name}", "name", ()
            first_row = 0
            with closing(self._batches(parquet, [self.genes, self.values, *obs.names])) as batches:
                for slices in batches:
                    yield from self._token_blocks(slices, first_row)
                    for batch in obs.joined(slices):
                        yield obs.block(batch, first_row)
                        first_row += batch.num_rows
        file.check_version()
        if first_row != parquet.metadata.num_rows:
            raise CorruptDataError(
                f"{file.label}: it has {first_row} rows, but its footer says "
                f"{parquet.metadata.num_rows}; fetch it again"
            )

    def _check_lists(self, schema: Any) -> None:
        for argument, name, kinds in ("genes", self.genes, "iu"), ("values", self.values, "iuf"):
            if schema.names.count(name) != 1:
                raise FormatError(
                    f'{self.file.label}: there is no single column "{name}"; give one of these as '
                    f"{argument}: {', '.join(schema.names)}"
                )
            found = schema.field(name).type
            is_list = pa.types.is_nested(found) and hasattr(found, "value_type")
            if not is_list or _kind(found.value_type) not in kinds:
                raise FormatError(
                    f'{self.file.label}: the column "{name}" holds {found}; as {argument}, give '
                    f"one with lists of {'numbers' if 'f' in kinds else 'integers'}"
                )

    def _token_blocks(self, slices: list[Any], first_row: int) -> Iterator[Block]:
        for each in slices:
            lists = [self._lists(each, name, first_row) for name in (self.genes, self.values)]
            if first_row == 0:
                self._check_marker(*lists)
            yield "X", "tokens", tuple(lists)
            first_row += each.num_rows

    def _lists(self, batch: Any, name: str, first_row: int) -> tuple[Any, Any]:
        """The items stay in Arrow's memory."""
        lists = batch[name]
        items = lists.flatten()
        if lists.null_count or items.null_count:
            in_rows = pc.list_parent_indices(lists).filter(items.is_null()).to_pylist()
            row = min(in_rows[:1] + pc.indices_nonzero(lists.is_null()).to_pylist()[:1])
            raise CorruptDataError(
                f'{self.file.label}: row {first_row + row} has a null in the column "{name}"; '
                "leave out what is missing, and give a cell without counts empty lists"
            )
        starts = np.zeros(len(lists) + 1, np.int64)
        np.cumsum(pc.list_value_length(lists).to_numpy(), out=starts[1:])
        numbers = items.to_numpy()
        return (numbers.dtype.name, numbers), ("int64", starts)

    def _check_marker(self, genes: tuple[Any, Any], values: tuple[Any, Any]) -> None:
        """A marker that has a name shows that the names are off by some tokens, or list it."""
        ((_, tokens), (_, starts)), ((_, numbers), _) = genes, values
        firsts = starts[:-1]
        if len(firsts) < 2 or len(tokens) != len(numbers):
            return
        if np.array_equal(np.flatnonzero(numbers < 0), firsts):
            token, *others = np.unique(tokens[firsts])
            if not others and token >= self.least_token:
                raise MismatchError(
                    f"{self.file.label}: each row starts with the token {token} and a negative "
                    "value, which is a marker, but names takes it for a gene; give the table of "
                    "genes with its column of tokens, and without markers"
                )

    def _batches(self, parquet: Any, columns: list[str]) -> Generator[list[Any]]:
        """Threads decode the next few while the library takes one. Each is a list of slices."""
        if parquet.metadata.num_rows == 0:
            fields = [parquet.schema_arrow.field(name) for name in columns]
            yield [pa.RecordBatch.from_pylist([], pa.schema(fields))]
            return
        # The library uses a quarter of the budget for rows that it keeps, and an eighth for those
        # that it is writing.
        room = (self.memory or _AMPLE_MEMORY) // (2 * _DECODING_FACTOR)
        cores = self.threads or _core.default_threads()
        readers = max(1, min(cores, _MOST_READERS, room // _BATCH_BYTES - 1))
        stretches = _stretches(parquet.metadata, min(_BATCH_BYTES, room // (readers + 1)))
        waiting = (self._read(parquet.metadata, each, columns) for each in stretches)
        with ThreadPoolExecutor(readers, "annfeed-parquet", _core.unbind_thread) as threads:

            def begin(reader: Iterator[Any]) -> tuple[Iterator[Any], Any]:
                return reader, threads.submit(next, reader, None)

            running = deque(map(begin, itertools.islice(waiting, readers)))
            while running:
                reader, future = running.popleft()
                batch, is_last = future.result() or (None, True)
                if is_last:
                    running.extend(map(begin, itertools.islice(waiting, 1)))
                else:
                    running.appendleft(begin(reader))
                if batch is not None:
                    yield batch

    def _read(self, metadata: Any, stretch: _Stretch, columns: list[str]) -> Iterator[Any]:
        """Yield each batch, and whether it is the last."""
        left = sum(metadata.row_group(number).num_rows for number in stretch.groups)
        is_local = isinstance(self.file.place, bytes)
        with self.file.open() as opened:
            parquet = pq.ParquetFile(
                opened,
                metadata=metadata,
                pre_buffer=stretch.is_one_batch and not is_local,
                buffer_size=_LOCAL_BUFFER_BYTES if is_local else _BUFFER_BYTES,
                page_checksum_verification=True,
            )
            slices, rows = [], 0
            for each in parquet.iter_batches(
                stretch.slice_rows, stretch.groups, columns, use_threads=not stretch.is_one_batch
            ):
                slices.append(each)
                rows, left = rows + each.num_rows, left - each.num_rows
                if left <= 0 or rows >= stretch.batch_rows:
                    yield slices, left <= 0
                    slices, rows = [], 0


def _kind(item_type: Any) -> str:
    return (
        "i" if pa.types.is_integer(item_type) else "f" if pa.types.is_floating(item_type) else "?"
    )


def _stretches(metadata: Any, batch_bytes: int) -> Iterator[_Stretch]:
    groups: list[int] = []
    rows = size = 0
    for number in range(metadata.num_row_groups + 1):
        group = metadata.row_group(number) if number < metadata.num_row_groups else None
        own = _decoded_bytes(group) if group else batch_bytes + 1
        if rows and size + own > batch_bytes:
            batch_rows = max(1, min(rows, rows * batch_bytes // size))
            slices = math.ceil(min(size, batch_bytes) / _SLICE_BYTES)
            yield _Stretch(groups, math.ceil(batch_rows / slices), batch_rows, size <= batch_bytes)
            groups, rows, size = [], 0, 0
        if group and group.num_rows:
            groups.append(number)
            rows, size = rows + group.num_rows, size + own


def _decoded_bytes(group: Any) -> int:
    columns = map(group.column, range(group.num_columns))
    return max(1, sum(max(8 * each.num_values, each.total_uncompressed_size) for each in columns))

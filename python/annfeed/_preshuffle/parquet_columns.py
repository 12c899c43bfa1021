"""The columns of a Parquet file that hold one value a row, as obs."""

from __future__ import annotations

from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from annfeed._obs.encoding import Column
from annfeed._preshuffle.row_stream import Block
from annfeed.errors import CorruptDataError, FormatError

# A column of text is categorical if these first rows have each value twice on average.
_SAMPLE_ROWS = 4096


class ObsColumns:
    """A column's form is settled from the file, so that it is the same however rows are batched."""

    def __init__(self, parquet: Any, label: str, obs_names: str | None) -> None:
        schema = parquet.schema_arrow
        self._label = label
        self.left_out = {each.name for each in schema if pa.types.is_nested(each.type)}
        self.names = [name for name in schema.names if name not in self.left_out]
        if len(set(self.names)) < len(self.names):
            raise FormatError(f"{label}: two of its columns have the same name; rename one")
        self._index = _stored_index(schema) if obs_names is None else obs_names
        if self._index is not None and self._index not in self.names:
            raise FormatError(
                f'{label}: there is no column "{self._index}" to name the rows; give one of these '
                f"as obs_names: {', '.join(self.names)}"
            )
        texts = [name for name in self.names if _is_text(schema.field(name).type)]
        sample = parquet.iter_batches(_SAMPLE_ROWS, columns=texts, use_threads=False)
        first = next(sample, None) if texts and parquet.metadata.num_rows else None
        self._categorical = {
            name
            for name in texts
            if first is None or 2 * len(first[name].unique()) <= first.num_rows + 1
        }
        self._complete = _without_nulls(parquet.metadata)

    def joined(self, slices: list[Any]) -> list[Any]:
        """Fewer blocks are quicker, but the codes of joined dictionaries could overflow."""
        table = pa.Table.from_batches(slices).select(self.names)
        if not table.num_rows or any(map(pa.types.is_dictionary, table.schema.types)):
            return slices
        return list(table.combine_chunks().to_batches())

    def block(self, batch: Any, first_row: int) -> Block:
        others = [name for name in self.names if name != self._index]
        columns = [(name, *self._column(name, batch[name])) for name in others]
        name = None if (self._index or "__").startswith("__") else self._index
        return "obs", "frame", ((name, *Column(self._row_names(batch, first_row))), *columns)

    def _row_names(self, batch: Any, first_row: int) -> tuple[str, Any]:
        if self._index is None:
            stem = PurePosixPath(self._label).stem
            return "string", tuple(f"{stem}-{first_row + row}" for row in range(batch.num_rows))
        names = batch[self._index]
        if names.null_count:
            row = first_row + pc.indices_nonzero(names.is_null())[0].as_py()
            raise CorruptDataError(
                f'{self._label}: row {row} has a null in the column "{self._index}", which names '
                "the rows; choose another with obs_names"
            )
        return _strings(names)

    def _column(self, name: str, array: Any) -> Column:
        if name in self._categorical:
            array = array.dictionary_encode()
        if pa.types.is_dictionary(array.type):
            codes = array.indices.cast(pa.int32()).fill_null(-1)
            categories = _values(array.dictionary)
            return Column(_values(codes), categories=categories, ordered=array.type.ordered)
        values = _values(array)
        if values[0].startswith(("float", "datetime", "timedelta")):
            return Column(values)
        if name in self._complete and not array.null_count:
            return Column(values)
        missing = array.is_null().to_numpy(zero_copy_only=False).tobytes()
        return Column(values, missing, missing_is_nan=values[0] == "string")


def _stored_index(schema: Any) -> str | None:
    """An index of pandas that is no range is stored as a column. Numbers are only row numbers."""
    names = (schema.pandas_metadata or {}).get("index_columns", [])
    if len(names) == 1 and names[0] in schema.names and _is_text(schema.field(names[0]).type):
        return str(names[0])
    return None


def _without_nulls(metadata: Any) -> set[str]:
    """Return the columns that the footer shows to have no null."""
    complete = set()
    for number, column in enumerate(map(metadata.schema.column, range(metadata.num_columns))):
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        facts = (group.column(number).statistics for group in groups if group.num_rows)
        if column.max_definition_level == 0 or all(
            each is not None and each.null_count == 0 for each in facts
        ):
            complete.add(column.path)
    return complete


def _is_text(kind: Any) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def _strings(array: Any) -> tuple[str, Any]:
    texts = array.cast(pa.large_string()).fill_null("")
    return "string", tuple(texts.to_numpy(zero_copy_only=False).tolist())


def _values(array: Any) -> tuple[str, Any]:
    """A null becomes NaN or NaT where there is one, and else 0 or an empty text."""
    kind = array.type
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        array = array.fill_null(pa.scalar(0).cast(kind))
    elif pa.types.is_decimal(kind):
        array = array.cast(pa.float64())
    elif pa.types.is_date(kind):
        array = array.cast(pa.timestamp("s"))
    elif not (
        pa.types.is_floating(kind)
        or pa.types.is_duration(kind)
        or (pa.types.is_timestamp(kind) and kind.tz is None)
    ):
        return _strings(array)
    numbers: np.ndarray[Any, Any] = array.to_numpy(zero_copy_only=False)
    return numbers.dtype.name, numbers.tobytes()

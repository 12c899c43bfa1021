"""Parquet files as inputs of a shuffle."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from annfeed._arguments import PathLike, is_instance
from annfeed._inputs import places
from annfeed._preshuffle import parquet_files

_TOKEN_COLUMNS = "token_id", "gene_token_id"
_NAME_COLUMNS = ("ensembl_id",)


class Parquet:
    """Parquet files with a row for each cell, as inputs of `DatasetCollection.add_adatas`.

    Each row lists a cell's genes, as numbers called tokens, and their values. Each file is an input
    of its own, and its columns of single values become `obs`.
    :doc:`The guide </docs/guides/inputs>` has an example.

    Args:
        files: A path, URL, folder or pattern such as `"data/*.parquet"`, or a list of them.
        names: The gene that each token stands for. Give a dict or Series from token to name, a list
            whose positions are the tokens, or a table of genes. The table is a data frame or the
            path of a Parquet file. A token below all of these is taken for a marker, and is
            dropped.
        genes: The column with each cell's list of tokens.
        values: The column with each cell's list of values, one for each token.
        obs_names: The column that names the rows. By default that is the index that pandas stored,
            or else a row is named by its file and its number.
        token_column: The column of tokens in a table of genes. Default: `"token_id"`,
            `"gene_token_id"` or a named index.
        names_column: The column of names in a table of genes. The remaining columns go to `var`.
            Default: `"ensembl_id"`, or the table's only other column.
    """

    def __init__(
        self,
        files: PathLike | Iterable[PathLike],
        names: Any,
        *,
        genes: str = "genes",
        values: str = "expressions",
        obs_names: str | None = None,
        token_column: str | None = None,
        names_column: str | None = None,
    ) -> None:
        parquet_files.require_pyarrow()
        self._files = places.listed(files)
        self._columns = genes, values, obs_names
        self._gene_table = partial(_gene_table, names, token_column, names_column)


class Member(NamedTuple):
    """One file of a Parquet."""

    file: parquet_files.File
    columns: tuple[str, str, str | None]  # genes, values, obs_names
    genes: tuple[Any, bytes]  # the same object for all, so that they share one copy


def members(source: Parquet, options: places.StorageOptions) -> list[Member]:
    genes = _stream_genes(source._gene_table(options))
    files = parquet_files.find(source._files, options)
    return [Member(file, source._columns, genes) for file in files]


def _stream_genes(var: pd.DataFrame) -> tuple[Any, bytes]:
    """Return the genes as a stream has them: the columns of var, and the tokens."""
    from annfeed._preshuffle import row_stream

    if len(var) == 0:
        raise ValueError("names is empty: give a name for each token")
    if pd.api.types.infer_dtype(var.index) != "integer" or var.index.hasnans:
        raise TypeError(
            f"names must lead from tokens, which are integers, to names, but it has "
            f"{var.index[0]!r} as a token"
        )
    names = var.iloc[:, 0].tolist()
    for token, name in zip(var.index, names, strict=True):
        if not isinstance(name, str):
            raise TypeError(f"names: the token {token} needs a string as its name, not {name!r}")
    tokens = var.index.to_numpy(np.int64).tobytes()
    var = var.iloc[:, 1:].set_axis(pd.Index(names, dtype=object, name=var.columns[0] or None))
    return row_stream.frame_block("var", var, "names")[2], tokens


def _gene_table(
    names: Any, token_column: str | None, names_column: str | None, options: places.StorageOptions
) -> pd.DataFrame:
    """Return a frame by token, whose first column has the names."""
    if isinstance(names, str | os.PathLike):
        if re.search(r"\.(csv|tsv|txt|xlsx?|json)(\.gz)?$", os.fspath(names), re.IGNORECASE):
            raise ValueError(
                "a table of genes must be a Parquet file or a data frame; read this one with "
                "pandas, and give that as names or save it with to_parquet"
            )
        names = parquet_files.read_table(parquet_files.File.at(names, options))
    if is_instance(names, "pyarrow", "Table"):
        names = names.to_pandas()
    if isinstance(names, Mapping):
        names = pd.Series(list(names.values()), list(names), object)
    if not isinstance(names, pd.DataFrame):
        return (names if isinstance(names, pd.Series) else pd.Series(list(names))).to_frame("")
    table = names.reset_index() if names.index.name not in (None, *names) else names
    # An index without a name is taken for row numbers, which need not be the tokens.
    usual: tuple[Any, ...] = (*_TOKEN_COLUMNS, names.index.name)
    table = table.set_index(_column(table, "token_column", token_column, usual))
    usual = (*_NAME_COLUMNS, *(table.columns if table.shape[1] == 1 else ()))
    first = _column(table, "names_column", names_column, usual)
    return table[[first, *table.columns.drop(first)]]


def _column(table: pd.DataFrame, argument: str, given: str | None, usual: Iterable[Any]) -> Any:
    for name in usual if given is None else [given]:
        if name in table.columns:
            return name
    raise ValueError(
        f"names is a table with the columns {list(table.columns)}: give one of them as {argument}"
        + ("" if given is None else f", not {given!r}")
    )

"""The arguments of a shuffle, checked and in the terms of the C library, where 0 is the default."""

import json
import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from annfeed import _arguments, _core
from annfeed._arguments import PathLike

# Zarr takes a codec in this form too, and so need not be imported to state the default.
DEFAULT_COMPRESSORS: tuple[dict[str, Any]] = (
    {"name": "blosc", "configuration": {"cname": "lz4", "clevel": 3, "shuffle": "shuffle"}},
)

# More than any input has, and small enough for the library's integers.
_UNLIMITED = 2**62
# Every JSON reader can hold a seed below this.
_SEED_END = 2**53


def choice(name: str, value: object, choices: Sequence[str | None]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")


def byte_count(name: str, size: str) -> int:
    """Return the bytes in a size such as "1.5GB", whose units are powers of 1024."""
    if not (count := _core.parse_size(size)):
        raise ValueError(f"{name} must be an integer or a size such as '4GB', not {size!r}")
    return count


def rows_or_bytes(name: str, size: int | str) -> tuple[int, int]:
    """Return the rows and the bytes that a size stands for, of which one is 0."""
    return (0, byte_count(name, size)) if isinstance(size, str) else (_count(name, size), 0)


def _codec_documents(compressors: Any) -> list[dict[str, Any]]:
    """Return the JSON of codecs in any form that Zarr takes, with its defaults filled in."""
    import zarr

    probe = zarr.create_array(
        {}, shape=(1,), dtype="float32", compressors=compressors, zarr_format=3
    )
    codecs: Any = probe.compressors
    return [codec.to_dict() for codec in codecs]


def order(
    shuffle: bool, rng: np.random.Generator | None, groupby: str | Iterable[str] | None
) -> dict[str, Any]:
    columns = _arguments.names_or_none("groupby", groupby)
    if columns is not None and len(columns) != len(set(columns)):
        raise ValueError(f"groupby must name each column once, not {list(columns)}")
    if not isinstance(rng, np.random.Generator | None):
        raise TypeError(f"rng must be a numpy.random.Generator, not {type(rng).__name__}")
    seed = None if rng is None else int(rng.integers(_SEED_END))
    return {"keep_order": not shuffle, "seed": seed, "groupby": columns}


def content(
    var_subset: Iterable[str] | None,
    obs: str | Iterable[str] | None,
    arrays: str | Iterable[str] | None,
    merge: str | None,
    gene_order: str | None,
) -> dict[str, Any]:
    choice("merge", merge, ["same", "unique", "first", "only", None])
    choice("gene_order", gene_order, ["frequency", None])
    return {
        "genes": _arguments.names_or_none("var_subset", var_subset),
        "obs": _arguments.names_or_none("obs", obs),
        "arrays": _arguments.names_or_none("arrays", arrays),
        "merge": merge or "none",
        "gene_order": gene_order or "default",
    }


def harmonising(
    columns: Sequence[str | None],
    repeated_genes: str | None,
    dtype: DTypeLike | None,
    new_genes: str | None,
) -> dict[str, Any]:
    choice("repeated_genes", repeated_genes, ["sum", "first", "unique", None])
    choice("new_genes", new_genes, ["add", None])
    type_name = None if dtype is None else np.dtype(dtype).name
    return {
        "harmonising": (tuple(columns), repeated_genes or "default", type_name, new_genes == "add")
    }


def layout(
    n_obs_per_chunk: int | None,
    shard_size: int | str | None,
    dataset_size: int | str,
    compressors: Any,
) -> dict[str, Any]:
    shard_rows, shard_bytes = (
        (0, 0) if shard_size is None else rows_or_bytes("shard_size", shard_size)
    )
    dataset_rows, dataset_bytes = rows_or_bytes("dataset_size", dataset_size)
    is_default = compressors is DEFAULT_COMPRESSORS
    return {
        "chunk_rows": 0 if n_obs_per_chunk is None else _count("n_obs_per_chunk", n_obs_per_chunk),
        "shard_rows": shard_rows,
        "shard_bytes": shard_bytes,
        "dataset_rows": dataset_rows,
        "dataset_bytes": dataset_bytes,
        "compressors": None if is_default else json.dumps(_codec_documents(compressors)),
    }


def encoding(name: str | None, *, is_h5ad: bool) -> dict[str, Any]:
    choice("encoding", name, ["portable", "packed", None])
    if name == "packed" and is_h5ad:
        raise ValueError(
            "encoding='packed' is a Zarr codec, which a collection of h5ad files cannot hold; "
            "leave out either it or is_collection_h5ad"
        )
    return {"encoding": name or "default"}


def resources(
    memory: int | str | None, threads: int | None, tmp_dir: PathLike | None
) -> dict[str, Any]:
    return {
        "memory": 0 if memory is None else max(rows_or_bytes("memory", memory)),
        "threads": _arguments.positive_or_0("threads", threads),
        "tmp_dir": None if tmp_dir is None else os.fsencode(tmp_dir),
    }


def _count(name: str, value: int) -> int:
    return min(_arguments.positive(name, value), _UNLIMITED)

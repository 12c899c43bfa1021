"""AnnData or MuData as a stream of rows for the library, a block at a time where it is lazy."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any, Literal, TypeAlias, cast

import anndata
import numpy as np
import pandas as pd
import scipy.sparse

from annfeed import _arguments, _core
from annfeed._inputs import matrices, modalities
from annfeed._obs import encoding
from annfeed._private_apis import containers

_Kind: TypeAlias = Literal["rows", "columns", "frame", "name", "tokens", "followed"]
# The element, what the block holds of it, that, and whether that is the object's own memory. See
# python/extension/row_stream.c.
Block: TypeAlias = (
    tuple[str | None, _Kind, tuple[Any, ...]] | tuple[str, _Kind, tuple[Any, ...], bool]
)

# Counted as if the matrix were dense.
_BLOCK_ITEMS = 2**25


def of_object(
    given: Any, label: str, columns: Collection[str] | None, arrays: Collection[str] | None
) -> Iterator[Block]:
    """An AnnData, or a MuData as its file has it. The library aligns the modalities, and only it
    knows what their columns and arrays are then called."""
    if not hasattr(given, "mod"):
        yield from of_adata(given, label, columns, arrays)
        return
    modalities.check_axis(given.axis, label)
    yield frame_block("obs", given.obs, label)
    yield from _members(
        given, ("obsm", "obsp", "varm", "varp", "uns"), given.obs.index, label, None
    )
    for name, rows in given.obsmap.items():
        yield from _matrix(f"obsmap/{name}", rows)
    for name, adata in given.mod.items():
        for block in of_adata(adata, f"{label}: mod/{name}", None, None):
            yield cast("Block", (f"mod/{name}/{block[0]}", *block[1:]))


def of_adata(
    adata: Any, label: str, columns: Collection[str] | None, arrays: Collection[str] | None
) -> Iterator[Block]:
    """What is not among the chosen columns and arrays is given only where it cannot cause an
    error, so that a message about a misspelled choice can offer it."""
    obs = _in_memory(adata.obs)
    yield frame_block("obs", obs, label, columns)
    yield from _x_and_var(adata, "", label)
    if adata.raw is not None and not _is_chosen("raw/X", arrays):
        yield _without_rows("raw/X")
    elif adata.raw is not None and _fits(adata.raw.X, "raw/X", label, arrays):
        yield from _x_and_var(adata, "raw/", label)
    axes = "layers", "obsm", "obsp", "varm", "varp", "uns"
    yield from _members(adata, axes, obs.index, label, arrays)


def _members(
    adata: Any, axes: Iterable[str], rows: pd.Index[Any], label: str, arrays: Collection[str] | None
) -> Iterator[Block]:
    for axis in axes:
        # Newer versions of anndata list X as the layer None.
        for name in filter(None, getattr(adata, axis)):
            has_rows = axis in ("layers", "obsm") and "/" not in str(name)
            element = f"{axis}/{name}"
            value: Any = getattr(adata, axis)[name] if has_rows else None
            is_chosen = _is_chosen(element, arrays)
            if has_rows and not is_chosen and not _is_simple(name):
                continue
            if re.fullmatch("uns/mod:.+:var", element):  # as a collection keeps a modality's
                yield frame_block(element, _in_memory(adata.uns[name]), label)
            elif isinstance(value, pd.DataFrame | anndata.experimental.backed.Dataset2D):
                frame = _in_memory(value).set_axis(rows)
                yield frame_block(element, frame, label, None if is_chosen else ())
            elif hasattr(value, "dtype") and value.dtype.kind in "biufc":
                if not is_chosen:
                    yield _without_rows(element)
                elif _fits(value, element, label, arrays):
                    yield from _matrix(element, value)
            else:
                yield element, "name", ()


def _is_chosen(element: str, arrays: Collection[str] | None) -> bool:
    spellings = {"raw", "raw/X", "raw.X"} if element == "raw/X" else {element}
    return arrays is None or any(
        name.strip("/") in spellings or (name.startswith("mod/") and ":" in element)
        for name in arrays
    )


def _without_rows(element: str) -> Block:
    return element, "rows", matrices.parts(np.empty((0, 0)))


def _fits(array: Any, element: str, label: str, arrays: Collection[str] | None) -> bool:
    """Whether a collection can hold this chosen array. If not, warn, or raise if it was named."""
    if array is None or (array.dtype.char not in "gG" and len(array.shape) <= _core.MAX_DIMS):
        return True
    cause = f"a collection cannot hold {array.dtype} in {len(array.shape)} dimensions"
    if arrays is None:
        _arguments.warn(f"{label}: {element} is left out, since {cause}")
    else:
        raise TypeError(
            f"{label}: {element}: {cause}; convert it to at most 64 bits and {_core.MAX_DIMS} "
            "dimensions, or choose what to keep with arrays="
        )
    return False


def _is_simple(name: object) -> bool:
    return isinstance(name, str) and re.fullmatch(r"[^\W_][\w -]{0,60}", name) is not None


def _in_memory(frame: Any) -> pd.DataFrame:
    return frame if isinstance(frame, pd.DataFrame) else pd.DataFrame(frame.to_memory())


def _decoded(column: Any) -> Any:
    """Bytes become text, as they do in a file."""
    if pd.api.types.infer_dtype(getattr(column.dtype, "categories", column)) != "bytes":
        return column
    text = column.map(lambda name: name.decode(errors="backslashreplace"), na_action="ignore")
    return text.astype("category" if column.dtype == "category" else object)


def frame_block(
    element: str, frame: pd.DataFrame, label: str, chosen: Collection[str] | None = None
) -> Block:
    index = _decoded(frame.index)
    index_name = index.name if isinstance(index.name, str) else None
    if index_name in frame.columns and list(frame[index_name]) != list(index):
        index_name = None
    columns = [(index_name, *(encoding.encode(index) or encoding.as_text(index)))]
    for name, column in frame.items():
        encoded = encoding.encode(_decoded(column))
        if chosen is not None and name not in chosen and not (encoded and _is_simple(name)):
            continue
        if not isinstance(name, str):
            raise TypeError(
                f"{label}: {element}: no file can hold a column named {name!r}; make its name a "
                "string, or drop it"
            )
        if encoded is None:
            _arguments.warn(
                f'{label}: {element}: the column "{name}" is kept as text, since no file can hold '
                f"its values of type {column.dtype}; to avoid that, make them numbers, strings or "
                "dates without a time zone"
            )
        columns.append((name, *(encoded or encoding.as_text(column))))
    return element, "frame", tuple(columns)


def _x_and_var(adata: Any, prefix: str, label: str) -> Iterator[Block]:
    owner = adata.raw if prefix else adata
    yield frame_block(f"{prefix}var", _in_memory(owner.var), label)
    if adata.isbacked and adata.is_view:
        # The X of such a view would be read whole, and the view cannot be cut again.
        whole, row_cut, column_cut = containers.anndata_view_of(adata)
        matrix = whole.raw.X if prefix else whole.X
        rows = np.arange(whole.n_obs)[row_cut].ravel()
        columns = np.arange(matrix.shape[1])[slice(None) if prefix else column_cut].ravel()
        for cut in _cuts(len(rows), matrix.shape[1]):
            # HDF5 takes only ascending rows.
            ascending, places = np.unique(rows[cut], return_inverse=True)
            yield f"{prefix}X", "rows", matrices.parts(matrix[ascending][places][:, columns])
    elif (matrix := owner.X) is not None:
        yield from _matrix(f"{prefix}X", matrix)


def _matrix(element: str, matrix: Any) -> Iterator[Block]:
    is_dask = _arguments.is_instance(matrix, "dask.array", "Array")
    layout = containers.dask_block_format(matrix) if is_dask else getattr(matrix, "format", None)
    axis = int(layout == "csc")
    before = (slice(None),) * axis
    if is_dask:
        blocks = (matrix.blocks[*before, n].compute() for n in range(matrix.numblocks[axis]))
    elif scipy.sparse.issparse(matrix) or _is_plain_array(matrix):
        blocks = (block for block in [matrix])
    else:
        width = math.prod(matrix.shape[:axis] + matrix.shape[axis + 1 :])
        blocks = (matrix[*before, cut] for cut in _cuts(matrix.shape[axis], width))
    for block in blocks:
        parts = matrices.parts(block.T if axis else block)
        yield element, "columns" if axis else "rows", parts, _is_own_memory(parts, matrix)


def _is_plain_array(matrix: Any) -> bool:
    """Any other array is converted, and so is cut into blocks first."""
    return isinstance(matrix, np.ndarray) and matrix.flags.c_contiguous and matrix.dtype.isnative


def _is_own_memory(parts: tuple[Any, ...], matrix: Any) -> bool:
    is_sparse: bool = scipy.sparse.issparse(matrix)
    is_compressed = is_sparse and matrix.format in ("csr", "csc")
    own = (matrix.data, matrix.indices) if is_compressed else (matrix,)
    return all(
        isinstance(array, np.ndarray) and np.may_share_memory(array, given)
        for array, (_, given) in zip(own, parts[1:], strict=False)
    )


def _cuts(length: int, width: int) -> list[slice]:
    """Return at least one slice."""
    step = max(1, _BLOCK_ITEMS // max(1, width))
    return [slice(start, min(start + step, length)) for start in range(0, max(1, length), step)]

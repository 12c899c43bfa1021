"""The types that values take for a library that lacks the stored one. None changes silently."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

_ADVICE = {
    "JAX": "call jax.config.update('jax_enable_x64', True)",
    "torch": "give to=None to get it as stored, or a dtype to have X rounded",
    "CuPy": "give to='torch' to get it as stored, or a dtype to have X rounded",
}


def of_buffer(buffer: Any, stored: str) -> str:
    """For a GPU a batch's values may be narrower than its output's. A column's never are."""
    return stored if isinstance(buffer, bytearray) else str(buffer.dtype_name)


def for_torch(name: str) -> str:
    """torch can hold these types, but cannot add or compare them, or make them dense."""
    return {"uint16": "int32", "uint32": "int64", "uint64": "int64"}.get(name, name)


def for_sparse_cupy(name: str) -> str:
    """CuPy's sparse matrices hold neither integers nor float16."""
    return name if name == "bool" else np.promote_types(name, np.float32).name


def converted(array: NDArray[Any], dtype: np.dtype[Any], library: str) -> NDArray[Any]:
    if array.dtype == dtype:
        return array
    check_fits(array, dtype, library)
    return array.astype(dtype)


def check_fits(array: NDArray[Any], dtype: np.dtype[Any], library: str) -> None:
    """Let fractions be rounded. Whole numbers may be classes or positions, and must stay exact."""
    if array.itemsize < 8 or not array.size:  # These only ever get a wider type.
        return
    values = array.view(np.float64) if array.dtype.kind == "c" else array
    low, high = _whole_range(dtype)
    if low <= values.min().item() and values.max().item() <= high:
        return
    values = values[np.isfinite(values)]
    if values.dtype.kind == "f" and (values % 1).any():
        low, high = float(np.finfo(dtype).min), float(np.finfo(dtype).max)
    if len(misfits := values[(values < low) | (values > high)]):
        raise OverflowError(
            f"a batch has the value or index {misfits[0]}, which does not fit in {library}'s "
            f"{dtype}: {_ADVICE[library]}"
        )


def _whole_range(dtype: np.dtype[Any]) -> tuple[float, float]:
    """Return the bounds between which the type has every whole number."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    limit = 2 << np.finfo(dtype).nmant
    return -limit, limit

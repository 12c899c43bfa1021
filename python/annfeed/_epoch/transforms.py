"""The arguments that transform X or a further array, checked."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from numbers import Real
from typing import Any

import numpy as np

_DTYPES = "float32", "float16", "bfloat16", "float64"


@dataclass(frozen=True)
class Transforms:
    dense: bool
    dtype: str | None
    normalize_total: float  # 0 for none
    log1p: bool

    @classmethod
    def parse(
        cls,
        to: str | None,
        *,
        dense: bool = False,
        dtype: Any = None,
        normalize_total: float | None = None,
        log1p: bool = False,
    ) -> Transforms:
        for name, flag in ("dense", dense), ("log1p", log1p):
            if not isinstance(flag, bool | np.bool_):
                raise TypeError(f"{name} must be True or False, not {flag!r}")
        dtype_name = None if dtype is None else _dtype_name(dtype)
        if dtype_name == "bfloat16" and to is None:
            raise ValueError("NumPy has no bfloat16: use to='torch' or to='jax', or float16")
        return cls(bool(dense), dtype_name, _target_sum(normalize_total), bool(log1p))

    def options(self) -> dict[str, Any]:
        """Return them as the library takes them."""
        return asdict(self)

    def without_float64(self, stored: str) -> Transforms:
        """Have the library give float32 where they would give float64."""
        return replace(self, dtype="float32") if (self.dtype or stored) == "float64" else self


def of_arrays(to: str | None, arrays: object) -> dict[str, Transforms]:
    """Return the transforms that a dict given as `arrays` asks for."""
    known = [field.name for field in fields(Transforms)]
    chosen = {}
    for name, asked in arrays.items() if isinstance(arrays, Mapping) else ():
        if not isinstance(asked or {}, Mapping) or not set(asked or {}) <= set(known):
            raise TypeError(
                f"arrays[{name!r}] must be a dict with any of {', '.join(known)}, not {asked!r}"
            )
        if asked:
            chosen["raw/X" if name == "raw" else name] = Transforms.parse(to, **asked)
    return chosen


def _dtype_name(dtype: Any) -> str:
    """Take a name, or a type of NumPy, torch or JAX."""
    name = str(dtype).removeprefix("torch.")
    if isinstance(dtype, type):
        name = np.dtype(dtype).name
    if name not in _DTYPES:
        raise ValueError(f"dtype must be one of {', '.join(_DTYPES)}, not {dtype!r}")
    return name


def _target_sum(value: Any) -> float:
    if value is None:
        return 0
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"normalize_total must be the sum to scale to, such as 1e4, not {value!r}")
    if not 0 < float(value) < math.inf:
        raise ValueError(f"normalize_total must be a finite number above 0, not {value}")
    return float(value)

"""The arguments that transform X, checked."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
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
        cls, to: str | None, *, dense: bool, dtype: Any, normalize_total: float | None, log1p: bool
    ) -> Transforms:
        for name, flag in ("dense", dense), ("log1p", log1p):
            if not isinstance(flag, bool | np.bool_):
                raise TypeError(f"{name} must be True or False, not {flag!r}")
        dtype_name = None if dtype is None else _dtype_name(dtype)
        if dtype_name == "bfloat16" and to is None:
            raise ValueError("NumPy has no bfloat16: use to='torch' or to='jax', or float16")
        return cls(bool(dense), dtype_name, _target_sum(normalize_total), bool(log1p))

    def without_float64(self, stored: str) -> Transforms:
        """Have the library give float32 where they would give float64."""
        return replace(self, dtype="float32") if (self.dtype or stored) == "float64" else self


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

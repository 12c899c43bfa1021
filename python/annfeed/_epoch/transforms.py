"""The arguments that transform X or a further array, checked."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any

import numpy as np

from annfeed import _arguments, _core
from annfeed._epoch.images import Images, channel_count, library_options
from annfeed._epoch.scales import Scales
from annfeed._inputs.join import batch_name

_DTYPES = "float32", "float16", "bfloat16", "float64"


@dataclass(frozen=True)
class Transforms:
    dense: bool
    dtype: str | None
    normalize_total: float  # 0 for none
    log1p: bool
    thin: tuple[float, float] | None
    scale: Scales | None
    clip: float  # 0 for none
    missing_value: float  # likewise
    images: Images | None

    @classmethod
    def parse(
        cls,
        to: str | None,
        *,
        dense: bool = False,
        dtype: Any = None,
        normalize_total: float | None = None,
        log1p: bool = False,
        thin: Any = None,
        scale: Any = None,
        clip: float | None = None,
        missing_value: float | None = None,
        images: Images | None = None,
    ) -> Transforms:
        if not isinstance(images, Images | None):
            raise TypeError(f"images must be an annfeed.Images, not {images!r}")
        dtype_name = None if dtype is None else _dtype_name(dtype)
        if dtype_name == "bfloat16" and to is None:
            raise ValueError("NumPy has no bfloat16: use to='torch' or to='jax', or float16")
        if missing_value is not None and scale is None:
            raise ValueError("missing_value is replaced by the mean, so it needs scale=(mean, std)")
        return cls(
            _arguments.flag("dense", dense),
            dtype_name,
            _above_0("normalize_total", normalize_total, "the sum to scale to, such as 1e4"),
            _arguments.flag("log1p", log1p),
            None if thin is None else _chances(thin),
            None if scale is None else Scales(scale),
            _above_0("clip", clip, "the largest value to allow, such as 10"),
            missing_number(missing_value),
            images,
        )

    @property
    def can_densify_on_gpu(self) -> bool:
        """Whether sparse rows may travel as they are. Scaling leaves no zeros."""
        return self.dense and self.scale is None

    def options(self, source: _core.Source) -> dict[str, Any]:
        """Return them as the library takes them."""
        chosen = {name: value for name, value in vars(self).items() if value and name != "scale"}
        if self.images is not None:
            chosen["images"] = library_options(self.images)
        channels = channel_count(self.images, source.describe()[2])
        return chosen | (self.scale.options(source, channels) if self.scale else {})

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
            chosen[batch_name(name)] = Transforms.parse(to, **asked)
    return chosen


def _dtype_name(dtype: Any) -> str:
    """Take a name, or a type of NumPy, torch or JAX."""
    name = str(dtype).removeprefix("torch.")
    if isinstance(dtype, type):
        name = np.dtype(dtype).name
    if name not in _DTYPES:
        raise ValueError(f"dtype must be one of {', '.join(_DTYPES)}, not {dtype!r}")
    return name


def _number(name: str, value: Any, meaning: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be {meaning}, not {value!r}")
    return float(value)


def _above_0(name: str, value: Any, meaning: str) -> float:
    if value is None:
        return 0
    if not 0 < _number(name, value, meaning) < math.inf:
        raise ValueError(f"{name} must be a finite number above 0, not {value}")
    return float(value)


def missing_number(value: Any) -> float:
    """Return the number that marks a missing value; 0 for none."""
    if value is None:
        return 0
    if _number("missing_value", value, "the number that marks one, such as -1") == 0:
        raise ValueError("missing_value cannot be 0, as a sparse matrix does not store that")
    return float(value)


def _chances(thin: Any) -> tuple[float, float]:
    thin = thin.tolist() if isinstance(thin, np.ndarray) else thin
    ends = thin if isinstance(thin, tuple | list) and len(thin) == 2 else (thin, thin)
    meaning = "the share of molecules to keep, such as 0.5, or a pair (low, high)"
    low, high = (_number("thin", end, meaning) for end in ends)
    if not (0 <= low <= high <= 1 and high > 0):
        raise ValueError(f"thin must be above 0 and at most 1, or a range within that, not {thin}")
    return low, high

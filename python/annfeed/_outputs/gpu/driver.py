"""Has the loader decode into memory that a GPU reads by itself, whichever library asks it to."""

from annfeed import _core

_LIBRARY = "libcuda.so.1"


def pin_for(index: int) -> None:
    """Where NVIDIA's driver is absent or refuses, transfers are as right, but go through a copy."""
    _core.pin_for_gpu(_LIBRARY, index)

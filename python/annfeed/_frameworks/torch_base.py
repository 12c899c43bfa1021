"""The loader's base class: torch's IterableDataset, where torch is installed."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING or find_spec("torch") is None:
    IterableDataset = object
else:
    from torch.utils.data import IterableDataset

__all__ = ["IterableDataset"]

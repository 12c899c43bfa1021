"""Shuffled minibatches from on-disk AnnData, for model training."""

from annfeed import _core, abc, errors, samplers, types
from annfeed._sharded import write_sharded
from annfeed.collection import DatasetCollection
from annfeed.errors import AnnfeedError, CorruptDataError, FormatError
from annfeed.loader import Loader

__version__: str = _core.VERSION

__all__ = [
    "AnnfeedError",
    "CorruptDataError",
    "DatasetCollection",
    "FormatError",
    "Loader",
    "abc",
    "errors",
    "samplers",
    "types",
    "write_sharded",
]

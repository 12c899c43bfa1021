"""Shuffled minibatches from on-disk AnnData, for model training."""

from typing import TYPE_CHECKING

from annfeed import _core, _registration, abc, errors, samplers, tokens, types
from annfeed._epoch.images import Images
from annfeed._preshuffle.parquet import Parquet
from annfeed._preshuffle.pieces import Pieces
from annfeed._preshuffle.sharded import write_sharded
from annfeed._stats.functions import cell_stats, gene_stats, highly_variable_genes
from annfeed.collection import DatasetCollection
from annfeed.errors import AnnfeedError, CorruptDataError, FormatError

if TYPE_CHECKING:
    from annfeed.loader import Loader

__version__: str = _core.VERSION

_registration.register_codec()

__all__ = [
    "AnnfeedError",
    "CorruptDataError",
    "DatasetCollection",
    "FormatError",
    "Images",
    "Loader",
    "Parquet",
    "Pieces",
    "abc",
    "cell_stats",
    "errors",
    "gene_stats",
    "highly_variable_genes",
    "samplers",
    "tokens",
    "types",
    "write_sharded",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # Loader derives from a class of torch, which takes seconds to import.
        if name != "Loader":
            raise AttributeError(f"module 'annfeed' has no attribute {name!r}")
        from annfeed.loader import Loader

        return Loader

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})

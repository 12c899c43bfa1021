"""The means and standard deviations of `scale`, put into the order of the data's genes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from annfeed import _core
from annfeed._obs import tables

_ADVICE_FOR_GENES = "columns; give a number for each, or a Series by gene name"
_ADVICE_FOR_IMAGES = "channels; give a number for each, or see channels_last of annfeed.Images"


class Scales:
    def __init__(self, given: Any) -> None:
        if not isinstance(given, tuple | list) or len(given) != 2:
            raise TypeError(
                "scale must be a pair (mean, std), each with a number for each gene; from "
                'gene_stats, give (stats["mean"], stats["var"] ** 0.5)'
            )
        self._given = {"mean": _numbers("mean", given[0]), "std": _numbers("std", given[1])}

    def __repr__(self) -> str:
        return "(mean, std)"

    def options(self, source: _core.Source, channels: int | None) -> dict[str, bytes]:
        return {
            name: _in_order(name, each, source, channels).tobytes()
            for name, each in self._given.items()
        }


def _numbers(name: str, given: Any) -> Any:
    given = pd.Series(dict(given)) if isinstance(given, Mapping) else given
    try:
        numbers = np.asarray(given, np.float64).copy()
    except (TypeError, ValueError) as error:
        raise TypeError(f"the {name} of scale must be an array or a Series of numbers") from error
    if isinstance(given, pd.Series) and not isinstance(given.index, pd.RangeIndex):
        if given.index.nlevels > 1:
            raise ValueError(f"the {name} of scale is by group and gene: choose one group with loc")
        return pd.Series(numbers, given.index.astype(str))
    return numbers


def _in_order(name: str, given: Any, source: _core.Source, channels: int | None) -> Any:
    if isinstance(given, pd.Series):
        if channels:
            raise ValueError(f"for images, give the {name} of scale as an array, by channel")
        return _by_name(name, given, source).to_numpy()
    width = channels or (*source.describe()[2], 1)[1]
    advice = _ADVICE_FOR_IMAGES if channels else _ADVICE_FOR_GENES
    if given.ndim and not given.size == max(given.shape) == width:
        raise ValueError(
            f"the {name} of scale has the shape {given.shape}, but batches have {width} {advice}"
        )
    return np.broadcast_to(given.ravel(), width)


def _by_name(name: str, given: pd.Series[float], source: _core.Source) -> pd.Series[float]:
    if (names := source.genes()) is None:
        raise ValueError(f"the data has no gene names, so give the {name} of scale as an array")
    genes = tables.names_only(names).index
    if given.index.equals(genes):
        return given
    if len(lacking := genes[~genes.isin(given.index)]):
        raise ValueError(
            f"the {name} of scale lacks {len(lacking):,} of the data's {len(genes):,} genes, such "
            f"as {lacking[0]!r}; add them, or leave them out with var="
        )
    given = given[given.index.isin(genes)]
    if len(repeated := given.index[given.index.duplicated()]):
        raise ValueError(
            f"the {name} of scale has the gene {repeated[0]!r} more than once; give an array in "
            "the order of loader.var"
        )
    return given.reindex(genes)

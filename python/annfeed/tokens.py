"""Rules that turn each cell into a sequence of gene ids. Give one to `Loader` as `tokens`.

`batch["tokens"]` then has `ids`, `mask` and `values`, each of shape (rows, length).
"""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from annfeed import _arguments

__all__ = ["Binned", "Expressed", "Ranked", "Sampled", "Tokenizer"]

_ByGene: TypeAlias = "Mapping[str, float] | pd.Series[Any] | ArrayLike"
_Numbers: TypeAlias = "pd.Series[Any] | NDArray[Any]"
# Fewer shared genes than this part of both the data's and the vocabulary's suggest a mistake.
_FEW_SHARED = 0.1


@dataclass(frozen=True, eq=False)
class Tokenizer:
    """The base of the four rules that turn a cell into a sequence of gene ids.

    Give `Ranked`, `Expressed`, `Binned` or `Sampled` to `Loader` as `tokens`. A sequence is
    `first`, the genes, `last` and then padding. :doc:`The guide </docs/guides/tokens>` has a recipe
    for each well-known model.

    All four rules take these arguments, and keep them as attributes.

    Args:
        vocabulary: A dict, Series or one-column table from gene name to id. Genes that it lacks are
            left out, and genes with the same id are summed. It can also be an array with an id for
            each column, in which -1 or a missing value leaves the gene out.
        length: The number of tokens in a sequence, including `first` and `last`.
        first: The ids to put before the genes.
        last: The ids to put straight after the genes.
        pad: The id of padding.
        pad_value: The value that padding, `first` and `last` have in `batch["tokens"]["values"]`.
    """

    vocabulary: _ByGene = field(repr=False)
    length: int
    _: KW_ONLY
    first: Iterable[int] = ()
    last: Iterable[int] = ()
    pad: int = 0
    pad_value: float = 0

    def __post_init__(self) -> None:
        self._set("vocabulary", _by_gene("vocabulary", self.vocabulary, np.int64))
        self._set("length", _arguments.positive("length", self.length))
        self._set("first", _ids("first", self.first))
        self._set("last", _ids("last", self.last))
        self._set("pad", *_ids("pad", [self.pad]))
        self._set("pad_value", float(self.pad_value))
        self._rule()

    def _set(self, name: str, checked: object) -> None:
        object.__setattr__(self, name, checked)

    def _rule(self) -> dict[str, Any]:
        """Check the subclass's own arguments, and return them as the library takes them."""
        raise TypeError("give one of Ranked, Binned, Sampled and Expressed")

    def _options(self, var: pd.DataFrame | None) -> dict[str, Any]:
        """Return all that the library needs to tokenise data with those genes."""
        return self._rule() | {
            "length": self.length,
            "ids": _for_columns("vocabulary", self.vocabulary, var, -1),
            "first": np.array(self.first, np.int64),
            "last": np.array(self.last, np.int64),
            "pad": self.pad,
            "pad_value": self.pad_value,
        }


@dataclass(frozen=True, eq=False, kw_only=True)
class Ranked(Tokenizer):
    """Takes the expressed genes from the highest down, as many as fit.

    It takes the arguments of `Tokenizer`, and those below.

    Example:
        >>> vocabulary = {"gene0": 4, "gene1": 5, "gene2": 6}
        >>> rule = annfeed.tokens.Ranked(vocabulary, length=2048, first=[2], last=[3])
        >>> loader = annfeed.Loader(batch_size=64, tokens=rule).add_paths("atlas.zarr")
        >>> ids = next(iter(loader))["tokens"]["ids"]

    Args:
        divide_by: A dict or Series from gene name to a number, such as the gene's median, by which
            its values are divided for ranking. It can also be an array with a number for each
            column. Ids without a number, or with NaN, are left out.
        ties: With `"id"`, equal genes come in the order of their ids. With `"random"`, they come in
            random order.
        fill: Whether to go on into the unexpressed genes, which all tie.
    """

    divide_by: _ByGene | None = field(default=None, repr=False)
    ties: Literal["id", "random"] = "id"
    fill: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.divide_by is not None:
            divisors = _by_gene("divide_by", self.divide_by, np.float64)
            self._set("divide_by", _shared_by_id(divisors, self.vocabulary))

    def _rule(self) -> dict[str, Any]:
        is_random = _one_of("ties", self.ties, "id", "random") == "random"
        fill = _arguments.flag("fill", self.fill)
        return {"choice": "ranked", "random_ties": is_random, "fill": fill}

    def _options(self, var: pd.DataFrame | None) -> dict[str, Any]:
        options = super()._options(var)
        if self.divide_by is not None:
            options["divisors"] = _for_columns("divide_by", self.divide_by, var, np.nan)
        return options


@dataclass(frozen=True, eq=False, kw_only=True)
class Expressed(Tokenizer):
    """Takes the expressed genes in the order of the columns.

    It takes the arguments of `Tokenizer`, and those below.

    Args:
        keep: Which genes stay if not all fit. `"random"` takes a sample without replacement, in
            random order, and `"first"` takes the first ones.
        fill: Whether to fill up with unexpressed genes, which are drawn without replacement.
    """

    keep: Literal["random", "first"] = "random"
    fill: bool = False

    def _rule(self) -> dict[str, Any]:
        is_first = _one_of("keep", self.keep, "random", "first") == "first"
        fill = _arguments.flag("fill", self.fill)
        return {"choice": "first" if is_first else "subset", "fill": fill}


@dataclass(frozen=True, eq=False, kw_only=True)
class Binned(Expressed):
    """Takes the expressed genes, and gives each its bin among the cell's values.

    The `bins - 1` edges are evenly spaced quantiles of all the cell's expressed genes. It takes the
    arguments of `Tokenizer` and `Expressed`, and those below.

    Args:
        bins: The number of bins. Expressed genes get the bins from 1 to `bins - 1`, and unexpressed
            ones get 0.
        ties: With `"random"`, a value that equals several edges gets a random one of their bins, as
            in scGPT. With `"left"`, a value's bin is 1 more than the number of edges below it.
    """

    bins: int = 51
    ties: Literal["random", "left"] = "random"

    def _rule(self) -> dict[str, Any]:
        is_random = _one_of("ties", self.ties, "random", "left") == "random"
        bins = _arguments.positive("bins", self.bins)
        return super()._rule() | {"bins": bins, "random_ties": is_random}


@dataclass(frozen=True, eq=False, kw_only=True)
class Sampled(Tokenizer):
    """Draws genes with replacement, in proportion to log(1 + value).

    It takes the arguments of `Tokenizer`. If the loader has `log1p`, the logarithm is still taken
    only once.
    """

    def _rule(self) -> dict[str, Any]:
        return {"choice": "sampled"}


def _one_of(argument: str, value: str, *choices: str) -> str:
    if value not in choices:
        raise ValueError(f"{argument} must be {' or '.join(map(repr, choices))}, not {value!r}")
    return value


def _ids(argument: str, given: Any) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, given if np.iterable(given) else [given]))
    except TypeError:
        raise TypeError(f"{argument} takes ids, which are integers, not {given!r}") from None


def _by_gene(argument: str, given: Any, dtype: type[np.number[Any]]) -> _Numbers:
    """Return a copy: a series by name, or an array by column."""
    if isinstance(given, Mapping):
        given = pd.Series(dict(given), dtype=None if given else dtype)
    if isinstance(given, pd.DataFrame) and given.shape[1] == 1:
        given = given.iloc[:, 0]
    values = np.asarray(given)
    if dtype is np.int64 and values.dtype.kind == "f":
        # pandas makes floats of a column of ids in which some are missing.
        ids = np.where(np.isnan(values), -1, values)
        if np.array_equal(ids, np.trunc(ids)) and (np.abs(ids) < 2**53).all():
            values = ids.astype(np.int64)
    if values.ndim != 1 or values.dtype.kind not in ("iu" if dtype is np.int64 else "iuf"):
        raise TypeError(
            f"{argument} must map gene names to {'integers' if dtype is np.int64 else 'numbers'}, "
            f"or be an array with one for each gene{_advice(given, values)}"
        )
    if not isinstance(given, pd.Series):
        return values.astype(dtype)
    pairs = pd.DataFrame({"name": given.index, "number": values.astype(dtype)}).drop_duplicates()
    if len(twice := pairs["name"][pairs["name"].duplicated()]):
        raise ValueError(f"{argument} has different numbers for {twice.iloc[0]!r}; keep one")
    return pd.Series(pairs["number"].to_numpy(), pd.Index(pairs["name"]))


def _advice(given: Any, values: NDArray[Any]) -> str:
    if isinstance(given, str | os.PathLike):
        return "; read the file first, as with json.load or pandas.read_csv"
    if isinstance(given, pd.DataFrame):
        return f"; index this table by name, and give one of its columns {list(given.columns)}"
    if values.ndim != 1 or not len(values):
        return f", but this {type(given).__name__} has the shape {values.shape}"
    if isinstance(given, pd.Series):
        return f", but it has entries such as {given.iloc[-2:].to_dict()}"
    return f", but it holds {values[-2:].tolist()}; give a dict from each name to its number"


def _shared_by_id(divisors: _Numbers, vocabulary: Any) -> _Numbers:
    """Give a name without a divisor that of another name for the same id."""
    if not (isinstance(divisors, pd.Series) and isinstance(vocabulary, pd.Series)):
        return divisors
    own = divisors.reindex(vocabulary.index)
    shared = own.fillna(own.groupby(vocabulary).transform("first")).dropna()
    return shared if len(shared) else divisors


def _for_columns(argument: str, given: Any, var: pd.DataFrame | None, absent: float) -> Any:
    if not isinstance(given, pd.Series):
        return given
    if var is None:
        raise ValueError(
            f"tokens: {argument} goes by gene names, but the data has none; give the data a var, "
            f"or {argument} as an array with a number for each column"
        )
    places = given.index.get_indexer(var.index)
    shared = np.count_nonzero(places >= 0)
    examples = (
        f"the data has names such as {list(var.index[:3])}, and {argument} such as "
        f"{list(given.index[-3:])}; give it the data's kind of names"
    )
    if not shared:
        raise ValueError(f"tokens: {argument} shares no gene with the data: {examples}")
    if shared < _FEW_SHARED * min(len(var), len(given)):
        _arguments.warn(f"tokens: {argument} has only {shared} of the data's genes: {examples}")
    return np.where(places >= 0, given.to_numpy()[places], absent)

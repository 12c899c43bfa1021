"""A loader's inputs, joined into one run of rows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from annfeed import _arguments, _arrays, _core, _state, _tables
from annfeed._codes import WindowCodes
from annfeed._inputs import Input, reopen_all
from annfeed._obs import WindowObs
from annfeed._witnesses import Witnesses
from annfeed.errors import AnnfeedError, CorruptDataError, MismatchError


@dataclass(frozen=True)
class GeneJoin:
    """How gene lists are joined."""

    how: str = "match"
    genes: tuple[str, ...] | None = None

    @classmethod
    def parse(cls, var: str | Iterable[str]) -> GeneJoin:
        if not isinstance(var, str):
            return cls("listed", _arguments.names("var", var))
        if var not in ("union", "intersection"):
            raise ValueError(f"var must be 'union', 'intersection' or a list of names, not {var!r}")
        return cls(var)

    def source(self, inputs: Iterable[Input], codes: tuple[str, ...] = ()) -> _core.Source:
        return _core.Source(tuple(entry.dataset for entry in inputs), self.how, self.genes, codes)

    def array_source(self, inputs: Sequence[Input], name: str) -> _core.Source:
        """As in anndata, a choice of genes holds for the layers, and raw keeps all of its own."""
        datasets = _arrays.datasets(inputs, name)
        if name.startswith("layers/"):
            return _core.Source(datasets, self.how, self.genes)
        how = "match" if name.startswith("obsm/") else self.how
        return _core.Source(datasets, "union" if how == "listed" else how, None)


@dataclass(frozen=True)
class Extras:
    """What batches hold beside X and obs."""

    arrays: tuple[str, ...] = ()
    codes: tuple[str, ...] = ()


class Joined:
    """Inputs as the C library reads them."""

    def __init__(self, inputs: Sequence[Input], join: GeneJoin, extras: Extras) -> None:
        self.source = join.source(inputs, extras.codes)
        self.arrays = {name: join.array_source(inputs, name) for name in extras.arrays}
        self._check_layers(inputs)
        self.codes = WindowCodes(inputs, extras.codes, self.source.codes())
        self.warnings = [
            *self.source.warnings(),
            *(text for source in self.arrays.values() for text in source.warnings()),
            *_arrays.warnings(inputs, extras.arrays),
        ]
        labelled = any(entry.labelled for entry in inputs)
        self.obs = WindowObs(inputs, self.source.obs()) if labelled else None
        # Read now, while the file's metadata is still as it was opened.
        self._full_var = _first_with_genes(inputs).full_var if join.how == "match" else None

    def _check_layers(self, inputs: Sequence[Input]) -> None:
        """A batch has one var, which must name the columns of its layers too."""
        genes = self.source.genes() if self.arrays else None
        for name, source in self.arrays.items():
            if name.startswith("layers/") and genes is not None and source.genes() != genes:
                raise MismatchError(
                    f"{inputs[0].label}: {name}: its genes are not those of the matrix that x= "
                    "names; choose the genes with var=, or let x= name X and arrays= name raw"
                )

    @cached_property
    def identity(self) -> dict[str, Any]:
        return _state.describe_data(self.source)

    @cached_property
    def var(self) -> pd.DataFrame | None:
        return _names_of(self.source) if self._full_var is None else self._full_var

    @cached_property
    def raw_var(self) -> pd.DataFrame | None:
        return _names_of(self.arrays["raw/X"]) if "raw/X" in self.arrays else None


def _names_of(source: _core.Source) -> pd.DataFrame | None:
    genes = source.genes()
    return None if genes is None else _tables.names_only(genes)


class Stack:
    """Collects inputs. Where it can, it checks new ones against a few earlier inputs and puts off
    the join until it is needed, so that adding one at a time takes linear time."""

    def __init__(self, extras: Extras) -> None:
        self.extras = extras
        self.inputs: list[Input] = []
        self.n_obs = 0
        self._join = GeneJoin()
        self._joined: Joined | None = None
        self._witnesses = Witnesses()
        self._warned: set[str] = set()

    def __getstate__(self) -> tuple[dict[str, Any], object]:
        left_out = {"_joined": None, "_witnesses": Witnesses()}
        return vars(self) | left_out, self.inputs and self.joined().identity

    def __setstate__(self, state: tuple[dict[str, Any], object]) -> None:
        vars(self).update(state[0])
        reopen_all(self.inputs)
        if self.inputs and self.joined().identity != state[1]:
            raise CorruptDataError(
                "the loader's files have changed since it was pickled; make a new loader"
            )

    def add(self, new: list[Input], join: GeneJoin | None = None) -> None:
        """Add all of the inputs or, on an error, none."""
        join = join or self._join
        inputs, joined = self.inputs + new, None
        if join != self._join or not self._is_sure_to_join(new):
            _check_frames(inputs, new, join)
            joined = self._build(inputs, join)
        if join != self._join:
            self._witnesses = Witnesses()
        self.inputs, self._join, self._joined = inputs, join, joined
        self.n_obs += sum(entry.n_obs for entry in new)

    def _is_sure_to_join(self, new: list[Input]) -> bool:
        join, extras = self._join, self.extras
        is_plain = join.how == "match" and not extras.codes
        # For so many, the whole join costs no more than a trial.
        if not self.inputs or (len(new) >= len(self.inputs) and not is_plain):
            return False
        intersect = join.how == "intersection"
        # Only the whole join can tell whether an error is real, and word it.
        with suppress(AnnfeedError, ValueError):
            unmet = self.inputs[self._witnesses.count :]
            self._witnesses = known = self._witnesses.extended(unmet, intersect=intersect)
            trial = [*known.inputs, *new]
            _check_frames(trial, new, join)
            if is_plain:  # This spares the copying of frames in memory.
                join.source(trial)
                for name in extras.arrays:
                    join.array_source(trial, name)
            else:
                Joined(trial, join, extras)
            return join.how == "match" or (
                known.extended(new, intersect=intersect).speak_for_genes(extras.arrays)
            )
        return False

    def joined(self) -> Joined:
        if not self.inputs:
            raise ValueError("the loader has no data: call add_paths or another add method first")
        if self._joined is None:
            self._joined = self._build(self.inputs, self._join)
        return self._joined

    def _build(self, inputs: list[Input], join: GeneJoin) -> Joined:
        joined = Joined(inputs, join, self.extras)
        for message in joined.warnings:
            if message not in self._warned:
                _arguments.warn(message)
                self._warned.add(message)
        return joined


def _first_with_genes(inputs: Sequence[Input]) -> Input:
    named = (entry for entry in inputs if entry.var is not None or isinstance(entry.origin, str))
    return next(named, inputs[0])


def _check_frames(inputs: list[Input], new: list[Input], join: GeneJoin) -> None:
    if any(entry.labelled for entry in inputs) and any(entry.lacks_obs for entry in inputs):
        raise MismatchError("some datasets have obs and others do not: give obs for all or none")
    if join.how == "match":
        _check_var(inputs, new)


def _check_var(inputs: list[Input], new: list[Input]) -> None:
    """Refuse var frames that differ in their columns; the C library compares the names."""
    first = next((entry.var for entry in inputs if entry.var is not None), None)
    for var in (entry.var for entry in new):
        if first is None or var is None or var is first or not first.index.equals(var.index):
            continue
        if not first.equals(var):
            raise MismatchError(
                "the var frames differ, and a batch has only one: drop the columns that differ"
            )

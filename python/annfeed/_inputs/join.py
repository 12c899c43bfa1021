"""A loader's inputs, joined into one run of rows."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from annfeed import _arguments, _core
from annfeed._inputs.input import Input, reopen_all
from annfeed._inputs.obs_join import ObsJoin
from annfeed._obs import tables
from annfeed.errors import CorruptDataError, MismatchError

_SAMPLED_ROWS = 8


@dataclass(frozen=True)
class GeneJoin:
    """How gene lists are joined."""

    how: str = "match"
    genes: tuple[str, ...] | None = None
    zero_missing: bool = False

    @classmethod
    def parse(cls, var: str | Iterable[str]) -> GeneJoin:
        if not isinstance(var, str):
            return cls("listed", _arguments.names("var", var))
        if var not in ("union", "intersection"):
            raise ValueError(f"var must be 'union', 'intersection' or a list of names, not {var!r}")
        return cls(var)

    def changed(self, var: str | Iterable[str] | None, missing: str | None) -> GeneJoin:
        """Return it with what a call has given, which holds from then on."""
        if missing not in (None, "zero"):
            raise ValueError(f"missing must be 'zero' or None, not {missing!r}")
        join = self if var is None else self.parse(var)
        return replace(join, zero_missing=self.zero_missing or missing == "zero")


def batch_name(array: str) -> str:
    """Return the name that batches give to one of `arrays`."""
    return {"raw": "raw/X", "X": "counts"}.get(array, array)


@dataclass(frozen=True)
class Extras:
    """What batches hold beside X and obs."""

    arrays: tuple[str, ...] = ()
    codes: tuple[str, ...] = ()
    counts: bool = False  # X once more, with transforms of its own

    @classmethod
    def parse(cls, arrays: str | Iterable[str], codes: str | Iterable[str]) -> Extras:
        columns = _arguments.names("codes", codes)
        given = _arguments.names("arrays", arrays)
        names = [batch_name(name) for name in given if name != "X"]
        for name in names:
            if not re.fullmatch(
                "mod/[^/]+/X|(mod/[^/]+/)?(raw/X|(layers|obsm)/.+)", name, re.DOTALL
            ):
                raise ValueError(
                    "arrays takes 'X', 'layers/NAME', 'obsm/NAME' and 'raw/X', each also after "
                    f"'mod/NAME/', not {name!r}"
                )
        return cls(tuple(dict.fromkeys(names)), tuple(dict.fromkeys(columns)), "X" in given)


class Joined:
    """Inputs as the C library reads them."""

    def __init__(
        self, inputs: Sequence[Input], joiner: _core.Join, how: str, extras: Extras
    ) -> None:
        obs = ObsJoin(inputs, extras.codes)
        self.source, *arrays = joiner.sources()
        self.arrays = dict(zip(extras.arrays, arrays, strict=True))
        self._counts = {"counts": self.source} if extras.counts else {}
        self.categories = obs.categories(self.source.codes())
        self.warnings = [*obs.warnings, *self.source.warnings()]
        self.obs = obs.window_obs(self.source.obs())
        named = (
            entry for entry in inputs if entry.var is not None or isinstance(entry.origin, str)
        )
        # Read now, while the file's metadata is still as it was opened.
        self._full_var = next(named, inputs[0]).full_var if how == "match" else None

    @property
    def sources(self) -> dict[str, _core.Source]:
        """X and the arrays, by the names that batches give them."""
        return {"X": self.source, **self.arrays, **self._counts}

    @cached_property
    def identity(self) -> dict[str, Any]:
        """Tell data apart by its shape and a few rows, and so not by where or how it is stored."""
        layout, _, shape = self.source.describe()
        count = min(_SAMPLED_ROWS, shape[0])
        rows = np.unique(np.linspace(0, shape[0] - 1, count).astype(np.int64))
        digest = hashlib.sha256()
        epoch = _core.Epoch(_core.Loader((self.source,), 1, True))
        if len(rows):
            epoch.submit(rows, np.array([len(rows)], np.int64))
        for (buffers, *_), *_ in epoch:
            for buffer in [buffers] if layout == "dense" else buffers[:3]:
                digest.update(buffer)
        epoch.close()
        return {"shape": shape, "rows": digest.hexdigest()[:16]}

    @cached_property
    def var(self) -> pd.DataFrame | None:
        return _names_of(self.source) if self._full_var is None else self._full_var

    @cached_property
    def raw_var(self) -> pd.DataFrame | None:
        return _names_of(self.arrays["raw/X"]) if "raw/X" in self.arrays else None


def _names_of(source: _core.Source) -> pd.DataFrame | None:
    genes = source.genes()
    return None if genes is None else tables.names_only(genes)


class LoaderData:
    """Collects inputs. Each is checked as it comes, and the join of all is put off until it is
    needed, so that adding one at a time takes linear time."""

    def __init__(self, extras: Extras) -> None:
        self.extras = extras
        self.inputs: list[Input] = []
        self.n_obs = 0
        self._frames = _Frames()
        self.join = GeneJoin()
        self._joiner: _core.Join | None = None
        self._joined: Joined | None = None
        self._warned: set[str] = set()

    def __getstate__(self) -> tuple[dict[str, Any], object]:
        left_out = {"_joined": None, "_joiner": None}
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
        join = join or self.join
        joined = None
        frames = self._frames.checked_with(new, join)
        joiner = self._take_joiner(join, new)
        if join != self.join or len(new) >= len(self.inputs):
            joined = self._build(self.inputs + new, joiner, join)
        else:
            joiner.check()
        self.inputs += new
        self._frames, self.join, self._joiner, self._joined = frames, join, joiner, joined
        self.n_obs += sum(entry.n_obs for entry in new)

    def joined(self) -> Joined:
        if not self.inputs:
            raise ValueError("the loader has no data: call add_paths or another add method first")
        if self._joined is None:
            joiner = self._take_joiner(self.join, [])
            self._joined, self._joiner = self._build([*self.inputs], joiner, self.join), joiner
        return self._joined

    def var_of(self, array: str) -> pd.DataFrame | None:
        """Return the first input's table if its genes are the joined ones, and else the names."""
        joined = self.joined()
        if array == "X":
            return joined.var
        if array not in joined.arrays:
            raise ValueError(f"{array!r} is neither 'X' nor among the loader's arrays")
        names = _names_of(joined.arrays[array])
        first = next(entry for entry in self.inputs if array in entry.arrays).var_of(array)
        is_whole = names is not None and first is not None and first.index.equals(names.index)
        return first if is_whole else names

    def _take_joiner(self, join: GeneJoin, new: list[Input]) -> _core.Join:
        """Return one with all inputs, for this thread alone. Only a success puts it back."""
        joiner, self._joiner = self._joiner, None
        if joiner is None or join != self.join:
            joiner = _core.Join(
                join.how, join.genes, self.extras.arrays, self.extras.codes, join.zero_missing
            )
            new = self.inputs + new
        for entry in new:
            joiner.add((entry.dataset, *map(entry.arrays.get, self.extras.arrays)))
        return joiner

    def _build(self, inputs: list[Input], joiner: _core.Join, join: GeneJoin) -> Joined:
        joined = Joined(inputs, joiner, join.how, self.extras)
        for message in joined.warnings:
            if message not in self._warned:
                _arguments.warn(message)
                self._warned.add(message)
        return joined


@dataclass(frozen=True)
class _Frames:
    """What the inputs so far say of obs and var, so that new ones need no look at them."""

    some_give_obs: bool = False
    some_lack_obs: bool = False
    first_var: pd.DataFrame | None = None

    def checked_with(self, new: list[Input], join: GeneJoin) -> _Frames:
        gives = self.some_give_obs or any(entry.gives_obs for entry in new)
        lacks = self.some_lack_obs or any(entry.lacks_obs for entry in new)
        if gives and lacks:
            raise MismatchError(
                "some datasets have obs and others do not: give obs for all or none"
            )
        frames = [var for var in (self.first_var, *(e.var for e in new)) if var is not None]
        if join.how == "match" and frames:
            _check_var(frames[0], frames[1:])
        return _Frames(gives, lacks, next(iter(frames), None))


def _check_var(first: pd.DataFrame, others: list[pd.DataFrame]) -> None:
    """Refuse var frames that differ in their columns; the C library compares the names."""
    for var in others:
        if var is not first and first.index.equals(var.index) and not first.equals(var):
            raise MismatchError(
                "the var frames differ, and a batch has only one: drop the columns that differ"
            )

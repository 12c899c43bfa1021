"""A MuData object in memory as a loader's input. It gives what its file would (src/mudata)."""

from __future__ import annotations

import re
from typing import Any, cast

import numpy as np
import pandas as pd
import scipy.sparse
from numpy.typing import NDArray

from annfeed import _arguments
from annfeed.errors import CorruptDataError, FormatError


def is_mudata(value: object) -> bool:
    return _arguments.is_instance(value, "mudata", "MuData")


def split(element: str) -> tuple[str | None, str]:
    """Return the modality that an element lies in, if any, and its name there."""
    match = re.fullmatch("/*mod/([^/]+)/(.+)", element, re.DOTALL)
    return (match[1], match[2]) if match else (None, element)


def places_of(array: str, x: str) -> list[str]:
    """Return where to look for one of `arrays`, in order, beside this X."""
    modality = split(x)[0]
    if modality is None or split(array)[0] is not None:
        return [array]
    own = f"mod/{modality}/{array}"
    return [own, array] if array.startswith("obsm/") else [own]


def stored_keys(modality: str, own: str) -> tuple[str, str | None]:
    """Return the keys of a modality's array in a collection's obsm, and of its var in uns."""
    group, *key = own.split("/", 1)
    if group == "obsm":
        return ":".join([modality, *key]), None
    var = "raw:var" if group == "raw" else "var"
    return ":".join(["mod", modality, group, *key]), f"mod:{modality}:{var}"


def check_axis(axis: Any, label: str) -> None:
    if axis == 1:
        raise FormatError(
            f"{label}: its axis is 1, so its modalities share genes and not cells; give each as an "
            "AnnData"
        )


class Modalities:
    """The parts of a MuData object, with a row for each cell of its top-level obs."""

    def __init__(self, mdata: Any, x: str, label: str) -> None:
        check_axis(mdata.axis, label)
        self._mdata = mdata
        self._rows = {name: _rows_of(mdata, name, label) for name in sorted(mdata.mod)}
        self._chosen = split(x)[0]
        names = list(self._rows)
        usual = (name for usual in ("rna", "gex") for name in names if name.lower() == usual)
        self._main = self._chosen or next(usual, names[0] if len(names) == 1 else None)

    def obs(self) -> pd.DataFrame:
        top = self._mdata.obs
        columns = self._merged("obs")
        for name, rows in self._rows.items():
            columns.setdefault(f"has_{name}", (None, pd.Series(rows >= 0)))
        aligned = {
            key: column.array if name is None else _take(column, self._rows[name])
            for key, (name, column) in columns.items()
        }
        return pd.DataFrame(aligned, top.index)

    def locate(self, element: str) -> tuple[Any, str, str | None]:
        """Return the object that would hold an element, its name there, and the modality."""
        name, own = split(element)
        if name is None and own.startswith("obsm/"):
            key = own.removeprefix("obsm/")
            name = self._merged("obsm").get(key, (None,))[0]
            holder = self._mdata if name is None else self._mdata.mod[name]
            return holder, own if key in holder.obsm else f"obsm/{key.partition(':')[2]}", name
        name = name or self._main
        return self._mdata.mod.get(name), own, name

    def aligned(self, array: Any, modality: str | None) -> Any:
        """Return the array itself if the modality has all cells in their order, and else a copy."""
        rows = None if modality is None else self._rows[modality]
        if rows is None or np.array_equal(rows, np.arange(len(rows))):
            return array
        if isinstance(array, pd.DataFrame):
            return pd.DataFrame({key: _take(column, rows) for key, column in array.items()})
        array = array.to_memory() if hasattr(array, "to_memory") else array
        if scipy.sparse.issparse(array):
            padded = cast("Any", array).tocsr(copy=True)
            padded.resize(padded.shape[0] + 1, padded.shape[1])  # the row that -1 takes
            return padded[rows]
        whole = np.zeros((len(rows), *array.shape[1:]), array.dtype)
        whole[rows >= 0] = np.asarray(array)[rows[rows >= 0]]
        return whole

    def _merged(self, part: str) -> dict[str, tuple[str | None, Any]]:
        """Return each column of obs or member of obsm, with the modality that it comes from."""
        mods = self._mdata.mod
        preferred = getattr(mods[self._chosen], part) if self._chosen in mods else ()
        merged: dict[str, tuple[str | None, Any]] = {
            f"mudata:{key}" if key in preferred else key: (None, value)
            for key, value in getattr(self._mdata, part).items()
            if part == "obs" or key not in mods
        }
        for name in sorted(self._rows, key=lambda name: name != self._main):
            for key, value in getattr(mods[name], part).items():
                keeps_name = name == self._main and key not in merged
                merged.setdefault(key if keeps_name else f"{name}:{key}", (name, value))
        return merged


def _rows_of(mdata: Any, name: str, label: str) -> NDArray[np.intp]:
    """Return for each cell its row in the modality, or -1."""
    own, cells = mdata.mod[name].obs_names, mdata.obs_names
    if own.is_unique and cells.is_unique:
        rows: NDArray[np.intp] = own.get_indexer(cells)
    else:
        rows = np.ravel(mdata.obsmap.get(name, np.zeros(len(cells)))).astype(np.intp) - 1
    taken = rows[rows >= 0]
    if np.array_equal(np.sort(taken), np.arange(len(own))) and own[taken].equals(cells[rows >= 0]):
        return rows
    raise CorruptDataError(
        f"{label}: mod/{name}/obs: its cells are not those of the top-level obs and obsmap; call "
        "update() on the MuData object"
    )


def _take(column: pd.Series[Any], rows: NDArray[np.intp]) -> Any:
    """Integers and booleans that gain missing values become nullable, and not floats."""
    needs_mask = column.dtype.kind in "biu" and (rows < 0).any()
    values: Any = column.convert_dtypes().array if needs_mask else column.array
    return pd.Series(values).array.take(rows, allow_fill=True)

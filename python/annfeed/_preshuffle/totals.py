"""Takes a collection's row totals past a callback, into the copy of what that returned."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import anndata
import h5py
import numpy as np
import pandas as pd
import zarr

from annfeed import _core
from annfeed._inputs import backed, places
from annfeed._preshuffle import groups
from annfeed.errors import FormatError, MismatchError, PathNotFoundError

_KINDS = "total", "kept"
_SAMPLED_ROWS = 64


def carry(place: places.Place, copy: Path, allowed: tuple[str, ...]) -> None:
    """Rows are found by name, and matrices by their sums, as a callback may move either."""
    stored = _read(place, allowed)
    if stored.empty:
        return
    root: Any = zarr.open_group(copy, mode="r+")
    names = _row_names(root)
    if not names.equals(stored.index):
        if not (stored.index.is_unique and names.isin(stored.index).all()):
            raise MismatchError(
                f"{places.label(place)}: the rows that load_adata returns cannot be matched by "
                "name to their totals from before genes were left out; keep the row names, and "
                "the order too if names repeat, or give the objects themselves to add_adatas to "
                "sum only their own genes"
            )
        stored = stored.loc[names]
    notes: dict[str, Any] = {}
    for path in "X", "raw/X", *(f"layers/{name}" for name in root.get("layers", ())):
        own = path.replace("/", ".", 1)
        if path in root and (found := _matching(root[path], stored, own)):
            notes |= {f"{kind}.{own}": stored[f"{kind}.{found}"].to_numpy() for kind in _KINDS}
    for group in root, root.require_group("uns"):
        group.attrs.pop("annfeed", None)  # its list of members lacks these
    anndata.io.write_elem(root["uns"], "annfeed", notes)


def _row_names(dataset: Any) -> Any:
    obs = dataset["obs"]
    names: Any = anndata.io.read_elem(obs[obs.attrs["_index"]])
    return pd.Index(names)


def _matching(node: Any, stored: pd.DataFrame, own: str) -> str | None:
    """Return the stored matrix that most rows still add up to; of equals, that of its own name."""
    if node.attrs["encoding-type"] == "dict":
        return None
    matrix: Any = node if isinstance(node, zarr.Array) else anndata.io.sparse_dataset(node)
    first: Any = matrix[:_SAMPLED_ROWS]
    values = first if isinstance(first, np.ndarray) else first.toarray()
    sums = np.nansum(values.reshape(len(values), -1).real, axis=1, dtype=np.float64)
    kept = stored.filter(regex=r"^kept\.")[:_SAMPLED_ROWS]
    best = max(kept, key=lambda name: (np.isclose(kept[name], sums).sum(), name == f"kept.{own}"))
    return str(best).removeprefix("kept.")


def _read(place: places.Place, allowed: tuple[str, ...]) -> pd.DataFrame:
    """Return the sums of all its datasets by row name; nothing if it has none."""
    frames: list[pd.DataFrame] = []
    with ExitStack() as opened:
        try:
            file = _core.File(places.opened(place), allowed)
        except (FormatError, PathNotFoundError):  # Only the callback can read it.
            return pd.DataFrame()
        path = Path(places.label(place))
        for name in file.dataset_names() if file.is_collection() else [""]:
            dataset: Any
            if file.format() == "h5ad":
                backed.check_file(os.fsencode(path / name), allowed)
                dataset = opened.enter_context(h5py.File(path / name))
            else:
                root = (
                    groups.open_local(path, writable=False)
                    if isinstance(place, bytes)
                    else place.open_group()
                )
                dataset = root[name] if name else root
            notes = dataset.get("uns/annfeed")
            keys = notes if isinstance(notes, zarr.Group | h5py.Group) else ()
            if sums := {key: notes[key][...] for key in keys if key.partition(".")[0] in _KINDS}:
                if not frames:
                    file.check_row_order()
                frames.append(pd.DataFrame(sums, _row_names(dataset)))
    return pd.concat(frames) if frames else pd.DataFrame()

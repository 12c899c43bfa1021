"""A collection of h5ad files, which is written as Zarr and then converted."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from annfeed import _core
from annfeed._inputs import places
from annfeed._preshuffle.scratch import Scratch
from annfeed.errors import RefusedError


@contextmanager
def writing(path: Path, compression: Any, scratch: Scratch) -> Iterator[places.Place]:
    """Give a place to shuffle into. The files made of it appear all at once."""
    import anndata

    path = path.resolve()
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise RefusedError(
            f"{path}: a collection of h5ad files needs a new or empty folder, and cannot be "
            "appended to; give this folder as one of the inputs of a new collection"
        )
    shuffled = scratch.new_path(".zarr")
    yield os.fsencode(shuffled)
    with (
        Scratch(None, beside=path) as nearby,
        anndata.settings.override(allow_write_nullable_strings=True),
    ):
        built = nearby.new_path()
        built.mkdir()
        for number, name in enumerate(_core.File(os.fsencode(shuffled)).dataset_names()):
            file = built / f"dataset_{number}.h5ad"
            dataset = anndata.read_zarr(shuffled / name)
            for frame in dataset.obs, dataset.var:
                _check_no_times(frame, path)
            dataset.write_h5ad(file, compression=compression, convert_strings_to_categoricals=False)
            del dataset  # before the next is read
            _sync(file)
            shutil.rmtree(shuffled / name)
        _sync(built)
        built.rename(path)
        _sync(path.parent)


def _check_no_times(frame: Any, path: Path) -> None:
    for name, dtype in frame.dtypes.items():
        if getattr(getattr(dtype, "categories", None), "dtype", dtype).kind in "mM":
            raise RefusedError(
                f"{path}: an h5ad file cannot hold the dates or durations in the column {name!r}; "
                "leave it out, or write the collection as Zarr"
            )


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
        # On macOS that stops at the drive's own cache. Some file systems refuse to go further.
        if hasattr(fcntl, "F_FULLFSYNC"):
            with suppress(OSError):
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    finally:
        os.close(descriptor)

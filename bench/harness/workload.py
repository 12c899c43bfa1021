"""What every loader is asked to do."""

from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Sizes:
    batch_size: int = 4096
    chunk_size: int = 512
    preload_nchunks: int = 32

    @property
    def window_rows(self) -> int:
        return self.chunk_size * self.preload_nchunks

    def __str__(self) -> str:
        return f"batch {self.batch_size:,}, windows of {self.chunk_size} x {self.preload_nchunks}"


@dataclass(frozen=True)
class Workload:
    description: str
    paths: tuple[Path, ...]  # the rows, in one format
    rows: int
    batch_bytes: int  # of all rows, as batches hold them
    obs_column: str
    row_shape: tuple[int, ...]
    dtype: np.dtype
    sparse: bool = True
    element: str = "X"
    sizes: Sizes = Sizes()
    # Where the inputs have each of this format's genes, if it has them in another order.
    source_columns: NDArray[np.intp] | None = None

    @property
    def window_bytes(self) -> float:
        return self.batch_bytes * min(self.rows, self.sizes.window_rows) / self.rows


@dataclass(frozen=True)
class _Matrix:
    rows: int
    values: int
    kind: tuple[tuple[int, ...], np.dtype, bool]  # a row's shape, the type, and whether sparse


def _inspect(path: Path, element: str, obs_column: str) -> _Matrix:
    if not h5py.is_hdf5(path):
        raise SystemExit(f"{path}: not an h5ad file; the peers read no other input")
    with h5py.File(path) as file:
        if f"obs/{obs_column}/codes" not in file:
            found = [name for name in file.get("obs", ()) if f"obs/{name}/codes" in file]
            raise SystemExit(f"{path}: give --obs one of the categorical columns {found}")
        x = file.get(element)
        if isinstance(x, h5py.Dataset):
            return _Matrix(len(x), int(x.size), (x.shape[1:], x.dtype, False))
        if x is None or x.attrs.get("encoding-type") != "csr_matrix":
            raise SystemExit(f"{path}: {element} must be dense or CSR; the peers read no other")
        rows, columns = map(int, x.attrs["shape"])
        return _Matrix(rows, len(x["data"]), ((columns,), x["data"].dtype, True))


def of_files(
    origin: str, paths: tuple[Path, ...], element: str, obs_column: str, sizes: Sizes
) -> Workload:
    """The workload that h5ad files make."""
    matrices = [_inspect(path, element, obs_column) for path in paths]
    if len({matrix.kind for matrix in matrices}) > 1:
        raise SystemExit(f"{origin}: the files differ in their columns, type or layout")
    row_shape, dtype, sparse = matrices[0].kind
    rows, values = sum(each.rows for each in matrices), sum(each.values for each in matrices)
    shape = " x ".join(f"{length:,}" for length in (rows, *row_shape))
    layout = f"CSR, {values / rows:,.0f} non-zeros a row" if sparse else "dense"
    return Workload(
        description=f"{shape} {dtype}, {layout}; {origin}",
        paths=paths,
        rows=rows,
        batch_bytes=values * (dtype.itemsize + sparse * np.dtype(np.int32).itemsize),
        obs_column=obs_column,
        row_shape=row_shape,
        dtype=dtype,
        sparse=sparse,
        element=element,
        sizes=sizes,
    )

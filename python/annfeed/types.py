"""The types of batches, load requests and statistics."""

from typing import TYPE_CHECKING, Any, Generic, Literal, NotRequired, TypeAlias, TypedDict, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

if TYPE_CHECKING:
    import anndata
    import cupy
    import cupyx.scipy.sparse
    import h5py
    import jax
    import jax.experimental.sparse
    import scipy.sparse
    import torch
    import zarr

BackingArray_T: TypeAlias = (
    "anndata.abc.CSRDataset | anndata.abc.CSCDataset | zarr.Array[Any] | h5py.Dataset"
    " | scipy.sparse.sparray | scipy.sparse.spmatrix | NDArray[Any]"
)
"""The kinds of array that `Loader.add_dataset` takes."""

OutputInMemoryArray_T: TypeAlias = (
    "scipy.sparse.csr_matrix | NDArray[Any] | torch.Tensor | jax.Array"
    " | jax.experimental.sparse.CSR | cupy.ndarray | cupyx.scipy.sparse.csr_matrix"
)
"""The kinds of array that a batch's `X` can be."""

_Matrix = TypeVar("_Matrix")


class LoadRequest(TypedDict):
    """The dict with which a sampler asks for one window of rows.

    Attributes:
        requests: The rows to read, as a list of slices or an array of row numbers.
        splits: For each batch, an array of positions in those rows, which are taken in the order
            given. Without this key, the sampler's `batch_size` and `shuffle` make the batches.
        controls: Like `splits`, for each batch's controls. Only a `SetSampler` gives this key, and
            a loader does not take it from a sampler of your own.
    """

    requests: list[slice] | NDArray[np.integer[Any]]
    splits: NotRequired[list[NDArray[np.integer[Any]]]]
    controls: NotRequired[list[NDArray[np.integer[Any]]]]


class LoaderOutput(TypedDict, Generic[_Matrix]):
    """A batch, which is a dict with :doc:`these keys </docs/reference/python>`."""

    X: _Matrix
    obs: pd.DataFrame | None
    var: pd.DataFrame | None
    index: NDArray[np.int64] | None
    control: NotRequired["LoaderOutput[_Matrix]"]
    counts: NotRequired[_Matrix]
    measured: NotRequired[Any]
    layers: NotRequired[dict[str, Any]]
    obsm: NotRequired[dict[str, Any]]
    raw: NotRequired[dict[str, Any]]
    mod: NotRequired[dict[str, Any]]
    codes: NotRequired[dict[str, Any]]
    tokens: NotRequired[dict[str, Any]]


class LoaderStats(TypedDict):
    """The dict in which `Loader.stats` tells what a loader has done.

    Attributes:
        rows: The number of rows handed out, including any controls.
        batches: The number of batches handed out.
        bytes_read: The number of bytes read from storage.
        wait_seconds: The time that your loop waited for batches.
        read_seconds: The time spent reading, summed over the threads.
        decode_seconds: The time spent on all other work, summed over the threads.
        threads: The number of threads that decode.
        limited_by: What set the pace. It is `"reading"`, `"decoding"`, or `"consumer"` for your own
            loop.
        direct_io: Whether the latest rows were read past the page cache.
    """

    rows: int
    batches: int
    bytes_read: int
    wait_seconds: float
    read_seconds: float
    decode_seconds: float
    threads: int
    limited_by: Literal["consumer", "reading", "decoding"]
    direct_io: bool

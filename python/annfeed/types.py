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
OutputInMemoryArray_T: TypeAlias = (
    "scipy.sparse.csr_matrix | NDArray[Any] | torch.Tensor | jax.Array"
    " | jax.experimental.sparse.CSR | cupy.ndarray | cupyx.scipy.sparse.csr_matrix"
)

_Matrix = TypeVar("_Matrix")


class LoadRequest(TypedDict):
    """One window of rows that a sampler asks for.

    Attributes:
        requests: The rows to read, as slices or as an array of row numbers.
        splits: An array for each batch, of positions in those rows, taken in the order given.
            Without it, the sampler's `batch_size` and `shuffle` make the batches.
        controls: From a `SetSampler` with controls: like `splits`, for each batch's controls.
    """

    requests: list[slice] | NDArray[np.integer[Any]]
    splits: NotRequired[list[NDArray[np.integer[Any]]]]
    controls: NotRequired[list[NDArray[np.integer[Any]]]]


class LoaderOutput(TypedDict, Generic[_Matrix]):
    """A batch. It stays valid for as long as it is referenced, and may be written to.

    Attributes:
        X: The rows of the matrix.
        obs: Their annotations; None when the data has none.
        var: The annotations of the columns, one frame shared by all batches; or None.
        index: With `return_index`, the number of each row among all the loader's rows.
        control: With a `SetSampler` that has controls, a batch of them, row for row with this one.
        counts: With "X" in `arrays`, the same rows without the transforms of X.
        measured: With `measured`, dense booleans: whether each row's input has each gene of X.
        layers: With `arrays`, the same rows of each layer that it names.
        obsm: Likewise, of each entry of obsm.
        raw: Likewise, "X" and "var" of raw; the latter holds the gene names.
        mod: Likewise, the X of each modality by its name; its other arrays are under keys such
            as "prot/layers/counts".
        tokens: With `tokens`, their "ids", "mask" and "values". X is then None.
        codes: With `codes`, each column as int64 places in `Loader.categories`; -1 is missing.
            JAX gets int32 unless its x64 setting is on.
    """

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
    """What a loader has done.

    Attributes:
        rows: Rows handed out, with any controls.
        batches: Batches handed out.
        bytes_read: Bytes read from storage.
        wait_seconds: The time that the training loop waited for batches.
        read_seconds: The time spent reading, summed over the threads.
        decode_seconds: The time spent on all other work, summed over the threads.
        threads: The number of threads that decode.
        limited_by: What set the pace.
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

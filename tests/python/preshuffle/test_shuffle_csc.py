"""CSC inputs to the preshuffler, against SciPy."""

import numpy as np
import pytest
import scipy.sparse as sp

import annfeed
import support
from shuffled import assert_same_rows, digest, read_collection, shuffle, shuffle_adatas


@pytest.mark.parametrize("shape", [(150, 150), (1, 40), (2500, 300)])
def test_csc_is_transposed_in_x_layers_and_raw(tmp_path, shape):
    adata = support.make_adata(*shape, layout="csc")
    adata.layers["counts"] = support.make_matrix(*shape, layout="csc", dtype="uint16", seed=1)
    adata.layers["empty"] = sp.csc_matrix(shape, dtype="float64")
    adata.raw = support.make_adata(shape[0], 70, layout="csc", seed=2)
    result = shuffle_adatas([adata], tmp_path, memory=1 << 20)
    assert result.X.format == "csr"
    assert_same_rows(result, adata)


def test_csc_joins_csr_with_other_genes(tmp_path):
    adatas = [
        support.make_adata(40, genes="dcba", layout="csc", dtype="int32"),
        support.make_adata(30, genes="bcef", seed=1),
        support.make_adata(20, genes="fga", layout="csc", seed=2),
    ]
    with support.quietly():
        result = shuffle_adatas(adatas, tmp_path)
    assert_same_rows(result, support.concat(adatas, join="outer"))


def test_unsorted_and_repeated_entries_are_summed(tmp_path):
    rng = np.random.default_rng(0)
    stored = rng.integers(1, 9, 900).astype("float32"), rng.integers(0, 30, 900)
    adata = support.make_adata(X=sp.csc_matrix((*stored, np.arange(31) * 30), (30, 30)))
    result = shuffle_adatas([adata], tmp_path)
    assert result.X.has_canonical_format
    assert_same_rows(result, adata)


def test_the_result_does_not_depend_on_memory_or_threads(tmp_path):
    adata = support.make_adata(900, 400, layout="csc")
    path = support.write(adata, tmp_path, "zarr3")
    shuffle([path], tmp_path / "small", memory=1 << 20, threads=1)
    shuffle([path], tmp_path / "large", memory=1 << 30, threads=2)
    assert digest(tmp_path / "small") == digest(tmp_path / "large")
    assert_same_rows(read_collection(tmp_path / "small"), adata)


def test_a_bad_index_names_the_file_and_the_column(tmp_path):
    adata = support.make_adata(20, 50, layout="csc")
    path = support.write(adata, tmp_path)
    indices = adata.X.indices.copy()
    indices[adata.X.indptr[7]] = 20
    support.replace_array(path, "X/indices", indices)
    with pytest.raises(annfeed.CorruptDataError, match=r"data\.h5ad: X: column 7: .* 0 to 19"):
        shuffle([path], tmp_path / "out")

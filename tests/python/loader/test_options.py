"""A loader's mask, and the genes that its inputs lack."""

import pickle

import numpy as np
import pandas as pd
import pytest

import annfeed
import support
from annfeed.errors import MismatchError
from support import make_adata, make_loader, order_of

GENE_LISTS = "abcdefghijk", "kjcxyz", "abcdefghijk"
ASKED = [*"z?ac!kx"]


def studies(**matrix):
    return [make_adata(30, genes=genes, seed=i, **matrix) for i, genes in enumerate(GENE_LISTS)]


def reindexed(adatas, genes, fill=0):
    frames = [adata.to_df().reindex(columns=genes, fill_value=fill) for adata in adatas]
    return pd.concat(frames)


def add(loader, adatas, way, folder, **options):
    """Return the names of the loader's rows."""
    if way == "collection":
        with support.quietly():
            collection = annfeed.DatasetCollection(folder / "all.zarr").add_adatas(adatas)
        loader.use_collection(collection, **options)
        return collection.to_anndata().obs_names
    if way == "files":
        paths = [support.write(adata, folder, name=str(i)) for i, adata in enumerate(adatas)]
        loader.add_paths(paths, **options)
    else:
        loader.add_adata(adatas[0], **options).add_adatas(adatas[1:])
    return support.concat(adatas).obs_names


WAYS = pytest.mark.parametrize("way", ["files", "objects", "collection"])


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_mask_needs_no_sampler(shuffle):
    adata, rows = make_adata(60), np.arange(3, 50, 2)
    booleans = np.isin(np.arange(60), rows)
    by_name = pd.Series(booleans, adata.obs_names).sample(frac=1, random_state=0)
    for mask in slice(3, 50, 2), rows, booleans, by_name:
        loader = make_loader(mask=mask, shuffle=shuffle).add_adata(adata)
        order = support.assert_batches_hold(loader, adata.X, adata.obs)
        assert (sorted(order), len(loader)) == (list(rows), 3)
        assert (order != sorted(order)) == shuffle
        assert sorted(order_of(pickle.loads(pickle.dumps(loader)))) == list(rows)


def test_a_mask_beside_a_sampler_or_of_another_length_is_refused():
    with pytest.raises(ValueError, match="batch_sampler decides mask"):
        annfeed.Loader(batch_sampler=annfeed.samplers.SequentialSampler(2, 2, 2), mask=[1])
    with pytest.raises(ValueError, match="2 entries, but the data has 100 rows"):
        iter(make_loader(mask=[True, False]).add_adata(make_adata()))


@WAYS
@pytest.mark.parametrize("layout", ["csr", "dense"])
def test_missing_genes_keep_their_columns(tmp_path, way, layout):
    adatas, loader = studies(layout=layout), make_loader(arrays=["layers/twice"])
    for adata in adatas:
        adata.layers["twice"] = adata.X * 2
    names = add(loader, adatas, way, tmp_path, var=ASKED, missing="zero")
    expected = reindexed(adatas, ASKED).loc[names].to_numpy("float32")
    for each in loader, pickle.loads(pickle.dumps(loader)):
        assert list(each.var.index) == ASKED
        support.assert_streams(each, expected)
    for batch in loader:
        support.assert_same_matrix(batch["layers"]["twice"], 2 * expected[batch["index"]])


@WAYS
def test_a_dense_union_can_have_zeros(tmp_path, way):
    adatas, loader = studies(layout="dense", dtype="int16"), make_loader()
    names = add(loader, adatas, way, tmp_path, var="union", missing="zero")
    expected = reindexed(adatas, loader.var.index).loc[names]
    support.assert_streams(loader, expected.to_numpy("float64" if way == "collection" else "int16"))


def test_columns_that_could_not_be_the_list_are_refused():
    def load(genes, var, missing="zero"):
        return make_loader().add_adata(make_adata(genes=genes), var=[*var], missing=missing)

    assert list(load("abbc", "c?a").var.index) == [*"c?a"]
    with pytest.raises(MismatchError, match=r"dataset 0: its var repeats gene names \(b\)"):
        load("abbc", "b?a")
    with pytest.raises(ValueError, match=r"the list of genes repeats \?"):
        load("abc", "a??")
    with pytest.raises(MismatchError, match="none of the listed genes"):
        load("abc", "xy")
    with pytest.raises(ValueError, match="missing must be 'zero' or None"):
        load("abc", "ab", missing="nan")

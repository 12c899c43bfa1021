"""A loader's mask, and the genes that its inputs lack or did not measure."""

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


def was_measured(adatas, genes):
    frames = [pd.DataFrame(True, adata.obs_names, adata.var_names) for adata in adatas]
    return pd.concat(frame.reindex(columns=genes, fill_value=False) for frame in frames)


def assert_measured(loader, expected):
    batches = list(loader)
    given = np.concatenate([batch["measured"] for batch in batches])
    np.testing.assert_array_equal(given, expected.to_numpy()[order_of(batches)], strict=True)


@WAYS
@pytest.mark.parametrize("layout", ["csr", "dense"])
@pytest.mark.parametrize("genes", [{"var": "union"}, {"var": ASKED, "missing": "zero"}])
def test_unmeasured_genes_are_marked_and_scale_to_0(tmp_path, way, layout, genes):
    adatas = studies(layout=layout)
    marking, scaling = make_loader(measured=True), make_loader(dense=True, scale=(3, 2), log1p=True)
    for name, loader in ("marking", marking), ("scaling", scaling):
        (tmp_path / name).mkdir()
        names = add(loader, adatas, way, tmp_path / name, **genes)
        measured = was_measured(adatas, loader.var.index).loc[names]
        if loader is marking:
            assert_measured(loader, measured)
    scaled = (np.log1p(reindexed(adatas, scaling.var.index).loc[names]) - 3) / 2
    expected = scaled.where(measured, 0).to_numpy()
    for batch in scaling:
        assert "measured" not in batch
        np.testing.assert_allclose(batch["X"], expected[batch["index"]], atol=1e-6)


def test_measured_genes_outlast_an_append_and_a_join_with_files(tmp_path):
    rng, pool = np.random.default_rng(0), [f"gene{number}" for number in range(300)]
    adatas = [make_adata(20, genes=rng.choice(pool, 200, False), seed=seed) for seed in range(4)]
    with support.quietly():
        collection = annfeed.DatasetCollection(tmp_path / "all.zarr").add_adatas(adatas[:2])
        collection.add_adatas(adatas[2:3], new_genes="add")
        loader = make_loader(measured=True, chunk_size=1, preload_nchunks=16, threads=3)
        loader.use_collection(collection).add_adata(adatas[3], var="union")
    names = [*collection.to_anndata().obs_names, *adatas[3].obs_names]
    assert_measured(loader, was_measured(adatas, loader.var.index).loc[names])


def test_one_input_measured_all_its_genes():
    adata = make_adata()
    assert_measured(
        make_loader(measured=True).add_adata(adata), was_measured([adata], adata.var_names)
    )


def test_measured_reaches_a_gpu_beside_narrow_rows(gpu):
    adatas, sent = studies(), []
    for measured in False, True:
        loader = make_loader(measured=measured, dense=True, to="torch", preload_to_gpu=True)
        batches = list(loader.add_adatas(adatas, var=ASKED, missing="zero"))
        gpu.loop.event().synchronize()
        sent.append(gpu.copied_bytes - sum(sent))
    assert_measured(batches, was_measured(adatas, ASKED))
    assert sent[1] - sent[0] == 90 * len(ASKED)


def test_measured_is_refused_where_it_is_not_known(tmp_path):
    adatas = studies()
    for adata in adatas:
        adata.raw = adata
    with support.quietly():
        collection = annfeed.DatasetCollection(tmp_path / "all.zarr").add_adatas(adatas)
    with pytest.raises(ValueError, match="raw/X: the collection records each row's measured genes"):
        iter(make_loader(measured=True).use_collection(collection, x="raw/X"))
    with pytest.raises(ValueError, match="measured is for a matrix of two dimensions"):
        iter(make_loader(measured=True).add_dataset(np.zeros((3, 2, 2))))

"""Reading a collection as an object, against what stock anndata reads."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import annfeed
import shuffled
import support
from annfeed import DatasetCollection, samplers
from annfeed.errors import OutOfMemoryError

ODD = "<script>\x1b[31m"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("contents")
    parts = [support.make_adata(170, 12, seed=seed) for seed in range(2)]
    for seed, part in enumerate(parts):
        part.obs[ODD] = seed
        part.var["symbol"] = pd.Categorical([f"s{number}" for number in range(12)])
        part.layers["counts"] = part.X * 2
        part.obsm["pca"] = support.make_matrix(170, 3, layout="dense", seed=seed + 5)
        part.obsm["table"] = pd.DataFrame({"a": np.arange(170) + seed}, index=part.obs_names)
        part.raw = support.make_adata(170, 15, seed=seed)
    paths = shuffled.write_inputs(parts, folder)
    collection = shuffled.shuffle(paths, folder / "c.zarr", dataset_size=120, merge="same")
    sources = dict(zip(map(str, paths), parts, strict=True))
    return collection, shuffled.read_collection(folder / "c.zarr"), sources


def assert_same(actual, expected):
    support.assert_same_matrix(actual.X, expected.X)
    pd.testing.assert_frame_equal(actual.obs, expected.obs, check_categorical=False)
    pd.testing.assert_frame_equal(actual.var, expected.var)
    support.assert_same_matrix(actual.layers["counts"], expected.layers["counts"])
    np.testing.assert_array_equal(actual.obsm["pca"], expected.obsm["pca"])
    pd.testing.assert_frame_equal(actual.obsm["table"], expected.obsm["table"])
    support.assert_same_matrix(actual.raw.X, expected.raw.X)
    assert list(actual.raw.var_names) == list(expected.raw.var_names)


def test_size_genes_and_mask(made, tmp_path):
    collection, expected, _ = made
    assert collection.n_obs == 340
    pd.testing.assert_frame_equal(collection.var, expected.var)
    mask = collection.mask(where={"number": slice(10, 90)}, exclude={"label": ["B"]})
    wanted = expected.obs["number"].between(10, 89) & (expected.obs["label"] != "B")
    np.testing.assert_array_equal(mask, wanted)
    assert collection.mask().sum() == 340
    empty = DatasetCollection(tmp_path / "none.zarr")
    assert empty.n_obs == 0
    assert empty.var.empty


def test_origin_leads_to_the_rows_of_the_inputs(made):
    collection, expected, sources = made
    origin = collection.origin()
    assert origin["src_row"].dtype == np.int64
    names = [sources[path].obs_names[row] for path, row in origin.itertuples(index=False)]
    assert names == list(origin.index) == list(expected.obs_names)


def test_rows_come_in_the_order_given(made):
    collection, expected, _ = made
    numbers = [339, 0, 7, 7, -2, 150]
    mask = np.arange(340) % 3 == 0
    by_name = pd.Series(mask, expected.obs_names).iloc[::-1]
    names = list(expected.obs_names[numbers])
    cases = [(None, slice(None)), (numbers, numbers), (names, numbers), (mask, mask)]
    cases += [(by_name, mask), (slice(5, 200, 7), slice(5, 200, 7)), ([], slice(0)), (3, [3])]
    for rows, wanted in cases:
        actual = collection.to_anndata(rows)
        with support.quietly():
            assert_same(actual, expected[wanted].copy())


def test_fewer_parts_are_read_on_request(made):
    collection, expected, _ = made
    genes = ["gene7", "gene2"]
    actual = collection.to_anndata([5, 1], obs=[], var=genes, arrays=["layers/counts"])
    wanted = expected[[5, 1], genes]
    support.assert_same_matrix(actual.X, wanted.X)
    support.assert_same_matrix(actual.layers["counts"], wanted.layers["counts"])
    assert list(actual.obs_names) == list(wanted.obs_names)
    assert list(actual.var["symbol"]) == ["s7", "s2"]
    assert (list(actual.obs), list(actual.obsm), actual.raw) == ([], [], None)
    with pytest.raises(annfeed.errors.FormatError, match="obsm/nope"):
        collection.to_anndata([1], arrays="obsm/nope")


def test_listed_genes_may_be_absent_or_repeated(tmp_path):
    with support.quietly():
        var = pd.DataFrame({"number": range(4)}, ["a", "b", "a", "c"])
        adata = ad.AnnData(np.arange(4, dtype="f4")[None], var=var)
        collection = shuffled.shuffle(adata, tmp_path / "c.zarr")
    with pytest.warns(UserWarning, match="left out: absent|not unique"):
        actual = collection.to_anndata(var=["c", "absent", "a", "b", "c"])
    assert list(actual.var["number"]) == list(actual.X[0]) == [3, 0, 2, 1]


@pytest.mark.parametrize(
    ("rows", "error", "text"),
    [
        ([340], IndexError, "no row 340"),
        ([-341], IndexError, "no row -341"),
        (["nobody"], ValueError, "'nobody'"),
        ([True, False], ValueError, "2 booleans"),
        ([1.5], TypeError, "row numbers"),
        ([[1]], TypeError, "row numbers"),
    ],
)
def test_bad_rows_are_refused(made, rows, error, text):
    with pytest.raises(error, match=text):
        made[0].to_anndata(rows)


def test_what_cannot_fit_is_refused(made, monkeypatch):
    monkeypatch.setattr(annfeed._core, "memory_limit", lambda: 20_000)
    with pytest.raises(OutOfMemoryError, match=r"340 rows .* choose fewer rows"):
        made[0].to_anndata()


def test_a_collection_of_h5ad_files_is_read_too(made, tmp_path):
    collection = DatasetCollection(tmp_path / "c", is_collection_h5ad=True)
    collection.add_adatas(list(made[2]), dataset_size=200, merge="same")
    names = list(made[1].obs_names[:9])
    assert_same(collection.to_anndata(names), made[1][:9].copy())
    pd.testing.assert_frame_equal(collection.origin().loc[names], made[0].origin().loc[names])


def test_use_collection_chooses_as_add_paths_does(made):
    collection, expected, _ = made
    chosen = {"x": "layers/counts", "obs": ["label"], "var": ["gene3", "gene1"]}
    (batch,) = annfeed.Loader(batch_size=340).use_collection(collection, **chosen)
    support.assert_same_matrix(batch["X"], expected[:, chosen["var"]].layers["counts"])
    assert list(batch["obs"]) == ["label"]
    with pytest.raises(ValueError, match="leave out x and obs"):
        annfeed.Loader().use_collection(collection, load_adata=ad.io.read_elem, **chosen)


def test_reprs_say_what_there_is_as_plain_text(made, tmp_path):
    collection, expected, _ = made
    text, page = repr(collection), collection._repr_html_()
    for shown in text, page:
        assert "340 rows x 12 genes in 3 dataset(s)" in shown
        assert "layers/counts" in shown
        assert "\x1b" not in shown
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert repr(DatasetCollection(tmp_path / "none")).endswith(": empty")
    (tmp_path / "bad").mkdir()
    (tmp_path / "bad" / "zarr.json").write_text("{")
    assert "cannot be read" in repr(DatasetCollection(tmp_path / "bad"))

    sampler = samplers.RandomSampler(8, 4, 16, mask=np.arange(340) < 50)
    shown = "RandomSampler(batch_size=16, chunk_size=8, preload_nchunks=4, mask='50 rows')"
    loader = annfeed.Loader(batch_sampler=sampler, log1p=True).use_collection(collection)
    assert repr(loader) == f"Loader(n_obs=340, datasets=3, log1p=True, batch_sampler={shown})"
    shared = samplers.DistributedSampler(sampler, dist_info=lambda: (1, 2))
    assert repr(shared) == f"DistributedSampler(sampler={shown}, rank=1, ranks=2)"
    by_class = samplers.ClassSampler(1, 4, 4, classes=expected.obs["label"], num_samples=9)
    assert "classes=3" in repr(by_class)
    for kind in annfeed.Loader, DatasetCollection, samplers.RandomSampler:
        assert repr(kind.__new__(kind)).startswith(kind.__name__)

"""Layers, obsm and raw beside X, against anndata."""

import pickle

import anndata as ad
import numpy as np
import pytest
import scipy.sparse as sp
import zarr

import annfeed
import support
from support import concat, make_adata, make_loader, make_matrix, quietly, write

ARRAYS = ["layers/sparse", "layers/dense", "obsm/pca", "obsm/images", "obsm/protein", "raw/X"]


def rich_adata(n_obs=30, genes="abcdef", *, seed=0, raw_genes="zyfedcba"):
    """Return an AnnData with all of ARRAYS."""
    adata = make_adata(n_obs, genes=genes, seed=seed)
    rng = np.random.default_rng(seed)
    adata.layers["sparse"] = make_matrix(*adata.shape, dtype="int32", seed=seed + 100)
    adata.layers["dense"] = rng.random(adata.shape, np.float32)
    adata.obsm["pca"] = rng.random((n_obs, 3))
    adata.obsm["images"] = rng.integers(0, 256, (n_obs, 2, 4, 5), np.uint8)
    adata.obsm["protein"] = make_matrix(n_obs, 9, seed=seed + 200)
    adata.raw = make_adata(n_obs, genes=raw_genes, seed=seed + 300, dtype="uint16")
    return adata


def arrays_of(adata, names=ARRAYS):
    def find(group, key):
        return adata.raw.X if group == "raw" else getattr(adata, group)[key]

    return {"X": adata.X} | {name: find(*name.split("/")) for name in names}


def as_stored(array):
    if hasattr(array, "to_dense"):
        return array.to_dense().numpy()
    return array


def assert_holds(batches, expected):
    """Check that an epoch holds each row of each array once, and no other array."""
    order = []
    for batch in batches:
        rows = np.asarray(batch["index"])
        found = {"X": batch["X"]} | {
            f"{group}/{key}": array
            for group in ("layers", "obsm", "raw")
            for key, array in batch.get(group, {}).items()
            if (group, key) != ("raw", "var")
        }
        assert found.keys() == expected.keys()
        for name, array in found.items():
            support.assert_same_matrix(as_stored(array), expected[name][rows])
            assert as_stored(array).dtype == expected[name].dtype, name
            assert hasattr(array, "to_dense") or sp.issparse(array) == sp.issparse(expected[name])
        order += rows.tolist()
    assert sorted(order) == list(range(expected["X"].shape[0]))


@pytest.fixture(scope="module")
def parts():
    return [rich_adata(30), rich_adata(17, seed=1)]


@pytest.fixture(scope="module")
def paths(parts, tmp_path_factory):
    folder = tmp_path_factory.mktemp("arrays")
    return [write(part, folder, name=number) for number, part in enumerate(parts)]


@pytest.fixture(scope="module")
def whole(parts):
    return concat(parts)


def test_files_give_each_array_row_for_row(paths, whole):
    batches = list(make_loader(arrays=ARRAYS, threads=3).add_paths(paths))
    assert_holds(batches, arrays_of(whole))
    support.assert_streams(batches, whole.X, whole.obs)
    assert batches[0]["raw"]["var"].index.tolist() == list("zyfedcba")


def test_a_zarr_store_joins_an_h5ad_file(parts, paths, whole, tmp_path):
    loader = make_loader(arrays=ARRAYS).add_paths(paths[0])
    assert_holds(loader.add_paths(write(parts[1], tmp_path, "zarr2")), arrays_of(whole))


def test_a_collection_gives_its_arrays(paths, whole, tmp_path):
    collection = annfeed.DatasetCollection(tmp_path / "atlas.zarr")
    collection.add_adatas(paths, dataset_size=20, rng=np.random.default_rng(0))
    with quietly():
        expected = whole[collection.obs().index].copy()
    assert_holds(make_loader(arrays=ARRAYS).use_collection(collection), arrays_of(expected))


@pytest.mark.parametrize("kind", ["memory", "backed", "view", "backed view"])
def test_anndata_objects_give_their_arrays(parts, paths, kind):
    with quietly():
        adata = ad.read_h5ad(paths[0], backed="r") if "backed" in kind else parts[0]
        rows = [2, 3, 11, 29] if "view" in kind else slice(None)
        loader = make_loader(arrays=ARRAYS).add_adata(adata[rows] if "view" in kind else adata)
    expected = arrays_of(concat([parts[0][rows], parts[1]]))
    assert_holds(loader.add_paths(paths[1]), expected)
    assert_holds(pickle.loads(pickle.dumps(loader)), expected)
    adata.file.close()


def test_transforms_and_the_choice_of_x_leave_the_arrays_as_stored(paths, whole):
    loader = make_loader(arrays=ARRAYS, dense=True, dtype="float64")
    batches = list(loader.add_paths(paths, x="layers/sparse"))
    del loader
    X = whole.layers["sparse"].toarray().astype(np.float64)
    assert_holds(batches, arrays_of(whole) | {"X": X})


def test_an_array_outlives_the_rest_of_its_batch(paths, whole):
    loader = make_loader(arrays="obsm/pca", dense=True).add_paths(paths)
    kept = [(batch["index"], batch["obsm"]["pca"]) for batch in loader]
    list(loader)
    for rows, pca in kept:
        np.testing.assert_array_equal(pca, whole.obsm["pca"][rows])


def test_a_list_of_genes_cuts_the_layers_but_not_raw(paths, whole):
    batches = make_loader(arrays=ARRAYS).add_paths(paths, var=["e", "a", "c"])
    assert_holds(batches, arrays_of(whole[:, ["e", "a", "c"]].copy()))


@pytest.mark.parametrize(("var", "join"), [("union", "outer"), ("intersection", "inner")])
def test_layers_and_raw_are_joined_by_their_own_genes(parts, paths, tmp_path, var, join):
    other = rich_adata(12, "gfdb", seed=2, raw_genes="xabzg")
    loader = make_loader(arrays=ARRAYS).add_paths([paths[0], write(other, tmp_path)], var=var)
    batches, expected = list(loader), concat([parts[0], other], join=join)
    raw_genes = batches[0]["raw"]["var"].index
    assert sorted(raw_genes) == sorted(expected.raw.var_names)
    expected.layers["dense"] = expected.layers["dense"].astype(np.float32)  # anndata widens it.
    names = ["layers/sparse", "layers/dense", "obsm/pca", "obsm/protein"]
    unaligned = {
        "raw/X": expected.raw[:, raw_genes].X,
        "obsm/images": np.concatenate([parts[0].obsm["images"], other.obsm["images"]]),
    }
    assert_holds(batches, arrays_of(expected[:, loader.var.index].copy(), names) | unaligned)


def with_blank_rows(array, count):
    if sp.issparse(array):
        return sp.vstack([sp.csr_matrix((count, array.shape[1]), dtype=array.dtype), array]).tocsr()
    dtype = array.dtype if array.dtype.kind == "f" else np.float64
    return np.concatenate([np.full((count, *array.shape[1:]), np.nan, dtype), array])


@pytest.mark.parametrize("var", [None, "union", ("f", "a")])
def test_an_input_that_lacks_an_array_gives_blank_rows_and_a_warning(parts, paths, tmp_path, var):
    bare = make_adata(11, genes="abcdefg" if var == "union" else "abcdef", seed=5)
    with pytest.warns(UserWarning, match="is not in .*bare.h5ad") as caught:
        loader = make_loader(arrays=ARRAYS).add_paths(
            [write(bare, tmp_path, name="bare"), paths[0]], var=var
        )
    assert [str(warning.message).split()[0] for warning in caught] == ARRAYS
    joined = concat([bare, ad.AnnData(parts[0].X, parts[0].obs, parts[0].var)], join="outer")
    X = joined[:, loader.var.index].copy().X
    expected = {name: with_blank_rows(array, 11) for name, array in arrays_of(parts[0]).items()}
    columns = parts[0].var_names.get_indexer(loader.var.index)
    for name in ARRAYS[:2]:  # Gene "g" has column -1, which is made blank.
        expected[name] = with_blank_rows(expected[name].T, 1).T[:, columns + 1]
    assert_holds(loader, expected | {"X": X})
    assert_holds(pickle.loads(pickle.dumps(loader)), expected | {"X": X})


def test_a_layer_beside_raw_gets_its_genes(parts, paths):
    with pytest.warns(UserWarning, match="layers/dense lacks 2 genes of the matrix that x= names"):
        loader = make_loader(arrays="layers/dense").add_paths(paths[0], x="raw/X")
    layer = parts[0].to_df("dense").reindex(columns=parts[0].raw.var_names).to_numpy("float32")
    assert_holds(loader, {"X": parts[0].raw.X, "layers/dense": layer})
    genes = ["f", "a"]
    loader = make_loader(arrays="layers/dense").add_paths(paths[0], x="raw/X", var=genes)
    expected = {"X": parts[0].raw[:, genes].X, "layers/dense": parts[0][:, genes].layers["dense"]}
    assert_holds(loader, expected)


def test_a_layer_that_is_lacking_has_the_genes_of_the_layers_when_x_has_none(
    parts, paths, tmp_path
):
    x = "obsm/pca"
    lacking = parts[1].copy()
    del lacking.layers["dense"]
    with pytest.warns(UserWarning, match="layers/dense is not in"):
        loader = make_loader(arrays="layers/dense").add_paths(
            [write(lacking, tmp_path), paths[0]], x=x
        )
    X = arrays_of(concat(parts[::-1]))[x]
    assert_holds(loader, {"X": X, "layers/dense": with_blank_rows(parts[0].layers["dense"], 17)})


def test_a_bare_matrix_that_is_added_later_lacks_every_array(parts):
    loader = make_loader(arrays="obsm/pca").add_adata(parts[0])
    with pytest.warns(UserWarning, match="obsm/pca is not in dataset 1"):
        batches = list(loader.add_dataset(parts[1].X, parts[1].obs))
    pca = np.concatenate([parts[0].obsm["pca"], np.full((17, 3), np.nan)])
    assert_holds(batches, {"X": concat(parts).X, "obsm/pca": pca})


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_dataloader_workers_give_tensors_of_arrays_and_codes(torch, paths, whole):
    names = ["layers/dense", "obsm/images"]
    loader = make_loader(arrays=names, codes="label", dense=True, to="torch")
    loader.add_paths(paths, obs=[])
    workers = {"num_workers": 2, "multiprocessing_context": "fork", "timeout": 100}
    batches = list(torch.utils.data.DataLoader(loader, batch_size=None, **workers))
    assert_holds(batches, arrays_of(whole, names) | {"X": whole.X.toarray()})
    for batch in batches:
        labels = loader.categories["label"][batch["codes"]["label"].numpy()]
        assert labels.tolist() == whole.obs["label"].iloc[batch["index"].numpy()].tolist()


def test_torch_gets_sparse_arrays_with_sorted_rows(torch, paths, whole):
    loader = make_loader(arrays="layers/sparse", to="torch").add_paths(paths, var=["f", "b", "c"])
    batches = list(loader)
    for layer in (batch["layers"]["sparse"] for batch in batches):
        structure = layer.crow_indices(), layer.col_indices(), layer.values(), layer.shape
        torch.sparse_csr_tensor(*structure, check_invariants=True)
    assert_holds(batches, arrays_of(whole[:, ["f", "b", "c"]].copy(), ["layers/sparse"]))


def test_an_array_that_no_input_has_is_an_error(parts, paths):
    with pytest.raises(annfeed.FormatError, match=r"0\.h5ad: obsm/umap: .* nor in any other"):
        make_loader(arrays="obsm/umap").add_paths(paths)
    with pytest.raises(annfeed.FormatError, match="dataset 0: raw/X: there is no such matrix"):
        make_loader(arrays="raw").add_adata(make_adata())


@pytest.mark.parametrize("name", ["obsm/pca", "raw/X"])
def test_an_input_whose_array_does_not_fit_is_refused_and_changes_nothing(parts, name):
    other = rich_adata(5, raw_genes="abc")
    other.obsm["pca"] = np.ones((5, 4, 2))
    loader = make_loader(arrays=name).add_adata(parts[0])
    with pytest.raises(annfeed.FormatError, match=f"dataset 1: {name}: its (rows|var)"):
        loader.add_adata(other)
    assert_holds(loader, arrays_of(parts[0], [name]))


def test_damage_in_an_array_names_it(parts, tmp_path):
    path = write(parts[0], tmp_path)
    support.replace_array(path, "layers/sparse/indices", parts[0].layers["sparse"].indices + 6)
    with pytest.raises(annfeed.CorruptDataError, match="layers/sparse: row"):
        list(make_loader(arrays=ARRAYS, log1p=True).add_paths(path))


@pytest.mark.parametrize("name", ["counts", "layers", "layers/", "obsp/graph", "raw/var"])
def test_a_name_that_is_no_array_is_refused(name):
    with pytest.raises(ValueError, match="arrays takes"):
        annfeed.Loader(arrays=[name])


def test_a_collection_in_a_memory_store_gives_its_arrays():
    counts = np.arange(24, dtype=np.float32).reshape(6, 4)
    adata = ad.AnnData(counts, layers={"twice": sp.csr_matrix(2 * counts)}, obsm={"e": -counts})
    adata.raw = adata
    collection = annfeed.DatasetCollection(zarr.open_group(zarr.storage.MemoryStore()))
    collection.add_adatas([adata])
    loader = annfeed.Loader(batch_size=6, arrays=["layers/twice", "obsm/e", "raw"])
    [batch] = loader.use_collection(collection)
    np.testing.assert_array_equal(batch["layers"]["twice"].toarray(), 2 * batch["X"])
    np.testing.assert_array_equal(batch["obsm"]["e"], -batch["X"])
    np.testing.assert_array_equal(batch["raw"]["X"], batch["X"])

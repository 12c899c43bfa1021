"""What a collection holds, against anndata.concat."""

import logging

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import annfeed
import support
from shuffled import (
    assert_same_obs,
    assert_same_rows,
    read_collection,
    read_datasets,
    shuffle,
    shuffle_adatas,
    write_inputs,
)
from support import concat, make_adata, make_matrix

TINY_MEMORY = 64 * 1024


@pytest.mark.parametrize("layouts", ["csr csr", "dense dense", "dense csr csc"])
def test_genes_are_aligned_by_name_and_filled_as_concat_fills(tmp_path, layouts):
    lists = ["dbca", "ebfa", "gd"]
    adatas = [
        make_adata(300, genes=lists[i], seed=i, layout=layout)
        for i, layout in enumerate(layouts.split())
    ]
    result = shuffle_adatas(adatas, tmp_path, memory=TINY_MEMORY, dataset_size=400)
    expected = concat(adatas, join="outer")
    assert sp.issparse(result.X) == ("csr" in layouts)
    assert_same_rows(result, expected)
    assert_same_obs(result, expected)
    measured = annfeed.DatasetCollection(tmp_path / "out.zarr").measured()
    for genes, (_, row) in zip(lists, measured.iterrows(), strict=False):
        assert set(row.index[row]) == set(genes)
    for seed, path in enumerate(measured.index):
        cells = result.obs_names[result.obs["src_path"] == path]
        assert sorted(cells) == sorted(adatas[seed].obs_names)


def with_everything(seed, genes):
    adata = make_adata(120, genes=genes, seed=seed)
    rng = np.random.default_rng(seed)
    adata.raw = make_adata(120, genes=genes + "xyz", seed=seed, density=0.6)
    adata.layers["spliced"] = make_matrix(120, len(genes), dtype="int16", seed=seed + 10)
    adata.layers["scaled"] = rng.normal(size=adata.shape)
    adata.obsm["images"] = rng.random((120, 2, 5, 4)).astype("float16")
    adata.obsm["peaks"] = make_matrix(120, 70_000, density=1e-4, seed=seed)
    adata.obsm["proteins"] = pd.DataFrame(
        {"cd4": rng.random(120), "gate": pd.Categorical(rng.choice(["in", "out"], 120))},
        index=adata.obs_names,
    )
    adata.obsp["distances"] = make_matrix(120, 120)
    adata.uns["colour"] = "red"
    return adata


def test_layers_obsm_and_raw_move_with_their_rows(tmp_path, caplog):
    adatas = [with_everything(0, "abcd"), with_everything(1, "dbe")]
    with caplog.at_level(logging.INFO, logger="annfeed"):
        result = shuffle_adatas(adatas, tmp_path, memory=TINY_MEMORY)
    expected = concat(adatas, join="outer")
    assert_same_rows(result, expected)
    assert list(result.raw.var_names) == list(expected.raw.var_names)
    assert "obsp/distances, uns/colour" in caplog.text


def test_arrays_that_cannot_be_kept_are_reported(tmp_path, caplog):
    adatas = [make_adata(4, seed=seed) for seed in range(2)]
    adatas[0].obsm["words"] = np.full((4, 2), "word", object)
    paths = write_inputs(adatas, tmp_path)
    with support.open_for_writing(paths[1]) as root:
        del root["varm"]
        root["varm"] = np.zeros(20, [("PCs", "float32", 3)])
        root["uns/link"] = h5py.ExternalLink(paths[0], "X")
    with caplog.at_level(logging.INFO, logger="annfeed"):
        collection = shuffle(paths, tmp_path / "out.zarr")
    assert "left out of the collection: obsm/words, varm/PCs, uns/link" in caplog.messages
    assert len(collection.obs()) == 8


def make_images(seed=0):
    adata = make_adata(6, seed=seed)
    adata.obsm["images"] = np.random.default_rng(seed).random((6, 2, 3))
    return adata


@pytest.mark.parametrize("arrays", [[], ["obsm/pca"]])
def test_images_that_x_names_are_kept_whatever_the_arrays(tmp_path, arrays):
    adata = make_images()
    adata.obsm["pca"] = np.ones((6, 2))
    result = shuffle_adatas([adata], tmp_path, x="obsm/images", arrays=arrays)
    assert {f"obsm/{key}" for key in result.obsm} == {"obsm/images", *arrays}
    support.assert_same_matrix(result.obsm["images"], adata[result.obs_names].obsm["images"])


def test_a_collection_of_images_with_a_raw_is_appended_to(tmp_path):
    adatas = [make_images(seed) for seed in range(2)]
    for adata in adatas:
        adata.raw = adata
    for path in write_inputs(adatas, tmp_path):
        shuffle(path, tmp_path / "out.zarr", x="obsm/images")
    result = read_collection(tmp_path / "out.zarr")
    expected = concat(adatas)[result.obs_names]
    assert result.n_obs == 12
    support.assert_same_matrix(result.obsm["images"], expected.obsm["images"])
    support.assert_same_matrix(result.raw.X, expected.raw.X)


def test_h5ad_files_of_images_verify(tmp_path):
    collection = annfeed.DatasetCollection(tmp_path / "out", is_collection_h5ad=True)
    collection.add_adatas(write_inputs([make_images()], tmp_path), x="obsm/images")
    verification = collection.verify()
    assert (verification.problems, verification.rows) == ([], 6)


def test_arrays_in_some_inputs_only_are_filled_and_raw_is_left_out(tmp_path):
    full, bare = make_adata(30, seed=0), make_adata(20, seed=1)
    full.layers["extra"] = make_matrix(30, 20, seed=5)
    full.obsm["pca"] = np.ones((30, 3), "float32")
    full.obsm["umap"], bare.obsm["umap"] = np.ones((30, 2)), np.ones((20, 3))
    full.raw = full
    with pytest.warns(UserWarning, match="not in .*input1|obsm/umap has 2 columns") as caught:
        result = shuffle_adatas([full, bare], tmp_path)
    named = {str(warning.message).split()[0] for warning in caught}
    assert named == {"layers/extra", "obsm/pca", "raw/X", f"{tmp_path}/input0.h5ad:"}
    assert result.raw is None
    assert_same_rows(result, concat([full, bare], join="outer"))


def test_x_chooses_each_files_matrix_and_its_genes(tmp_path):
    counts = [make_adata(40, genes=genes, seed=i) for i, genes in enumerate(["abc", "cbd", "ab"])]
    in_raw = make_adata(40, genes="c", seed=1)
    in_raw.raw = counts[1]
    in_layer = ad.AnnData(obs=counts[2].obs, var=counts[2].var, layers={"counts": counts[2].X})
    paths = write_inputs([counts[0], in_raw, in_layer], tmp_path)
    with pytest.raises(annfeed.FormatError, match=r"input2.*x=.*layers/counts"):
        shuffle(paths, tmp_path / "out.zarr")
    shuffle(paths, tmp_path / "out.zarr", x={paths[1]: "raw/X", paths[2]: "layers/counts"})
    assert_same_rows(read_collection(tmp_path / "out.zarr"), concat(counts, join="outer"))


def test_odd_values_and_empty_things_are_preserved_and_repeats_summed(tmp_path):
    data = np.array([1, 2, 4, np.nan, np.inf, -0.5], "float32")
    odd = sp.csr_matrix((data, [2, 2, 0, 1, 2, 0], [0, 3, 3, 6]), shape=(3, 3))
    matrices = [odd, odd[:0], sp.csr_matrix((2, 3), dtype="float32"), odd[2]]
    adatas = [make_adata(X=X, seed=i) for i, X in enumerate(matrices)]
    result = shuffle_adatas(adatas, tmp_path, shuffle=False)
    support.assert_same_matrix(result.X, sp.vstack(matrices))
    assert result.X.indices.tolist() == [0, 2, 0, 1, 2, 0, 1, 2]


@pytest.mark.filterwarnings("ignore:.* lacks columns that")
def test_obs_keeps_its_types_where_columns_are_missing_or_differ(tmp_path):
    first = {
        "label": pd.Categorical(["b", "a"]),
        "site": pd.Categorical(["x", "y"]),
        "count": np.array([1, 2], "int32"),
        "passed": [True, False],
        "score": np.array([0.5, np.nan], "float32"),
        "note": ["é", ""],
        "sample": [1, 2],
    }
    second = {"label": pd.Categorical(["c", "b"]), "site": ["z", "x"], "sample": ["1", "one"]}
    adatas = [make_adata(2, obs=obs, seed=i) for i, obs in enumerate([first, second])]
    with pytest.warns(UserWarning, match='"sample" holds numbers in .*input0.* text in .*input1'):
        shuffle(write_inputs(adatas, tmp_path), tmp_path / "o.zarr", shuffle=False, dataset_size=2)
    datasets = read_datasets(tmp_path / "o.zarr")
    assert [list(d.obs["label"].cat.categories) for d in datasets] == [["a", "b", "c"]] * 2
    obs = pd.concat([dataset.obs for dataset in datasets])
    assert obs["label"].tolist() == ["b", "a", "c", "b"]
    assert obs["site"].cat.codes.tolist() == [0, 1, 2, 0]
    assert obs["sample"].tolist() == ["1", "2", "1", "one"]
    assert obs["count"].array.equals(pd.array([1, 2, None, None], "Int32"))
    assert obs["passed"].array.equals(pd.array([True, False, None, None], "boolean"))
    np.testing.assert_array_equal(obs["score"], np.float32([0.5, *[np.nan] * 3]), strict=True)
    assert obs["note"].fillna("missing").tolist() == ["é", "", "missing", "missing"]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"genes": ["ENSG1", "ENSG2"]}, "no gene in common.*ENSG1.*CD4"),
        (
            {"genes": ["CD4", "CD8"], "X": np.full((5, 2), 0.25)},
            "normalised.*input0.*whole.*input1.*fractions.*x=",
        ),
    ],
)
def test_inputs_that_should_not_be_joined_bring_a_warning(tmp_path, other, message):
    adatas = [make_adata(genes=["CD4", "CD8"]), make_adata(seed=1, **other)]
    with pytest.warns(UserWarning, match=message):
        result = shuffle_adatas(adatas, tmp_path)
    assert result.n_obs == sum(adata.n_obs for adata in adatas)


def test_repeated_genes_are_fine_only_in_identical_lists(tmp_path):
    adatas = [make_adata(10, genes="aba", seed=seed) for seed in range(2)]
    paths = write_inputs([*adatas, make_adata(10, genes="ab", seed=2)], tmp_path)
    with pytest.raises(annfeed.FormatError, match=r"input0.*repeats gene names \(a\)"):
        shuffle(paths, tmp_path / "out.zarr")
    assert not (tmp_path / "out.zarr").exists()
    shuffle(paths[:2], tmp_path / "out.zarr", shuffle=False)
    result = read_collection(tmp_path / "out.zarr")
    assert list(result.var_names) == ["a", "b", "a"]
    support.assert_same_matrix(result.X, sp.vstack([adata.X for adata in adatas]))


def test_unknown_genes_in_a_subset_warn_and_none_known_fails(tmp_path):
    adatas = [make_adata(20, genes="cab"), make_adata(20, genes="dcb", seed=1)]
    paths = write_inputs(adatas, tmp_path)
    with pytest.raises(ValueError, match="none of the listed genes"):
        shuffle(paths, tmp_path / "out.zarr", var_subset=["y", "z"])
    with pytest.warns(UserWarning, match="2 of the 4 listed genes .*: y, z"):
        shuffle(paths, tmp_path / "out.zarr", var_subset=["y", "d", "a", "z"])
    expected = concat(adatas, join="outer")[:, ["a", "d"]].copy()
    assert_same_rows(read_collection(tmp_path / "out.zarr"), expected)


def test_a_column_whose_name_ends_in_a_reserved_one_is_left_out(tmp_path):
    path, name = support.write(make_adata(5), tmp_path), "a/zarr.json"
    with support.open_for_writing(path) as root:
        root["obs"].create_dataset(name, data=np.arange(5))
        root["obs"].attrs["column-order"] = ["label", name]
    with pytest.warns(UserWarning, match=f'data.h5ad: obs.*"{name}" is left out'):
        shuffle([path], tmp_path / "déjà vu.zarr")
    assert list(read_collection(tmp_path / "déjà vu.zarr").obs) == ["label", "src_path"]


def test_appends_keep_gene_order_and_codes_and_report_new_genes(tmp_path):
    adatas = [
        make_adata(2, genes="cab", obs={"label": pd.Categorical(["y", "x"])}),
        make_adata(1, genes="bnc", obs={"label": pd.Categorical(["a"])}, seed=1, density=1),
        make_adata(2, genes="abc", obs={"label": ["x", "b"]}, seed=2),
    ]
    paths = write_inputs(adatas, tmp_path)
    output = tmp_path / "out.zarr"
    shuffle(paths[:1], output)
    with pytest.warns(UserWarning, match="input1.*1 of its genes .* left out: n"):
        shuffle(paths[1:2], output)
    collection = shuffle(paths[2:], output)
    result = read_collection(output)
    assert_same_rows(result, concat(adatas, join="outer")[:, list("cab")].copy())
    assert list(result.obs["label"].cat.categories) == ["x", "y", "a", "b"]
    assert result.obs["label"].sort_index().tolist() == ["y", "x", "a", "x", "b"]
    assert collection.measured().to_numpy().tolist() == [[1, 1, 1], [1, 0, 1], [1, 1, 1]]


@pytest.mark.parametrize("plain", [[5, 10], [5.0, np.nan]])
def test_an_append_of_plain_numbers_keeps_their_categories(tmp_path, plain):
    columns = [pd.Categorical([10, 30], categories=[30, 10]), plain]
    adatas = [make_adata(2, obs={"dose": dose}, seed=i) for i, dose in enumerate(columns)]
    for path in write_inputs(adatas, tmp_path):
        collection = shuffle([path], tmp_path / "out.zarr", shuffle=False)
    dose = collection.obs()["dose"]
    assert list(dose.cat.categories) == [30, 10, 5]
    assert dose.cat.codes.tolist() == [1, 0, 2, 1 if plain[1] == 10 else -1]


def test_the_same_cells_are_refused_with_another_x(tmp_path):
    adata = make_adata(10)
    adata.layers["counts"] = make_matrix(10, 20, seed=5)
    (path,) = write_inputs([adata], tmp_path)
    collection = shuffle([path], tmp_path / "out.zarr", arrays=[])
    with pytest.raises(annfeed.errors.RefusedError, match=r"input0.* would be doubled"):
        shuffle([path], tmp_path / "out.zarr", x="layers/counts")
    assert len(collection.obs()) == 10


def test_chosen_columns_leave_rows_their_class_and_their_source(tmp_path):
    paths = write_inputs([make_adata(10, seed=seed) for seed in range(2)], tmp_path)
    first = shuffle(paths, tmp_path / "first.zarr").obs()
    second = shuffle([tmp_path / "first.zarr"], tmp_path / "second.zarr", obs=[], groupby="label")
    pd.testing.assert_frame_equal(second.obs().loc[first.index], first[["label", "src_path"]])
    assert list(second.measured().index) == list(map(str, paths))


def test_a_layer_that_loses_genes_to_raws_list_brings_a_warning(tmp_path):
    adata = make_adata(10, genes=["CD4", "CD8"])
    adata.layers["spliced"] = adata.X
    adata.raw = make_adata(10, genes=["ENSG1", "ENSG2"])
    with pytest.warns(
        UserWarning, match="layers/spliced(: 2 of its genes are not in X| lacks 2 genes)"
    ):
        shuffle_adatas([adata], tmp_path, x="raw/X")


@pytest.mark.parametrize("inside", ["output", "tmp_dir"])
def test_nothing_is_written_inside_an_input(tmp_path, inside):
    (path,) = write_inputs([make_adata(5)], tmp_path)
    shuffle([path], tmp_path / "first.zarr")
    source = tmp_path / "first.zarr" / "dataset_0"
    before = sorted(tmp_path.rglob("*"))
    places = {"output": tmp_path / "out.zarr", "tmp_dir": None}
    places[inside] = source / ("out.zarr" if inside == "output" else "uns")
    with pytest.raises(annfeed.errors.RefusedError, match="lies inside the input"):
        shuffle([source], **places)
    assert sorted(tmp_path.rglob("*")) == before


def test_append_onto_a_collection_that_annbatch_wrote(tmp_path, annbatch):
    adatas = [make_adata(60, seed=seed) for seed in range(2)]
    paths = write_inputs(adatas, tmp_path)
    with support.quietly():
        theirs = annbatch.DatasetCollection(tmp_path / "out.zarr")
        theirs.add_adatas(paths[:1], dataset_size=40, shuffle_chunk_size=10)
    shuffle(paths[1:], tmp_path / "out.zarr")
    assert [dataset.n_obs for dataset in read_datasets(tmp_path / "out.zarr")] == [40, 40, 40]
    result = read_collection(tmp_path / "out.zarr")
    assert_same_rows(result, concat(adatas))
    assert result.obs["src_path"].value_counts().to_dict() == {str(path): 60 for path in paths}


def rows_from_annbatch(annbatch, path, element):
    with support.quietly():
        collection = annbatch.DatasetCollection(path, mode="r")
        loader = annbatch.Loader(batch_size=16384, preload_to_gpu=False)
        if element == "X":
            loader.use_collection(collection)
        else:
            loader.add_datasets([dataset[element] for dataset in collection])
        (batch,) = loader
    return batch["X"]


@pytest.mark.parametrize("kind", ["counts", "genotypes", "images"])
def test_real_data_equals_concat_for_anndata_and_annbatch(tmp_path, real_data, annbatch, kind):
    paths = sorted((real_data / kind).glob("*.h5ad"))
    shuffle(paths, tmp_path / "out.zarr", memory="16MB")
    expected = concat([support.read(path) for path in paths], join="outer")
    expected.obs_names_make_unique()
    result = read_collection(tmp_path / "out.zarr")
    assert_same_rows(result, expected)
    assert_same_obs(result, expected)
    element = "obsm/single_cell_images" if kind == "images" else "X"
    stored = result.obsm["single_cell_images"] if kind == "images" else result.X
    support.assert_same_matrix(rows_from_annbatch(annbatch, tmp_path / "out.zarr", element), stored)
    ours = support.make_loader(batch_size=500, chunk_size=100, preload_nchunks=10)
    support.assert_streams(ours.add_paths(tmp_path / "out.zarr", x=element), stored, result.obs)

"""var_names, repeated_genes, dtype and new_genes, case by case."""

import shutil

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import annfeed
import support
from harmonised import LAYOUTS, harmonise, study
from program import run
from shuffled import (
    assert_same_rows,
    digest,
    read_collection,
    read_datasets,
    shuffle,
    shuffle_adatas,
    write_inputs,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*not unique:UserWarning")
MismatchError = annfeed.errors.MismatchError


def values(adata, matrix=None):
    """In the order of the inputs."""
    return support.dense(adata.X if matrix is None else matrix)[
        np.argsort(adata.obs_names)
    ].tolist()


def listed(column):
    return [None if pd.isna(value) else value for value in column]


def test_old_names_are_kept_and_stand_in_for_missing_ones(tmp_path):
    first = study([[1, 2, 3]], "abc", ids=[7, np.nan, 5])
    second = study([[4, 5]], "xy", seed=1, ids=pd.Categorical(["5", "6"]))
    with pytest.warns(
        UserWarning, match=r'input0.*1 of its genes have no value in the column "ids"'
    ):
        result = shuffle_adatas([first, second], tmp_path, var_names="ids")
    assert list(result.var_names) == ["5", "6", "7", "b"]
    assert list(result.var["original_name"]) == ["c", "y", "a", "b"]
    assert values(result) == [[3, 0, 1, 2], [4, 5, 0, 0]]


def test_a_renamed_collection_keeps_both_earlier_names_and_what_was_measured(tmp_path):
    first = study([[1, 2]], "ab", ids=["1", "2"])
    second = study([[3, 4]], "bc", seed=1, ids=["2", "3"])
    shuffle([first, second], tmp_path / "ids", var_names="ids")
    [dataset] = annfeed.DatasetCollection(tmp_path / "ids")
    var = ad.io.read_elem(dataset["var"]).assign(family=["f", "g", "f"])
    ad.io.write_elem(dataset, "var", var)
    copy = shuffle([tmp_path / "ids"], tmp_path / "out", var_names="family", repeated_genes="sum")
    result = read_collection(tmp_path / "out")
    assert result.var[["original_name", "original_original_name"]].to_numpy().tolist() == [
        ["a", "1"],
        ["b", "2"],
    ]
    assert values(result) == [[1, 2], [4, 3]]
    assert copy.measured().all(axis=None)


def test_with_raw_as_x_the_names_come_from_its_var(tmp_path):
    adata = study([[9]], "b", ids=["2"])
    adata.layers["scaled"] = adata.X
    adata.raw = study([[1, 2, 3]], "abc", ids=["1", "2", "3"])
    with pytest.warns(UserWarning, match="lacks 2 genes"):
        result = shuffle_adatas([adata], tmp_path, x="raw/X", var_names="ids")
    assert list(result.var_names) == ["1", "2", "3"]
    assert values(result) == [[1, 2, 3]]
    assert values(result, result.layers["scaled"]) == [[0, 9, 0]]


def test_the_name_of_the_index_counts_as_a_column(tmp_path):
    first = study([[1, 2]], "ab")
    first.var.index.name = "ids"
    second = study([[3]], "x", seed=1, ids=["b"])
    assert values(shuffle_adatas([first, second], tmp_path, var_names="ids")) == [[1, 2], [0, 3]]


@pytest.mark.parametrize(
    ("choice", "error", "message"),
    [
        ({"var_names": "id"}, MismatchError, r'input1.*var: there is no column "id".*it has: ids'),
        ({"var_names": {"other.h5ad": "ids"}}, ValueError, r"var_names names .*other\.h5ad"),
        ({"var_names": "ids", "x": "obsm/place"}, ValueError, r"input1.*not genes"),
        ({"var_names": "ids"}, MismatchError, r"input1.*repeats gene names \(a\).*repeated_genes="),
        ({"repeated_genes": "mean"}, ValueError, "repeated_genes must be"),
        ({"new_genes": True}, ValueError, "new_genes must be"),
        ({"dtype": "complex64"}, ValueError, "dtype= takes a type of integers or floats"),
        ({"dtype": "float16"}, MismatchError, "SciPy has no sparse"),
        ({"dtype": "int32"}, MismatchError, r"input1.*X: it has the value 2\.5, which int32"),
    ],
)
def test_a_bad_choice_leaves_the_collection_as_it_was(tmp_path, choice, error, message):
    adatas = [study([[1, 2]], "ab"), study([[1, 2.5]], "ab", seed=1, ids=["a", "a"])]
    for adata in adatas:
        adata.obsm["place"] = np.ones((1, 2))
    first, second = write_inputs(adatas, tmp_path)
    shuffle(first, tmp_path / "out")
    before = digest(tmp_path / "out" / "dataset_0")
    with pytest.raises(error, match=message):
        shuffle(second, tmp_path / "out", **choice)
    assert digest(tmp_path / "out" / "dataset_0") == before
    assert values(read_collection(tmp_path / "out")) == [[1, 2]]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("dtype", "value", "wider"),
    [
        ("uint8", 200, "uint16"),
        ("int64", -(2**62) - 2**20, "float64"),
        ("float32", 3e38, "float64"),
    ],
)
def test_a_sum_never_overflows_silently(tmp_path, layout, dtype, value, wider):
    adata = study([[value, 1, value]], "aba", layout, dtype)
    [path] = write_inputs([adata], tmp_path)
    with pytest.raises(MismatchError, match=f"input0.*X: .*add up to more than {dtype}"):
        shuffle(path, tmp_path / "out", repeated_genes="sum")
    with pytest.warns(UserWarning, match="starts afresh"):
        shuffle(path, tmp_path / "out", repeated_genes="sum", dtype=wider)
    assert values(read_collection(tmp_path / "out")) == [[2 * values(adata)[0][0], 1]]


@pytest.mark.parametrize(
    ("stored", "value", "dtype"),
    [
        ("float32", 70000, "uint16"),
        ("float32", np.nan, "int32"),
        ("float64", 1e39, "float32"),
        ("float64", 2.0**63, "int64"),
        ("int8", -1, "uint8"),
        ("uint16", 300, "uint8"),
        ("int32", 2**24 + 1, "float32"),
        ("int64", 2**53 + 1, "float64"),
        ("uint64", 2**63, "int64"),
    ],
)
def test_a_value_that_does_not_fit_names_its_file(tmp_path, stored, value, dtype):
    for layout in LAYOUTS:
        adata = study([[1] * 3000 + [value]], map(str, range(3001)), layout, stored)
        with pytest.raises(MismatchError, match=f"input0.*X: it has the value .*{dtype} cannot"):
            shuffle(write_inputs([adata], tmp_path), tmp_path / layout, dtype=dtype)


@pytest.mark.parametrize("dtype", [np.float32, "float16"])
def test_floats_round_as_in_numpy_but_never_the_collections_own(tmp_path, dtype):
    adata = study([[0.1, -1 / 3, 1e-60, np.inf, np.nan]], "abcde", "dense", "float64")
    adata.raw = adata.copy()
    adata.obsm["place"] = adata.X[:, :2]
    result = shuffle_adatas([adata], tmp_path, dtype=dtype)
    np.testing.assert_array_equal(result.X, adata.X.astype(dtype), strict=True)
    assert result.raw.X.dtype == result.obsm["place"].dtype == "float64"
    shuffle([adata], tmp_path / "wide")
    with pytest.raises(MismatchError, match="an append changes no value"):
        shuffle([adata], tmp_path / "wide", dtype=dtype, allow_repeats=True)


def test_dense_integers_cannot_stand_for_unmeasured_genes(tmp_path):
    adatas = [study([[1, 2]], "ab", "dense"), study([[3]], "a", "dense", seed=1)]
    with pytest.raises(MismatchError, match=r"input1.*as int32, since it lacks some of the genes"):
        shuffle_adatas(adatas, tmp_path, dtype="int32")


@pytest.mark.filterwarnings("ignore:counts and normalised")
@pytest.mark.parametrize("last", [5, 0.5, np.nan])
def test_unmeasured_genes_need_not_fit_the_type_of_a_sparse_result(tmp_path, last):
    genes, counts = [f"g{number}" for number in range(600)], list(range(599))
    old = [study([[*counts, last]], genes, "dense"), study([[3]], genes[:1], "dense", seed=1)]
    shuffle_adatas(old, tmp_path)
    new = study([[7]], genes[:1], seed=2)
    if last != 5:
        with pytest.raises(MismatchError, match=f"the value {last}, which uint16 cannot"):
            shuffle([new], tmp_path / "out.zarr", dtype="uint16")
        return
    shuffle([new], tmp_path / "out.zarr", dtype="uint16")
    result = read_collection(tmp_path / "out.zarr")[:, genes]
    assert result.X.dtype == "uint16"
    assert sorted(values(result)) == [[*counts, 5], [3] + [0] * 599, [7] + [0] * 599]


@pytest.mark.parametrize(("repeats", "dtype"), [(3, "float32"), (40, "uint16"), (400, "int64")])
def test_long_rows_are_summed_whether_few_or_many_genes_repeat(tmp_path, repeats, dtype):
    rng = np.random.default_rng(repeats)
    genes = np.arange(900)
    genes[rng.choice(900, repeats)] = rng.choice(900, repeats)
    adata = study(rng.poisson(0.7, (60, 900)), map(str, genes), dtype=dtype)
    result = shuffle_adatas([adata], tmp_path, repeated_genes="sum")
    assert result.X.has_canonical_format
    assert_same_rows(result, harmonise(adata, repeated_genes="sum"))


@pytest.mark.parametrize("name", ["v3.h5", "v2.h5"])
def test_10x_files_are_named_by_their_ids(real_data, tmp_path, name):
    path = real_data / "tenx" / name
    shuffle(path, tmp_path / "symbols")
    shuffle(path, tmp_path / "ids", var_names="gene_ids", dtype="uint16")
    by_symbol, by_id = read_collection(tmp_path / "symbols"), read_collection(tmp_path / "ids")
    assert_same_rows(by_id, harmonise(by_symbol, "gene_ids", dtype="uint16"))
    assert list(by_id.var["original_name"]) == list(by_symbol.var_names)


@pytest.mark.parametrize("way", ["sum", "first"])
def test_totals_are_those_of_the_inputs(tmp_path, way):
    adata = study([[1, 2, 3, 4]], "abac")
    shuffle_adatas([adata], tmp_path, repeated_genes=way, var_subset=["a"], dtype="uint8")
    [batch] = support.make_loader(normalize_total=100).use_collection(tmp_path / "out.zarr")
    assert support.dense(batch["X"]).tolist() == [[40 if way == "sum" else 10]]


def test_integers_name_the_input_that_lacks_a_dense_layer(tmp_path):
    layered, plain = study([[1, 2]], "ab"), study([[3, 4]], "ab", seed=1)
    layered.layers["counts"] = np.ones((1, 2))
    paths = write_inputs([layered, plain], tmp_path)
    with pytest.raises(ValueError, match=f"{paths[1]}: layers/counts: .*this input lacks it"):
        shuffle(paths, tmp_path / "out", dtype="int32")


def test_a_harmonised_input_is_recognised_again(tmp_path):
    adata = study([[1, 0.1, 3], [4, 0.7, 0]], "aba", dtype="float64")
    choices = {"repeated_genes": "sum", "dtype": "float32"}
    [path] = write_inputs([adata], tmp_path)
    shuffle(path, tmp_path / "out", **choices)
    with pytest.raises(annfeed.errors.RefusedError, match="repeats the rows"):
        shuffle(shutil.copy(path, tmp_path / "copy.h5ad"), tmp_path / "out", **choices)


def test_added_genes_take_their_values_in_the_columns_of_var(tmp_path):
    kinds = pd.Categorical(["x", None])
    old = study([[1, 2]], "mc", kind=kinds, length=[1, 2], note=["p", "q"], chosen=[True, False])
    new = study([[3, 4, 5]], "zca", seed=1, kind=["y", "y", "x"], length=[7, 8, 9], note=[1, 2, 3])
    shuffle([old], tmp_path / "out", dataset_size=1)
    shuffle([new], tmp_path / "out", new_genes="add")
    for dataset in read_datasets(tmp_path / "out"):
        assert list(dataset.var_names) == list("mcza")
        assert dataset.var["length"].dtype == "int64"
        assert {name: listed(column) for name, column in dataset.var.items()} == {
            "kind": ["x", None, "y", "x"],
            "length": [1, 2, 7, 9],
            "note": ["p", "q", "1", "3"],
            "chosen": [True, False, None, None],
        }


def test_varm_stops_an_append_only_if_it_adds_genes(tmp_path):
    [dataset] = shuffle([study([[1, 2]], "ab")], tmp_path / "out")
    ad.io.write_elem(dataset.require_group("varm"), "loadings", np.eye(2))
    with pytest.raises(annfeed.errors.RefusedError, match=r"varm/loadings: .*new ones are added"):
        shuffle([study([[3, 4]], "ac", seed=1)], tmp_path / "out", new_genes="add")
    shuffle([study([[5]], "b", seed=2)], tmp_path / "out", new_genes="add")
    np.testing.assert_array_equal(read_collection(tmp_path / "out").varm["loadings"], np.eye(2))


def assert_old_rows_lack_the_added_gene(path):
    old = read_collection(path)
    new = study([[5, 6]], ["added", old.var_names[3]], seed=99)
    with support.quietly():
        collection = shuffle([new], path, new_genes="add")
    result = read_collection(path)
    assert list(result.var_names) == [*old.var_names, "added"]
    expected = support.concat([old, new], join="outer")[result.obs_names, result.var_names]
    support.assert_same_matrix(result.X, expected.X)
    for name in filter(None, old.layers):
        support.assert_same_matrix(result.layers[name], expected.layers[name])
    assert list(collection.measured()["added"])[-1:] == [True]
    assert collection.measured()["added"].sum() == 1
    for dataset in read_datasets(path):
        notes = dataset.uns["annfeed"]
        assert notes["gene_set"].min() >= 0
        has_added = notes["measured"][notes["gene_set"], -1]
        assert list(has_added) == list(dataset.obs_names.isin(new.obs_names))
    assert collection.verify()


@pytest.mark.parametrize("archive", ["0.1.0/portable", "0.1.0/packed", "0.2.0/packed"])
def test_collections_of_earlier_releases_gain_genes(tmp_path, archive):
    assert_old_rows_lack_the_added_gene(support.unpack(archive, tmp_path))


def test_a_collection_of_annbatch_gains_genes(tmp_path, annbatch):
    with support.quietly():
        theirs = annbatch.DatasetCollection(tmp_path / "out.zarr")
        theirs.add_adatas(write_inputs([support.make_adata(40)], tmp_path))
    assert_old_rows_lack_the_added_gene(tmp_path / "out.zarr")


def test_the_program_has_a_flag_for_each(tmp_path):
    adatas = [study([[1, 2, 3]], "xyz", ids=["a", "b", "a"]), study([[4, 5]], "cb", seed=1)]
    first, second = write_inputs(adatas, tmp_path)
    output = "-o", tmp_path / "out"
    run("shuffle", first, *output, "--var-names", f"{first}=ids", "--repeated-genes", "sum")
    run("shuffle", second, *output, "--append", "--new-genes", "add", "--dtype", "uint8")
    result = read_collection(tmp_path / "out")
    assert (values(result), result.X.dtype) == ([[4, 2, 0], [0, 5, 4]], "uint8")
    assert listed(result.var["original_name"]) == ["x", "y", None]
    assert (
        "sum, first or unique"
        in run("shuffle", first, *output, "--repeated-genes", "max", status=2).stderr
    )
    refused = run("shuffle", first, *output, "--var-names", "other=ids", status=2)
    assert "'other' is not one of the inputs" in refused.stderr

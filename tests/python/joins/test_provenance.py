"""What a collection remembers of its inputs: the rows' totals, and the genes that each measured."""

import shutil

import anndata as ad
import numpy as np
import pytest
import scipy.sparse as sp
import zarr

import annfeed
import support
from annfeed.collection import load_backed
from shuffled import read_collection, shuffle, write_inputs
from support import dense, make_adata

KEPT = ["b", "d", "e"]


def normalised(paths, **arguments):
    [batch] = annfeed.Loader(batch_size=999, normalize_total=50).add_paths(paths, **arguments)
    return dense(batch["X"])


def assert_scaled(found, values, whole):
    totals = dense(whole).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(found, dense(values) * 50 / np.maximum(totals, 1), rtol=1e-6)


@pytest.fixture(params=["csr", "dense"])
def adata(request):
    adata = make_adata(30, genes="abcdef", layout=request.param, density=0.7)
    adata.layers["other"] = support.make_matrix(30, 6, layout=request.param, seed=4)
    return adata


@pytest.fixture
def cut(adata, tmp_path):
    shuffle(write_inputs([adata], tmp_path), tmp_path / "cut.zarr", var_subset=KEPT, shuffle=False)
    return tmp_path / "cut.zarr"


def test_each_matrix_keeps_its_own_totals(adata, cut):
    kept = adata[:, KEPT]
    assert_scaled(normalised(cut), kept.X, adata.X)
    assert_scaled(normalised(cut / "dataset_0"), kept.X, adata.X)
    assert_scaled(normalised(cut, x="layers/other"), kept.layers["other"], adata.layers["other"])


def test_a_matrix_that_a_callback_leaves_in_the_store_keeps_its_totals(adata, cut):
    loader = annfeed.Loader(batch_size=999, normalize_total=50)
    [batch] = loader.use_collection(cut, load_adata=load_backed)
    assert_scaled(dense(batch["X"]), adata[:, KEPT].X, adata.X)


def test_a_callback_that_parts_x_from_its_totals_is_refused_where_they_count(adata, cut):
    with pytest.raises(ValueError, match="dataset_0: load_adata reads X into memory"):
        annfeed.Loader(normalize_total=50).use_collection(cut, load_adata=ad.io.read_elem)
    loader = support.make_loader().use_collection(cut, load_adata=ad.io.read_elem)
    support.assert_streams(loader, adata[:, KEPT].copy().X)


def test_load_backed_takes_raw_by_its_short_name(adata, tmp_path):
    adata.raw = adata
    [group] = shuffle([adata], tmp_path / "out.zarr", shuffle=False)
    assert load_backed(group, ["raw"]).raw.shape == adata.shape


def test_a_stored_layer_that_is_added_alone_keeps_its_totals(adata, cut):
    group = zarr.open_group(cut / "dataset_0", mode="r")
    layer = load_backed(group, ["layers/other"]).layers["other"]
    [batch] = annfeed.Loader(batch_size=999, normalize_total=50).add_dataset(layer)
    assert_scaled(dense(batch["X"]), adata[:, KEPT].layers["other"], adata.layers["other"])


def test_totals_outlive_a_second_cut_and_follow_a_layer_that_becomes_x(adata, cut, tmp_path):
    shuffle([cut], tmp_path / "again.zarr", x="layers/other", var_subset=["d"], shuffle=False)
    layer = adata.layers["other"]
    assert_scaled(normalised(tmp_path / "again.zarr"), layer[:, [3]], layer)


def backwards(adata, step=1):
    """By name, since a matrix that anndata 0.12 has read with unsigned indices takes no step."""
    return adata[adata.obs_names[::-step]]


def genes_backwards(adata):
    return adata[:, adata.var_names[::-1]]


def reordered(group):
    return backwards(load_backed(group).to_memory(), 2)


def with_the_layer_as_x(group):
    adata = ad.io.read_elem(group)
    adata.X = adata.layers.pop("other")
    return adata


@pytest.mark.parametrize("load", [ad.io.read_elem, load_backed, reordered, with_the_layer_as_x])
def test_totals_outlive_a_shuffle_through_a_callback(adata, cut, tmp_path, load):
    again = annfeed.DatasetCollection(tmp_path / "again.zarr")
    again.add_adatas(annfeed.DatasetCollection(cut), load_adata=load)
    whole = adata[again.obs().index].copy()
    whole.X = whole.layers["other"] if load is with_the_layer_as_x else whole.X
    assert_scaled(normalised(again), whole[:, KEPT].X, whole.X)


def test_a_matrix_that_a_callback_cuts_has_its_own_totals_in_every_row(adata, cut, tmp_path):
    def load(group):
        whole = ad.io.read_elem(group)
        whole.layers["copy"] = sp.csc_matrix(whole.X)
        whole.X = sp.csr_matrix(dense(whole.X) * [1, 1, 0])
        return whole

    again = annfeed.DatasetCollection(tmp_path / "again.zarr")
    again.add_adatas(annfeed.DatasetCollection(cut), load_adata=load, shuffle=False)
    values = dense(adata[:, KEPT].X)
    assert_scaled(normalised(again), values * [1, 1, 0], values[:, :2])
    assert_scaled(normalised(again, x="layers/copy"), values, adata.X)


@pytest.mark.parametrize("is_h5ad", [False, True])
def test_a_callback_may_join_the_datasets_but_not_rename_their_rows(adata, tmp_path, is_h5ad):
    cut = annfeed.DatasetCollection(tmp_path / "cut", is_collection_h5ad=is_h5ad)
    cut.add_adatas([adata], var_subset=KEPT, dataset_size=20)

    def joined(path, **arguments):
        return ad.concat([*map(support.read, path.glob("dataset_*"))], **arguments)

    again = annfeed.DatasetCollection(tmp_path / "again.zarr")
    with pytest.raises(annfeed.errors.MismatchError, match="cannot be matched by name"):
        again.add_adatas([tmp_path / "cut"], load_adata=lambda path: joined(path, index_unique="-"))
    again.add_adatas([tmp_path / "cut"], load_adata=joined)
    whole = adata[again.obs().index]
    assert_scaled(
        normalised(again, x="layers/other"), whole[:, KEPT].layers["other"], whole.layers["other"]
    )


@pytest.mark.parametrize(
    "load", [None, lambda path: genes_backwards(backwards(support.read(path), 2))]
)
def test_measured_genes_outlive_a_shuffle_of_single_datasets(tmp_path, load):
    adatas = [make_adata(20, genes=genes, seed=len(genes)) for genes in ("abc", "bcde")]
    first = shuffle(write_inputs(adatas, tmp_path), tmp_path / "first.zarr", dataset_size=20)
    datasets = sorted((tmp_path / "first.zarr").glob("dataset_*"))
    again = shuffle(datasets, tmp_path / "again.zarr", load_adata=load)
    assert again.measured()[[*"abcde"]].equals(first.measured())
    shared = annfeed.Loader(batch_size=99).add_paths(again, var="intersection")
    assert sorted(shared.var.index) == ["b", "c"]


def rewrite(dataset, change):
    adata = change(support.read(dataset)).copy()
    shutil.rmtree(dataset)
    ad.io.write_elem(zarr.open_group(dataset, mode="w"), "/", adata)


def reverse(dataset):
    rewrite(dataset, backwards)


def swap_names_in_place(dataset):
    index = zarr.open_group(dataset, mode="r+")["obs/_index"]
    index[-2:] = index[-2:][::-1]


@pytest.mark.parametrize("move", [reverse, swap_names_in_place])
def test_rows_that_were_moved_get_no_other_rows_totals(cut, tmp_path, move):
    move(cut / "dataset_0")
    for call in (
        lambda: normalised(cut),
        lambda: normalised(cut / "dataset_0"),
        lambda: shuffle([cut], tmp_path / "again.zarr"),
        lambda: shuffle(
            [cut], tmp_path / "again.zarr", load_adata=lambda _: support.read(cut / "dataset_0")
        ),
    ):
        with pytest.raises(annfeed.CorruptDataError, match=r"dataset_0.*rows were reordered"):
            call()
    stored = support.read(cut / "dataset_0").X
    support.assert_streams(support.make_loader().add_paths(cut), stored)

    dataset = zarr.open_group(cut / "dataset_0", mode="r+")
    del dataset["uns/annfeed"]
    for group in dataset, dataset["uns"]:
        group.attrs.pop("annfeed", None)
    assert_scaled(normalised(cut), stored, stored)


@pytest.mark.parametrize("moved", ["dataset_0", "dataset_1"])
def test_genes_that_were_moved_get_no_other_genes_notes(tmp_path, moved):
    adatas = [make_adata(10, genes=genes, seed=len(genes)) for genes in ("abc", "bcde")]
    path = tmp_path / "out.zarr"
    collection = shuffle(adatas, path, dataset_size=10)
    rewrite(path / moved, lambda adata: adata)
    assert collection.measured().sum().to_dict() == {"a": 1, "b": 2, "c": 2, "d": 1, "e": 1}

    rewrite(path / moved, genes_backwards)
    calls = [collection.measured, lambda: shuffle([path], tmp_path / "again.zarr")]
    if moved == "dataset_0":
        calls.append(lambda: annfeed.Loader().add_paths(path, var="intersection"))
    for call in calls:
        with pytest.raises(annfeed.CorruptDataError, match=rf"{moved}.*genes were reordered"):
            call()


def test_genes_that_all_inputs_measured_may_be_renamed(tmp_path):
    collection = shuffle([make_adata(10, genes="abc")], tmp_path / "out.zarr")
    zarr.open_group(tmp_path / "out.zarr/dataset_0", mode="r+")["var/_index"][0] = "z"
    again = shuffle([collection], tmp_path / "again.zarr")
    assert list(again.measured()) == list(collection.measured()) == ["z", "b", "c"]


def test_rows_that_were_moved_are_not_split_or_appended_to(tmp_path):
    adatas = [make_adata(20, seed=seed) for seed in range(3)]
    for adata in adatas:
        adata.obs["donor"] = np.arange(20) % 5
    first, second, third = write_inputs(adatas, tmp_path)
    collection = annfeed.DatasetCollection(tmp_path / "out.zarr").add_adatas([first])
    reverse(tmp_path / "out.zarr/dataset_0")
    for call in collection.split, lambda: collection.add_adatas([second]):
        with pytest.raises(annfeed.CorruptDataError, match="rows were reordered"):
            call()
    collection.split("donor")
    annfeed.DatasetCollection(tmp_path / "new.zarr").add_adatas([collection]).split()

    reverse(tmp_path / "out.zarr/dataset_0")
    collection.add_adatas([second])
    reverse(min((tmp_path / "out.zarr").glob("dataset_*")))
    for call in (
        lambda: collection.split("donor"),
        lambda: collection.add_adatas([third]),
        lambda: list(annfeed.Loader(codes=["donor"]).use_collection(collection)),
    ):
        with pytest.raises(annfeed.CorruptDataError, match="rows were reordered"):
            call()


@pytest.mark.parametrize("kept", [np.s_[1:], np.s_[:, 1:]], ids=["rows", "genes"])
def test_what_no_longer_fits_its_dataset_is_not_ignored(cut, tmp_path, kept):
    rewrite(cut / "dataset_0", lambda adata: adata[kept])
    with pytest.raises(annfeed.CorruptDataError, match=r"uns/annfeed/.*no longer fits"):
        shuffle([cut], tmp_path / "again.zarr")


def test_rows_that_are_rewritten_in_order_or_said_to_be_renamed_keep_their_totals(adata, cut):
    [before, _] = annfeed.DatasetCollection(cut).split()
    rewrite(cut / "dataset_0", lambda adata: adata.obs.insert(0, "score", 1.5) or adata)
    assert_scaled(normalised(cut), adata[:, KEPT].X, adata.X)
    np.testing.assert_array_equal(annfeed.DatasetCollection(cut).split()[0], before)

    dataset = zarr.open_group(cut / "dataset_0", mode="r+")
    ad.io.write_elem(dataset, "obs", adata.obs.rename(index=str.upper))
    del dataset["uns/annfeed/row_order"]
    assert_scaled(normalised(cut), adata[:, KEPT].X, adata.X)


def test_the_row_names_of_an_untouched_collection_are_not_read(adata, cut):
    with (cut / "dataset_0/obs/_index/c/0").open("r+b") as shard:
        shard.write(b"spoilt")
    assert_scaled(normalised(cut, obs=[]), adata[:, KEPT].X, adata.X)


def test_a_collection_of_h5ad_files_keeps_totals_too(adata, tmp_path):
    collection = annfeed.DatasetCollection(tmp_path / "folder", is_collection_h5ad=True)
    collection.add_adatas([adata], var_subset=KEPT, shuffle=False, dataset_size=20)
    assert_scaled(normalised(tmp_path / "folder"), adata[:, KEPT].X, adata.X)


def test_rows_that_a_user_rewrote_are_scaled_by_their_own_sums(adata, cut):
    rewritten = dense(adata[:, KEPT].X) + 1
    ad.io.write_elem(zarr.open_group(cut / "dataset_0", mode="r+"), "X", rewritten)
    assert_scaled(normalised(cut), rewritten, rewritten)


@pytest.mark.parametrize(
    "lost", ["uns", "uns/annfeed", "uns/annfeed/total.X", "uns/annfeed/kept.X"]
)
def test_lost_totals_are_an_error_where_they_are_needed(adata, cut, lost):
    shutil.rmtree(cut / "dataset_0" / lost)
    with pytest.raises(annfeed.CorruptDataError, match=f"dataset_0/{lost}: it is missing"):
        normalised(cut)
    support.assert_streams(support.make_loader().add_paths(cut), adata[:, KEPT].copy().X)


def test_replacing_uns_loses_no_totals_silently(adata, cut, tmp_path):
    dataset = zarr.open_group(cut / "dataset_0", mode="r+")
    uns = ad.io.read_elem(dataset["uns"])
    more = support.write(make_adata(4, genes="abcdef", seed=1), tmp_path, name="more")
    ad.io.write_elem(dataset, "uns", {"release": 1})
    for call in (lambda: normalised(cut)), (lambda: shuffle([more], cut, arrays=[])):
        with pytest.raises(annfeed.CorruptDataError, match=r"total\.X: it is missing"):
            call()
    [problem] = annfeed.DatasetCollection(cut).verify().problems
    assert "uns was replaced" in problem
    support.assert_streams(support.make_loader().add_paths(cut), adata[:, KEPT].copy().X)

    ad.io.write_elem(dataset, "uns", uns | {"release": 1})
    with pytest.warns(UserWarning, match="layers/other is not in|genes are not in the collection"):
        shuffle([more], cut, shuffle=False)
    assert_scaled(normalised(cut)[:30], adata[:, KEPT].X, adata.X)
    assert read_collection(cut).uns["release"] == 1


def test_a_nan_of_the_input_spoils_its_row_and_one_that_fills_in_does_not(tmp_path):
    adatas = [make_adata(2, genes=genes, layout="dense", density=1) for genes in ("ab", "bc")]
    adatas[1].obs_names = ["x", "y"]
    adatas[0].X[0, 0] = np.nan
    shuffle(write_inputs(adatas, tmp_path), tmp_path / "out.zarr", shuffle=False)
    found = normalised(tmp_path / "out.zarr")
    assert np.isnan(found[0]).all()
    np.testing.assert_allclose(np.nansum(found[1:], axis=1), 50, rtol=1e-6)


def test_inputs_with_the_same_genes_leave_only_each_rows_number_to_remember(adata, tmp_path):
    shuffle(write_inputs([adata], tmp_path), tmp_path / "out.zarr")
    assert sorted(read_collection(tmp_path / "out.zarr").uns["annfeed"]) == [
        "measured",
        "row_order",
        "src_row",
        "suffix_length",
    ]


def test_each_row_names_the_genes_that_its_input_measured(tmp_path):
    lists = ["cab", "bd", "abc"]
    adatas = [make_adata(5, genes=genes, seed=seed) for seed, genes in enumerate(lists)]
    shuffle(write_inputs(adatas, tmp_path), tmp_path / "out.zarr")
    result = read_collection(tmp_path / "out.zarr")
    notes = result.uns["annfeed"]
    assert len(notes["measured"]) == 2
    for name, number in zip(result.obs_names, notes["gene_set"], strict=True):
        assert set(result.var_names[notes["measured"][number]]) == set(lists[int(name[4])])


def test_an_intersection_without_genes_is_refused_as_for_the_files(tmp_path):
    adatas = [make_adata(5, genes=genes, seed=s) for s, genes in enumerate(["ab", "bc", "ca"])]
    shuffle(write_inputs(adatas, tmp_path), tmp_path / "out.zarr")
    with pytest.raises(annfeed.errors.MismatchError, match="no gene in its var is in every other"):
        annfeed.Loader().add_paths(tmp_path / "out.zarr", var="intersection")


def test_an_append_that_shares_no_gene_is_refused(cut, tmp_path):
    stranger = support.write(make_adata(4, genes="acf", seed=1), tmp_path, name="stranger")
    with pytest.raises(annfeed.errors.MismatchError, match=r"stranger.*no gene in common"):
        shuffle([stranger], cut)
    assert len(annfeed.DatasetCollection(cut).obs()) == 30


def test_an_input_without_any_listed_gene_is_named(tmp_path):
    adatas = [make_adata(4, genes=genes, seed=s) for s, genes in enumerate(["ab", "bc"])]
    paths = write_inputs(adatas, tmp_path)
    with pytest.warns(UserWarning, match="input1.* has none of the listed genes"):
        annfeed.Loader().add_paths(paths, var=["a"])
    with pytest.warns(UserWarning, match="input1.* has none of the listed genes"):
        shuffle(paths, tmp_path / "out.zarr", var_subset=["a"])

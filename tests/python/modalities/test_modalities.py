"""h5mu files and MuData objects give what mudata reads, loaded directly or preshuffled."""

import pickle
from functools import partial

import anndata as ad
import h5py
import mudata
import numpy as np
import pandas as pd
import pytest

import support
from annfeed import CorruptDataError, DatasetCollection, FormatError
from annfeed.collection import load_backed
from annfeed.errors import MismatchError
from multimodal import PROTEINS, aligned, make_mudata, write
from program import run, run_json

pytestmark = pytest.mark.filterwarnings("ignore:.*so its rows are filled", "ignore:.*mixed")

ARRAYS = ["layers/counts", "obsm/X_joint", "obsm/X_pca", "mod/rna/X", "mod/prot/X"]
ARRAYS += [f"mod/prot/{name}" for name in ("layers/twice", "raw/X", "obsm/X_pca", "obsm/qc")]


def load(data, arrays=("mod/prot/X",), x="X"):
    loader = support.make_loader(arrays=arrays, batch_size=500, chunk_size=50)
    if isinstance(data, mudata.MuData):
        return loader.add_adata(data, x=x)
    return loader.add_paths(data, x=x)


def shuffled(inputs, path, **choices):
    return DatasetCollection(path).add_adatas(inputs, rng=np.random.default_rng(0), **choices)


def as_objects(column):
    return [None if pd.isna(value) else value for value in column]


def check(loader, whole):
    rna, prot = whole["rna"], whole["prot"]
    seen = []
    for batch in loader:
        obs, mod = batch["obs"], batch["mod"]
        rows = whole.obs_names.get_indexer(obs.index)
        seen += rows.tolist()
        for found, modality, stored in [
            (batch["X"], "rna", rna.X),
            (batch["layers"]["counts"], "rna", rna.layers["counts"]),
            (batch["obsm"]["X_pca"], "rna", rna.obsm["X_pca"]),
            (mod["rna"], "rna", rna.X),
            (mod["prot"], "prot", prot.X),
            (mod["prot/layers/twice"], "prot", prot.layers["twice"]),
            (mod["prot/raw/X"], "prot", prot.raw.X),
            (mod["prot/obsm/X_pca"], "prot", prot.obsm["X_pca"]),
        ]:
            support.assert_same_matrix(found, aligned(whole, modality, stored)[rows])
            assert found.dtype == stored.dtype
        np.testing.assert_array_equal(batch["obsm"]["X_joint"], whole.obsm["X_joint"][rows])
        np.testing.assert_array_equal(mod["prot/obsm/qc"], prot.obsm["qc"].reindex(obs.index))
        marks = {f"has_{name}": whole.obsm[name].ravel() for name in whole.mod}
        tables = [whole.obs[["site"]].assign(**marks), rna.obs, prot.obs.add_prefix("prot:")]
        expected = pd.concat([table.reindex(obs.index) for table in tables], axis=1)
        assert set(obs) - {"src_path", "original_src_path"} == set(expected)
        for name in expected:
            assert as_objects(obs[name]) == as_objects(expected[name]), name
        assert obs["prot:number"].dtype.kind == "i"
    assert sorted(seen) == list(range(whole.n_obs))
    assert list(loader.var.index) == list(rna.var_names)
    assert list(loader.var_of("mod/prot/X")["clone"]) == list(prot.var["clone"])
    assert list(loader.var_of("mod/prot/raw/X").index) == list(prot.raw.var_names)
    assert list(loader.var_of("mod/prot/obsm/qc").index) == ["a", "b"]


@pytest.mark.parametrize(
    ("cells", "layout", "form"),
    [
        ("same", "dense", "h5mu"),
        ("some", "csr", "h5mu"),
        ("shuffled", "csr", "h5mu"),
        ("shuffled", "dense", "h5mu"),
        ("shuffled", "csc", "h5mu"),
        ("shuffled", "csr", "object"),
        ("some", "dense", "backed"),
    ],
)
def test_modalities_are_aligned_as_by_mudata(tmp_path, cells, layout, form):
    data = whole = make_mudata(
        1100 if layout == "dense" and form == "h5mu" else 60, cells=cells, layout=layout
    )
    if form != "object":
        data = write(whole, tmp_path / f"m.{form}", compression="gzip")
    if form == "backed":
        with support.quietly():
            data = mudata.read_h5mu(data, backed="r")
        data.obs = data.obs[["site"]]  # mudata 0.3 has added copies
        with pytest.raises(TypeError, match="give that file to add_paths"):
            load(data)
    else:
        check(pickle.loads(pickle.dumps(load(data, ARRAYS))), whole)
    collection = shuffled(data, tmp_path / "out.zarr", dataset_size=700)
    check(load(collection, ARRAYS), whole)


def test_columns_that_mudata_has_copied_to_the_top_level_come_once():
    whole = make_mudata()
    with support.quietly():
        whole.pull_obs()
    (batch,) = load(whole)
    assert batch["obs"].columns.is_unique
    assert "prot:depth" in whole.obs
    for name, column in whole.obs.iloc[batch["index"]].items():
        assert as_objects(batch["obs"][name]) == as_objects(column), name


def test_a_published_file_gives_what_mudata_reads(tmp_path):
    path = support.REAL_DATA / "wild/mudata_v0.3.10.h5mu"
    if not path.exists():
        pytest.skip(f"no real data at {path}")
    with support.quietly():
        whole = mudata.read_h5mu(path)
    arrays = ["mod/mod2/X", "mod/mod1/raw/X"]
    collection = shuffled(path, tmp_path / "out.zarr", x="mod/mod1/X")
    for (batch,) in load(path, arrays, "mod/mod1/X"), load(collection, arrays):
        rows = whole.obs_names.get_indexer(batch["obs"].index)
        np.testing.assert_array_equal(batch["X"], aligned(whole, "mod1", whole["mod1"].X)[rows])
        np.testing.assert_array_equal(
            batch["mod"]["mod2"], aligned(whole, "mod2", whole["mod2"].X)[rows]
        )
        np.testing.assert_array_equal(
            batch["mod"]["mod1/raw/X"], aligned(whole, "mod1", whole["mod1"].raw.X)[rows]
        )
        np.testing.assert_array_equal(batch["obs"]["arange"], whole.obs["arange"].iloc[rows])


def test_long_sparse_rows_in_another_order(tmp_path):
    whole = make_mudata(400, layout="csr", proteins=[f"peak{number}" for number in range(700)])
    assert whole["prot"].X.nnz > 2**17
    loader = pickle.loads(pickle.dumps(load(write(whole, tmp_path / "m.h5mu"))))
    (batch,) = loader
    expected = aligned(whole, "prot", whole["prot"].X)[batch["index"]]
    support.assert_same_matrix(batch["mod"]["prot"], expected)


def test_x_chooses_the_modality(tmp_path):
    whole = make_mudata()
    whole.obs["number"] = -1
    path = write(whole, tmp_path / "m.h5mu")
    arrays = ["mod/rna/X", "layers/twice", "obsm/X_pca", "obsm/X_joint"]
    with h5py.File(path) as file, path.open("rb") as stream, h5py.File(stream) as streamed:
        collections = [
            shuffled(data, tmp_path / f"{number}.zarr", x="mod/prot/X")
            for number, data in enumerate([file, streamed, whole])
        ]
    loaders = [load(data, arrays, "mod/prot/X") for data in (path, whole)]
    for (batch,) in [*loaders, *(load(collection, arrays) for collection in collections)]:
        obs, prot = batch["obs"], whole["prot"]
        rows = whole.obs_names.get_indexer(obs.index)
        for found, modality, stored in [
            (batch["X"], "prot", prot.X),
            (batch["layers"]["twice"], "prot", prot.X * 2),
            (batch["obsm"]["X_pca"], "prot", prot.obsm["X_pca"]),
            (batch["mod"]["rna"], "rna", whole["rna"].X),
        ]:
            support.assert_same_matrix(found, aligned(whole, modality, stored)[rows])
        np.testing.assert_array_equal(batch["obsm"]["X_joint"], whole.obsm["X_joint"][rows])
        assert as_objects(obs["number"]) == as_objects(prot.obs["number"].reindex(obs.index))
        assert set(obs["mudata:number"]) == {-1}
        assert "rna:label" in obs
    with pytest.raises(MismatchError, match=r'm.h5mu: its X is the modality "rna".*"prot".*x='):
        collections[0].add_adatas(path)


def test_x_has_a_default_only_where_one_is_plain(tmp_path):
    rna, prot = make_mudata(cells="same").mod.values()
    with support.quietly():
        alone, unclear = mudata.MuData({"adt": prot}), mudata.MuData({"adt": prot, "atac": rna})
    for data in alone, write(alone, tmp_path / "alone.zarr"):
        assert list(load(data, []).var.index) == PROTEINS
    path = write(unclear, tmp_path / "m.h5mu")
    for call in load, lambda data: shuffled(data, tmp_path / "out.zarr"):
        with pytest.raises(FormatError, match=r"m.h5mu: X: .*x=.*mod/adt/X.*mod/atac/X"):
            call(path)
    with pytest.raises(FormatError, match=r"mod/prot/X: .*choose among: .*mod/adt/X"):
        load(path, x="mod/atac/X")
    with pytest.raises(FormatError, match=r"dataset 0: X: .*x=.*mod/adt/X.*mod/atac/X"):
        load(unclear)


def test_panels_are_united_with_zeros_also_by_an_append(tmp_path):
    first, second = make_mudata(seed=1), make_mudata(seed=2, proteins=["CD8", "CD3"])
    plain = support.make_adata(20, 30, seed=3)
    paths = [write(each, tmp_path / f"{n}.h5mu") for n, each in enumerate([first, second])]
    paths.append(support.write(plain, tmp_path))
    expected = pd.concat([whole["prot"].to_df() for whole in (first, second)])
    with support.quietly():
        together = shuffled(paths, tmp_path / "together.zarr")
        appended = shuffled(paths[0], tmp_path / "appended.zarr")
        appended.add_adatas(paths[1:], new_genes="add")
        loaders = [load(data) for data in (paths, together, appended)]
    for loader in loaders:
        (batch,) = loader
        names = loader.var_of("mod/prot/X").index
        assert sorted(names) == sorted([*PROTEINS, "CD3"])
        assert batch["mod"]["prot"].dtype == np.float32
        wanted = expected.reindex(batch["obs"].index)[names].fillna(0)
        np.testing.assert_array_equal(batch["mod"]["prot"], wanted)
    assert list(appended.var_of("mod/prot/X")["clone"]) == [
        f"{p}-clone" for p in (*PROTEINS, "CD3")
    ]
    fixed = shuffled(paths[0], tmp_path / "fixed.zarr")
    with pytest.warns(UserWarning, match="prot.*CD3"):
        fixed.add_adatas(paths[1])


def test_a_collection_is_plain_anndata_and_keeps_all_through_copies(tmp_path):
    whole = make_mudata()
    whole["prot"].uns["note"] = "gated"
    path, output = write(whole, tmp_path / "m.h5mu"), tmp_path / "out.zarr"
    assert (
        "left out of the collection: uns/prot:note\n" in run("shuffle", "-o", output, path).stderr
    )
    assert run_json("info", path)[0]["format"] == "h5mu"
    for each in path, output:
        assert "mod/prot/layers/twice" in run("info", each).stdout
        assert run_json("verify", each)["problems"] == []
    stock, collection = support.read(output / "dataset_0"), DatasetCollection(output)
    rows = whole.obs_names.get_indexer(stock.obs_names)
    for adata in stock, collection.to_anndata():
        expected = aligned(whole, "prot", whole["prot"].X)[rows]
        np.testing.assert_array_equal(adata.obsm["mod:prot:X"], expected)
        assert list(adata.uns["mod:prot:var"].index) == PROTEINS
    for number, data in enumerate([collection, stock]):
        check(load(shuffled(data, tmp_path / f"{number}.zarr"), ARRAYS), whole)
    backed = partial(load_backed, arrays=["mod/prot/X"])
    for loader in (
        support.make_loader(arrays=["mod/prot/X"]).add_adata(stock),
        support.make_loader(arrays=["mod/prot/X"]).use_collection(collection, load_adata=backed),
    ):
        batch = next(iter(loader))
        np.testing.assert_array_equal(batch["mod"]["prot"], expected[batch["index"]])
        assert list(loader.var_of("mod/prot/X").index) == PROTEINS
    few = shuffled(path, tmp_path / "few.zarr", arrays=["mod/prot/X", "mod/rna/layers/counts"])
    assert "X (csr, float32), layers/counts, mod/prot/X\n" in repr(few)


def test_each_modality_has_its_own_transforms(tmp_path):
    whole = make_mudata()
    arrays = {"mod/prot/X": {"log1p": True}}
    loader = support.make_loader(arrays=arrays, batch_size=99, preload_nchunks=20)
    (batch,) = loader.add_paths(write(whole, tmp_path / "m.h5mu"))
    rna, prot = (aligned(whole, name, whole[name].X)[batch["index"]] for name in ("rna", "prot"))
    support.assert_same_matrix(batch["X"], rna)
    np.testing.assert_allclose(batch["mod"]["prot"], np.log1p(prot), rtol=1e-6)


@pytest.mark.parametrize("change", ["absent", "stale", "beyond"])
def test_names_decide_where_obsmap_is_wrong(tmp_path, change):
    whole = make_mudata()
    path = write(whole, tmp_path / "m.h5mu")
    with h5py.File(path, "r+") as file:
        if change == "absent":
            del file["obsmap"]
        else:
            rows = file["obsmap/prot"][:]
            file["obsmap/prot"][:] = rows[::-1] if change == "stale" else rows + 1000
    check(load(path, ARRAYS), whole)


@pytest.mark.parametrize("dtype", ["uint32", "float64"])  # mudata 0.3 writes floats here
def test_obsmap_tells_repeated_names_apart(tmp_path, dtype):
    rna, prot = support.make_adata(4, seed=1), support.make_adata(3, genes=PROTEINS, seed=2)
    with support.quietly():
        rna.obs_names, prot.obs_names = list("abac"), list("caa")
        whole = mudata.MuData({"rna": rna, "prot": prot})
    path = write(whole, tmp_path / "m.h5mu")
    with h5py.File(path, "r+") as file:
        file["obsmap/prot"] = file.pop("obsmap/prot")[:].astype(dtype)
    for (batch,) in load(path), load(whole):
        expected = aligned(whole, "prot", prot.X)[batch["index"]]
        support.assert_same_matrix(batch["mod"]["prot"], expected)
    with h5py.File(path, "r+") as file:
        del file["obsmap"]
    with pytest.raises(CorruptDataError, match=r"mod/prot/obs: names of cells repeat"):
        load(path)


def replace(file, name, value):
    del file["mod/prot"][name]
    with ad.settings.override(allow_write_nullable_strings=True):
        ad.io.write_elem(file["mod/prot"], name, value)


def rename_cells(file):
    replace(file, "obs", ad.io.read_elem(file["mod/prot/obs"]).add_prefix("other", axis=0))


DAMAGE = {
    "its axis is 1": lambda file: file.attrs.update(axis=1),
    "mod: it is missing": lambda file: file.pop("mod"),
    "mod/prot/obs: this table is missing": lambda file: file.pop("mod/prot/obs"),
    "mod/prot/obs: the top-level obs lacks 45 of its cells": rename_cells,
    "mod/prot/X: it has 3 rows": lambda file: replace(file, "X", np.ones((3, 4))),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_bad_file_is_an_error_that_says_why(tmp_path, message):
    path = write(make_mudata(), tmp_path / "m.h5mu")
    with h5py.File(path, "r+") as file:
        DAMAGE[message](file)
    for call in load, lambda data: shuffled(data, tmp_path / "out.zarr"):
        with pytest.raises((FormatError, CorruptDataError), match=f"m.h5mu: {message}"):
            call(path)
    result = run("verify", path, status=1)
    assert message in result.stdout + result.stderr


def test_a_cut_file_and_bad_objects_are_errors(tmp_path):
    whole = make_mudata()
    path = write(whole, tmp_path / "m.h5mu")
    path.write_bytes(path.read_bytes()[:-3000])
    with pytest.raises(CorruptDataError, match=r"m.h5mu: .*(cut|truncated)"):
        load(path)
    with support.quietly():
        by_genes = mudata.MuData({name: whole["rna"].copy() for name in ("rna", "b")}, axis=1)
    whole["prot"].obs_names += "-new"
    for call in load, lambda data: shuffled(data, tmp_path / "out.zarr"):
        with pytest.raises(FormatError, match="its axis is 1"):
            call(by_genes)
        with pytest.raises(CorruptDataError, match=r"mod/prot/obs: .*call update\(\)"):
            call(whole)

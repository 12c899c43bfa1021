"""An append keeps what users added to a collection, or is refused before anything changes."""

import shutil
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import zarr
from anndata.io import read_elem, write_elem

import annfeed
import servers
import support
from annfeed import DatasetCollection
from annfeed._preshuffle.reporter import Reporter
from annfeed.errors import RefusedError
from shuffled import digest, read_datasets, shuffle, write_inputs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

GENES = 6
LOADINGS = np.arange(GENES * 2.0).reshape(GENES, 2)
NETWORK = sp.csr_matrix(np.tri(GENES))
MARKERS = pd.DataFrame({"kind": pd.Categorical(["b", "a"]), "p": [0.5, 0.25]}, index=["x", "y"])
NOTE = {"by": "Zoë", "none": None, "deep": [1, {"ratio": 0.1}]}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    adatas = [support.make_adata(rows, GENES, seed=seed) for seed, rows in enumerate([24, 9, 5])]
    for adata in adatas:
        adata.raw = adata.copy()
    return write_inputs(adatas, tmp_path_factory.mktemp("inputs"))


@pytest.fixture(scope="module")
def original(inputs, tmp_path_factory):
    path = tmp_path_factory.mktemp("original") / "atlas.zarr"
    shuffle(inputs[0], path, dataset_size=12)
    return path


@pytest.fixture
def path(original, tmp_path):
    """A collection of two datasets."""
    return shutil.copytree(original, tmp_path / "atlas.zarr")


def add_column(frame, name, values):
    write_elem(frame, name, values)
    frame.attrs["column-order"] = list(dict.fromkeys([*frame.attrs["column-order"], name]))


def annotate(first, second):
    write_elem(first["uns"], "study", {"markers": MARKERS, "missing": None})
    write_elem(second["uns"], "study", {"steps": {"depth": 3}})
    for dataset in first, second:
        write_elem(dataset["uns"], "colours", np.array(["red", "blue"], object))
        dataset["X"].attrs["unit"] = "counts"
    write_elem(first["varp"], "network", NETWORK)
    write_elem(second["varm"], "loadings", LOADINGS)
    add_column(second["var"], "variable", np.arange(GENES) % 2 == 0)
    first.attrs["note"] = NOTE
    second["obs/number"].attrs["unit"] = "days"


def assert_annotated(datasets):
    assert len(datasets) == 3
    for dataset in datasets:
        uns = read_elem(dataset["uns"])
        pd.testing.assert_frame_equal(uns["study"].pop("markers"), MARKERS)
        assert uns["study"] == {"missing": None, "steps": {"depth": 3}}
        assert list(uns["colours"]) == ["red", "blue"]
        support.assert_same_matrix(read_elem(dataset["varp/network"]), NETWORK)
        np.testing.assert_array_equal(dataset["varm/loadings"][:], LOADINGS)
        assert list(read_elem(dataset["var"])["variable"]) == [True, False] * 3
        assert dataset.attrs["note"] == NOTE
        assert dataset["X"].attrs["unit"] == "counts"
        assert dataset["obs/number"].attrs["unit"] == "days"


@pytest.mark.parametrize("in_memory", [False, True])
def test_every_dataset_gets_what_any_had(in_memory, path, inputs):
    collection = (
        shuffle(inputs[0], zarr.group(), dataset_size=12) if in_memory else DatasetCollection(path)
    )
    annotate(*collection)
    collection.add_adatas(inputs[1])
    assert_annotated(list(collection))
    assert collection.verify()


def test_in_an_object_store_too(s3, tmp_path):
    first, second = write_inputs([support.make_adata(3, obs={}, seed=i) for i in (0, 1)], tmp_path)
    url = s3.new_url()
    (dataset,) = collection = DatasetCollection(url, storage_options=s3.options()).add_adatas(first)
    write_elem(dataset["uns"], "seed", 7)
    s3.store(url).put(f"{dataset.path}/notes/README", b"read me")
    (dataset,) = collection.add_adatas(second)
    assert read_elem(dataset["uns/seed"]) == 7
    assert s3.store(url).get(f"{dataset.path}/notes/README").bytes() == b"read me"


def test_workers_keep_the_additions_and_the_layout(inputs, tmp_path):
    distributed = pytest.importorskip("distributed", reason="needs dask.distributed")
    here, there = tmp_path / "here.zarr", tmp_path / "there.zarr"
    annotate(*shuffle(inputs[0], here, dataset_size=12, groupby="label", n_obs_per_chunk=3))
    shutil.copytree(here, there)
    shuffle(inputs[1], here)
    with (
        servers.dask_cluster(tmp_path / "dask") as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        assert_annotated(list(shuffle(inputs[1], there, client=client)))
    assert digest(there) == digest(here)


def test_annbatchs_collection_keeps_its_additions(annbatch, inputs, tmp_path):
    theirs = annbatch.DatasetCollection(tmp_path / "theirs.zarr")
    theirs.add_adatas(inputs[:1], dataset_size=12, shuffle_chunk_size=4)
    collection = DatasetCollection(tmp_path / "theirs.zarr")
    annotate(*collection)
    assert_annotated(list(collection.add_adatas(inputs[1])))


def test_other_members_and_files_stay_through_repeated_appends(path, inputs):
    collection = DatasetCollection(path)
    first, second = collection
    write_elem(first["raw/varm"], "loadings", LOADINGS)
    add_column(second["raw/var"], "symbol", np.array(list("uvwxyz"), object))
    write_elem(second, "extra", {"weights": np.arange(5)})
    first["obs/label/codes"].attrs["checked"] = True
    files = {"README": b"read me", "plots/a/umap.png": bytes(range(256)) * 5000, "obs/empty": b""}
    files |= {"X/data/NOTES.txt": b"raw counts", "uns/zarr.json.bak": b"{"}
    for name, content in files.items():
        (path / "dataset_1" / name).parent.mkdir(parents=True, exist_ok=True)
        (path / "dataset_1" / name).write_bytes(content)
    root = zarr.open_group(path, mode="r+")
    root.attrs["doi"] = "10.1/x"
    write_elem(root, "summary", np.arange(3))
    (path / "LICENSE").write_text("CC0")

    for added in inputs[1:]:
        collection.add_adatas(added)
    for dataset in collection:
        np.testing.assert_array_equal(dataset["raw/varm/loadings"][:], LOADINGS)
        assert list(read_elem(dataset["raw/var"])["symbol"]) == list("uvwxyz")
        assert list(dataset["extra/weights"][:]) == list(range(5))
        assert dataset["obs/label/codes"].attrs["checked"] is True
        assert {name: (path / dataset.path / name).read_bytes() for name in files} == files
    root = zarr.open_group(path, mode="r")
    assert (root.attrs["doi"], list(root["summary"][:])) == ("10.1/x", [0, 1, 2])
    assert (path / "LICENSE").read_text() == "CC0"


def test_what_was_added_for_rows_moves_with_them(path, inputs):
    collection = DatasetCollection(path)
    _, second = collection
    obs = read_elem(second["obs"])
    numbers = obs["number"].to_numpy()
    add_column(second["obs"], "twice", 2 * numbers)
    write_elem(second["obsm"], "latent", np.c_[numbers, -numbers] / 2)
    write_elem(second["obsm"], "table", obs[["number"]].astype(str).astype("category"))
    write_elem(second["layers"], "scaled", sp.csc_matrix(np.outer(numbers, np.ones(GENES))))
    collection.add_adatas(inputs[1], obs=[], arrays=[])
    found = support.concat(read_datasets(path))[obs.index]
    assert list(found.obs["twice"]) == list(2 * numbers)
    assert list(found.obsm["latent"][:, 1]) == list(-numbers / 2)
    assert list(found.obsm["table"]["number"]) == list(map(str, numbers))
    assert list(found.layers["scaled"].toarray()[:, 0]) == list(numbers)


def test_attributes_stay_on_a_matrix_that_becomes_sparse(tmp_path):
    layouts = ["dense", "csr"]
    paths = write_inputs(
        [support.make_adata(2, seed=i, layout=layouts[i]) for i in (0, 1)], tmp_path
    )
    (dataset,) = collection = shuffle(paths[0], tmp_path / "atlas.zarr")
    dataset["X"].attrs["unit"] = "counts"
    (dataset,) = collection.add_adatas(paths[1])
    assert dataset["X"].attrs["encoding-type"] == "csr_matrix"
    assert dataset["X"].attrs["unit"] == "counts"


def awkward(group, name):
    """The outline of one, which needs no library."""
    node = group.create_group(name, attributes={"encoding-type": "awkward-array", "length": 12})
    write_elem(node, "node0-data", np.arange(30))


def disagree(change):
    return lambda first, second: [change(first, 1), change(second, 2)]


OBSTACLES = {
    "dataset_1/obsp/graph": lambda _, d: write_elem(d["obsp"], "graph", sp.eye(12, format="csr")),
    "dataset_0/obsm/airr": lambda d, _: awkward(d["obsm"], "airr"),
    "dataset_0/obsm/chains": lambda d, _: write_elem(d["obsm"], "chains", np.full((12, 2), "TRA")),
    "dataset_0/obsm/pairs": lambda d, _: write_elem(d["obsm"], "pairs", np.zeros(12, "f4,i4")),
    "dataset_0/obsm/words": lambda d, _: d["obsm"].create_array("words", shape=(12, 2), dtype=str),
    "dataset_0/uns/annfeed/mine": lambda d, _: write_elem(d["uns/annfeed"], "mine", 1),
    "dataset_1/uns/annfeed": lambda _, d: write_elem(d["uns"], "annfeed", "a note"),
    "dataset_0/obsm/nested": lambda d, _: write_elem(d["obsm"], "nested", {"a": np.ones(12)}),
    "dataset_0/obs/unlisted": lambda d, _: d["obs"].create_array("unlisted", data=np.ones(12)),
    "dataset_1/mod/prot/X": lambda _, d: write_elem(d, "mod", {"prot": {"X": np.ones((12, 2))}}),
    "dataset_1/uns/a/seed": disagree(lambda d, n: write_elem(d["uns"], "a", {"seed": n})),
    "dataset_1/uns/b": disagree(lambda d, n: write_elem(d["uns"], "b", {} if n == 1 else n)),
    "dataset_1/varm/pcs": disagree(lambda d, n: write_elem(d["varm"], "pcs", LOADINGS * n)),
    "dataset_1/var/mean": disagree(lambda d, n: add_column(d["var"], "mean", np.full(GENES, n))),
    "dataset_1/obs: .* attribute part": disagree(lambda d, n: d["obs"].attrs.update(part=n)),
    "dataset_0/var/pairs": lambda d, _: add_column(d["var"], "pairs", LOADINGS),
}


@pytest.mark.parametrize("name", OBSTACLES)
def test_what_cannot_be_kept_is_named_and_nothing_changes(name, path, inputs):
    collection = DatasetCollection(path)
    with support.quietly():
        OBSTACLES[name](*collection)
    before = digest(path)
    with pytest.raises(RefusedError, match=rf"atlas\.zarr: {name}.*; \w+"):
        collection.add_adatas(inputs[1])
    assert digest(path) == before


def test_varm_is_not_kept_for_genes_that_would_move(tmp_path, inputs):
    adatas = [
        support.make_adata(4, genes=genes, seed=7) for genes in (["gene1", "gene0"], ["gene0"])
    ]
    adatas[0].varm["loadings"] = LOADINGS[:2]
    collection = DatasetCollection(support.write_collection(adatas, tmp_path / "atlas.zarr"))
    with pytest.raises(RefusedError, match=r"varm/loadings.* same genes"):
        collection.add_adatas(inputs[1])


def test_an_addition_during_the_append_stops_it(path, inputs):
    collection = DatasetCollection(path)
    first, _ = collection

    def progress(_, stage, *counts):
        if stage == "finishing":
            write_elem(first["uns"], "late", 1)

    with (
        mock.patch.object(Reporter, "progress", progress),
        pytest.raises(annfeed.AnnfeedError, match="changed"),
    ):
        collection.add_adatas(inputs[1])
    collection.add_adatas(inputs[1])
    assert [dataset.uns["late"] for dataset in read_datasets(path)] == [1, 1, 1]


def test_a_collection_of_h5ad_files_is_left_as_it_is(inputs, tmp_path):
    collection = DatasetCollection(tmp_path / "files", is_collection_h5ad=True).add_adatas(
        inputs[0]
    )
    before = digest(tmp_path)
    with pytest.raises(RefusedError, match="cannot be appended to"):
        collection.add_adatas(inputs[1])
    assert digest(tmp_path) == before


@pytest.mark.parametrize(
    "columns",
    [
        (["m", "z"], ["a", "z"], ["n", "b"]),
        ([5, 9], [1, 9], [7, 0]),
        ([0.5, 2.5], [-1.0, np.nan], [1.0, 0.25]),
        ([True, True], [False, True], [False, False]),
        ([5, 9], pd.Categorical([9, 1]), [2.5, 5.0]),
    ],
    ids=["text", "integers", "floats", "booleans", "changing type"],
)
def test_codes_keep_their_meaning(columns, tmp_path):
    known = {}
    for seed, values in enumerate(columns):
        collection = shuffle(
            support.make_adata(2, obs={"site": values}, seed=seed), tmp_path / "a.zarr"
        )
        (batch,) = annfeed.Loader(batch_size=6, codes=["site"], to=None).use_collection(collection)
        codes = dict(zip(batch["obs"].index, batch["codes"]["site"].tolist(), strict=True))
        assert known.items() <= codes.items()
        assert len(set(codes.values())) == batch["obs"]["site"].nunique(dropna=False)
        known = codes


def test_codes_survive_more_values_than_a_category_holds(tmp_path):
    first = support.make_adata(2, 1, obs={"site": pd.Categorical(["z", "m"], ["z", "m"])})
    many = support.make_adata(70_000, 1, obs={"site": np.arange(70_000).astype(str)}, seed=1)
    collection = shuffle(first, tmp_path / "a.zarr").add_adatas(many)
    loader = annfeed.Loader(codes=["site"]).use_collection(collection)
    assert list(loader.categories["site"][:2]) == ["z", "m"]

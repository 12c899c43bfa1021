"""An append keeps the grouping, chunks, shards and compressor unless it names others."""

import json

import numpy as np
import pandas as pd
import pytest
import zarr
from zarr.codecs import GzipCodec, ZstdCodec

import annfeed
import support
from shuffled import read_datasets, shuffle, write_inputs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CHOSEN = {"n_obs_per_chunk": 7, "shard_size": 28, "zarr_compressor": [ZstdCodec(level=5)]}


def make_inputs(folder, layout="csr"):
    """Each is denser than the last, so that a size counted in values would drift."""
    adatas = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        obs = {name: pd.Categorical(rng.choice(list("abc"), 150)) for name in ("dose", "kind")}
        density = 0.2 * (seed + 1)
        adatas.append(support.make_adata(150, obs=obs, seed=seed, layout=layout, density=density))
    return write_inputs(adatas, folder)


def storage(collection):
    x = next(iter(collection))["X"]
    array = x if isinstance(x, zarr.Array) else x["data"]
    return array.chunks, array.shards, array.compressors


def forget_layout(path):
    """Make the record that of an older release."""
    document = json.loads((path / "zarr.json").read_text())
    del document["attributes"]["annfeed"]["layout"]
    (path / "zarr.json").write_text(json.dumps(document))


def is_sorted(path, columns):
    tables = [dataset.obs[columns] for dataset in read_datasets(path)]
    return all(table.equals(table.sort_values(columns, kind="stable")) for table in tables)


@pytest.mark.parametrize("is_recorded", [True, False])
@pytest.mark.parametrize("layout", ["csr", "dense"])
@pytest.mark.parametrize("options", [CHOSEN, {"zarr_compressor": None}, {}], ids=repr)
def test_appends_give_the_storage_of_one_call(tmp_path, options, layout, is_recorded):
    paths = make_inputs(tmp_path, layout)
    collection = shuffle(paths[0], tmp_path / "grown.zarr", groupby=["kind", "dose"], **options)
    for path in paths[1:]:
        if not is_recorded:
            forget_layout(tmp_path / "grown.zarr")
        collection.add_adatas(path, obs=[] if is_recorded else None)
    assert storage(collection) == storage(shuffle(paths, tmp_path / "whole.zarr", **options))
    assert is_sorted(tmp_path / "grown.zarr", ["kind", "dose"])


def test_what_an_append_names_replaces_that_alone_and_for_good(tmp_path):
    paths = make_inputs(tmp_path)
    path = tmp_path / "grown.zarr"
    shuffle(paths[0], path, groupby="kind", **CHOSEN)
    changes = {"shard_size": "1GB", "zarr_compressor": [GzipCodec()]}
    shuffle(paths[1], path, groupby=[], **changes)
    whole = shuffle(paths, tmp_path / "whole.zarr", **CHOSEN | changes)
    assert storage(shuffle(paths[2], path)) == storage(whole)
    assert not is_sorted(path, ["kind"])


def test_packing_takes_the_place_of_a_kept_compressor(tmp_path):
    paths = make_inputs(tmp_path)
    shuffle(paths[0], tmp_path / "grown.zarr", **CHOSEN)
    shuffle(paths[1], tmp_path / "grown.zarr", encoding="packed")
    forget_layout(tmp_path / "grown.zarr")
    collection = shuffle(paths[2], tmp_path / "grown.zarr", encoding="portable")
    assert storage(collection)[2] == storage(shuffle(paths, tmp_path / "whole.zarr"))[2]


@pytest.mark.parametrize(
    "options",
    [{}, CHOSEN | {"groupby": ["kind", "dose"], "dataset_size": 100}],
    ids=["plain", "chosen"],
)
def test_annbatchs_layout_is_told_from_what_it_stored(annbatch, tmp_path, options):
    paths = make_inputs(tmp_path)
    path = tmp_path / "theirs.zarr"
    annbatch.DatasetCollection(path).add_adatas(paths[:2], shuffle_chunk_size=10, **options)
    collection = shuffle(paths[2], path)
    assert storage(collection) == storage(shuffle(paths, tmp_path / "whole.zarr", **options))
    assert zarr.open_group(path).attrs["annfeed"]["groupby"] == options.get("groupby", [])


def test_sorted_rows_that_were_never_shuffled_are_no_grouping(tmp_path):
    kinds = pd.Categorical(np.repeat(list("abcd"), 30))
    adatas = [support.make_adata(120, obs={"kind": kinds}, seed=seed) for seed in range(2)]
    path = support.write_collection(
        [adatas[0][:60].copy(), adatas[0][60:].copy()], tmp_path / "a.zarr"
    )
    shuffle(support.write(adatas[1], tmp_path), path)
    assert not is_sorted(path, ["kind"])


def test_a_compressor_that_cannot_be_written_asks_for_another(tmp_path):
    paths = make_inputs(tmp_path, "dense")
    path = support.write_collection([support.read(paths[0])], tmp_path / "a.zarr")
    values = support.read(paths[0]).X
    support.replace_array(
        path, "dataset_0/X", values, compressors=[{"name": "numcodecs.lz4", "configuration": {}}]
    )
    with pytest.raises(
        (ValueError, annfeed.AnnfeedError), match=r"zarr_compressor.*numcodecs\.lz4"
    ):
        shuffle(paths[1], path)
    assert len(shuffle(paths[1], path, zarr_compressor=None).obs()) == 300

"""The warning that grouped rows will make badly mixed batches."""

import json
import pickle
import re
import shutil
import warnings

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import zarr

import annfeed
import shuffled
import support
from annfeed._epoch import mixing_probes
from annfeed.collection import load_backed
from annfeed.errors import MixingWarning
from annfeed.samplers import (
    ClassSampler,
    DistributedSampler,
    RandomSampler,
    SequentialSampler,
    WeightedClassSampler,
)

ROWS = 16_000
NARROW = {"chunk_size": 100, "preload_nchunks": 4, "batch_size": 200}
SORTED = np.arange(ROWS) * 8 // ROWS


def cells(labels):
    obs = {"kind": pd.Categorical(labels), "plate": np.arange(len(labels)) % 2}
    return support.make_adata(X=np.ones((len(labels), 1), np.float32), obs=obs)


def loader_for(**arguments):
    return annfeed.Loader(**NARROW | arguments, shuffle=True)


def complaints(loader):
    with warnings.catch_warnings(record=True, action="always") as caught:
        next(iter(loader))
    return [str(each.message) for each in caught if each.category is MixingWarning]


@pytest.fixture(autouse=True)
def no_hurry(monkeypatch):
    monkeypatch.setattr(mixing_probes, "_SECONDS", np.inf)


@pytest.fixture(scope="module")
def sorted_file(tmp_path_factory):
    return support.write(cells(SORTED), tmp_path_factory.mktemp("mixing"))


@pytest.fixture(scope="module")
def grouped(sorted_file):
    path = sorted_file.with_name("grouped.zarr")
    shuffled.shuffle([sorted_file], path, groupby="kind", dataset_size=ROWS // 2)
    return path


WAYS_TO_ADD = {
    "path": lambda loader, path: loader.add_paths(path),
    "path without obs": lambda loader, path: loader.add_paths(path, obs=[]),
    "one dataset": lambda loader, path: loader.add_paths(path / "dataset_1", obs=[]),
    "collection": lambda loader, path: loader.use_collection(annfeed.DatasetCollection(path)),
    "callback": lambda loader, path: loader.use_collection(
        annfeed.DatasetCollection(path), load_adata=load_backed
    ),
    "matrix": lambda loader, path: loader.add_dataset(zarr.open(path / "dataset_0/X", mode="r")),
}


@pytest.mark.parametrize("way", WAYS_TO_ADD)
def test_a_grouped_collection_warns_once_however_it_is_added(grouped, way):
    loader = WAYS_TO_ADD[way](loader_for(), grouped)
    [message] = complaints(loader)
    assert message.startswith(f"{grouped}: ")
    assert "grouped by 'kind', into about 8 classes" in message
    assert complaints(loader) == complaints(pickle.loads(pickle.dumps(loader))) == []


def test_the_warning_points_at_the_callers_line(grouped):
    with pytest.warns(MixingWarning) as caught:
        iter(loader_for().add_paths(grouped))
    assert caught[0].filename == __file__


def test_the_advised_arguments_mix_well_and_end_the_warning(grouped):
    def fewest_classes(loader):
        return min(batch["obs"]["kind"].nunique() for batch in loader)

    loader = loader_for().add_paths(grouped)
    [message] = complaints(loader)
    advice = {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", message)}
    assert advice.keys() == {"chunk_size", "preload_nchunks"}
    assert fewest_classes(loader) <= 4
    assert fewest_classes(loader_for(**advice, rng=np.random.default_rng(0)).add_paths(grouped)) > 6


@pytest.mark.parametrize(
    ("chunk_size", "preload_nchunks", "batch_size", "warns"),
    [
        (10, 36, 10, True),
        (10, 40, 10, False),
        (10, 1, 400, False),  # a window is never smaller than a batch
        (1, 2, 2, False),
        (4000, 4, 200, False),
    ],
)
def test_it_warns_below_five_chunks_a_class(
    grouped, chunk_size, preload_nchunks, batch_size, warns
):
    sampler = RandomSampler(chunk_size, preload_nchunks, batch_size)
    assert len(complaints(annfeed.Loader(batch_sampler=sampler).add_paths(grouped))) == warns


@pytest.mark.parametrize(("chunk_size", "warns"), [(128, False), (512, True)])
def test_long_chunks_of_one_class_warn_however_many_a_window_has(chunk_size, warns):
    loader = loader_for(chunk_size=chunk_size, preload_nchunks=32)
    assert len(complaints(loader.add_adata(cells(np.repeat(["a", "b"], 20_000))))) == warns


def test_only_random_samplers_warn_and_only_for_the_rows_that_they_take(grouped):
    kinds = annfeed.DatasetCollection(grouped).obs(["kind"])["kind"]
    by_class = {**NARROW, "classes": kinds, "num_samples": 400}
    expected = {
        SequentialSampler(**NARROW): False,
        ClassSampler(**by_class): False,
        WeightedClassSampler(**by_class): False,
        RandomSampler(**NARROW, mask=(kinds == 3).to_numpy()): False,
        RandomSampler(**NARROW, mask=(kinds != 3).to_numpy()): True,
        RandomSampler(**NARROW, weights=np.ones(ROWS), num_samples=400): True,
    }
    for sampler, warns in expected.items():
        for each in DistributedSampler(sampler, dist_info=lambda: (1, 2)), sampler:
            assert len(complaints(annfeed.Loader(batch_sampler=each).add_paths(grouped))) == warns


def test_all_columns_of_a_groupby_count_even_if_they_are_not_categorical(sorted_file, tmp_path):
    shuffled.shuffle([sorted_file], tmp_path / "two.zarr", groupby=["kind", "plate"])
    [message] = complaints(
        loader_for(chunk_size=10, preload_nchunks=20).add_paths(tmp_path / "two.zarr")
    )
    assert 12 <= int(re.search(r"'kind' and 'plate', into about (\d+)", message)[1]) <= 24


def test_runs_that_are_shorter_than_a_chunk_do_not_warn(tmp_path):
    path = support.write(cells(np.arange(1200) % 3), tmp_path)
    shuffled.shuffle([path], tmp_path / "short.zarr", groupby="kind", dataset_size=100)
    assert complaints(loader_for().add_paths(tmp_path / "short.zarr")) == []


def test_a_preshuffled_collection_does_not_warn(sorted_file, tmp_path):
    shuffled.shuffle([sorted_file], tmp_path / "mixed.zarr")
    assert complaints(loader_for(preload_nchunks=2).add_paths(tmp_path / "mixed.zarr")) == []


def test_sorted_rows_warn_by_the_columns_that_the_loader_reads(sorted_file, tmp_path):
    shuffled.shuffle([sorted_file], tmp_path / "kept.zarr", shuffle=False)
    parts = [cells(np.full(2000, name)) for name in "abcd"]
    loaders = [
        (loader_for().add_paths(sorted_file), sorted_file),
        (loader_for(codes=["kind"]).add_paths(sorted_file, obs=[]), sorted_file),
        (loader_for().add_paths(tmp_path / "kept.zarr"), tmp_path / "kept.zarr"),
        (loader_for().add_adata(ad.read_h5ad(sorted_file)), "dataset 0"),
        (loader_for().add_adatas(parts), "dataset 0 and 3 more"),
    ]
    for loader, place in loaders:
        [message] = complaints(loader)
        assert message.startswith(f"{place}: ")
        assert "grouped by 'kind'" in message
    assert complaints(loader_for().add_paths(sorted_file, obs=["plate"])) == []


@pytest.mark.parametrize("rare_share", [0, 0.001, 0.01, 0.1, 0.5])
def test_shuffled_rows_do_not_warn_however_uneven_their_classes(rare_share):
    for seed in range(5):
        labels = np.random.default_rng(seed).random(4000) < rare_share
        assert complaints(loader_for(preload_nchunks=2).add_adata(cells(labels))) == []


def test_missing_labels_are_no_class(tmp_path):
    path = support.write(cells(np.where(SORTED < 7, "a", None)), tmp_path)
    assert complaints(loader_for().add_paths(path)) == []
    assert complaints(loader_for().add_adata(ad.read_h5ad(path))) == []


def test_data_that_is_added_later_is_looked_at_too(sorted_file):
    loader = loader_for().add_adata(cells(np.arange(500) % 8))
    assert complaints(loader) == []
    assert len(complaints(loader.add_paths(sorted_file))) == 1
    assert complaints(loader.add_paths(sorted_file)) == []


def test_slow_files_go_unjudged_but_a_groupby_does_not(sorted_file, grouped, monkeypatch):
    monkeypatch.setattr(mixing_probes, "_SECONDS", -1)
    assert complaints(loader_for().add_paths(sorted_file)) == []
    assert len(complaints(loader_for().add_paths(grouped))) == 1


@pytest.mark.parametrize("groupby", [["gone"], 7, [None]])
def test_a_wrong_record_does_not_stop_the_epoch(grouped, tmp_path, groupby):
    root = shutil.copytree(grouped, tmp_path / "copy.zarr") / "zarr.json"
    document = json.loads(root.read_text())
    document["attributes"]["annfeed"]["groupby"] = groupby
    root.write_text(json.dumps(document))
    assert sum(len(batch["X"]) for batch in loader_for().add_paths(root.parent, obs=[])) == ROWS


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_workers_warn_once_among_them_over_all_epochs(torch, grouped, tmp_path):
    log = tmp_path / "warnings"

    def note(message, *_):
        with log.open("a") as file:
            print(message, file=file)

    loader = loader_for(batch_size=800).add_paths(grouped, obs=[])
    workers = torch.utils.data.DataLoader(
        loader, batch_size=None, num_workers=2, collate_fn=len, multiprocessing_context="fork"
    )
    with warnings.catch_warnings(action="always", category=MixingWarning):
        warnings.showwarning = note
        assert [len(list(workers)) for _ in range(2)] == [ROWS // 800] * 2
    assert log.read_text().count("badly mixed") == 1
    assert complaints(loader) == []

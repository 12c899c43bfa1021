"""Masks, weights and classes that come as a Series go by the row names in its index."""

import pickle
from itertools import islice

import numpy as np
import pandas as pd
import pytest

import annfeed
import shuffled
import support
from annfeed._inputs import row_names
from annfeed.samplers import (
    ClassSampler,
    DistributedSampler,
    RandomSampler,
    SequentialSampler,
    WeightedClassSampler,
)
from sampling import seeded


def cells(names):
    numbers = np.arange(len(names))
    obs = {"kind": pd.Categorical(numbers % 3), "number": numbers}
    adata = support.make_adata(len(names), obs=obs)
    adata.obs_names = names
    return adata


def named(count, first=0):
    return [f"célula{number}" for number in range(first, first + count)]


def loader_of(sampler):
    return annfeed.Loader(batch_sampler=sampler, return_index=True, threads=1)


def masked(mask):
    return loader_of(SequentialSampler(4, 2, 5, mask=mask))


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(row_names, "_BLOCK_ROWS", 16)


@pytest.fixture(scope="module")
def adata():
    return cells(named(90))


@pytest.fixture(scope="module")
def collection(adata, tmp_path_factory):
    folder = tmp_path_factory.mktemp("named")
    return shuffled.shuffle([support.write(adata, folder)], folder / "c.zarr", groupby="kind")


def weights_of(obs):
    return obs["number"] % 7 / 2


SAMPLERS = {
    "mask": lambda obs, form: RandomSampler(1, 9, 5, mask=form(obs["number"] < 40), rng=seeded()),
    "nullable": lambda obs, form: SequentialSampler(
        4, 2, 5, mask=form((obs["number"] < 40).astype("boolean"))
    ),
    "weights": lambda obs, form: RandomSampler(
        1, 9, 5, weights=form(weights_of(obs)), rng=seeded()
    ),
    "classes": lambda obs, form: ClassSampler(
        4, 2, 5, classes=form(obs["kind"]), num_samples=50, rng=seeded()
    ),
    "masked classes": lambda obs, form: WeightedClassSampler(
        4,
        2,
        5,
        classes=form(obs["kind"]),
        mask=form(obs["number"] > 9),
        num_samples=50,
        rng=seeded(),
    ),
    "distributed": lambda obs, form: DistributedSampler(
        RandomSampler(1, 9, 5, mask=form(obs["number"] < 40)), dist_info=lambda: (1, 2)
    ),
}


@pytest.mark.parametrize("make", SAMPLERS.values(), ids=SAMPLERS)
def test_a_series_gives_the_batches_of_the_array_that_pandas_aligns(adata, collection, make):
    names = collection.obs().index
    aligned = loader_of(make(adata.obs, lambda series: series.reindex(names).array))
    by_name = loader_of(make(adata.obs, lambda series: series))
    for loader in aligned, by_name:
        loader.use_collection(collection)
    assert len(by_name) == len(aligned)
    assert support.order_of(by_name) == support.order_of(aligned)
    copy, batches = pickle.loads(pickle.dumps(by_name)), iter(aligned)
    assert len(list(islice(batches, 2))) == 2
    copy.load_state_dict(aligned.state_dict())
    assert support.order_of(copy) == support.order_of(batches)


@pytest.mark.parametrize("seed", range(4))
def test_names_are_found_in_files_without_obs_and_in_objects(tmp_path, seed):
    rng = seeded(seed)
    names = rng.permutation(named(120))
    mask = pd.Series(rng.random(120) < 0.5, rng.permutation(names))
    first, second, third = (cells(part) for part in np.split(names[:100], [33, 70]))
    path = support.write(first, tmp_path)
    expected = np.flatnonzero(mask[names[:100]]).tolist()
    mixed = masked(mask).add_paths(path).add_adata(second).add_dataset(third.X, third.obs)
    assert support.order_of(mixed) == expected
    bare = masked(mask).add_paths(path, obs=[])
    assert support.order_of(bare) == [row for row in expected if row < 33]


def test_a_sampler_serves_several_loaders_and_takes_a_new_mask(adata):
    sampler = SequentialSampler(4, 2, 5, mask=adata.obs["number"] < 2)
    loaders = [loader_of(sampler).add_adata(data) for data in (adata, adata[::-1].copy())]
    assert [support.order_of(loader) for loader in loaders * 2] == [[0, 1], [88, 89]] * 2
    sampler.mask = adata.obs["number"] == 5
    assert [support.order_of(loader) for loader in loaders] == [[5], [84]]
    assert sampler.mask.equals(adata.obs["number"] == 5)


def test_a_series_without_names_goes_by_position(adata, collection):
    mask = (adata.obs["number"] < 3).reset_index(drop=True)
    assert support.order_of(masked(mask).use_collection(collection)) == [0, 1, 2]
    rows = adata.obs["number"].iloc[[7, 4]]
    assert support.order_of(masked(rows).use_collection(collection)) == [4, 7]


def test_repeated_names_serve_in_the_order_of_the_data():
    parts = [cells(named(20)), cells(named(20))]
    mask = pd.concat([parts[0].obs["number"] == 1, parts[1].obs["number"] == 2])
    assert support.order_of(masked(mask).add_adatas(parts)) == [1, 22]


@pytest.mark.parametrize(
    ("index", "rows", "message"),
    [
        (list("abc"), list("cabd"), "no value for the row 'd'"),
        (list("abca"), list("cab"), "several values for the name 'a'"),
        (list("abc"), list("caba"), "cannot tell apart .* 'a'"),
        (["a", "b", "a-1"], list("ba"), "'a-1' may be meant for the row 'a'"),
        ([2, 0, 1], list("012"), "row numbers or names"),
    ],
)
def test_names_that_leave_a_doubt_are_refused(index, rows, message):
    with support.quietly():  # about the repeated names
        loader = loader_of(RandomSampler(1, 2, 2, weights=pd.Series(1, index)))
        loader.add_adata(cells(rows))
    for use in len, iter, annfeed.Loader.state_dict:
        with pytest.raises(ValueError, match=f"weights is a Series .*{message}"):
            use(loader)


def test_names_that_the_preshuffler_made_unique_never_choose_another_studys_cells(tmp_path):
    studies = [cells(named(20)), cells(named(20))]
    paths = [tmp_path / "first.h5ad", tmp_path / "second.h5ad"]
    for number, (study, path) in enumerate(zip(studies, paths, strict=True)):
        study.X = support.make_matrix(20, study.n_vars, seed=number)
        study.write_h5ad(path)
    with support.quietly():
        both = shuffled.shuffle(paths, tmp_path / "c.zarr")
    with pytest.raises(ValueError, match=r"no value for the row 'célula\d+-1'"):
        iter(masked(studies[1].obs["number"] < 5).use_collection(both))
    second = both.obs()["src_path"].astype(str).str.contains("second.h5ad")
    with pytest.raises(ValueError, match="may be meant for"):
        iter(masked(second).add_paths(paths[1]))
    chosen = support.order_of(masked(second.sort_index()).use_collection(both))
    assert chosen == np.flatnonzero(second).tolist()


def test_a_mask_keeps_its_cells_through_an_append(adata, tmp_path):
    grown = shuffled.shuffle([support.write(adata, tmp_path)], tmp_path / "c.zarr")
    held = grown.obs()["number"] < 10
    grown.add_adatas(cells(named(30, first=90)))
    with pytest.raises(ValueError, match="also for appended ones"):
        len(masked(held).use_collection(grown))
    loader = masked(held.reindex(grown.obs().index, fill_value=False)).use_collection(grown)
    assert {name for batch in loader for name in batch["obs"].index} == set(named(10))


def test_names_need_data_that_has_names(adata):
    mask = adata.obs["number"] < 2
    with pytest.raises(ValueError, match="dataset 0 has none"):
        iter(masked(mask).add_dataset(adata.X))
    with pytest.raises(ValueError, match="batch_sampler of a Loader"):
        next(SequentialSampler(4, 2, 5, mask=mask).sample(90))
    with pytest.raises(ValueError, match="selects no rows"):
        iter(masked(mask).add_adata(adata[2:].copy()))


def test_runs_of_classes_are_those_of_the_data(adata):
    sampler = ClassSampler(4, 2, 5, classes=adata.obs["kind"].sort_values(), num_samples=50)
    with pytest.raises(ValueError, match="largest chunk_size that works is 1"):
        iter(loader_of(sampler).add_adata(adata))


@pytest.mark.parametrize("spell", [str, lambda path: path, lambda path: path.as_uri()])
def test_a_collection_is_used_by_its_path(collection, spell, tmp_path):
    loader = annfeed.Loader(batch_size=90).use_collection(spell(collection._path))
    pd.testing.assert_frame_equal(next(iter(loader))["obs"], collection.obs())
    with pytest.raises(FileNotFoundError, match=r"typo\.zarr"):
        annfeed.Loader().use_collection(spell(tmp_path / "typo.zarr"))

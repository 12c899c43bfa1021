"""Scripts that an annbatch user would write give equal rows on both libraries.

Each takes the library and two input files, and returns what must not depend on the order drawn.
"""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import annfeed
import shuffled
import support
from sampling import seeded

SIZES = {"chunk_size": 4, "preload_nchunks": 4, "batch_size": 8}


def named_rows(loader):
    rows = []
    for batch in loader:
        X = batch["X"].to_dense().numpy() if hasattr(batch["X"], "to_dense") else batch["X"]
        values = map(tuple, support.dense(X).tolist())
        rows += zip(batch["obs"].index, batch["obs"]["label"], values, strict=True)
    return rows


def preshuffle(lib, paths, **arguments):
    collection = lib.DatasetCollection(paths[0].with_name(f"{lib.__name__}.zarr"))
    return collection.add_adatas(paths, shuffle_chunk_size=8, rng=seeded(), **arguments)


def with_sampler(lib, sampler, collection):
    return lib.Loader(batch_sampler=sampler, preload_to_gpu=False).use_collection(collection)


def preshuffle_and_train(lib, paths):
    loader = lib.Loader(**SIZES, shuffle=True, to="torch", preload_to_gpu=False, rng=seeded())
    loader.use_collection(preshuffle(lib, paths, dataset_size=64))
    return len(loader), loader.n_obs, list(loader.var.index), sorted(named_rows(loader))


def append_with_a_callback_and_a_gene_subset(lib, paths):
    def load(path):
        adata = ad.read_h5ad(path)
        return ad.AnnData(2 * adata.X, obs=adata.obs[["label"]], var=adata.var)

    preshuffle(lib, paths[:1], load_adata=load, var_subset=["gene3", "gene5"])
    collection = preshuffle(lib, paths[1:], load_adata=load)
    return sorted(named_rows(lib.Loader(**SIZES, preload_to_gpu=False).use_collection(collection)))


def validate_on_a_range(lib, paths):
    sampler = lib.samplers.SequentialSampler(**SIZES, mask=slice(10, 100), drop_last=True)
    return named_rows(with_sampler(lib, sampler, preshuffle(lib, paths, shuffle=False)))


def balance_classes(lib, paths):
    collection = preshuffle(lib, paths, groupby="label")
    classes = collection.obs(columns=["label"])["label"].values
    results = []
    for kind in lib.samplers.ClassSampler, lib.samplers.WeightedClassSampler:
        sampler = kind(
            **SIZES, classes=classes, num_samples=4000, class_weights=[1, 0, 2], rng=seeded()
        )
        loader = with_sampler(lib, sampler, collection)
        batches = list(loader)
        is_pure = all(batch["obs"]["label"].nunique() == 1 for batch in batches)
        results.append((len(loader), len(batches), is_pure, set(named_rows(batches))))
    return results


def evaluate_on_two_ranks(lib, paths):
    collection = preshuffle(lib, paths, shuffle=False)
    whole = lib.samplers.SequentialSampler(**SIZES)
    ranks = [
        lib.samplers.DistributedSampler(whole, dist_info=lambda rank=rank: (rank, 2))
        for rank in range(2)
    ]
    return [named_rows(with_sampler(lib, sampler, collection)) for sampler in ranks]


def use_a_sampler_of_ones_own(lib, paths):
    class Scattered(lib.abc.Sampler):
        batch_size, shuffle = None, False

        def n_batches(self, n_obs):
            return 2

        def validate(self, n_obs):
            assert n_obs == 128

        def _sample(self, n_obs):
            requests = [slice(100, 102), slice(0, 2), slice(60, 62)]
            yield {"requests": requests, "splits": [np.array([0, 3, 4]), np.array([5, 2, 1])]}

    return named_rows(
        with_sampler(lib, Scattered(), preshuffle(lib, paths, shuffle=False, dataset_size=48))
    )


def use_dataloader_workers(lib, paths):
    from torch.utils.data import DataLoader

    loader = lib.Loader(**SIZES, shuffle=True, drop_last=True, preload_to_gpu=False, rng=seeded())
    for path in paths:
        adata = ad.read_h5ad(path)
        loader.add_dataset(adata.X.toarray(), obs=adata.obs)
    return sorted(named_rows(DataLoader(loader, batch_size=None, num_workers=2, timeout=100)))


@pytest.mark.parametrize(
    "script",
    [
        preshuffle_and_train,
        append_with_a_callback_and_a_gene_subset,
        validate_on_a_range,
        balance_classes,
        evaluate_on_two_ranks,
        use_a_sampler_of_ones_own,
        use_dataloader_workers,
    ],
)
@pytest.mark.usefixtures("torch")
def test_a_script_gives_equal_rows(annbatch, tmp_path, script):
    labels = {"label": pd.Categorical(np.resize(["B", "NK", "T"], 64))}
    paths = shuffled.write_inputs(
        [support.make_adata(64, 6, obs=labels, seed=seed) for seed in range(2)], tmp_path
    )
    with support.quietly():
        expected = script(annbatch, paths)
        assert len(expected) > 0
        assert script(annfeed, paths) == expected

"""Small data for the tests of stores, and comparing an epoch with the local one."""

import functools
import multiprocessing
import traceback

import numpy as np
import pandas as pd

import annfeed
import shuffled
import support

LAYOUT = {"n_obs_per_chunk": 8, "shard_size": 72, "dataset_size": 100}


def make_parts():
    parts = [support.make_adata(80, seed=seed) for seed in range(2)]
    for seed, part in enumerate(parts):
        part.obsm["pca"] = support.make_matrix(80, 3, layout="dense", seed=seed + 5)
    return parts


PARTS = make_parts()


class Collection:
    """A local collection, by default of two datasets, with what anndata reads of it."""

    def __init__(self, folder, **settings):
        self.path = folder / "collection.zarr"
        self.inputs = shuffled.write_inputs(PARTS, folder)
        shuffled.shuffle(self.inputs, self.path, **LAYOUT | settings)

    @functools.cached_property
    def expected(self):
        return support.concat(PARTS)[annfeed.DatasetCollection(self.path).obs().index].copy()

    def assert_streamed_by(self, loader):
        """The loader has seed 0, and has not run."""
        assert_same_epoch(loader, self.path, self.expected)


def make_loader(**arguments):
    """Its windows are few, as each takes requests."""
    return support.make_loader(batch_size=30, chunk_size=20, preload_nchunks=3, **arguments)


def load(place, options=None):
    return make_loader().add_paths(place, storage_options=options)


def assert_same_epoch(loader, path, expected):
    batches, local = list(loader), list(load(path))
    assert support.assert_batches_hold(batches, expected.X) == support.order_of(local)
    assert len(support.order_of(local)) == expected.n_obs
    obs, local_obs = (pd.concat([batch["obs"] for batch in each]) for each in (batches, local))
    pd.testing.assert_frame_equal(obs, local_obs)
    np.testing.assert_array_equal(obs["number"], expected.obs["number"][obs.index])


def all_text_of(error):
    """With the errors that it was raised from or during, also where a traceback hides them."""
    texts = []
    while error is not None:
        texts += [*traceback.format_exception_only(error), repr(error)]
        error = error.__cause__ or error.__context__
    return "".join(texts)


def in_forked_child(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0

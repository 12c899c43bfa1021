"""Modalities stay row for row over HTTP, on a GPU, among controls and in a resumed shuffle."""

import logging
from unittest import mock

import numpy as np
import pytest

import servers
import support
from annfeed import DatasetCollection, Loader, gene_stats
from annfeed._preshuffle.reporter import Reporter
from annfeed.samplers import SetSampler
from multimodal import aligned, make_mudata, write

ARRAYS = {"mod/prot/X": {"dense": True}}
BATCHES = {"arrays": ARRAYS, "dense": True, "measured": True}


@pytest.fixture(scope="module")
def whole():
    return make_mudata(layout="csr")


@pytest.fixture(scope="module")
def path(whole, tmp_path_factory):
    return write(whole, tmp_path_factory.mktemp("composing") / "m.h5mu")


def check(batch, whole):
    rows = whole.obs_names.get_indexer(batch["obs"].index)
    for found, name in (batch["X"], "rna"), (batch["mod"]["prot"], "prot"):
        np.testing.assert_array_equal(found, aligned(whole, name, whole[name].X)[rows])
    np.testing.assert_array_equal(batch["measured"].any(1), np.ravel(whole.obsm["rna"])[rows])


def test_at_a_url(whole, path):
    with servers.WebServer(path.parent) as server:
        (batch,) = Loader(batch_size=99, **BATCHES).add_paths(server.url(path))
    check(batch, whole)


def test_on_a_gpu(whole, path, gpu):
    gpu.hand_over = lambda ready, tensors: ready.synchronize()
    (batch,) = Loader(batch_size=99, to="torch", preload_to_gpu=True, **BATCHES).add_paths(path)
    check(batch, whole)


def test_controls(whole):
    sampler = SetSampler(
        whole.obs, by=["site"], set_size=8, sets_per_batch=9, control={"site": "x"}
    )
    (batch,) = Loader(batch_sampler=sampler, **BATCHES).add_adata(whole)
    check(batch, whole)
    check(batch["control"], whole)


def test_a_resumed_shuffle(whole, path, tmp_path, caplog):
    def stop(self, phase, *_):
        if phase == "finishing":
            raise KeyboardInterrupt

    def shuffle():
        collection = DatasetCollection(tmp_path / "out.zarr")
        return collection.add_adatas(path, rng=np.random.default_rng(0))

    with mock.patch.object(Reporter, "progress", stop), pytest.raises(KeyboardInterrupt):
        shuffle()
    with caplog.at_level(logging.INFO, "annfeed"), support.quietly():
        collection = shuffle()
    assert "resuming" in caplog.text
    (batch,) = Loader(batch_size=99, **BATCHES).use_collection(collection)
    check(batch, whole)
    assert set(gene_stats(collection, x="mod/prot/X")["n_measured"]) == {whole["prot"].n_obs}

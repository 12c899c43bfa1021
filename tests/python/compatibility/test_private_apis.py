"""Each use of another package's private names, alone, so that no fallback can hide a break."""

import asyncio
import os
import socket

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import zarr

import support
from annfeed._private_apis import containers, frameworks, obstore_extension, pandas_blocks

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")

ROWS = slice(1, 3)
WORDS = ["a", "b", "c", "a"]


def assert_same(actual, expected):
    pd.testing.assert_series_equal(pd.Series(actual), pd.Series(expected))


def arrow_strings():
    pytest.importorskip("pyarrow", reason="needs pyarrow")
    return pd.array(WORDS, "string[pyarrow]")


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.arange(4.0),
        lambda: pd.Categorical(WORDS),
        lambda: pd.array([1, None, 3, 4], "Int32"),
        lambda: pd.array(WORDS, "string[python]"),
        arrow_strings,
    ],
)
def test_pandas_cuts_a_frame_as_iloc_does(make):
    frame = pd.DataFrame({"column": make()}, pd.Index(list("wxyz"), name="cell"))
    cut = pandas_blocks.cut_with_blocks(frame)
    pd.testing.assert_frame_equal(cut(ROWS), frame.iloc[ROWS])
    assert pandas_blocks.agrees(lambda: cut, frame)


def test_pandas_wraps_codes_and_strings():
    like, dtype = pd.Categorical(WORDS), pd.StringDtype("python")
    assert_same(pandas_blocks.codes_cut(like, like.codes.astype(np.int32))(ROWS), like[ROWS])
    strings = pandas_blocks.strings_cut(dtype, np.array(WORDS, object).__getitem__, is_column=True)
    assert_same(strings(ROWS), pd.array(WORDS[ROWS], dtype))


def test_anndata_tells_what_a_view_of_a_view_is_cut_from():
    adata = anndata.AnnData(np.arange(30.0).reshape(6, 5))
    view = adata[1:][[3, 0], 2:4]
    whole, rows, columns = containers.anndata_view_of(view)
    assert whole is adata
    assert np.arange(6)[rows].ravel().tolist() == [4, 1]
    assert np.arange(5)[columns].ravel().tolist() == [2, 3]


@pytest.mark.parametrize(
    ("convert", "expected"),
    [(np.asarray, None), (scipy.sparse.csr_matrix, "csr"), (scipy.sparse.csc_matrix, "csc")],
)
def test_dask_tells_the_format_of_its_blocks(convert, expected):
    array = pytest.importorskip("dask.array").from_array(convert(np.eye(4)), 2, asarray=False)
    assert containers.dask_block_format(array) == expected


def test_zarr_reads_a_groups_document_again(tmp_path):
    group = zarr.open_group(tmp_path, mode="w")
    zarr.open_group(tmp_path, mode="r+").attrs["added"] = 1
    assert "added" not in group.attrs
    containers.zarr_refresh(group)
    assert group.attrs["added"] == 1


def test_zarr_gives_the_store_inside_its_wrappers():
    store, wrap = zarr.storage.MemoryStore(), zarr.storage.WrapperStore
    assert containers.zarr_unwrapped(wrap(wrap(store))) is store


def test_zarr_gives_the_loop_on_which_it_uses_stores():
    loops = set()

    class Noting(zarr.storage.MemoryStore):
        async def get(self, *arguments, **named):
            loops.add(asyncio.get_running_loop())
            return await super().get(*arguments, **named)

    zarr.open_group(Noting(), mode="a")
    assert loops == {containers.zarr_loop()}


def test_fsspec_describes_an_object(tmp_path):
    pytest.importorskip("fsspec")
    (tmp_path / "object").write_bytes(b"12345")
    with support.quietly():
        store = zarr.storage.FsspecStore.from_url(f"file://{tmp_path}")
    facts = asyncio.run(containers.fsspec_info(store, "object"))
    assert (facts["type"], facts["size"]) == ("file", 5)


@pytest.mark.parametrize(
    ("is_inherited", "system"), [(False, "Linux"), (True, "Linux"), (True, "Darwin")]
)
def test_obstore_reads_through_its_extension_and_through_a_copy(
    tmp_path, monkeypatch, is_inherited, system
):
    original = pytest.importorskip("obstore.store").LocalStore(tmp_path)
    monkeypatch.setattr("platform.system", lambda: system)
    monkeypatch.setattr(obstore_extension, "_is_inherited", is_inherited)
    monkeypatch.setattr(obstore_extension, "_copy", None)
    (tmp_path / "object").write_bytes(b"12345")
    store, functions = obstore_extension.rebuilt(original), obstore_extension.functions()
    assert obstore_extension.kind_of(store) == "LocalStore"
    assert isinstance(original, type(store)) != is_inherited
    assert bytes(functions.get(store, "object").bytes()) == b"12345"


def test_torch_shows_the_iterator_that_starts_its_workers(torch):
    seen = []

    class Noting(torch.utils.data.Sampler):
        def __iter__(self):
            if (iterator := frameworks.torch_starting_iterator()) is not None:
                seen.append(iterator)
            return iter(range(4))

    options = {"num_workers": 1, "prefetch_factor": 3, "multiprocessing_context": "fork"}
    iterator = iter(torch.utils.data.DataLoader(range(4), None, sampler=Noting(), **options))
    assert seen == [iterator]
    assert frameworks.torch_starting_iterator() is None
    assert frameworks.torch_prefetch(iterator) == 3


@pytest.mark.filterwarnings("ignore:.*set_vital")
def test_torchdata_shows_how_far_the_state_is_that_it_restores(torch):
    stateful = pytest.importorskip("torchdata.stateful_dataloader", reason="needs torchdata")
    seen = []

    class Noting(torch.utils.data.Sampler):
        def __iter__(self):
            seen.append(frameworks.torchdata_resumes_after())
            return iter(range(4))

    options = {"num_workers": 1, "snapshot_every_n_steps": 2, "multiprocessing_context": "fork"}
    loader = stateful.StatefulDataLoader(range(4), None, sampler=Noting(), **options)
    states = [loader.state_dict() for _ in loader] + [loader.state_dict()]
    for state, batches in (states[2], 3), (states[4], 0):
        seen.clear()
        loader.load_state_dict(state)
        iter(loader)
        assert set(seen) == {batches}


class Counting(frameworks.TorchBatchHook):
    def around(self, next_batch, taken):
        return taken, next_batch()


def test_torch_gets_each_batch_through_a_hook(torch):
    options = {"collate_fn": lambda _: os.getpid(), "multiprocessing_context": "fork"}
    iterator = iter(torch.utils.data.DataLoader(range(2), num_workers=2, **options))
    vars(iterator).pop("_next_data", None)  # the hook of any sampler that another test left
    assert Counting.of(iterator) is Counting.of(iterator)
    assert list(iterator) == list(enumerate(frameworks.torch_worker_pids(iterator)))


def test_torch_says_when_workers_are_not_in_turn(torch):
    options = {"in_order": False, "multiprocessing_context": "fork"}
    iterator = iter(torch.utils.data.DataLoader(range(2), num_workers=1, **options))
    assert frameworks.torch_prefetch(iterator) is None


def test_torch_gives_its_groups_store_and_counts_its_collectives(torch, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    path = str(tmp_path / "store")
    torch.distributed.init_process_group("gloo", f"file://{path}", rank=0, world_size=1)
    try:
        frameworks.torch_store(prefixed=True).set("key", "value")
        assert frameworks.torch_store(prefixed=True).get("key") == b"value"
        assert frameworks.torch_store(prefixed=False).path == path
        before = frameworks.torch_collectives()
        torch.distributed.all_reduce(torch.zeros(1))
        assert frameworks.torch_collectives() == before + 1
    finally:
        torch.distributed.destroy_process_group()


def test_jax_gives_its_store_of_keys(jax):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
    code = """
        import sys, jax
        from annfeed._private_apis import frameworks

        print(frameworks.jax_store())
        alone = {"coordinator_bind_address": sys.argv[1], "cluster_detection_method": "deactivate"}
        jax.distributed.initialize(sys.argv[1], 1, 0, **alone)
        rank, client = frameworks.jax_store()
        client.key_value_set("key", "value")
        print(rank, client.blocking_key_value_get("key", 10_000))
    """
    assert support.run_python(code, address).split() == ["None", "0", "value"]


@pytest.mark.parametrize("drop_last", [False, True])
def test_accelerate_shows_the_wrappers_that_ask_for_a_batch(torch, drop_last):
    accelerate = pytest.importorskip("accelerate")
    accelerate.PartialState(cpu=True)
    seen = {}

    class Noting(torch.utils.data.IterableDataset):
        def __iter__(self):
            seen.update(frameworks.accelerate_wrappers())
            yield from torch.zeros(4, 1)

    plain = torch.utils.data.DataLoader(Noting(), drop_last=drop_last)
    for dispatches in False, True:
        options = {"dispatch_batches": dispatches, "put_on_device": True}
        list(accelerate.data_loader.prepare_data_loader(plain, "cpu", 2, 0, **options))
    assert seen.keys() == {"IterableDatasetShard", "DataLoaderShard", "DataLoaderDispatcher"}
    assert frameworks.accelerate_drops_last(seen["DataLoaderDispatcher"]) == drop_last


QUIET = {"accelerator": "cpu", "logger": False, "enable_progress_bar": False}


def test_lightning_counts_the_batches_of_an_epoch_and_of_all(torch):
    lightning = pytest.importorskip("lightning")

    class Idle(lightning.LightningModule):
        def training_step(self, batch):
            pass

        def configure_optimizers(self):
            pass

    with support.quietly():
        trainer = lightning.Trainer(max_epochs=2, enable_checkpointing=False, **QUIET)
        trainer.fit(Idle(), [0, 1, 2])
    counts = frameworks.lightning_batch_counts(trainer)
    assert counts.total.processed == 6
    assert vars(counts.current) == dict.fromkeys(["ready", "started", "processed", "completed"], 3)


def test_scvi_shows_the_model_that_asks_for_a_batch(torch, monkeypatch):
    vars(torch.jit).setdefault("script", torch.jit.script_if_tracing)  # which Pyro needs
    with support.quietly():
        scvi = pytest.importorskip("scvi")
        adata = anndata.AnnData(np.random.default_rng(0).poisson(3, (8, 5)).astype(np.float32))
        scvi.model.SCVI.setup_anndata(adata)
        model, seen = scvi.model.SCVI(adata, n_hidden=4), []
        # The model's own train() is among the callers too, and would hide a break in the trainer.
        monkeypatch.setattr(frameworks, "_callers", only_of("lightning", frameworks._callers))
        model.module.z_encoder.register_forward_hook(
            lambda *_: seen.append(frameworks.scvi_model())
        )
        model.train(1, train_size=1.0, **QUIET)
        monkeypatch.undo()
        model.get_latent_representation()
    assert seen == [model, model]
    assert frameworks.scvi_model() is None


def only_of(package, callers):
    return lambda *modules: callers(*(name for name in modules if name.startswith(package)))

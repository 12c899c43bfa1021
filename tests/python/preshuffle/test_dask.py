"""A shuffle on a cluster of worker processes gives the bytes of one on a single machine."""

import json
import logging
import os
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import h5py
import numpy as np
import pytest

import annfeed
import servers
import shuffled
import support
from annfeed._preshuffle import input_places
from annfeed._preshuffle.reporter import Reporter

distributed = pytest.importorskip("distributed", reason="needs dask.distributed")

# Several segments and three datasets.
SMALL = {"memory": "64KB", "dataset_size": 250, "threads": 1}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        servers.dask_cluster(tmp_path_factory.mktemp("dask")) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """The second is CSC, and the third repeats the row names of the first."""
    adatas = [
        support.make_adata(300, 200, seed=0),
        support.make_adata(200, 150, seed=1, layout="csc"),
        support.make_adata(150, 200, seed=0),
    ]
    with support.quietly():
        return shuffled.write_inputs(adatas, tmp_path_factory.mktemp("inputs"))


@contextmanager
def after_each_task(client, action):
    """Have workers call `action` with the task's number, once its work is done."""

    def install():
        from annfeed._preshuffle import dask_tasks

        plain = dask_tasks.Job.run

        def run(self, ticket, task):
            outcome = plain(self, ticket, task)
            action(task)
            return outcome

        run.plain = plain
        dask_tasks.Job.run = run

    def remove():
        from annfeed._preshuffle import dask_tasks

        dask_tasks.Job.run = getattr(dask_tasks.Job.run, "plain", dask_tasks.Job.run)

    client.run(install)
    try:
        yield
    finally:
        client.run(remove)


def plain_digest(inputs, folder, **arguments):
    shuffled.shuffle(inputs, folder / "plain.zarr", **SMALL, **arguments)
    return shuffled.digest(folder / "plain.zarr")


def jobs_on(client):
    found = client.run(lambda dask_worker: list(dask_worker.plugins))
    return [name for names in found.values() for name in names if name.startswith("annfeed")]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "arguments", [{}, {"groupby": "label", "encoding": "packed", "gene_order": "frequency"}]
)
def test_the_result_is_that_of_one_process(client, inputs, tmp_path, arguments):
    done = tmp_path / "done"
    done.mkdir()
    with after_each_task(client, lambda task: (done / str(task)).touch()):
        shuffled.shuffle(inputs, tmp_path / "out.zarr", client=client, **SMALL, **arguments)
    assert shuffled.digest(tmp_path / "out.zarr") == plain_digest(inputs, tmp_path, **arguments)
    assert len(list(done.iterdir())) >= 7
    assert not jobs_on(client)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_workers_read_h5ad_files_from_a_server(client, web, inputs, tmp_path):
    urls = [web.url(path) for path in inputs[:2]]
    shuffled.shuffle(urls, tmp_path / "out.zarr", client=client, **SMALL)
    assert shuffled.digest(tmp_path / "out.zarr") == plain_digest(urls, tmp_path)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_objects_reach_workers_through_the_temporary_files(client, inputs, tmp_path):
    objects = [support.read(path) for path in inputs[:2]]
    shuffled.shuffle(objects, tmp_path / "out.zarr", client=client, **SMALL)
    assert shuffled.digest(tmp_path / "out.zarr") == plain_digest(objects, tmp_path)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_parquet_and_pieces_give_the_same_on_workers(client, tmp_path):
    import token_files

    token_files.write_study(tmp_path / "data")
    pieces = [token_files.make_cells(seed=seed) for seed in (7, 8)]
    for piece in pieces:
        piece.obs["barcode"] = piece.obs_names
    parquet = annfeed.Parquet(tmp_path / "data", names=token_files.NAMES)
    sources = [annfeed.Pieces(pieces, name="mine"), parquet]
    shuffled.shuffle(sources, tmp_path / "here.zarr", **SMALL)
    shuffled.shuffle(sources, tmp_path / "there.zarr", client=client, **SMALL)
    assert shuffled.digest(tmp_path / "there.zarr") == shuffled.digest(tmp_path / "here.zarr")


def test_workers_read_each_stream_with_a_version_once(client, inputs, tmp_path):
    def as_stream(entry, *_):
        path = Path(entry.given)

        def blocks():
            import anndata

            from annfeed._preshuffle import row_stream

            (tmp_path / f"read-{path.name}-{os.getpid()}").touch(exist_ok=False)
            if (tmp_path / "broken").exists():
                raise LookupError("the file is cut")
            return row_stream.of_adata(anndata.read_h5ad(path), path.name, None, None)

        return input_places.Stream(bytes(path), blocks, "1"), "X", bytes(path)

    def stop(_self, phase, *_):
        if phase == "checking names":
            raise KeyboardInterrupt

    def shuffle(paths, name):
        with mock.patch.object(input_places, "placed", as_stream):
            shuffled.shuffle(paths, tmp_path / name, client=client, **SMALL)

    with mock.patch.object(Reporter, "progress", stop), pytest.raises(KeyboardInterrupt):
        shuffle(inputs[:2], "out.zarr")
    shuffle(inputs[:2], "out.zarr")
    readers = [int(path.name.rpartition("-")[2]) for path in tmp_path.glob("read-*")]
    assert len(readers) == 2
    assert os.getpid() not in readers
    assert shuffled.digest(tmp_path / "out.zarr") == plain_digest(inputs[:2], tmp_path)
    (tmp_path / "broken").touch()
    with pytest.raises(LookupError, match="cut"):
        shuffle(inputs[2:], "none.zarr")
    assert not (tmp_path / "none.zarr").exists()


def test_an_append_with_relative_paths(client, inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = [os.path.relpath(path) for path in inputs]
    for output, chosen in ("plain.zarr", None), ("out.zarr", client):
        shuffled.shuffle(paths[:1], output, encoding="packed", **SMALL)
        shuffled.shuffle(paths[1:2], output, client=chosen, tmp_dir="tmp", memory="64KB")
    assert shuffled.digest(Path("out.zarr")) == shuffled.digest(Path("plain.zarr"))
    assert set(annfeed.DatasetCollection("out.zarr").obs()["src_path"]) == set(paths[:2])
    assert not os.listdir("tmp")


def test_an_append_from_s3_to_s3(client, s3, tmp_path):
    adatas = [support.make_adata(60, 20, seed=seed, obs={}) for seed in (0, 1)]
    first = support.write(adatas[0], tmp_path)
    second = s3.upload(support.write(adatas[1], tmp_path, "zarr3"))
    url, options = s3.new_url(), s3.options()
    for output, chosen in (tmp_path / "plain.zarr", None), (url, client):
        collection = annfeed.DatasetCollection(output, storage_options=options)
        for path in first, second:
            rng = np.random.default_rng(0)
            collection.add_adatas(path, client=chosen, rng=rng, tmp_dir=tmp_path)
    stored = s3.download(url, tmp_path / "copy")
    folders = stored, tmp_path / "plain.zarr"
    roots = [json.loads((folder / "zarr.json").read_text())["attributes"] for folder in folders]
    assert roots[0] == roots[1]
    datasets = [shuffled.digest(folder / "dataset_1") for folder in folders]
    assert datasets[0] == datasets[1] != {}


def test_an_error_in_a_task_is_that_of_one_process(client, tmp_path):
    path = support.write(support.make_adata(3000, 20), tmp_path)
    with h5py.File(path, "r+") as file:
        file["X/indices"][-1] = 999
    messages = []
    for chosen in None, client:
        with pytest.raises(annfeed.CorruptDataError) as caught:
            shuffled.shuffle([path], tmp_path / "out.zarr", client=chosen, **SMALL)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]
    assert not jobs_on(client)


def test_ctrl_c_ends_the_tasks_and_one_process_takes_over(
    client, inputs, tmp_path, monkeypatch, caplog
):
    def interrupt(self, stage, done, total, fraction):
        if stage == "writing":
            raise KeyboardInterrupt

    output = tmp_path / "out.zarr"
    with monkeypatch.context() as patch:
        patch.setattr(Reporter, "progress", interrupt)
        with pytest.raises(KeyboardInterrupt):
            shuffled.shuffle(inputs[:2], output, client=client, **SMALL)
    assert not jobs_on(client)
    with caplog.at_level(logging.INFO, "annfeed"):
        shuffled.shuffle(inputs[:2], output, **SMALL)
    assert "resuming" in caplog.text
    assert shuffled.digest(output) == plain_digest(inputs[:2], tmp_path)


def test_an_input_that_names_other_files_is_refused(client, inputs, tmp_path):
    path = support.write(support.make_adata(300, 200), tmp_path)
    with h5py.File(path, "r+") as file:
        del file["X"]
        file["X"] = h5py.ExternalLink(str(inputs[0]), "X")
    with pytest.raises(annfeed.AnnfeedError, match=r"data\.h5ad: it takes values from other files"):
        shuffled.shuffle(
            [path], tmp_path / "out.zarr", client=client, allow_files=inputs[0].parent, **SMALL
        )


def test_a_wrong_client_is_refused(inputs, tmp_path):
    with pytest.raises(TypeError, match=r"client must be a dask\.distributed\.Client, not str"):
        shuffled.shuffle(inputs, tmp_path / "out.zarr", client="tcp://127.0.0.1:1")
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(("folder", "call"), [("scratch", 4), ("drafts", 25)])
def test_a_worker_may_be_killed_half_way(disk_faults, inputs, tmp_path, folder, call):
    """In pass one or two, with files of its task begun. Those that replace it are spared."""
    output = tmp_path / "out.zarr"
    faults = {
        "LD_PRELOAD": str(disk_faults),
        "DISK_FAULT_PATH": f"/.annfeed/{folder}/tasks/",
        "DISK_FAULT_KILL_AT": str(call),
    }
    with mock.patch.dict(os.environ, faults):
        cluster = servers.dask_cluster(tmp_path)
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        workers = set(client.run(os.getpid).values())
        shuffled.shuffle(inputs[:2], output, client=client, **SMALL)
        assert workers - set(client.run(os.getpid).values())
    assert shuffled.digest(output) == plain_digest(inputs[:2], tmp_path)


def test_a_reordered_copy_is_refused_though_only_workers_read_it(client, tmp_path):
    adata = support.make_adata(100)
    paths = shuffled.write_inputs([adata, adata[::-1].copy()], tmp_path)
    with pytest.raises(annfeed.errors.RefusedError, match="earlier among the inputs"):
        shuffled.shuffle(paths, tmp_path / "out.zarr", client=client)


def test_workers_keep_the_rows_that_the_run_chose(client, inputs, tmp_path):
    usual = int(np.median((support.read(inputs[1]).X.toarray() > 0).sum(1)))
    choices = {"min_genes": usual, "assign": {0: {"s": 0}, 1: {"s": 1}}, "exclude": {"s": 0}}
    choices |= SMALL
    collection = shuffled.shuffle(inputs[:2], tmp_path / "here", **choices)
    assert 0 < len(collection.obs()) < 200
    shuffled.shuffle(inputs[:2], tmp_path / "there", client=client, **choices)
    assert shuffled.digest(tmp_path / "there") == shuffled.digest(tmp_path / "here")


def test_workers_harmonise_as_one_machine_does(client, tmp_path):
    adatas = [
        support.make_adata(300, 40, seed=0),
        support.make_adata(200, 60, seed=1, layout="csc"),
    ]
    for adata in adatas:
        adata.var["family"] = [f"family{number // 2}" for number in range(adata.n_vars)]
    paths = shuffled.write_inputs(adatas, tmp_path)
    choices = {"var_names": "family", "repeated_genes": "sum", "dtype": "float64", **SMALL}
    for name, runner in ("here", None), ("there", client):
        for path in paths:
            shuffled.shuffle(path, tmp_path / name, new_genes="add", client=runner, **choices)
    assert shuffled.read_collection(tmp_path / "there").shape == (500, 30)
    assert shuffled.digest(tmp_path / "there") == shuffled.digest(tmp_path / "here")

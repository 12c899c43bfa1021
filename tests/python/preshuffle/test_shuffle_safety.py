"""What other readers and writers see of a collection whose shuffle is running or was killed.

test_faults_each_step.c stops a shuffle at every step; here a sample of those states meets
zarr, anndata and annbatch.
"""

import json
import os
import shutil
import signal
import subprocess

import anndata as ad
import numpy as np
import pytest
import zarr

import annfeed
import program
import shuffled
import support
from program import PROGRAM

OLD, ADDED = support.make_adata(24, 6, seed=1), support.make_adata(12, 6, seed=2)
BOTH = support.concat([OLD, ADDED])


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return shuffled.write_inputs([OLD, ADDED], tmp_path_factory.mktemp("inputs"))


@pytest.fixture
def output(tmp_path):
    return tmp_path.resolve() / "out.zarr"


@pytest.fixture
def base(inputs, output):
    shuffled.shuffle(inputs[:1], output, dataset_size=18)
    return output


@pytest.fixture(scope="module")
def kill(disk_faults, tmp_path_factory):
    """Return a function that kills `annfeed shuffle` at the first call that `is_chosen` picks.

    `is_chosen` gets the verb and path of each call, and whether the commit has happened.
    """
    folder = tmp_path_factory.mktemp("killing")
    log, trial = folder / "log", folder / "trial"

    def run(output, arguments, **faults):
        command = [PROGRAM, "shuffle", *arguments, "-o", output, "--seed=1", "--threads=1"]
        environment = os.environ | {"LD_PRELOAD": str(disk_faults)} | faults
        return subprocess.run(command, env=environment, capture_output=True, timeout=60).returncode

    def kill_at(output, arguments, is_chosen):
        shutil.rmtree(trial, ignore_errors=True)
        if output.exists():
            shutil.copytree(output, trial)
        assert run(trial, arguments, DISK_FAULT_LOG=str(log)) == 0
        lines = [line.split("\t") for line in log.read_text().splitlines()]
        calls = [(verb, path.partition("/trial/")[2]) for verb, path, _ in lines if verb != "sync"]
        last_journal = max(i for i, c in enumerate(calls) if c[1].endswith("journal.json.partial"))
        commit = calls.index(("rename", "zarr.json"), last_journal)
        step = next(i for i, call in enumerate(calls) if is_chosen(*call, i > commit))
        assert run(output, arguments, DISK_FAULT_KILL_AT=str(step + 1)) == -signal.SIGKILL

    return kill_at


def names_of(batches):
    return [name for batch in batches for name in batch["obs"].index]


def assert_all_readers_find(path, expected):
    with support.quietly():
        root = zarr.open_group(path, mode="r")
        groups = [root[name] for name in root if name.startswith("dataset_")]
        shuffled.assert_same_rows(support.concat([ad.io.read_elem(g) for g in groups]), expected)
    ours = annfeed.DatasetCollection(path)
    assert sorted(ours.obs().index) == sorted(expected.obs_names)
    assert ours.verify()


def assert_annbatch_finds(annbatch, path, expected):
    with support.quietly():
        loader = annbatch.Loader(
            batch_size=64, chunk_size=16, preload_nchunks=4, preload_to_gpu=False, to=None
        )
        batches = list(loader.use_collection(annbatch.DatasetCollection(path, mode="r")))
    assert sorted(names_of(batches)) == sorted(expected.obs_names)
    for batch in batches:
        support.assert_same_matrix(batch["X"], expected[batch["obs"].index].X)


APPEND_STATES = {
    "half-written": (lambda verb, path, _: path.startswith("dataset_3/X/data"), OLD),
    "half-deleted": (lambda verb, path, after: after and path.startswith("dataset_0/obs/"), BOTH),
}


@pytest.mark.parametrize(("is_chosen", "expected"), APPEND_STATES.values(), ids=APPEND_STATES)
def test_stock_readers_see_one_generation_of_a_killed_append(
    kill, inputs, base, is_chosen, expected, request
):
    kill(base, [inputs[1], "--append"], is_chosen)
    assert len(list(base.glob("dataset_*"))) == 4
    assert_all_readers_find(base, expected)
    assert_annbatch_finds(request.getfixturevalue("annbatch"), base, expected)


def test_the_pinned_root_is_what_zarr_would_have_written(kill, inputs, base):
    zarr.open_group(base, mode="r+").create_group("notes/inner", attributes={"by": "Zoë"})
    copy = shutil.copytree(base, base.parent / "copy.zarr")
    with support.quietly():
        zarr.consolidate_metadata(copy)
    kill(base, [inputs[1], "--append"], lambda verb, path, _: path == "dataset_2")
    with support.quietly():
        ours, theirs = (zarr.open_group(path, mode="r").metadata for path in (base, copy))
        assert ours.to_dict() == theirs.to_dict()


def test_a_killed_creation_is_empty_until_the_same_call_finishes_it(kill, inputs, output):
    kill(output, [*inputs, "--dataset-size=18"], lambda verb, path, _: path == "zarr.json")
    with pytest.raises(annfeed.FormatError, match="run the same command again"):
        support.make_loader().add_paths([output])
    with pytest.raises(FileNotFoundError), support.quietly():
        zarr.open_group(output, mode="r")
    collection = annfeed.DatasetCollection(output)
    assert collection.is_empty
    written = (output / "dataset_1/zarr.json").stat().st_mtime_ns
    collection.add_adatas(inputs, dataset_size=18)
    assert (output / "dataset_1/zarr.json").stat().st_mtime_ns == written
    assert json.loads((output / "zarr.json").read_text())["attributes"]["annfeed"]["seed"] == 1
    assert sorted(collection.obs().index) == sorted(BOTH.obs_names)


def test_a_killed_shuffle_keeps_no_rows_of_an_external_file_that_changed(kill, output, tmp_path):
    X = np.ones((24, 6), "float32")
    path = support.write(support.make_adata(X=X), tmp_path)
    support.replace_array(path, "X", X, external=str(tmp_path / "x.bin"))
    kill(output, [path, "--allow-files", tmp_path], lambda verb, path, _: path == "zarr.json")
    (2 * X).tofile(tmp_path / "x.bin")
    with pytest.warns(UserWarning, match="starts afresh"):
        annfeed.DatasetCollection(output).add_adatas([path], allow_files=tmp_path)
    assert (shuffled.read_collection(output).X == 2).all()


def test_a_loader_open_across_an_append_gives_old_rows_or_raises(inputs, base):
    old = shuffled.read_collection(base)
    loader = support.make_loader(batch_size=2, chunk_size=2, preload_nchunks=1).add_paths([base])
    epoch = iter(loader)
    batches = [next(epoch)]
    shuffled.shuffle(inputs[1:], base)
    with pytest.raises(annfeed.CorruptDataError):
        batches.extend(epoch)
    support.assert_batches_hold(batches, old.X)
    with pytest.raises(annfeed.CorruptDataError):
        list(loader)


def test_a_loader_raises_rather_than_read_deleted_chunks_as_zeros(kill, inputs, output):
    """Without our promise that each chunk is stored, only the array's document tells."""
    support.write_collection([OLD], output)
    loader = support.make_loader().add_paths([output], obs=[])
    kill(output, [inputs[1], "--append"], lambda verb, path, _: path == "dataset_0/X/data/c")
    assert (output / "dataset_0/X/indptr/zarr.json").exists()
    with pytest.raises(annfeed.CorruptDataError, match="X/data"):
        list(loader)


def test_an_append_keeps_attributes_and_members_that_are_not_ours(inputs, output):
    zarr.open_group(output, mode="w", zarr_format=3, attributes={"lab": "x", "score": 0.1})
    shuffled.shuffle(inputs[:1], output)
    zarr.open_group(output, mode="r+").create_array("notes", data=np.arange(3))
    shuffled.shuffle(inputs[1:], output)
    root = zarr.open_group(output, mode="r")
    assert (root.attrs["lab"], root.attrs["score"]) == ("x", 0.1)
    assert root["notes"][:].tolist() == [0, 1, 2]
    assert root.metadata.consolidated_metadata is None
    assert sorted(os.listdir(output)) == ["dataset_1", "notes", "zarr.json"]


def test_a_root_too_large_to_be_read_never_replaces_the_old_one(inputs, output, tmp_path):
    shuffled.shuffle(inputs[:1], output)
    group = {"zarr_format": 3, "node_type": "group", "attributes": {"note": "x" * 15 * 2**20}}
    (tmp_path / "group.json").write_text(json.dumps(group))
    for number in range(35):
        (output / f"group{number}").mkdir()
        (output / f"group{number}/zarr.json").hardlink_to(tmp_path / "group.json")
    with pytest.raises(annfeed.FormatError, match="would take more than 512 MiB"):
        shuffled.shuffle(inputs[1:], output)
    assert sorted(annfeed.DatasetCollection(output).obs().index) == sorted(OLD.obs_names)
    shutil.rmtree(output)


def test_attributes_too_large_to_be_read_never_replace_the_old_ones(inputs, output):
    shuffled.shuffle(inputs[:1], output)
    root = json.loads((output / "zarr.json").read_text())
    root["attributes"]["note"] = ""
    root["attributes"]["note"] = "x" * (16 * 2**20 - len(json.dumps(root)))
    (output / "zarr.json").write_text(json.dumps(root))
    with pytest.raises(annfeed.FormatError, match="would be too large to read"):
        shuffled.shuffle(inputs[1:], output)
    assert sorted(annfeed.DatasetCollection(output).obs().index) == sorted(OLD.obs_names)


def test_a_dataset_that_the_consolidated_list_omits_stays_hidden_and_whole(inputs, base):
    with support.quietly():
        zarr.consolidate_metadata(base)
    stray = shutil.copytree(base / "dataset_0", base / "dataset_7")
    before = shuffled.digest(stray)
    shuffled.shuffle(inputs[1:], base)
    assert sorted(os.listdir(base)) == ["dataset_7", "dataset_8", "dataset_9", "zarr.json"]
    assert shuffled.digest(stray) == before
    assert_all_readers_find(base, BOTH)


def test_annbatch_can_append_after_us_and_we_after_it(annbatch, inputs, base, tmp_path):
    theirs, last = support.make_adata(8, 6, seed=3), support.make_adata(5, 6, seed=4)
    paths = shuffled.write_inputs([theirs, last], tmp_path)
    shuffled.shuffle(inputs[1:], base)
    with support.quietly():
        annbatch.DatasetCollection(base).add_adatas(paths[:1], shuffle_chunk_size=2)
    assert annfeed.DatasetCollection(base).verify().problems == []
    shuffled.shuffle(paths[1:], base)
    assert_all_readers_find(base, support.concat([BOTH, theirs, last]))


def test_columns_that_the_disk_takes_for_one_are_refused(disk_faults, tmp_path, output):
    adata = OLD.copy()
    adata.obs = adata.obs[[]].assign(batch=1, Batch=2)
    folding = os.environ | {"LD_PRELOAD": str(disk_faults), "DISK_FAULT_FOLD_CASE": "1"}
    command = "shuffle", support.write(adata, tmp_path), "-o", output
    refusal = program.run(*command, env=folding, status=1).stderr
    assert 'obs: this disk cannot tell "Batch" from another name' in refusal
    program.run(*command, "--obs", "Batch", env=folding)
    assert set(annfeed.DatasetCollection(output).obs()["Batch"]) == {2}


def test_the_notes_of_macos_keep_no_shuffle_from_resuming(inputs, output, kill):
    kill(output, inputs, lambda verb, path, _: (verb, path) == ("rename", "zarr.json"))
    for folder in output, output / "dataset_0":
        for name in ".DS_Store", "._zarr.json":
            (folder / name).write_bytes(bytes(8))
    program.run("shuffle", *inputs, "-o", output)
    assert sorted(annfeed.DatasetCollection(output).obs().index) == sorted(BOTH.obs_names)

"""Each argument of add_adatas has its effect, and the call reports what it does."""

import io
import logging
import signal
import sys
import warnings

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import zarr
from zarr.codecs import BloscCodec, GzipCodec, ZstdCodec

import annfeed
import support
from annfeed import DatasetCollection
from annfeed._preshuffle.reporter import Reporter
from annfeed.errors import RefusedError
from support import assert_streams, make_adata, make_loader, write

PARTS = [make_adata(60, seed=seed) for seed in range(2)]
WHOLE = support.concat(PARTS)


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    return [write(part, folder, name=str(number)) for number, part in enumerate(PARTS)]


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out.zarr"


@pytest.fixture
def collection(output):
    return DatasetCollection(output)


def lengths(collection):
    return [group["X"].attrs["shape"][0] for group in collection]


def assert_holds_all_rows(collection):
    names = collection.obs().index
    assert sorted(names) == sorted(WHOLE.obs_names)
    assert_streams(make_loader().use_collection(collection), WHOLE[names].X)


@pytest.mark.parametrize(("shard_size", "rows"), [(32, 32), (35, 32), ("2KB", 16), (3, 8)])
def test_dense_chunks_and_shards_have_the_rows_asked_for(collection, tmp_path, shard_size, rows):
    path = write(make_adata(100, 32, layout="dense"), tmp_path)
    [group] = collection.add_adatas(path, n_obs_per_chunk=8, shard_size=shard_size)
    assert (group["X"].chunks, group["X"].shards) == ((8, 32), (rows, 32))


def test_sparse_chunks_and_shards_count_average_rows(collection, tmp_path):
    path = write(make_adata(100, 10, density=1), tmp_path)
    [group] = collection.add_adatas(path, n_obs_per_chunk=8, shard_size=32)
    for name in "X/data", "X/indices":
        assert (group[name].chunks, group[name].shards) == ((80,), (320,))


def test_dataset_size_counts_rows_and_an_append_keeps_it(collection, paths):
    assert lengths(collection.add_adatas(paths[0], dataset_size=50)) == [50, 10]
    assert lengths(collection.add_adatas(paths[1], dataset_size=7)) == [50, 50, 20]
    assert_holds_all_rows(collection)


def test_dataset_size_counts_decoded_bytes(collection, tmp_path):
    path = write(make_adata(100, 1024, layout="dense"), tmp_path)
    first, *_ = collection.add_adatas(path, dataset_size="160KB")
    # 40 rows of X alone; obs takes a little.
    assert first["X"].shape[0] in (39, 40)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, [("blosc", {"cname": "lz4", "clevel": 3, "shuffle": "shuffle"})]),
        ({"zarr_compressor": [ZstdCodec(level=7)]}, [("zstd", {"level": 7})]),
        ({"zarr_compressor": GzipCodec(level=2)}, [("gzip", {"level": 2})]),
        (
            {"zarr_compressor": (BloscCodec(cname="zstd", shuffle="bitshuffle"),)},
            [("blosc", {"cname": "zstd", "shuffle": "bitshuffle"})],
        ),
        ({"zarr_compressor": ()}, []),
        ({"zarr_compressor": None}, []),
    ],
)
def test_matrices_get_the_compressors_and_a_checksum(collection, paths, given, expected):
    [group] = collection.add_adatas(paths, **given)
    *codecs, checksum = (codec.to_dict() for codec in group["X/data"].compressors)
    assert checksum == {"name": "crc32c"}
    for codec, (name, settings) in zip(codecs, expected, strict=True):
        assert codec["name"] == name
        assert codec["configuration"].items() >= settings.items()
    assert_holds_all_rows(collection)


@pytest.mark.parametrize("merge", [None, "same", "unique", "first", "only"])
def test_var_is_merged_as_anndata_does(collection, tmp_path, merge):
    first, second = (make_adata(4, 3, seed=seed) for seed in range(2))
    first.var = first.var.assign(equal=[1, 2, 3], differing=[1.5, 2, 3], lone=[True, False, True])
    second.var = second.var.assign(equal=[1, 2, 3], differing=[4.5, 5, 6])
    paths = [write(first, tmp_path, name="first"), write(second, tmp_path, name="second")]
    [group] = collection.add_adatas(paths, merge=merge)
    expected = support.concat([first, second], join="outer", merge=merge).var
    pd.testing.assert_frame_equal(ad.io.read_elem(group["var"]), expected, check_column_type=False)


def test_var_subset_keeps_those_genes_in_the_inputs_order(collection, paths):
    collection.add_adatas(paths, var_subset=iter(["gene7", "gene2"]), shuffle=False)
    loader = make_loader().use_collection(collection)
    assert list(loader.var.index) == ["gene2", "gene7"]
    assert_streams(loader, WHOLE.X[:, [2, 7]])


@pytest.mark.filterwarnings("ignore::annfeed.errors.MixingWarning")
@pytest.mark.parametrize("groupby", ["label", ["label", "src_path"]])
def test_groupby_sorts_each_dataset_and_shuffles_each_class(collection, paths, groupby):
    collection.add_adatas(paths, groupby=groupby, dataset_size=60, rng=np.random.default_rng(0))
    obs = collection.obs()
    for dataset in obs[:60], obs[60:]:
        assert dataset.sort_values(groupby, kind="stable").index.equals(dataset.index)
        assert dataset["label"].nunique() == 3
    one_class = obs[:60].query("label == 'B' and src_path == src_path.iloc[0]")
    assert not one_class["number"].is_monotonic_increasing
    assert_holds_all_rows(collection)


def test_the_order_depends_on_rng_alone(paths, tmp_path):
    def order(name, seed=None, **arguments):
        rng = None if seed is None else np.random.default_rng(seed)
        collection = DatasetCollection(tmp_path / name).add_adatas(paths, rng=rng, **arguments)
        return tuple(collection.obs().index)

    seeded = order("a", 1)
    assert order("b", 1, shuffle_chunk_size=7, memory="1MB", threads=1) == seeded
    assert len({seeded, order("c", 2), order("d"), order("e"), tuple(WHOLE.obs_names)}) == 5
    assert order("f", 1, shuffle=False) == tuple(WHOLE.obs_names)


def test_x_obs_and_arrays_select_what_is_kept(collection, tmp_path):
    first, second = (part.copy() for part in PARTS)
    second.layers["counts"], second.X = second.X, second.X / 7
    for adata in first, second:
        adata.obsm = {"kept": np.ones((60, 2)), "dropped": np.ones((60, 2))}
    paths = [write(first, tmp_path, name="first"), write(second, tmp_path, name="second")]
    [group] = collection.add_adatas(
        paths, x={paths[1]: "layers/counts"}, obs="number", arrays=["obsm/kept"]
    )
    assert list(collection.obs().columns) == ["number", "src_path"]
    assert list(group["obsm"]) == ["kept"]
    assert_holds_all_rows(collection)


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        *(("memory", junk, ValueError) for junk in ("lots", "4 GBs", "-1GB", "", "0MB", 0, 4)),
        ("memory", 2.5, TypeError),
        ("shard_size", "1 light year", ValueError),
        ("dataset_size", 0, ValueError),
        ("n_obs_per_chunk", -1, ValueError),
        ("threads", 0, ValueError),
        ("encoding", "zipped", ValueError),
        ("merge", "all", ValueError),
        ("h5ad_compressor", "rar", ValueError),
        ("groupby", ["label", "label"], ValueError),
        ("rng", 7, TypeError),
        ("x", {"elsewhere.h5ad": "X"}, ValueError),
        ("load_adata", str, TypeError),
    ],
)
def test_a_bad_argument_is_named_and_nothing_is_written(paths, tmp_path, name, value, error):
    with pytest.raises(error, match=name):
        DatasetCollection(tmp_path / "out.zarr").add_adatas(paths, **{name: value})
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("inputs", "error"), [([], ValueError), ([7], TypeError)])
def test_inputs_must_be_inputs(collection, inputs, error):
    with pytest.raises(error, match="input"):
        collection.add_adatas(inputs)


def test_reading_modes_refuse_to_write(collection, output, paths):
    collection.add_adatas(paths[0])
    for read_only in (
        DatasetCollection(output, mode="r"),
        DatasetCollection(zarr.open(output, mode="r")),
    ):
        with pytest.raises(RefusedError, match="reading only"):
            read_only.add_adatas(paths[1])
    assert_holds_all_rows(DatasetCollection(output, mode="r+").add_adatas(paths[1]))


def test_a_repeated_append_is_refused_as_a_value_error(collection, paths):
    with pytest.raises(ValueError, match="doubled") as caught:
        collection.add_adatas(paths).add_adatas(paths[1])
    assert isinstance(caught.value, RefusedError)
    assert isinstance(caught.value, annfeed.AnnfeedError)


def test_notices_and_the_summary_are_logged_and_nothing_is_printed(
    collection, tmp_path, caplog, capfd
):
    adata = make_adata()
    adata.uns["colours"] = 1
    with caplog.at_level(logging.INFO, "annfeed"):
        collection.add_adatas(write(adata, tmp_path))
    left_out, summary = caplog.messages
    assert "uns/colours" in left_out
    assert "100 rows and 20 genes" in summary
    assert capfd.readouterr() == ("", "")


def test_a_terminal_gets_a_bar_and_the_summary(collection, paths, monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    collection.add_adatas(paths)
    assert "%|" in terminal.getvalue()
    assert "120 rows added" in terminal.getvalue()


def test_warnings_point_at_the_caller(collection, paths):
    with pytest.warns(UserWarning, match="unheard") as caught:
        collection.add_adatas(paths, var_subset=["gene1", "unheard"])
    assert caught[0].filename == __file__


def test_a_warning_made_an_error_comes_after_all_the_work(paths):
    collection = DatasetCollection(zarr.group())
    with warnings.catch_warnings(action="error"), pytest.raises(UserWarning, match="unheard"):
        collection.add_adatas(paths, var_subset=[*WHOLE.var_names, "unheard"])
    assert_holds_all_rows(collection)


def test_a_call_that_fails_still_warns_and_raises_its_own_error(collection, paths):
    def fail():
        collection.add_adatas([paths[0], paths[0]], var_subset=["gene1", "unheard"])

    with pytest.warns(UserWarning, match="unheard"), pytest.raises(RefusedError):
        fail()
    with warnings.catch_warnings(action="error"), pytest.raises(RefusedError, match="unheard"):
        fail()


def press_control_c_at_the_end(monkeypatch):
    def progress(self, stage, done, total, fraction):
        if stage == "finishing":
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(Reporter, "progress", progress)


@pytest.mark.parametrize("rows_before", [0, 60])
def test_control_c_leaves_the_old_collection_and_the_same_call_resumes(
    collection, paths, monkeypatch, caplog, rows_before
):
    if rows_before:
        collection.add_adatas(paths[0])
    added = paths[rows_before // 60 :]
    with monkeypatch.context() as patch:
        press_control_c_at_the_end(patch)
        with pytest.raises(KeyboardInterrupt):
            collection.add_adatas(added)
    assert collection.is_empty == (rows_before == 0)
    if rows_before:
        assert len(collection.obs()) == sum(lengths(collection)) == rows_before
    else:
        with pytest.raises(annfeed.FormatError, match="this collection is unfinished"):
            collection.obs()
    with caplog.at_level(logging.INFO, "annfeed"):
        collection.add_adatas(added)
    assert "resuming an interrupted run" in caplog.messages[-1]
    assert_holds_all_rows(collection)


@pytest.mark.parametrize(
    ("columns", "asked", "rows"),
    [(100, None, 64), (100_000, None, 7), (500_000, None, 1), (100_000, 64, 64)],
)
def test_wide_rows_get_fewer_to_a_chunk_unless_told(tmp_path, columns, asked, rows):
    path = write(ad.AnnData(obsm={"wide": np.ones((64, columns), np.uint8)}), tmp_path)
    collection = DatasetCollection(tmp_path / "out.zarr")
    [group] = collection.add_adatas(path, x="obsm/wide", n_obs_per_chunk=asked)
    assert group["X"].chunks == (rows, columns)

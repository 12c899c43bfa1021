"""What must not grow with the number of rows, or faster than the number of files."""

import itertools
import json
import pickle
import re
import resource
import shutil
from pathlib import Path

import h5py
import pandas as pd
import pytest
import scipy.sparse as sp

import annfeed
from annfeed import _core
from annfeed._inputs import join as input_join
from joining import count_joined_inputs
from support import assert_streams, concat, make_adata, make_loader, make_matrix, quietly, write


def write_hollow(folder, rows):
    """Write a file of empty rows, whose arrays take no room."""
    path = write(make_adata(4, 5, density=0), folder, name=str(rows))
    with h5py.File(path, "r+") as file:
        file["X"].attrs["shape"] = rows, 5
        del file["obs/_index"]
        file["obs/_index"] = ["a"]
        for name in "X/indptr", "obs/_index", "obs/number", "obs/label/codes":
            dtype, attributes = file[name].dtype, dict(file[name].attrs)
            del file[name]
            length = rows + (name == "X/indptr")
            file.create_dataset(name, (length,), dtype).attrs.update(attributes)
    return path


def bytes_read():
    return int(re.search(r"rchar: (\d+)", Path("/proc/self/io").read_text())[1])


def cost_of_resuming(path):
    before = bytes_read()
    first, second = (make_loader(codes="label").add_paths(path) for _ in range(2))
    batches = iter(first)
    next(batches)
    state = json.dumps(first.state_dict())
    second.load_state_dict(json.loads(state))
    assert next(iter(second))["index"].tolist() == next(batches)["index"].tolist()
    return bytes_read() - before, len(state)


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="needs the count of bytes read")
def test_a_trillion_rows_open_and_resume_at_the_cost_of_a_thousand(tmp_path):
    small, huge = (write_hollow(tmp_path, rows) for rows in (10**3, 10**12))
    cost_of_resuming(small)  # for the imports
    (small_read, small_state), (huge_read, huge_state) = map(cost_of_resuming, (small, huge))
    assert 0 < huge_read < 1.5 * small_read
    assert huge_state < small_state + 40  # the digits of some counts


def test_a_shuffle_of_impossibly_many_rows_is_refused_before_it_is_planned(tmp_path):
    path = write_hollow(tmp_path, 2**55)
    with pytest.raises(annfeed.FormatError, match=f"obs: the inputs' {2**55} rows would take"):
        annfeed.DatasetCollection(tmp_path / "out.zarr").add_adatas(path, memory="1GB")


def test_a_shuffle_writes_no_more_datasets_than_can_be_read(tmp_path):
    path = write_hollow(tmp_path, 200_001)
    with pytest.raises(ValueError, match="200001 rows in datasets of 2 make more than 100000"):
        annfeed.DatasetCollection(tmp_path / "out.zarr").add_adatas(path, dataset_size=2)
    assert not (tmp_path / "out.zarr").exists()


def test_too_many_columns_of_obsm_are_not_given_names(tmp_path):
    adata = make_adata(4)
    adata.obsm["wide"] = sp.csr_matrix((4, 2**28 + 1))
    path = write(adata, tmp_path)
    with pytest.raises(annfeed.FormatError, match="obsm/wide: it has 268435457 columns"):
        annfeed.DatasetCollection(tmp_path / "out.zarr").add_adatas(path, x="obsm/wide")


def copies(adatas, count, folder):
    originals = [write(adata, folder, name=f"original{i}") for i, adata in enumerate(adatas)]
    return [shutil.copy(originals[i % len(adatas)], folder / f"{i}.h5ad") for i in range(count)]


@pytest.fixture
def few_descriptors():
    usual = resource.getrlimit(resource.RLIMIT_NOFILE)
    highest = max(int(path.name) for path in Path("/proc/self/fd").iterdir())
    resource.setrlimit(resource.RLIMIT_NOFILE, (highest + 64, usual[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, usual)


@pytest.mark.filterwarnings("ignore:.*name")
@pytest.mark.usefixtures("few_descriptors")
def test_more_files_than_descriptors_are_preshuffled(tmp_path):
    adatas = [make_adata(3, genes="abc"), make_adata(2, genes="bcde", seed=1)]
    paths = copies(adatas, 150, tmp_path)
    annfeed.DatasetCollection(tmp_path / "out.zarr").add_adatas(
        paths, shuffle=False, allow_repeats=True
    )
    X = sp.vstack([concat(adatas, join="outer").X] * 75, format="csr")
    assert_streams(make_loader(batch_size=100, chunk_size=50).add_paths(tmp_path / "out.zarr"), X)


@pytest.mark.filterwarnings("ignore:.*name")
@pytest.mark.usefixtures("few_descriptors")
def test_more_zarr_stores_than_descriptors_are_preshuffled_and_loaded(tmp_path):
    adata = make_adata(3, genes="abc", obs={})
    original = write(adata, tmp_path, "zarr3")
    paths = [shutil.copytree(original, tmp_path / f"{i}.zarr") for i in range(80)]
    annfeed.DatasetCollection(tmp_path / "out.zarr").add_adatas(
        paths, shuffle=False, allow_repeats=True
    )
    for data in paths, tmp_path / "out.zarr":
        loader = make_loader(batch_size=100, chunk_size=50).add_paths(data)
        assert_streams(loader, sp.vstack([adata.X] * 80, format="csr"))


@pytest.mark.parametrize("var", [None, "union", "intersection", ["b", "c"]], ids=str)
def test_adding_files_one_by_one_joins_each_a_few_times(tmp_path, monkeypatch, var):
    lists = ["abc"] * 3 if var is None else ["abc", "bcd", "bce"]
    adatas = [make_adata(2, genes=genes, seed=seed) for seed, genes in enumerate(lists)]
    paths, joined = copies(adatas, 24, tmp_path), count_joined_inputs(monkeypatch)
    loader = make_loader(codes="label")
    for path in paths:
        loader.add_paths(path, var=var)
    whole = concat(adatas * 8, join="outer" if var == "union" else "inner")
    assert_streams(loader, whole.X)
    assert len(paths) < sum(joined) <= 7 * len(paths)


def joins(inputs, join):
    try:
        input_join.LoaderData(input_join.Extras()).add(inputs, join)
    except annfeed.errors.MismatchError:
        return False
    return True


@pytest.mark.parametrize("var", [None, "union", "intersection", ["a"]], ids=str)
def test_an_input_is_refused_exactly_if_the_whole_join_would_fail(var):
    join = input_join.GeneJoin() if var is None else input_join.GeneJoin.parse(var)
    lists = [pd.DataFrame(index=list(genes)) for genes in ("ab", "bc", "ca", "aa")]
    choices = [
        make_loader().add_dataset(make_matrix(2, 2), var=genes)._data.inputs[0]
        for genes in [*lists, None]
    ]
    for first, *others in itertools.product(choices, repeat=3):
        data, expected = input_join.LoaderData(input_join.Extras()), []
        for entry in first, first, *others:
            with quietly():
                if joins([*expected, entry], join):
                    data.add([entry], join)
                    expected.append(entry)
                else:
                    with pytest.raises(annfeed.errors.MismatchError):
                        data.add([entry], join)
            assert (data.inputs, data.n_obs) == (expected, 2 * len(expected))


def test_a_late_list_that_leaves_no_gene_to_all_is_refused(tmp_path):
    adatas = [make_adata(2, genes=genes) for genes in ("abc", "abcd", "ab", "ac", "bc")]
    loader = make_loader().add_paths(write(adatas[0], tmp_path), var="intersection")
    for adata in adatas[1:4]:
        loader.add_adata(adata)
    with pytest.raises(annfeed.errors.MismatchError, match="no gene in its var is in every other"):
        loader.add_adata(adatas[4])
    assert_streams(loader, concat(adatas[:4]).X)


def test_an_unpickled_loader_opens_its_collection_once(tmp_path, monkeypatch):
    adata, path = make_adata(12, 5), tmp_path / "out.zarr"
    collection = annfeed.DatasetCollection(path)
    collection.add_adatas([write(adata, tmp_path)], shuffle=False, dataset_size=3)
    loader, opened, open_file = make_loader().use_collection(collection), [], _core.File
    monkeypatch.setattr(_core, "File", lambda *given: opened.append(given) or open_file(*given))
    for times in 1, 2:
        loader = pickle.loads(pickle.dumps(loader))
        assert len(opened) == times
    assert_streams(loader, adata.X)

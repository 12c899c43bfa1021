"""Columns of obs as integer codes, against the values that anndata reads."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import annfeed
import support
from support import make_adata, make_loader, write

pytestmark = pytest.mark.filterwarnings("ignore:.* lacks columns that")

MISSING = None
CATEGORICAL = pd.Categorical(["T", "B", None, "T"], ["T", "unused", "B"])

# Two inputs' columns, and the categories that they make together.
COLUMNS = {
    "categories": (
        CATEGORICAL,
        pd.Categorical(["NK", "B"], ["NK", "B"]),
        ["T", "unused", "B", "NK"],
    ),
    "numbered": (pd.Categorical([7, 3], [7, 3]), pd.Categorical([3, 5, None]), [7, 3, 5]),
    "no categories": (pd.Categorical([None, None]), CATEGORICAL, ["T", "unused", "B"]),
    "some categorical": (CATEGORICAL, ["NK", "T", "NK"], ["T", "unused", "B", "NK"]),
    "strings": (["b", "é", "", "b"], ["B", "ab", "b"], ["", "B", "ab", "b", "é"]),
    "nullable strings": (pd.array(["b", None], "string"), pd.array(["a"], "string"), ["a", "b"]),
    "integers": (np.int8([5, -1, 5]), np.int64([2**40, -300, 5]), [-300, -1, 5, 2**40]),
    "nullable integers": (pd.array([4, None, 0], "Int32"), [2, 4], [0, 2, 4]),
    "booleans": ([True, True], pd.array([False, None], "boolean"), [False, True]),
    "floats": ([0.5, np.nan, -0.0, 0.0], [-2.0, 0.5, 9.0], [-2, 0, 0.5, 9]),
    "integers and floats": ([1, 2], [2.0, 2.5], [1, 2, 2.5]),
    "half floats": (np.float16([1, 0.5]), [0.5, 3.0], [0.5, 1, 3]),
    "booleans and integers": ([True, False], [2, 1], [0, 1, 2]),
    "the same as categories": (pd.Categorical([True, False]), pd.Categorical([2, 1]), [0, 1, 2]),
    "only missing": ([np.nan], [np.nan, np.nan], []),
    "first lacks it": (MISSING, CATEGORICAL, ["T", "unused", "B"]),
    "second lacks it": ([3, 1], MISSING, [1, 3]),
}


def adata_with(column, seed=0):
    n_obs = 3 if column is MISSING else len(column)
    obs = {"other": np.arange(n_obs)} | ({} if column is MISSING else {"label": column})
    return make_adata(n_obs, 2, obs=obs, seed=seed)


def values_of(adatas, name="label"):
    columns = [adata.obs.get(name, [None] * adata.n_obs) for adata in adatas]
    return [None if pd.isna(value) else value for column in columns for value in column]


def decoded(loader, name="label"):
    """Return the value that each row's code stands for, in the order of the rows."""
    categories, found = loader.categories[name], {}
    assert categories.is_unique
    values = [*categories, None]
    for batch in loader:
        codes = batch["codes"][name]
        assert codes.dtype == np.int64
        assert codes.min() >= -1
        found.update(zip(batch["index"].tolist(), [values[code] for code in codes], strict=True))
    return [found[row] for row in range(loader.n_obs)]


def load(adatas, places, folder, **arguments):
    """Return a loader that has each AnnData as a "file" or in "memory"."""
    loader = make_loader(codes=["label"], batch_size=3, chunk_size=2, preload_nchunks=2)
    paths = [write(adata, folder, name=number) for number, adata in enumerate(adatas)]
    if places == "file file":
        return loader.add_paths(paths, **arguments)
    if places == "memory memory":
        return loader.add_adatas(adatas)
    for adata, path, place in zip(adatas, paths, places.split(), strict=True):
        loader.add_paths(path) if place == "file" else loader.add_adata(adata)
    return loader


@pytest.mark.parametrize("places", ["file file", "memory memory", "file memory", "memory file"])
@pytest.mark.parametrize("case", COLUMNS)
def test_one_mapping_serves_all_inputs(tmp_path, case, places):
    *columns, categories = COLUMNS[case]
    if columns[0] is MISSING and len(set(places.split())) > 1:
        columns.reverse()  # The first call must bring the column.
    adatas = [adata_with(column, seed) for seed, column in enumerate(columns)]
    loader = load(adatas, places, tmp_path, obs=[])
    assert loader.categories["label"].tolist() == categories
    assert decoded(loader) == values_of(adatas)


@pytest.mark.parametrize("places", ["file file", "memory memory", "file memory", "memory file"])
def test_numbers_beside_text_become_text_with_a_warning(tmp_path, places):
    adatas = [adata_with(pd.Categorical([1, 2, None])), adata_with(["2", "x"], 1)]
    with pytest.warns(UserWarning, match="text|strings"):
        found = decoded(load(adatas, places, tmp_path, obs=[]))
    assert found == ["1", "2", None, "2", "x"]


def test_booleans_held_as_objects_join_those_of_a_file(tmp_path):
    held = adata_with(pd.Series([False, None, True], dtype=object), 1)
    loader = make_loader(codes="label").add_paths(write(adata_with([True]), tmp_path), obs="other")
    assert decoded(loader.add_adata(held)) == [True, False, None, True]


def test_each_column_keeps_its_name_when_the_first_file_lacks_one(tmp_path):
    adatas = [adata_with(MISSING), adata_with(CATEGORICAL, 1)]
    paths = [write(adata, tmp_path, name=number) for number, adata in enumerate(adatas)]
    loader = make_loader(codes=["label", "other", "label"]).add_paths(paths, obs=["other"])
    assert list(loader.categories) == ["label", "other"]
    for name in loader.categories:
        assert decoded(loader, name) == values_of(adatas, name)
    assert all(batch["obs"].columns.tolist() == ["other"] for batch in loader)


def test_a_long_plain_column_is_coded_in_a_collection_and_after_pickling(tmp_path):
    donors = np.random.default_rng(0).integers(0, 700, 9000)
    path = write(make_adata(9000, 2, obs={"label": donors}), tmp_path)
    collection = annfeed.DatasetCollection(tmp_path / "atlas.zarr")
    collection.add_adatas(path, dataset_size=5000, rng=np.random.default_rng(0))
    loader = make_loader(codes="label", batch_size=500, chunk_size=100, threads=3)
    loader.add_paths(tmp_path / "atlas.zarr", obs=[])
    np.testing.assert_array_equal(loader.categories["label"], np.unique(donors))
    assert decoded(loader) == collection.obs()["label"].tolist()
    assert decoded(pickle.loads(pickle.dumps(loader))) == decoded(loader)


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("labelled/kang_5donors.h5ad", ["donor", "cell_type"]),
        ("genotypes/1000g_phase3_17k.h5ad", ["super_pop", "pop"]),
    ],
)
@pytest.mark.filterwarnings("ignore::annfeed.errors.MixingWarning")  # the files are sorted
def test_published_labels_decode_to_what_anndata_reads(real_data, name, columns):
    adata = support.read(real_data / name)
    loader = make_loader(codes=columns, batch_size=1024, chunk_size=512)
    batches = list(loader.add_paths(real_data / name, obs=[]))
    for column in columns:
        codes = np.concatenate([batch["codes"][column] for batch in batches])
        expected = adata.obs[column].iloc[support.order_of(batches)]
        assert loader.categories[column][codes].tolist() == expected.tolist()


def test_without_obs_no_batch_runs_any_code_of_pandas(tmp_path):
    path = write(make_adata(200), tmp_path)

    def pandas_calls(obs):
        batches = iter(make_loader(codes=["label", "number"]).add_paths(path, obs=obs))
        files = []
        sys.setprofile(lambda frame, *_: files.append(frame.f_code.co_filename))
        try:
            assert len(list(batches)) == 25
        finally:
            sys.setprofile(None)
        return sum(file.startswith(str(Path(pd.__file__).parent)) for file in files)

    assert pandas_calls([]) == 0
    assert pandas_calls(["label"]) > 0


def test_codes_may_be_changed_without_harm_to_later_batches():
    adata = make_adata(40)
    loader = make_loader(codes="label").add_adata(adata)
    for batch in loader:
        batch["codes"]["label"][:] = 99
    assert decoded(loader) == values_of([adata])


def test_a_column_that_no_input_has_is_an_error(tmp_path):
    adata = make_adata()
    with pytest.raises(ValueError, match=r'no column "lable".*label, number'):
        make_loader(codes="lable").add_paths(write(adata, tmp_path))
    with pytest.raises(ValueError, match="codes names 'lable'"):
        make_loader(codes="lable").add_adata(adata)
    with pytest.raises(ValueError, match="codes names 'label'"):
        make_loader(codes="label").add_dataset(adata.X)
    with pytest.raises(TypeError, match="codes must hold names"):
        make_loader(codes=[0])


def test_a_code_beyond_the_categories_is_an_error(tmp_path):
    path = write(adata_with(CATEGORICAL), tmp_path)
    support.replace_array(path, "obs/label/codes", np.int8([0, 1, 3, 0]))
    with pytest.raises(annfeed.CorruptDataError, match="row 2: code 3"):
        list(make_loader(codes="label").add_paths(path, obs=[]))

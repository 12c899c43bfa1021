"""Files, objects and their collection give the same obs and codes, with no value changed."""

import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import annfeed
import support
from support import make_adata, write

pytestmark = pytest.mark.filterwarnings("ignore:.*(lacks columns that|read as text)")


def ordered(*levels):
    return pd.Categorical(levels[:1], levels, ordered=True)


def studies(columns, first=0):
    """Return an AnnData for each version of the column "c"; None leaves it out."""
    sizes = [2 if column is None else len(column) for column in columns]
    return [
        make_adata(size, 2, obs={"n": range(size)} | ({} if c is None else {"c": c}), seed=seed)
        for seed, (size, c) in enumerate(zip(sizes, columns, strict=True), first)
    ]


def new_loader():
    return annfeed.Loader(batch_size=10**6, codes=["c"])


def labels_of(loader):
    """Return the column and its categories, once the codes are seen to stand for its values."""
    [batch] = loader
    column, categories = batch["obs"]["c"], loader.categories["c"]
    assert categories.is_unique
    values = [*categories, None]
    assert plain(column) == [values[code] for code in batch["codes"]["c"]]
    return column, categories


def plain(values):
    return [None if pd.isna(value) else value for value in pd.Series(values).astype(object)]


def joined(columns, folder):
    """Return the column and its categories, which must not depend on the way in."""
    adatas = studies(columns)
    paths = [write(adata, folder, name=number) for number, adata in enumerate(adatas)]
    collection = annfeed.DatasetCollection(folder / "c.zarr")
    collection.add_adatas(paths, shuffle=False, dataset_size=max(3, *map(len, adatas)))
    column, categories = labels_of(new_loader().add_paths(paths))
    for loader in new_loader().add_adatas(adatas), new_loader().use_collection(collection):
        other = labels_of(loader)
        pd.testing.assert_series_equal(other[0], column, check_exact=True)
        pd.testing.assert_index_equal(other[1], categories)
    return column, categories


BIG = 2**53 + 1


@pytest.mark.parametrize(
    ("columns", "dtype", "values"),
    [
        ([[3, 2**60], [0.5]], "float64", [3, 2**60, 0.5]),
        ([[BIG, BIG - 1], [np.nan, -4.0]], "Int64", [BIG, BIG - 1, None, -4]),
        ([np.uint64([BIG]), [-1]], "int64", [BIG, -1]),
        ([np.uint64([2**64 - 1]), [1], [2.0]], "UInt64", [2**64 - 1, 1, 2]),
        ([np.uint64([2**64 - 1]), [-1]], "str", [str(2**64 - 1), "-1"]),
        ([[BIG, 1], np.float32([0.5, 1])], "str", [str(BIG), "1", "0.5", "1"]),
        ([pd.Categorical([BIG, BIG - 1]), pd.Categorical([1.0])], "category", [BIG, BIG - 1, 1]),
        ([[7], [7.0, -0.0, np.nan], ["nan", "0"]], "str", ["7", "7", "0", None, "nan", "0"]),
        ([np.float32([0.1, 1e7]), ["0.1"]], "str", ["0.1", "10000000", "0.1"]),
        ([np.float32([0.1]), [0.1], ["x"]], "str", [repr(float(np.float32(0.1))), "0.1", "x"]),
        ([[True], ["True", "1"]], "str", ["True", "True", "1"]),
        ([[True], [1], ["x"]], "str", ["1", "1", "x"]),
        ([pd.Categorical([30, 10], [30, 10]), [5.0, 10]], "category", [30, 10, 5, 10]),
    ],
)
def test_values_are_neither_merged_nor_split(tmp_path, columns, dtype, values):
    column, _ = joined(columns, tmp_path)
    assert plain(column) == values
    assert column.dtype == dtype or (dtype == "str" and pd.__version__ < "3")


def test_long_integers_that_become_text_say_so():
    with pytest.warns(UserWarning, match='"c" holds integers in dataset 1.* too long'):
        labels_of(new_loader().add_adatas(studies([[0.5], [BIG]])))


@pytest.mark.parametrize(
    ("columns", "categories", "is_ordered"),
    [
        ([ordered(*"lmh"), ordered(*"lh"), ordered(*"m")], "lmh", True),
        ([ordered(*"lm"), ordered(*"mhx")], "lmhx", True),
        ([ordered(*"lmh"), ["h", "l"]], "lmh", True),
        ([ordered(*"lmh"), ["x"]], "lmhx", False),
        ([ordered(*"lh"), ordered(*"lm")], "lhm", False),
        ([ordered(*"lh"), ordered(*"lmh")], "lhm", False),
        ([ordered(*"lh"), ordered(*"hl")], "lh", False),
        ([ordered(*"ab"), ordered(*"cd")], "abcd", False),
    ],
)
def test_categories_are_ordered_only_as_the_inputs_say(tmp_path, columns, categories, is_ordered):
    column, _ = joined(columns, tmp_path)
    assert ("".join(column.cat.categories), column.cat.ordered) == (categories, is_ordered)


def random_column(rng):
    numbers = rng.integers(-2, 4, rng.integers(1, 5))
    gaps = rng.random(len(numbers)) < 0.3
    text = np.array(["b", "1", "", "é", "a", "0.5"], object)[numbers]
    kinds = [
        numbers.astype("int8"),
        numbers * BIG,
        abs(numbers).astype("uint64") * np.uint64(2**62 + 1),
        np.where(gaps, np.nan, numbers / 2).astype("float32"),
        numbers.astype(float),
        numbers > 0,
        pd.arrays.IntegerArray(numbers, gaps),
        pd.array(np.where(gaps, None, text), "string"),
        list(text),
    ]
    column = kinds[rng.integers(len(kinds))]
    if rng.random() < 0.4:
        values = np.asarray(pd.Series(column).dropna().tolist() or [0])
        return pd.Categorical(values, rng.permutation(np.unique(values)), rng.random() < 0.5)
    return column


def identity(value):
    """What is the same for equal values, also for a number and the text that spells it."""
    try:
        return Fraction({"True": 1, "False": 0}.get(value, value))
    except (TypeError, ValueError):
        return value


@pytest.mark.parametrize("seed", range(12))
def test_random_columns_keep_their_values_on_every_way_in(tmp_path, seed):
    rng = np.random.default_rng(seed)
    columns = [random_column(rng) for _ in range(3)] + [None] * (seed % 2)
    column, _ = joined(columns, tmp_path)
    given = [value for each in columns for value in plain([None] * 2 if each is None else each)]
    assert list(map(identity, plain(column))) == list(map(identity, given))


def test_very_many_plain_values_beside_a_categorical_stay_plain(tmp_path):
    columns = [pd.Categorical([-1], [-2, -1]), np.arange(66_000)[::-1]]
    column, categories = joined(columns, tmp_path)
    assert column.dtype == "Int64"
    np.testing.assert_array_equal(categories, np.arange(-1, 66_000))


def test_each_column_that_an_input_lacks_is_named(tmp_path):
    names = [f"column number {number}" for number in range(150)]
    adatas = [make_adata(2, obs=dict.fromkeys(names, 1)), make_adata(2, obs={"own": 1}, seed=1)]
    paths = [write(adata, tmp_path, name=f"study{n}") for n, adata in enumerate(adatas)]
    with pytest.warns(UserWarning, match="lacks columns") as caught:
        annfeed.DatasetCollection(tmp_path / "c.zarr").add_adatas(paths)
    said = [str(warning.message) for warning in caught]
    for name, lacking in [("own", paths[0]), *((name, paths[1]) for name in names)]:
        assert [text.split(" lacks")[0] for text in said if f'"{name}"' in text] == [str(lacking)]


def test_a_lacking_column_is_traced_to_the_path_that_was_given(tmp_path):
    first = write(make_adata(2, obs={"age": 1}), tmp_path, name="first")
    second = write(make_adata(2, obs={"own": 1}, seed=1), tmp_path, name="second")
    collection = annfeed.DatasetCollection(tmp_path / "c.zarr").add_adatas(first)
    with pytest.warns(UserWarning, match="lacks columns") as caught:
        collection.add_adatas(second)
    start = f"{second} lacks columns that are in {tmp_path / 'c.zarr'}, so its rows"
    assert any(str(warning.message).startswith(start) for warning in caught)


def appended(columns, folder):
    """Append one after the other, and check that no row's code ever changes."""
    collection, codes = annfeed.DatasetCollection(folder / "c.zarr"), {}
    adatas = studies(columns)
    size = max(3, *map(len, adatas))
    for number, adata in enumerate(adatas):
        collection.add_adatas(write(adata, folder, name=number), dataset_size=size)
        if "c" not in adata.obs and not codes:
            continue
        loader = new_loader().use_collection(collection)
        [batch] = loader
        before, codes = codes, dict(zip(batch["obs"].index, batch["codes"]["c"], strict=True))
        assert before.items() <= codes.items()
    return labels_of(loader)


@pytest.mark.parametrize(
    ("columns", "dtype", "categories"),
    [
        ([[9, 5, 7], [8, 5, 1], None, [0, 9]], "Int64", [5, 7, 9, 1, 8, 0]),
        ([[True], [False], [-0.5]], "float64", [1, 0, -0.5]),
        ([None, [*"zm"], [*"ya"]], "str", [*"mzay"]),
        ([[np.nan], [*"zm"], [*"a"]], "str", [*"mza"]),
        ([[10, 2], [1], ["x", "0"], [-1]], "category", ["2", "10", "1", "x", "0", "-1"]),
        ([[*"zkm"], [*"b"], pd.Categorical([*"ya"], [*"yam"])], "category", [*"kmzbya"]),
    ],
)
def test_appends_keep_every_code(tmp_path, columns, dtype, categories):
    column, found = appended(columns, tmp_path)
    assert found.tolist() == categories
    assert column.dtype == dtype or (dtype == "str" and pd.__version__ < "3")


@pytest.mark.parametrize("seed", range(100, 106))
def test_random_appends_keep_every_code(tmp_path, seed):
    rng = np.random.default_rng(seed)
    columns = [random_column(rng) for _ in range(3)]
    column, _ = appended(columns, tmp_path)
    assert column.count() == sum(pd.Series(each).count() for each in columns)


def test_a_categorical_keeps_its_codes_beside_very_many_new_values(tmp_path):
    _, categories = appended([pd.Categorical([-1], [-1, -3, -2]), np.arange(66_000)], tmp_path)
    assert categories.tolist() == [-1, -3, -2, *range(66_000)]


def test_a_collection_passes_its_codes_on_to_one_made_from_it(tmp_path):
    _, categories = appended([[*"zm"], [*"a"]], tmp_path)
    again = annfeed.DatasetCollection(tmp_path / "again.zarr").add_adatas(tmp_path / "c.zarr")
    assert list(labels_of(new_loader().use_collection(again))[1]) == list(categories) == [*"mza"]


def unusual_frame(start):
    numbers = np.arange(start, start + 5)
    columns = {
        "day": pd.date_range("2020-01-01", periods=20, tz="UTC")[numbers % 7],
        "month": pd.period_range("2020-01", periods=20, freq="M")[numbers],
        "thing": [[1], (2,), True, 1, None],
        "dose": pd.array([0.5, None, *numbers[2:]], "Float32"),
        "bin": pd.cut(numbers, [0, 3, 20]),
        7: numbers,
        "7": -numbers,
    }
    return pd.DataFrame(columns).set_axis(pd.MultiIndex.from_arrays([numbers // 2, numbers]))


def test_what_no_file_can_hold_comes_back_as_pandas_joins_it():
    frames = [unusual_frame(0), unusual_frame(5).drop(columns=["month", "dose"])]
    expected = pd.concat(frames)
    loader = support.make_loader(codes=["day", "bin"], batch_size=3)
    loader.add_datasets([np.ones((5, 1))] * 2, frames)
    assert loader.categories["day"].tolist() == sorted(set(expected["day"]))
    for batch in [*loader, *pickle.loads(pickle.dumps(loader))]:
        rows = expected.iloc[batch["index"]]
        pd.testing.assert_frame_equal(batch["obs"], rows)
        assert list(map(repr, batch["obs"]["thing"])) == list(map(repr, rows["thing"]))
        for name, codes in batch["codes"].items():
            assert [[*loader.categories[name], None][code] for code in codes] == plain(rows[name])


def test_beside_a_file_zoned_dates_and_row_numbers_become_text(tmp_path):
    frame = pd.DataFrame({"n": 0, "c": pd.to_datetime(["2020-01-02", None], utc=True)})
    loader = new_loader().add_paths(write(*studies([["soon"]]), tmp_path))
    with pytest.warns(UserWarning, match='"c" .* a type that no file can hold'):
        column, _ = labels_of(loader.add_dataset(np.ones((2, 2)), frame))
    assert plain(column) == ["soon", "2020-01-02 00:00:00+00:00", None]
    assert column.index.tolist() == ["cell0-0", "0", "1"]


def test_equal_categories_are_held_once(tmp_path):
    count, names = 12, [f"{number:0200}" for number in range(20_000)]
    column = pd.Categorical.from_codes([0], names)
    first, other = studies([pd.Categorical(["other"]), column])
    paths = [str(write(first, tmp_path, name="first")), *[str(write(other, tmp_path))] * count]
    script = f"""
        import re, annfeed
        def peak():
            return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
        paths = {paths}
        annfeed.Loader(codes=["c"]).add_paths(paths[:2]).categories
        before = peak()
        annfeed.Loader(codes=["c"]).add_paths(paths).categories
        print(peak() - before)
    """
    list_kib = len(names) * 200 / 1024
    assert int(support.run_python(script)) < count / 2 * list_kib

"""A batch's obs is an ordinary data frame, whether pandas' internals or `iloc` made it."""

import gc
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest

import annfeed
import support
from annfeed import _core
from annfeed._private_apis import pandas_blocks
from support import assert_streams, make_adata, make_loader, write

ROWS = 43
NUMBERS = np.arange(ROWS)
GAPS = NUMBERS % 7 == 5


def stored_columns():
    return {
        "label": pd.Categorical.from_codes(NUMBERS % 4 - 1, ["T", "B", "NK"], ordered=True),
        "number": NUMBERS,
        "other number": -NUMBERS,
        "fraction": (NUMBERS / 3).astype(np.float32),
        "flag": GAPS,
        "count": pd.arrays.IntegerArray(NUMBERS.astype(np.int16), GAPS),
        "verdict": pd.arrays.BooleanArray(NUMBERS % 2 == 0, GAPS),
        "text": ["x" * (row % 3) for row in NUMBERS],
        "note": pd.array(
            [None if GAPS[row] else "é細胞" if row == 20 else f"n{row}" for row in NUMBERS],
            "string",
        ),
    }


def held_frame():
    columns = stored_columns() | {
        "day": pd.date_range("2020-01-01", periods=ROWS, tz="UTC"),
        "dose": pd.arrays.FloatingArray(NUMBERS / 2, GAPS),
        "range": pd.interval_range(0, ROWS),
        "thing": [(row,) for row in range(ROWS)],
    }
    return pd.DataFrame(columns).set_axis(pd.Index([f"c{row}" for row in NUMBERS], name="cell"))


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    path = write(make_adata(ROWS, 3, obs=stored_columns()), tmp_path_factory.mktemp("obs"))
    return path, support.read(path)


@pytest.fixture(params=["stored", "held"])
def source(request, stored):
    """A function that adds data to a loader, and the X and obs to expect of it."""
    path, adata = stored
    if request.param == "stored":
        return lambda loader: loader.add_paths(path), adata.X, adata.obs
    frame = held_frame()
    return lambda loader: loader.add_dataset(adata.X, frame), adata.X, held_frame()


@pytest.fixture(params=["blocks", "iloc"])
def way(request, monkeypatch):
    if request.param == "iloc":
        monkeypatch.setattr(pandas_blocks, "agrees", lambda make_cut, frame: False)
    return request.param


def uses_blocks(loader):
    return loader._data.joined().obs._blocks_agree


def test_frames_outlive_the_loader_and_survive_pickling(source, way):
    add, X, obs = source
    loader = add(make_loader())
    batches = list(loader)
    assert uses_blocks(loader) == (way == "blocks")
    del loader
    gc.collect()
    assert {type(batch["obs"]) for batch in batches} == {pd.DataFrame}
    assert_streams(batches, X, obs)
    assert_streams(pickle.loads(pickle.dumps(batches)), X, obs)


def change_everything(frame):
    for column in range(frame.shape[1]):
        frame.iloc[1, column] = frame.iloc[0, column]
    frame.loc[:, "number"] = -1
    frame["other number"] = "replaced"
    frame.insert(0, "new", 1)
    del frame["flag"]
    for axis in frame.axes:
        axis.name = "renamed"
    frame.attrs["mark"] = 1
    frame.flags.allows_duplicate_labels = False


@pytest.mark.parametrize("shuffle", [True, False])
def test_a_change_to_one_frame_reaches_nothing_else(source, way, shuffle):
    add, X, obs = source
    # Unshuffled, the window is all rows in order, which pandas takes without a copy.
    loader = add(make_loader(shuffle=shuffle, batch_size=16, chunk_size=16))
    batches = iter(loader)
    before, changed = next(batches), next(batches)
    expected = obs.iloc[changed["index"]].copy()
    expected.index, expected.columns = expected.index.copy(), expected.columns.copy()
    change_everything(changed["obs"])
    change_everything(expected)
    pd.testing.assert_frame_equal(changed["obs"], expected, check_column_type=False)
    others = [before, *batches]
    support.assert_batches_hold(others, X, obs)
    assert [batch["obs"].attrs for batch in others] == [{}, {}]
    assert_streams(loader, X, obs)


@pytest.mark.skipif(pd.__version__ < "3", reason="needs copy on write")
def test_what_is_derived_from_a_frame_is_copied_on_write(source):
    add, X, obs = source
    batch = next(iter(add(make_loader())))
    frame = batch["obs"]
    for derived in frame["number"], frame["note"], *map(pd.Series, frame.axes):
        derived.iloc[0] = derived.iloc[1]
    support.assert_batches_hold([batch], X, obs)


class Subclass(pd.DataFrame):
    @property
    def _constructor(self):
        return Subclass


def with_attrs(frame):
    frame.attrs["study"] = "one"
    return frame


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame.reset_index(drop=True),
        lambda frame: frame.set_index(["label", "number"]),
        lambda frame: frame.set_axis(pd.date_range("2020", periods=ROWS)),
        lambda frame: frame.set_axis(pd.MultiIndex.from_product([["a", "b"], [1, 2]]), axis=1),
        lambda frame: frame.set_axis(["same"] * 4, axis=1),
        lambda frame: frame[[]],
        lambda frame: frame.set_flags(allows_duplicate_labels=False),
        with_attrs,
        Subclass,
    ],
)
def test_unusual_frames_keep_what_they_have(change):
    frame = change(held_frame().iloc[:, :4])
    for batch in make_loader().add_dataset(np.zeros((ROWS, 1)), frame):
        expected = frame.iloc[batch["index"]]
        pd.testing.assert_frame_equal(batch["obs"], expected, check_freq=False)
        assert (type(batch["obs"]), batch["obs"].attrs) == (type(frame), frame.attrs)


def raises(frame):
    raise AttributeError("no such thing")


def warns(frame):
    warnings.warn("going away", DeprecationWarning, stacklevel=1)
    return frame


def lacks_an_attribute(frame):
    del frame.index._id
    return frame


@pytest.mark.parametrize(
    "fault", [raises, warns, lacks_an_attribute, lambda frame: frame.assign(number=1000)]
)
def test_internals_that_misbehave_are_not_used(source, monkeypatch, fault):
    add, X, obs = source
    make = pandas_blocks.Layout._frame
    monkeypatch.setattr(pandas_blocks.Layout, "_frame", lambda *arguments: fault(make(*arguments)))
    loader = add(make_loader())
    assert_streams(loader, X, obs)
    assert uses_blocks(loader) is False


def test_a_first_window_of_one_row_is_enough_to_check(stored):
    path, adata = stored
    loader = annfeed.Loader(batch_size=1, chunk_size=1, preload_nchunks=1, return_index=True)
    batches = iter(loader.add_paths(path))
    support.assert_batches_hold([next(batches), next(batches)], adata.X, adata.obs)
    assert uses_blocks(loader)


def decode(data, offsets, first, count):
    objects = np.empty(count, object)
    _core.decode_strings(data, np.array(offsets, np.int64), first, objects)
    return objects.tolist()


def test_each_string_is_decoded_by_itself():
    data, offsets = b"abc\xc3\xa9\xc3\xa9", [0, 2, 2, 3, 5, 6, 7]
    expected = ["ab", "", "c", "é", r"\xc3", r"\xa9"]
    for first in range(7):
        for end in range(first, 7):
            assert decode(data, offsets, first, end - first) == expected[first:end]


@pytest.mark.parametrize(
    ("offsets", "first", "count"),
    [
        ([0, 1], -1, 1),
        ([0, 1], 1, 1),
        ([], 0, 0),
        ([0, 4], 0, 1),
        ([-1, 1], 0, 1),
        ([0, 9, 2], 0, 2),
    ],
)
def test_strings_outside_their_buffers_are_refused(offsets, first, count):
    with pytest.raises(ValueError, match="string"):
        decode(b"abc", offsets, first, count)


def test_boolean_categories_beside_numbers_become_0_and_1():
    frames = [pd.DataFrame({"c": pd.Categorical(each)}) for each in ([True, False], [1, 2])]
    loader = annfeed.Loader(batch_size=4).add_datasets([np.ones((2, 1))] * 2, frames)
    [batch] = loader
    assert batch["obs"]["c"].tolist() == [1, 0, 1, 2]

"""The rule by which `where` and `exclude` choose rows, against pandas."""

import os

import anndata as ad
import numpy as np
import pandas as pd
import pytest

from annfeed import _core
from annfeed._obs import conditions

ROWS = 5000
STAGES = ["young", "adult", "old"]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    rng = np.random.default_rng(0)

    def pick(*values):
        return np.array(values, object)[rng.integers(len(values), size=ROWS)]

    obs = pd.DataFrame(
        {
            "tissue": pd.Categorical(pick("lung", "blood", "a,b=c:d", None)),
            "stage": pd.Categorical(pick(*STAGES), STAGES, ordered=True),
            "dose": pd.Categorical(pick(0.5, 5.0, 50.0).astype(float)),
            "barcode": [f"cell{row}" for row in range(ROWS)],
            "mito": pick(0.1, 0.2, -0.0, np.nan, np.inf).astype(np.float32),
            "long": pick(2**62, 2**62 + 1, -3).astype(np.int64),
            "hash": pick(2**64 - 1, 2**64 - 2, 7).astype(np.uint64),
            "age": pd.array(pick(1, 2, 3, None), "Int32"),
            "doublet": pick(True, False).astype(bool),
        }
    ).rename(index=str)
    path = tmp_path_factory.mktemp("conditions") / "a.h5ad"
    ad.AnnData(obs=obs).write_h5ad(path)
    file = _core.File(os.fsencode(path), ())
    return obs, lambda where=None, exclude=None: conditions.mask(file.open_obs, where, exclude)


CASES = [
    ({"tissue": ["lung", "a,b=c:d"]}, lambda o: o.tissue.isin(["lung", "a,b=c:d"])),
    ({"tissue": "lung"}, lambda o: o.tissue == "lung"),
    ({"tissue": [None, "blood"]}, lambda o: o.tissue.isna() | (o.tissue == "blood")),
    ({"stage": slice("adult", None)}, lambda o: o.stage >= "adult"),
    ({"dose": [5, slice(None, 1)]}, lambda o: o.dose.isin([0.5, 5])),
    ({"barcode": {"cell7", "cell4999"}}, lambda o: o.barcode.isin(["cell7", "cell4999"])),
    ({"barcode": slice("cell2", "cell3")}, lambda o: o.barcode.str.startswith("cell2")),
    ({"mito": [0.1, 0, np.inf]}, lambda o: (o.mito == 0.1) | (o.mito == 0) | np.isinf(o.mito)),
    ({"mito": slice(0.1, 0.2)}, lambda o: (o.mito >= 0.1) & (o.mito < 0.2)),
    ({"mito": np.nan}, lambda o: o.mito.isna()),
    ({"long": np.array([2**62 + 1])}, lambda o: o.long == 2**62 + 1),
    ({"long": slice(-3.5, 2**62 + 1)}, lambda o: o.long <= 2**62),
    ({"hash": [2**64 - 2, -1, 2**64]}, lambda o: o.hash == 2**64 - 2),
    ({"age": slice(1.5, None)}, lambda o: (o.age >= 1.5).fillna(False)),
    ({"age": pd.NA}, lambda o: o.age.isna()),
    ({"doublet": True}, lambda o: o.doublet),
    ({("tissue", "dose"): ("lung", 5)}, lambda o: (o.tissue == "lung") & (o.dose == 5)),
    (
        {("stage", "mito"): [("old", None), ("young", slice(0.15, None))]},
        lambda o: ((o.stage == "old") & o.mito.isna()) | ((o.stage == "young") & (o.mito > 0.15)),
    ),
]


@pytest.mark.parametrize(("condition", "expected"), CASES)
def test_a_condition_chooses_the_rows_that_pandas_does(table, condition, expected):
    obs, mask = table
    wanted = expected(obs).to_numpy(bool)
    assert wanted.any()
    np.testing.assert_array_equal(mask(where=condition), wanted)
    np.testing.assert_array_equal(mask(exclude=condition), ~wanted)


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_dates_of_any_century_are_told_apart_to_their_last_unit(unit):
    days = np.array(["1700-02-28", "1899-12-31", "2000-02-29", "2100-03-01"], f"datetime64[{unit}]")
    tick = np.timedelta64(1, unit)
    frame = pd.DataFrame({"day": np.concatenate([days - tick, days, days + tick])})
    for day in map(pd.Timestamp, days):
        later = day + pd.Timedelta(1, "ns")
        for given, wanted in [(day, frame.day == day), (slice(later, None), frame.day > day)]:
            found = conditions.met_in_frame("where", {"day": given}, frame)
            np.testing.assert_array_equal(found, wanted)
    with pytest.raises(ValueError, match="give a date"):
        conditions.met_in_frame("where", {"day": "1900-02-29"}, frame)


def test_all_of_where_must_hold_and_any_of_exclude_drops(table):
    obs, mask = table
    found = mask({"tissue": "lung", "stage": "old"}, {"doublet": True, "dose": 5})
    wanted = (obs.tissue == "lung") & (obs.stage == "old") & ~obs.doublet & (obs.dose != 5)
    np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ({"tisue": "lung"}, 'a.h5ad.*no column "tisue".*nearest is tissue'),
        ({"tissue": "Lungs"}, 'a.h5ad.*no value "Lungs".*nearest are "lung"'),
        ({"barcode": "cells4321"}, 'no value "cells4321".*nearest are "cell4321"'),
        ({"stage": slice("aged", None)}, 'no value "aged"'),
        ({"dose": 7}, 'no value "7"'),
        ({"mito": "high"}, 'float32.*"high".*give a number'),
        ({"barcode": slice(None, 20)}, "does not order as the number 20"),
        ({"mito": slice(0, 1, 2)}, "no step"),
        ({("tissue", "dose"): [("lung",)]}, "tuples of 2 values"),
    ],
)
def test_a_wrong_condition_is_an_error(table, condition, message):
    with pytest.raises(ValueError, match=message):
        table[1](condition)

"""Holdouts from one collection."""

import numpy as np
import pandas as pd
import pytest

import shuffled
import support
from sampling import seeded


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    donors = pd.Categorical(np.repeat([*"abcdefghi", None], 100))
    obs = {"donor": donors, "label": pd.Categorical(np.arange(1000) % 2)}
    return support.write(support.make_adata(1000, obs=obs), tmp_path_factory.mktemp("cells"))


def assert_divides(masks, sizes):
    assert [mask.sum() for mask in masks] == sizes
    assert (np.sum(masks, axis=0) == 1).all()


def test_groups_stay_whole_and_the_seed_chooses_them(cells, tmp_path):
    collection = shuffled.shuffle([cells], tmp_path / "out.zarr")
    donors = collection.obs(["donor"])["donor"].cat.codes
    masks = collection.split(by="donor", fractions=(0.7, 0.2, 0.1), rng=seeded())
    assert_divides(masks, [700, 200, 100])
    assert [donors[mask].nunique() for mask in masks] == [7, 2, 1]
    assert_divides(collection.split("donor", (0.998, 0.001, 0.001)), [800, 100, 100])
    held_out = {donors[collection.split("donor", rng=seeded(seed))[1]].iloc[0] for seed in range(8)}
    assert len(held_out) > 2
    np.testing.assert_array_equal(collection.split("donor"), collection.split("donor"))
    with pytest.raises(ValueError, match="'label' has 2 distinct"):
        collection.split("label", (0.5, 0.3, 0.2))
    with pytest.raises(ValueError, match="add up to 1"):
        collection.split(fractions=(90, 10))


@pytest.mark.parametrize("arguments", [{}, {"groupby": "label"}, {"shuffle": False}], ids=str)
def test_rows_are_split_into_ranges_only_where_that_is_random(cells, tmp_path, arguments):
    collection = shuffled.shuffle([cells], tmp_path / "out.zarr", **arguments)
    masks = collection.split(fractions=(0.8, 0.2))
    assert_divides(masks, [800, 200])
    assert (np.count_nonzero(np.diff(masks[1])) <= 2) == (not arguments)
    held_out = collection.obs()[masks[1]]
    assert (held_out["donor"].nunique(), held_out["label"].nunique()) == (9, 2)

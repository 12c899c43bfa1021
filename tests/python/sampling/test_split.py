"""Holdouts from one collection."""

import numpy as np
import pandas as pd
import pytest

import shuffled
import support
from sampling import seeded
from screens import BY, DMSO, screen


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


def study(number):
    adata = support.make_adata(200, seed=number)
    adata.obs = pd.DataFrame(
        {
            "donor": pd.Categorical([f"d{(7 * number + row % 10) % 23}" for row in range(200)]),
            "label": pd.Categorical(np.arange(200) % 2),
        },
        index=[f"s{number}c{row}" for row in range(200)],
    )
    return adata


@pytest.mark.parametrize(
    ("by", "arguments"),
    [
        (None, {}),
        (None, {"shuffle": False}),
        (None, {"dataset_size": 128}),
        ("donor", {}),
        ("donor", {"groupby": "label"}),
    ],
    ids=str,
)
def test_an_append_moves_no_cell_to_another_part(tmp_path, by, arguments):
    paths, before = shuffled.write_inputs(map(study, range(4)), tmp_path), [set()] * 3
    for seed, added in enumerate([paths[:1], paths[1:3], paths[3:]]):
        collection = shuffled.shuffle(added, tmp_path / "out.zarr", seed, **arguments)
        obs, masks = collection.obs(), collection.split(by, (0.6, 0.2, 0.2))
        parts = [set(obs.index[mask]) for mask in masks]
        assert [old - new for old, new in zip(before, parts, strict=True)] == [set()] * 3
        assert (np.sum(masks, axis=0) == 1).all()
        assert np.mean(masks, axis=1) == pytest.approx([0.6, 0.2, 0.2], abs=0.1 if by else 0.001)
        assert by is None or sum(obs[by][mask].nunique() for mask in masks) == obs[by].nunique()
        before = parts


@pytest.mark.filterwarnings("ignore")
def test_rows_that_annbatch_has_moved_are_not_drawn_afresh(tmp_path):
    annbatch = pytest.importorskip("annbatch", reason="needs annbatch")
    paths = shuffled.write_inputs(map(study, range(4)), tmp_path)
    collection = shuffled.shuffle(paths[:1], tmp_path / "out.zarr")
    annbatch.DatasetCollection(tmp_path / "out.zarr").add_adatas(paths[1:2], shuffle_chunk_size=10)
    for by in None, "donor":
        with pytest.raises(ValueError, match="from 200 rows to 400"):
            collection.split(by)
    for path in paths[2:]:
        collection.add_adatas([path])
        for by in None, "donor":
            with pytest.raises(ValueError, match=r"another tool .* before one of its appends"):
                collection.split(by)
    assert shuffled.shuffle([collection], tmp_path / "new.zarr").split()[1].sum() == 80


@pytest.mark.parametrize("first", [{}, {"groupby": "label"}], ids=str)
def test_rows_that_an_append_has_grouped_are_not_drawn_afresh(tmp_path, first):
    paths = shuffled.write_inputs(map(study, range(2)), tmp_path)
    assert shuffled.shuffle(paths[:1], tmp_path / "out.zarr", **first).split()[1].sum() == 20
    collection = shuffled.shuffle(paths[1:], tmp_path / "out.zarr", groupby="label")
    with pytest.raises(ValueError, match="would now be trained on"):
        collection.split()
    copy = shuffled.shuffle([tmp_path / "out.zarr"], tmp_path / "new.zarr", groupby="label")
    assert copy.split()[1].sum() == 40


@pytest.mark.parametrize("arguments", [{}, {"groupby": "label"}], ids=str)
def test_groups_never_change_sides_when_each_study_comes_from_one_path(tmp_path, arguments):
    held = []
    for number in range(2):
        study(number).write_h5ad(path := tmp_path / "latest.h5ad")
        collection = shuffled.shuffle([path], tmp_path / "out.zarr", number, **arguments)
        if number and arguments:
            with pytest.raises(ValueError, match="two inputs had one path"):
                collection.split("donor")
        else:
            names = collection.obs().index[collection.split("donor", (0.5, 0.5))[1]]
            held.append({name for name in names if name.startswith("s0")})
    assert held == [held[0]] * len(held)


@pytest.fixture(scope="module")
def screened(tmp_path_factory):
    obs, folder = screen(), tmp_path_factory.mktemp("screen")
    adata = support.make_adata(len(obs), obs={name: obs[name].array for name in obs})
    return shuffled.shuffle([support.write(adata, folder)], folder / "out.zarr")


def test_named_combinations_are_held_out_and_controls_shared(screened):
    obs = screened.obs()
    is_control = obs["drug"] == "DMSO"
    named = {("line", "drug"): [("x", "a"), ("y", "b")]}
    held = pd.MultiIndex.from_frame(obs[BY]).isin(named["line", "drug"])
    np.testing.assert_array_equal(screened.mask(exclude=named), ~held)
    np.testing.assert_array_equal(screened.split(holdout=named), [~held, held])
    is_c = obs["drug"] == "c"
    parts = screened.split(holdout=[named, {"drug": "c"}], shared=DMSO)
    np.testing.assert_array_equal(parts, [~held & ~is_c, held | is_control, is_c | is_control])
    for seed in range(5):
        train, test = screened.split(BY, (0.99, 0.01), seeded(seed), shared=DMSO)
        np.testing.assert_array_equal(train & test, is_control)
        assert (train | test).all()
        assert len(obs.loc[~train, BY].drop_duplicates()) >= 1
        assert obs.loc[~train, BY].merge(obs.loc[train, BY]).empty


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"holdout": {("line", "drug"): [("x", "aspirin")]}}, "aspirin"),
        ({"holdout": {"plate": 7}}, "no row has the values in holdout"),
        ({"holdout": [{"line": "x"}, {"drug": "a"}]}, "in several parts"),
        ({"holdout": {"plate": [0, 1]}}, "names every row"),
        ({"holdout": DMSO, "shared": DMSO}, "only the rows that shared names"),
        ({"holdout": DMSO, "by": "line"}, "leave out by"),
        ({"holdout": {}}, "holdout is empty"),
    ],
)
def test_a_holdout_that_cannot_be_meant_is_refused(screened, given, message):
    with pytest.raises(ValueError, match=message):
        screened.split(**given)

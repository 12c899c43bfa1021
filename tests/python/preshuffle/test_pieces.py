"""AnnData objects that come one at a time are joined as a list of them is."""

import gc
import weakref

import numpy as np
import pandas as pd
import pytest

import annfeed
import shuffled
import support


def make_pieces():
    first = support.make_adata(30, 20, seed=0)
    other_genes = support.make_adata(20, 25, seed=1, dtype="int32")[:, ::-1].copy()
    other_genes.obs["extra"] = np.arange(20)
    return [
        first,
        other_genes,
        first[:0].copy(),
        support.make_adata(10, 20, seed=2, layout="dense"),
    ]


@pytest.mark.parametrize("memory", [None, "64KB"])
def test_a_generator_gives_the_collection_that_a_list_does(tmp_path, memory):
    path = support.write(support.make_adata(seed=5), tmp_path)
    inputs = [path, *make_pieces()]
    with support.quietly():
        shuffled.shuffle(inputs, tmp_path / "list.zarr", memory=memory)
        shuffled.shuffle(iter(inputs), tmp_path / "generator.zarr", memory=memory)
    listed, generated = (
        shuffled.read_collection(tmp_path / f"{n}.zarr") for n in ("list", "generator")
    )
    shuffled.assert_same_rows(generated, listed)
    pd.testing.assert_frame_equal(generated.obs, listed.obs)


def test_named_pieces_have_one_source_and_keep_what_each_measured(tmp_path):
    pieces, last = make_pieces(), support.make_adata(seed=5)
    path = support.write(last, tmp_path)
    with support.quietly():
        source = annfeed.Pieces(iter(pieces), name="mine")
        collection = shuffled.shuffle(
            [source, path], tmp_path / "out.zarr", assign={"mine": {"study": 1}, 1: {"study": 2}}
        )
        expected = support.concat([*pieces, last], join="outer")
    found = shuffled.read_collection(tmp_path / "out.zarr")
    support.assert_same_matrix(found[expected.obs_names, expected.var_names].X, expected.X)
    assert found.obs["src_path"].value_counts().to_dict() == {"mine": 60, str(path): 100}
    assert found.obs["study"].value_counts().to_dict() == {1: 60, 2: 100}
    numbers = pd.Series(found.uns["annfeed"]["src_row"], found.obs_names)
    assert list(numbers[expected.obs_names]) == [*range(60), *range(100)]
    assert list(collection.measured().loc["mine"].sum(axis=1)) == [20, 25]


@pytest.mark.parametrize("wrap", [annfeed.Pieces, iter])
def test_each_piece_is_let_go_before_the_next_is_made(tmp_path, wrap):
    made = []

    def make(seed):
        gc.collect(0)
        assert not [each for each in made if each() is not None]
        piece = support.make_adata(seed=seed)
        made.append(weakref.ref(piece.X.data))
        return piece

    collection = shuffled.shuffle(wrap(map(make, range(3))), tmp_path / "out.zarr")
    assert len(collection.obs()) == 300


def test_mistakes_are_explained(tmp_path):
    with pytest.raises(ValueError, match="mine: it gave no AnnData"):
        shuffled.shuffle(annfeed.Pieces(iter([]), name="mine"), tmp_path / "out.zarr")
    with pytest.raises(TypeError, match="piece 1 is a str, not an AnnData"):
        shuffled.shuffle(iter([support.make_adata(), "a.h5ad"]), tmp_path / "out.zarr")
    assert annfeed.DatasetCollection(tmp_path / "out.zarr").is_empty

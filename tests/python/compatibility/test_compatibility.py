"""What earlier releases wrote is still read, resumed and appended to; see tests/fixtures."""

import json
import runpy
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import annfeed
import support
from support import FIXTURES

RELEASES = sorted(folder.name for folder in FIXTURES.glob("[0-9]*"))
generate = SimpleNamespace(**runpy.run_path(str(FIXTURES / "generate.py")))


@pytest.fixture(params=RELEASES)
def release(request):
    return FIXTURES / request.param


@pytest.fixture(params=generate.ENCODINGS)
def collection(request, release, tmp_path):
    return support.unpack(f"{release.name}/{request.param}", tmp_path)


@pytest.fixture(params=RELEASES[2:])
def atlas(request, tmp_path):
    saved = json.loads((FIXTURES / request.param / "atlas.json").read_text())
    return support.unpack(f"{request.param}/atlas", tmp_path), saved


def assert_holds(path, rows):
    expected = generate.make_study(count=rows)
    if expected.obs["note"].dtype == object:  # pandas 2; the fixtures hold nullable strings
        expected.obs["note"] = expected.obs["note"].astype("string")
    loader = annfeed.Loader(batch_size=rows, arrays=["layers/scaled", "obsm/place"]).add_paths(path)
    [batch] = loader
    order = generate.numbers_of([batch])
    assert sorted(order) == list(range(rows)) != order
    assert batch["X"].dtype == batch["obsm"]["place"].dtype == np.float32
    support.assert_same_matrix(batch["X"], expected.X[order])
    support.assert_same_matrix(batch["layers"]["scaled"], expected.layers["scaled"][order])
    support.assert_same_matrix(batch["obsm"]["place"], expected.obsm["place"][order])
    pd.testing.assert_frame_equal(batch["obs"].drop(columns="src_path"), expected.obs.iloc[order])
    pd.testing.assert_index_equal(loader.var.index, expected.var_names)
    verification = annfeed.DatasetCollection(path).verify()
    assert (verification.problems, verification.rows) == ([], rows)


def test_a_collection_is_read_whole(collection):
    assert_holds(collection, generate.ROWS)
    assert annfeed.DatasetCollection(collection).measured().shape == (1, generate.GENES)


def test_a_saved_state_resumes_to_the_recorded_order(release, collection):
    saved = json.loads((release / "state.json").read_text())
    loader = generate.make_loader(collection, seed=99)
    loader.load_state_dict(saved["state"])
    assert 0 < len(saved["rest"]) < len(saved["next"]) == generate.ROWS
    assert generate.numbers_of(loader) == saved["rest"]
    assert generate.numbers_of(loader) == saved["next"]


def test_an_append_keeps_the_rows_and_the_encoding(collection, tmp_path):
    more = support.write(generate.make_study(first=generate.ROWS, count=25), tmp_path)
    annfeed.DatasetCollection(collection).add_adatas([more], rng=np.random.default_rng(0))
    assert_holds(collection, generate.ROWS + 25)
    record = json.loads((collection / "zarr.json").read_text())["attributes"]["annfeed"]
    assert (record["encoding"], record["dataset_rows"]) == (collection.stem, generate.ROWS // 2)
    assert len(record["inputs"]) == 2


@pytest.mark.parametrize("dtype", ["float64", "int32"])
def test_a_copy_of_an_old_input_in_another_type_is_refused(collection, dtype, tmp_path):
    study = generate.make_study()
    study.X = study.X.astype(dtype)
    with pytest.raises(annfeed.errors.RefusedError, match="doubled"):
        annfeed.DatasetCollection(collection).add_adatas([support.write(study, tmp_path)])
    assert_holds(collection, generate.ROWS)


@pytest.mark.parametrize("release", [FIXTURES / name for name in RELEASES[:2]], ids=RELEASES[:2])
def test_rows_appended_to_an_old_collection_are_summed_as_its_own_are(collection, tmp_path):
    """It may have been cut to its genes, and keeps no totals from before that."""
    for first in generate.ROWS, generate.ROWS + 5:
        study = generate.make_study(first=first, count=5)
        extra = support.make_adata(5, genes=["further"], density=1)
        extra.obs_names = study.obs_names
        wider = support.concat([study, extra], axis=1, merge="first")
        with support.quietly():
            annfeed.DatasetCollection(collection).add_adatas([wider])
    [batch] = annfeed.Loader(batch_size=99, normalize_total=10).add_paths(collection)
    assert set(np.round(batch["X"].sum(axis=1).A1, 3)) == {0, 10}


def test_an_old_collection_is_its_own_intersection(collection):
    assert annfeed.Loader().add_paths(collection, var="intersection").n_var == generate.GENES


def test_this_version_has_fixtures_and_is_the_one_that_is_cited_and_logged():
    root = FIXTURES.parents[1]
    assert annfeed.__version__ == RELEASES[-1]
    assert f"\nversion: {annfeed.__version__}\n" in (root / "CITATION.cff").read_text()
    assert f"\n## {annfeed.__version__}\n" in (root / "CHANGELOG.md").read_text()


def test_an_atlas_keeps_its_totals_modalities_origins_and_annotations(atlas):
    path, rows = atlas[0], 3 * generate.ROWS
    arrays = {"mod/prot/X": {}, "obsm/calls": {}, "obsm/halves": {}}
    loader = annfeed.Loader(
        batch_size=rows, dense=True, normalize_total=100, measured=True, arrays=arrays
    )
    [batch] = loader.add_paths(path)
    row = np.array(generate.numbers_of([batch]))
    gene = loader.var.index.str.removeprefix("gene").astype(int).to_numpy()
    assert (sorted(row), sorted(gene)) == (list(range(rows)), list(range(10, generate.GENES)))

    measured = (row[:, None] // generate.ROWS != 1) | (np.arange(generate.GENES) < 100)
    counts = generate.make_study(count=rows).X.toarray()[row] * measured
    expected = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    np.testing.assert_allclose(batch["X"], expected[:, gene], rtol=1e-6)
    np.testing.assert_array_equal(batch["measured"], measured[:, gene])
    proteins = (row[:, None] % 9 + np.arange(3)) * (row[:, None] % 5 > 0)
    np.testing.assert_array_equal(batch["mod"]["prot"], proteins)
    calls = (row[:, None] * 5 + np.arange(64) ** 2) % 13 % 4 - 1
    np.testing.assert_array_equal(batch["obsm"]["calls"], calls)
    np.testing.assert_array_equal(batch["obsm"]["halves"][:, 0], row / 2)
    np.testing.assert_array_equal(batch["obs"]["twice"], 2 * row)
    collection = annfeed.DatasetCollection(path)
    np.testing.assert_array_equal(collection.origin()["src_row"], row % generate.ROWS)
    assert collection.verify().problems == []


def test_an_atlas_keeps_its_split_and_its_sets_resume(atlas):
    path, saved = atlas
    assert generate.held_out(path) == saved["held_out"] != []
    loader = generate.make_set_loader(path, seed=99)
    loader.load_state_dict(saved["state"])
    assert generate.numbers_of(loader) == saved["rest"] != []
    assert generate.numbers_of(loader) == saved["next"]

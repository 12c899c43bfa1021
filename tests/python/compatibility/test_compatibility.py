"""What earlier releases wrote is still read, resumed and appended to; see tests/fixtures."""

import json
import runpy
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import annfeed
import support

FIXTURES = Path(__file__).parents[2] / "fixtures"
RELEASES = ["0.1.0", "0.2.0"]
generate = SimpleNamespace(**runpy.run_path(str(FIXTURES / "generate.py")))


@pytest.fixture(params=RELEASES)
def release(request):
    return FIXTURES / request.param


@pytest.fixture(params=generate.ENCODINGS)
def collection(request, release, tmp_path):
    subprocess.run(["tar", "-xzf", release / f"{request.param}.tar.gz"], cwd=tmp_path, check=True)
    return tmp_path / f"{request.param}.zarr"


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

"""`annfeed info --mixing`, run as a user runs it."""

import itertools
import json
import math
import re

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.stats

from program import cells_of, on_terminal, run, run_json
from support import make_adata, write, write_collection

BLOCK = 512
ROWS = 5 * BLOCK + 77
SORTED = np.repeat([0, 1, 2], [1500, ROWS - 1540, 40])
SHUFFLED = np.random.default_rng(0).permutation(SORTED)


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    columns = {
        "sorted": pd.Categorical.from_codes(SORTED, ["B", "T\x1b", "NK", "unused"]),
        "categorical": pd.Categorical.from_codes(SHUFFLED - 1, [0.5, 2.5]),
        "text": np.array(["", "a", "b"], object)[SHUFFLED],
        "integer": SHUFFLED.astype(np.int16) - 1,
        "boolean": pd.array(np.array([True, False, None])[SHUFFLED], "boolean"),
        "constant": np.ones(ROWS, bool),
        "unique": np.arange(ROWS),
        "real": np.ones(ROWS),
    }
    obs = pd.DataFrame(columns, index=[f"c{row}" for row in range(ROWS)])
    path = tmp_path_factory.mktemp("labelled") / "labelled.h5ad"
    anndata.AnnData(obs=obs).write_h5ad(path, convert_strings_to_categoricals=False)
    return path


def mixing_of(path, column):
    return run_json("info", path, "--mixing", column)[0]["mixing"]


def entropies_of(labels):
    blocks = np.split(labels, range(BLOCK, len(labels), BLOCK))
    seen = uniform = 0
    for block in blocks:
        seen += len(block) * scipy.stats.entropy(np.bincount(block))
        drawn = np.arange(len(block) + 1)
        for count in np.bincount(labels):
            chances = scipy.stats.hypergeom.pmf(drawn, len(labels), count, len(block))
            uniform += len(block) * chances @ scipy.special.entr(drawn / len(block))
    return np.array([seen, uniform]) / len(labels) / math.log(2)


@pytest.mark.parametrize("column", ["sorted", "categorical", "text", "integer", "boolean"])
def test_mixing_equals_scipys_entropies(labelled, column):
    mixing = mixing_of(labelled, column)
    seen, uniform = entropies_of(SORTED if column == "sorted" else SHUFFLED)
    assert mixing["entropy_bits"] == pytest.approx(seen, rel=1e-9)
    assert mixing["uniform_entropy_bits"] == pytest.approx(uniform, rel=1e-9)
    assert mixing["score"] == pytest.approx(seen / uniform)
    assert mixing["verdict"] == ("poorly mixed" if column == "sorted" else "well mixed")


def test_mixing_runs_across_datasets_and_reads(tmp_path):
    labels = np.arange(70_000) // 300 % 7
    parts = [
        anndata.AnnData(obs=pd.DataFrame({"label": part}).rename(str))
        for part in np.split(labels, [1000])
    ]
    write_collection(parts, tmp_path / "both.zarr")
    mixing = mixing_of(tmp_path / "both.zarr", "label")
    seen = sum(
        len(block) * scipy.stats.entropy(np.bincount(block), base=2)
        for block in np.split(labels, range(BLOCK, len(labels), BLOCK))
    )
    assert mixing["entropy_bits"] == pytest.approx(seen / len(labels))
    assert mixing["strip"] == [labels[int((cell + 0.5) * len(labels) / 64)] for cell in range(64)]


@pytest.mark.parametrize("column", ["constant", "unique"])
def test_a_column_without_groups_has_no_score(labelled, column):
    mixing = mixing_of(labelled, column)
    assert (mixing["score"], mixing["verdict"]) == (None, "nothing to measure")


@pytest.mark.parametrize("rows", [0, 3])
def test_too_few_rows_have_no_score(tmp_path, rows):
    path = write(make_adata(4, obs={"age": np.arange(4)})[:rows].copy(), tmp_path)
    assert "nothing to measure" in run("info", path, "--mixing", "age").stdout
    assert mixing_of(path, "age")["strip"] == list(range(rows))


@pytest.mark.parametrize(("column", "cause"), [("real", "not labels"), ("absent", "absent")])
def test_mixing_needs_a_column_of_labels(labelled, column, cause):
    result = run("info", labelled, "--mixing", column, "--json", status=1)
    assert cause in json.loads(result.stdout)[0]["error"]


def test_the_strip_is_letters_with_a_legend(labelled):
    text = run("info", labelled, "--mixing", "sorted").stdout
    assert cells_of(text)["stored"] == ["A" * 36 + "B" * 27 + "C"]
    assert len(list(itertools.groupby(cells_of(text)["uniform"][0]))) > 16
    assert re.findall(r"^  ([A-Z]) +([\d.]+)%  (.*)", text, re.MULTILINE) == [
        ("A", "56.9", "B"),
        ("B", "41.6", "T\\x1b"),
        ("C", "1.5", "NK"),
    ]
    assert "(missing)" in run("info", labelled, "--mixing", "boolean").stdout


def test_the_strip_is_coloured_on_a_terminal_unless_refused(labelled):
    command = ["stdout", "info", labelled, "--mixing", "sorted"]
    assert len(set(re.findall(r"\x1b\[48;5;(\d+)m", on_terminal(*command)))) == 3
    assert "\x1b" not in on_terminal(*command, NO_COLOR="1")

"""The annfeed program and the C example, run as a user runs them."""

import contextlib
import json
import os
import pty
import shutil
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import annfeed
from program import cells_of, run, run_json
from support import BUILD, write, write_collection

ROWS, GENES = 1200, 30


def make_adata(rows=ROWS, dtype="float32", **obs):
    x = scipy.sparse.random(rows, GENES, 0.2, "csr", random_state=0) * 100
    return anndata.AnnData(
        X=x.astype(dtype), obs=pd.DataFrame(obs, index=[f"cell{i}" for i in range(rows)])
    )


@pytest.fixture(scope="module")
def adata():
    rows = np.arange(ROWS)
    adata = make_adata(
        kind=pd.Categorical.from_codes(rows % 2, ["B", "T"]),
        donor=pd.Categorical.from_codes(rows % 40, [f"d{i}" for i in range(40)]),
        dose=pd.Categorical.from_codes(rows % 3, [0.1, 1 / 3, 10.0], ordered=True),
        plate=pd.Categorical.from_codes(rows % 2, [-7, 2**60 + 1]),
        depth=rows.astype("uint16"),
        age=pd.array(rows, dtype="Int32"),
    )
    adata.layers["by_gene"] = adata.X.tocsc()
    adata.obsm["images"] = np.ones((ROWS, 2, 3), "uint8")
    return adata


@pytest.fixture(scope="module")
def h5ad(adata, tmp_path_factory):
    return write(adata, tmp_path_factory.mktemp("cli"), name="my cells")


def test_the_version_is_the_packages():
    assert run("--version").stdout == f"annfeed {annfeed.__version__}\n"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--help"], ["info", "bench", "--version"]),
        (["info", "-h"], ["annfeed info", "--json"]),
        (["bench", "--threads", "2", "--help"], ["--x ELEMENT", "--cold", "(default: 4096)"]),
    ],
)
def test_help_goes_to_stdout(arguments, expected):
    result = run(*arguments)
    assert [word for word in expected if word not in result.stdout] == []
    assert result.stderr == ""


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "usage:"),
        (["inf"], "'inf' is not a command"),
        (["info"], "name at least one"),
        (["info", "a", "--js"], "'--js' is not an option"),
        (["info", "a", "--json=yes"], "--json takes no value"),
        (["bench", "a", "--threads"], "--threads needs a value"),
        (["bench", "a", "--threads="], "--threads takes a whole number"),
        (["bench", "a", "--epochs", "0"], "not '0'"),
        (["bench", "a", "--batch-size", "-1"], "not '-1'"),
        (["bench", "a", "--batch-size", "4k"], "not '4k'"),
        (["bench", "a", "--chunk-size", "9" * 30], "--chunk-size takes a whole number"),
    ],
)
def test_wrong_usage_exits_with_2(arguments, complaint):
    result = run(*arguments, status=2)
    assert complaint in result.stderr
    assert result.stdout == ""


def test_a_path_may_start_with_dashes(h5ad, tmp_path):
    shutil.copy(h5ad, tmp_path / "--help")
    assert cells_of(run("info", "--", "--help", cwd=tmp_path).stdout)["rows"] == ["1,200"]


def test_info_prints_aligned_tables(adata, h5ad):
    text = run("info", h5ad).stdout
    cells = cells_of(text)
    assert cells["format"] == ["h5ad"]
    assert cells["X"][:4] == ["csr", "1,200 x 30", "float32", f"{adata.X.nnz:,}"]
    assert cells["obsm/images"][:3] == ["dense", "1,200 x 2 x 3", "uint8"]
    assert cells["donor"] == ["categorical", "40: d0, d1, d2, d3, d4, ..."]
    assert cells["dose"] == ["categorical", "3: 0.1 < 0.33333333333333331 < 10"]
    assert cells["age"] == ["nullable int32"]
    assert len({line.index("1,200 x") for line in text.splitlines() if "1,200 x" in line}) == 1
    assert " \n" not in text


def test_info_json_describes_what_anndata_wrote(adata, h5ad):
    (info,) = run_json("info", h5ad)
    assert (info["path"], info["format"], info["rows"]) == (str(h5ad), "h5ad", ROWS)
    assert {
        matrix["element"]: (matrix["layout"], matrix["shape"], matrix["dtype"], matrix.get("nnz"))
        for matrix in info["matrices"]
    } == {
        "X": ("csr", [ROWS, GENES], "float32", adata.X.nnz),
        "layers/by_gene": ("csc", [ROWS, GENES], "float32", adata.X.nnz),
        "obsm/images": ("dense", [ROWS, 2, 3], "uint8", None),
    }
    columns = {column.pop("name"): column for column in info["obs"]}
    assert list(columns) == list(adata.obs)
    for name, column in adata.obs.select_dtypes("category").items():
        assert columns[name]["categories"] == column.cat.categories.tolist()
        assert columns[name]["ordered"] == column.cat.ordered
    assert columns["depth"] == {"type": "uint16", "nullable": False}
    assert columns["age"] == {"type": "int32", "nullable": True}


def test_info_adds_up_a_collection(tmp_path):
    parts = [
        make_adata(10, "float32", kind=pd.Categorical(["a"] * 10)),
        make_adata(20, "int32", kind=pd.Categorical(["b"] * 20)),
    ]
    parts[1].obsm["pca"] = np.ones((20, 2))
    path = write_collection(parts, tmp_path / "atlas.zarr")
    nnz = sum(part.X.nnz for part in parts)

    cells = cells_of(run("info", path).stdout)
    assert (cells["format"], cells["datasets"]) == (["zarr v3 collection"], ["2"])
    assert cells["X"][:4] == ["csr", "30 x 30", "mixed", str(nnz)]
    assert cells["obsm/pca (in 1 of 2)"][:2] == ["dense", "20 x 2"]
    assert cells["kind"] == ["categorical", "2: a, b"]
    (info,) = run_json("info", path)
    assert (info["collection"], info["datasets"], info["rows"]) == (True, 2, 30)
    assert (info["matrices"][0]["dtype"], info["matrices"][0]["nnz"]) == (None, nnz)


def test_text_from_files_cannot_command_a_terminal(tmp_path):
    labels = ["\x1b[2J\n", '"\\', "\x9b\u202e", "é细胞🧬", "细" * 50]
    adata = make_adata(5, **{"a\x1bb": pd.Categorical(labels, categories=labels)})
    path = write(adata, tmp_path).rename(tmp_path / os.fsdecode(b"\xff\x07.h5ad"))

    text = run("info", path).stdout
    assert text.replace("\n", "").isprintable()
    assert "/\\xff\\x07.h5ad\n" in text
    assert cells_of(text)["a\\x1bb"][1] == (
        f'5: \\x1b[2J\\x0a, "\\, \\u009b\\u202e, é细胞🧬, {"细" * 11}...'
    )
    document = run("info", path, "--json").stdout
    assert document.replace("\n", "").isprintable()
    (info,) = json.loads(document)
    assert info["path"].endswith("/\ufffd\x07.h5ad")
    assert info["obs"][0]["categories"] == labels
    assert "\\x1b[2J" in run("info", tmp_path / "\x1b[2J", status=1).stderr


def test_info_goes_on_after_a_bad_path(h5ad, tmp_path):
    missing = tmp_path / "missing.h5ad"
    result = run("info", missing, h5ad, "--json", status=1)
    failed, described = json.loads(result.stdout)
    assert str(missing) in failed["error"]
    assert failed["error"] in result.stderr
    assert described["rows"] == ROWS


@pytest.mark.parametrize("command", ["info", "bench"])
@pytest.mark.parametrize("damage", ["missing", "text", "cut", "no indices"])
def test_a_bad_file_is_named_and_exits_with_1(h5ad, tmp_path, command, damage):
    path = tmp_path / "bad.h5ad"
    whole = h5ad.read_bytes()
    if damage != "missing":
        path.write_bytes({"text": b"gene,count\n", "cut": whole[:-5000]}.get(damage, whole))
    if damage == "no indices":
        with h5py.File(path, "r+") as file:
            del file["X/indices"]
    assert str(path) in run(command, path, status=1).stderr


def test_output_that_cannot_be_written_is_a_failure(h5ad):
    with Path("/dev/full").open("w") as full:
        assert "cannot write" in run("info", h5ad, status=1, stdout=full).stderr


@pytest.mark.parametrize("cold", [False, True])
def test_bench_streams_every_row_of_every_epoch(adata, h5ad, cold):
    options = ["--batch-size=500", "--chunk-size", 100, "--preload-nchunks", 5, "--threads", 3]
    figures = run_json("bench", h5ad, h5ad, *options, "--epochs", 2, *["--cold"] * cold)
    assert (figures["samples"], figures["batches"]) == (2 * 2 * ROWS, 2 * 5)
    assert (figures["threads"], figures["cold"]) == (3, cold)
    assert figures["bytes_read"] >= adata.X.data.nbytes
    assert figures["samples_per_second"] * figures["epoch_seconds"] == pytest.approx(2 * ROWS)
    assert figures["open_seconds"] < figures["first_batch_seconds"]
    assert figures["peak_memory_bytes"] > 1e6


def test_bench_prints_its_figures_and_nothing_else(h5ad):
    result = run("bench", h5ad)
    labels = {"samples/s", "epoch time", "read", "first batch", "peak memory", "limited by"}
    assert labels <= set(cells_of(result.stdout))
    assert result.stderr == ""


def test_bench_streams_the_chosen_matrix(h5ad):
    assert run_json("bench", h5ad, "--x", "obsm/images")["samples"] == ROWS
    assert "layers/absent" in run("bench", h5ad, "--x", "layers/absent", status=1).stderr


def test_bench_has_no_rate_for_no_rows(tmp_path):
    path = write(make_adata()[:0].copy(), tmp_path)
    assert "no rows" in run("bench", path, status=1).stderr


def test_bench_shows_progress_on_a_terminal(h5ad):
    screen, terminal = pty.openpty()
    figures = run_json("bench", h5ad, stderr=terminal)
    os.close(terminal)
    shown = b""
    with open(screen, "rb", buffering=0) as file, contextlib.suppress(OSError):  # EIO ends it
        while piece := file.read(1024):
            shown += piece
    assert b"100%" in shown
    assert figures["samples"] == ROWS


def test_the_c_example_streams_an_epoch(h5ad, tmp_path):
    example = BUILD / "example_stream"
    if "ANNFEED_BUILD" not in os.environ and not example.exists():
        pytest.skip("the examples are built by `make dev` and `make test`")
    lines = run(h5ad, program=example).stdout.splitlines()
    assert [int(line.split()[0]) for line in lines] == [256] * 4 + [ROWS - 4 * 256]
    assert [int(line.split()[-1]) for line in lines] != list(range(0, ROWS, 256))
    assert "absent.h5ad" in run(tmp_path / "absent.h5ad", program=example, status=1).stderr

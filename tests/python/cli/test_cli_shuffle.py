"""`annfeed shuffle` and its gene lists, run as a user runs them."""

import fcntl
import gzip
import itertools
import os
import re
import resource
import signal
import subprocess
import time
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.stats
import zarr

from program import PROGRAM, cells_of, on_terminal, run, run_json
from support import assert_same_matrix, make_adata, make_matrix, write

GENES = ["CD3D", "MS4A1", "HLA-DRB1", "Tgfß", "beta'COP", "X1", "7157", "0", "1", "IDS", "VARS"]
LISTED = ["MS4A1", "Tgfß", "CD3D"]


def study(name, rows):
    obs = pd.DataFrame(
        {"kind": pd.Categorical(np.resize(["b", "a"], rows)), "age": np.arange(rows)},
        index=[f"{name}{row}" for row in range(rows)],
    )
    adata = anndata.AnnData(make_matrix(rows, len(GENES)), obs, pd.DataFrame(index=GENES))
    adata.var["long"] = [len(gene) > 4 for gene in GENES]
    adata.layers["counts"] = adata.X * 2
    adata.layers["spliced"] = adata.X * 3
    return adata


@pytest.fixture(scope="module")
def studies():
    return study("a", 40), study("b", 24)


@pytest.fixture(scope="module")
def paths(studies, tmp_path_factory):
    folder = tmp_path_factory.mktemp("studies")
    return [
        write(adata, folder, name=name) for adata, name in zip(studies, ["a", "b=1"], strict=True)
    ]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.zarr"


def element(out, path):
    return anndata.io.read_elem(zarr.open_group(out, mode="r")[f"dataset_0/{path}"])


def test_the_summary_describes_the_collection(paths, tmp_path, out):
    namesakes = write(study("b", 20), tmp_path)
    result = run("shuffle", *paths, namesakes, "-o", out, "--seed", 2**64 - 1)
    cells = cells_of(result.stdout)
    assert cells["rows"] == ["84"]
    assert cells["genes"] == [str(len(GENES))]
    assert cells["datasets"] == ["1"]
    assert cells["seed"] == [str(2**64 - 1)]
    assert cells["renamed"][0].startswith("20,")
    assert "rows/s" in cells["time"][0]
    assert "\r" not in result.stderr


def test_the_printed_seed_repeats_the_order(paths, tmp_path):
    first, again, other = (tmp_path / name for name in "abc")
    seed = run_json("shuffle", *paths, "-o", first)["seed"]
    run("shuffle", *paths, "-o", again, f"--seed={seed}", "--threads", 1)
    run("shuffle", *paths, "-o", other, "--seed", 0)
    orders = [list(element(out, "obs").index) for out in (first, again, other)]
    assert orders[0] == orders[1] != orders[2]


def test_x_for_a_file_overrides_x_for_all(studies, paths, out):
    choices = ["--x", f"./{paths[1].name}=layers/spliced", "--x", "layers/counts"]
    run("shuffle", *paths, "-o", out, *choices, "--keep-order", cwd=paths[1].parent)
    expected = scipy.sparse.vstack([studies[0].X * 2, studies[1].X * 3], format="csr")
    assert_same_matrix(element(out, "X"), expected)


def test_options_choose_what_is_kept_and_how_it_is_grouped(paths, out):
    options = "--obs kind --array layers/counts --merge same --groupby kind --encoding portable"
    run("shuffle", *paths, "-o", out, *options.split())
    adata = anndata.read_zarr(out / "dataset_0")
    assert list(adata.obs) == ["kind", "src_path"]
    assert [name for name in adata.layers if name] == ["counts"]
    assert list(adata.var) == ["long"]
    assert len(list(itertools.groupby(adata.obs["kind"]))) == 2


def test_an_empty_name_keeps_none(paths, out):
    run("shuffle", *paths, "-o", out, "--obs", "", "--array", "")
    assert list(element(out, "obs")) == ["src_path"]
    assert not list(out.glob("dataset_0/layers/*/"))


def test_options_set_the_shape_on_disk(tmp_path, out):
    path = write(make_adata(64, 8, layout="dense"), tmp_path)
    shape = ["--chunk-rows", 4, "--shard-size", 8, "--dataset-size", 16]
    assert run_json("shuffle", path, "-o", out, *shape)["datasets"] == 4
    x = zarr.open_array(out / "dataset_0" / "X")
    assert (x.shape[0], x.shards[0], x.chunks[0]) == (16, 8, 4)


@pytest.fixture(scope="module")
def megabyte(tmp_path_factory):
    """256 rows of 4 KiB."""
    return write(make_adata(256, 1024, layout="dense"), tmp_path_factory.mktemp("megabyte"))


@pytest.mark.parametrize("size", ["512KB", "512k", "512 KiB", "0.5mb", ".5M", "524288B"])
def test_sizes_are_binary_however_they_are_typed(megabyte, out, size):
    run("shuffle", megabyte, "-o", out, "--shard-size", size, "--chunk-rows", 1, "--memory", "1G")
    assert zarr.open_array(out / "dataset_0" / "X").shards[0] == 128


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        *(
            (["--memory", size], "--memory takes a size")
            for size in ["", "GB", "0GB", "-1GB", "4XB", "4iB", "1,5GB", "nan", "0x10G", "1e30"]
        ),
        (["--memory", "4"], "with a unit"),
        (["--shard-size", "1.5"], "--shard-size takes a number of rows or a size"),
        (["--dataset-size", "0"], "--dataset-size takes a number of rows or a size"),
        (["--seed", "-1"], "--seed takes a whole number"),
        (["--seed", 2**64], "--seed takes a whole number"),
        (["--merge", "all"], "same, unique, first or only"),
        (["--encoding", "zip"], "--encoding takes portable or packed"),
        (["--x", "other.h5ad=X"], "'other.h5ad' is not one of the inputs"),
        (["--x", "X", "--x", "raw/X"], "both 'X' and 'raw/X'"),
        (["--x", ""], "names no matrix"),
        (["-o", ""], "name the collection to write"),
    ],
)
def test_wrong_usage_writes_nothing(paths, out, arguments, complaint):
    assert complaint in run("shuffle", *paths, "-o", out, *arguments, status=2).stderr
    assert not out.exists()


def test_advice_names_flags(paths, out):
    complaint = run("shuffle", *paths, "-o", out, "--x", "raw/X", status=1).stderr
    assert "choose one with --x " in complaint


def test_an_existing_output_needs_append(paths, out):
    run("shuffle", paths[0], "-o", out)
    assert "--append" in run("shuffle", paths[1], "-o", out, status=1).stderr
    summary = run_json("shuffle", paths[1], "-o", out, "--append")
    assert (summary["rows"], summary["added_rows"]) == (64, 24)


def test_notices_cannot_command_a_terminal(tmp_path, out):
    adata = make_adata(8, 2)
    adata.obsp["\x1b[2J"] = make_matrix(8, 8)
    notices = run("shuffle", write(adata, tmp_path), "-o", out).stderr
    assert "\\x1b[2J" in notices
    assert "\x1b" not in notices


def test_a_terminal_shows_a_bar_that_is_erased(paths, out):
    shown = on_terminal("stderr", "shuffle", *paths, "-o", out)
    assert re.search(r"\[[# ]+\] +\d+%  [a-z]+", shown)
    assert shown.endswith("\r\x1b[K")


def catches(program, number):
    status = Path(f"/proc/{program.pid}/status").read_text()
    return int(re.search(r"SigCgt:\s*(\w+)", status)[1], 16) >> (number - 1) & 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cancels_and_the_same_command_finishes(paths, out, number):
    """A full pipe holds the program at its first notice until the signal is sent."""
    command = ["shuffle", *paths, "-o", out]
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    program = subprocess.Popen(
        [PROGRAM, *command],
        stderr=writer,
        preexec_fn=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL),
    )
    os.close(writer)
    with program, open(reader) as complaints:
        deadline = time.monotonic() + 30
        # The command catches SIGTERM last. SIGINT shows nothing: Python catches it as it starts.
        while not catches(program, signal.SIGTERM) and time.monotonic() < deadline:
            time.sleep(0.001)
        program.send_signal(number)
        assert "run the same command again" in complaints.read()
    assert program.returncode == 1
    assert run_json(*command)["rows"] == 64


def test_a_limit_on_file_size_is_an_error_and_no_crash(megabyte, out):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192))

    assert "too large" in run("shuffle", megabyte, "-o", out, status=1, preexec_fn=limit).stderr


def shuffle_genes(paths, out, content, *more, status=0):
    listing = out.with_name("genes.txt")
    listing.write_bytes(content if isinstance(content, bytes) else content.encode())
    options = ["--genes", listing, "--obs=", "--array=", "--threads=1", "--memory=8MB", *more]
    return run("shuffle", paths[0], "-o", out, *options, status=status).stderr


def genes_of(out):
    return list(element(out, "var").index)


LINES = "MS4A1\nTgfß\nCD3D\n"
GENE_LISTS = {
    **{name: LINES.encode(name) for name in ["utf-8-sig", "utf-16"]},
    "utf-16-be": ("\ufeff" + LINES).encode("utf-16-be"),
    "windows-1252": "gene,note\nMS4A1,5 µm\n".encode("cp1252") + "Tgfß,\nCD3D,\n".encode(),
    "crlf": LINES.replace("\n", "\r\n"),
    "cr": LINES.replace("\n", "\r"),
    "blanks": "\n\n  MS4A1\t\n \n Tgfß \n\tCD3D",
    "quotes": '"MS4A1"\n "Tgfß" \n" CD3D"\n',
    "comments": '# markers, "old"\nMS4A1\nTgfß\n  #IDS\nCD3D\n',
    "two header rows": "Details,Values\nsymbol,score\nMS4A1,1\nTgfß,2\nCD3D,3\n",
    "repeats": LINES + "MS4A1\n",
    "header": "Gene Symbol\n" + LINES,
    "title": "Table S1, of the paper\n\ngene_id\n" + LINES,
    "csv": 'gene,note\nMS4A1,"a ""B"",\nIDS"\nTgfß,a;b\n,,\nCD3D,x\n',
    "tsv": "1,5\tMS4A1\n2,5\tTgfß\nNA\tCD3D\n",
    "semicolons": "sep=;\nscore;symbol\n1,5;MS4A1\n2;Tgfß\n3;CD3D\n",
    "a later column": "My list\ncluster,Gene\nB,MS4A1\nB,Tgfß\nNK,\nT,CD3D\n",
    "write.csv": '"","x"\n"1","MS4A1"\n"2","Tgfß"\n"3","CD3D"\n',
    "write.table": '"x"\n"1" "MS4A1"\n"2" "Tgfß"\n"3" "CD3D"\n',
    "no heading for row numbers": "gene\tp\n1\tMS4A1\t1e-3\n2\tTgfß\t0.5\n3\tCD3D\t1\n",
    "a series": pd.Series(LISTED, name="hvg").to_csv(),
    "a series without its header": pd.Series(LISTED).to_csv(header=False),
    "a filtered frame": pd.DataFrame({"n": 5, "names": LISTED}, index=[70, 3, 12]).to_csv(),
    "scores": pd.DataFrame({"score": [0.5, -1, np.nan]}, index=LISTED).to_csv(),
    "missing numbers": "symbol,padj\nMS4A1,NA\nTgfß,#N/A\nCD3D,0.2\n",
    "one line": "MS4A1, Tgfß,CD3D,\n",
    "one line under a header": "gene\nMS4A1;Tgfß;CD3D",
}


@pytest.mark.parametrize("name", GENE_LISTS)
def test_a_gene_list_is_read_as_it_was_saved(paths, out, name):
    shuffle_genes(paths, out, GENE_LISTS[name])
    assert sorted(genes_of(out)) == sorted(LISTED)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("X1\nbeta'COP\n", ["X1", "beta'COP"]),
        ("IDS\nVARS\n", ["IDS", "VARS"]),
        ("CD3D,NA\nIDS,1\nVARS,2\n", ["CD3D", "IDS", "VARS"]),
        ("CD3D\nIDS,X1\nVARS\n", ["CD3D", "IDS", "X1", "VARS"]),
        ("0\n1\n", ["0", "1"]),
        ("gene,symbol\n7157,TP53\n", ["7157"]),
    ],
)
def test_genes_that_resemble_headers_or_row_numbers_are_kept(paths, out, content, expected):
    shuffle_genes(paths, out, content)
    assert sorted(genes_of(out)) == sorted(expected)


def test_the_column_and_a_heading_taken_for_a_gene_are_reported(paths, out):
    notices = shuffle_genes(paths, out, ",symbol\n0,MS4A1\n1,MS4A1\n")
    assert "genes.txt: 2 names from column 2" in notices
    assert re.search("are left out: .?symbol", notices)


MARKERS = ",Target,partner\nX1,CD3D,IDS\n7157,MS4A1,VARS\n"


@pytest.mark.parametrize(
    ("column", "expected"),
    [("1", ["7157", "X1"]), ("target", ["CD3D", "MS4A1"]), ("3", ["IDS", "VARS"])],
)
def test_a_column_of_genes_is_chosen_by_heading_or_number(paths, out, column, expected):
    shuffle_genes(paths, out, MARKERS, "--genes-column", column)
    assert sorted(genes_of(out)) == expected


@pytest.mark.parametrize(
    ("content", "options", "columns"),
    [
        (MARKERS, [], "1 '', 2 'Target', 3 'partner'"),
        (MARKERS, ["--genes-column=gene"], "1 '', 2 'Target', 3 'partner'"),
        (MARKERS, ["--genes-column=0"], "1 '', 2 'Target', 3 'partner'"),
        (MARKERS, ["--genes-column=4"], "1 '', 2 'Target', 3 'partner'"),
        (",score\n7157,0.5\n1,0.25\n", [], "1 '', 2 'score'"),
        ("gene,gene\nCD3D,IDS\n", [], "1 'gene', 2 'gene'"),
        # R gives row names no heading, so the first heading is not above the first column.
        ("symbol\nX1\tCD3D\nIDS\tVARS\n", ["--genes-column=symbol"], "1 'X1', 2 'CD3D'"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_columns(paths, out, content, options, columns):
    complaint = shuffle_genes(paths, out, content, *options, status=1)
    assert re.search(f"genes.txt: .*--genes-column.*: {columns}$", complaint)
    assert not out.exists()


def test_a_number_that_also_heads_another_column_is_refused(paths, out):
    clusters = pd.DataFrame([["CD3D", "MS4A1", "IDS"]]).to_csv()
    complaint = shuffle_genes(paths, out, clusters, "--genes-column=2", status=1)
    assert "the number of one column and the heading of another" in complaint


def test_a_column_of_genes_needs_a_file(paths, out):
    assert "--genes" in run("shuffle", paths[0], "-o", out, "--genes-column=2", status=2).stderr


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "lists no genes"),
        (b" \n\n,,\n", "lists no genes"),
        (b"gene,score\n", "lists no genes"),
        (b"PK\x03\x04\x14\x00", "save it as"),
        (gzip.compress(b"CD3D\n", mtime=0), "unpack it"),
        (LINES.encode("utf-16-le"), "not plain text"),
        (LINES.encode("utf-16")[:-1], "not plain text"),
        (b'CD3D\r\n"SELL\r\nMS4A1\r\n', "line 2"),
        (b'CD3D\n"SELL\n"MS4A1"\n', "line 2"),
    ],
)
def test_a_bad_gene_list_is_named(paths, out, content, cause):
    assert re.search(f"genes.txt: .*{cause}", shuffle_genes(paths, out, content, status=1))
    assert not out.exists()


def test_a_gene_list_may_come_through_a_pipe(paths, out):
    assert (
        run_json("shuffle", paths[0], "-o", out, "--genes", "/dev/stdin", input=LINES)["genes"] == 3
    )


def test_a_repeat_needs_its_flag_and_an_empty_groupby_ungroups(paths, out):
    run_json("shuffle", paths[0], "-o", out, "--groupby", "kind")
    again = ["shuffle", paths[0], "-o", out, "--append"]
    refusal = subprocess.run([PROGRAM, *again], capture_output=True, text=True, check=False)
    assert "give --allow-repeats" in refusal.stderr
    for options, rows, groupby in ([], 80, ["kind"]), (["--groupby", ""], 120, []):
        assert run_json(*again, "--allow-repeats", *options)["rows"] == rows
        assert zarr.open_group(out).attrs["annfeed"]["groupby"] == groupby

"""What the program that pip installs adds to the bare one, and lists of paths for both."""

import json
import os
import signal
import socket
import subprocess
import sys

import pandas as pd
import pytest

import shuffled
import support
from program import run, run_json
from support import BUILD

INSTALLED = "-m", "annfeed_program"


def installed(*arguments, **options):
    return run(*INSTALLED, *arguments, program=sys.executable, **options)


def flags(options, name="--storage-option"):
    return [f"{name}={key}={value}" for key, value in options.items()]


def test_local_files_import_nothing_of_the_package(small):
    result = run("-X", "importtime", *INSTALLED, "info", small.path, program=sys.executable)
    assert result.stdout == run("info", small.path).stdout
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "annfeed_program" in imported
    assert not imported & {"annfeed", "numpy", "importlib.metadata"}


def test_ctrl_c_during_its_first_import_ends_it_quietly():
    code = (
        "import os, sys\n"
        "def interrupt(event, arguments):\n"
        "    if event == 'import' and arguments[0] != 'annfeed_program':\n"
        f"        os.kill(os.getpid(), {signal.SIGINT:d})\n"
        "sys.addaudithook(interrupt)\n"
        "from annfeed_program import main\n"
        "main()"
    )
    assert run("-c", code, program=sys.executable, status=-signal.SIGINT).stderr == ""


def test_a_closed_pipe_ends_it_quietly(small):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing) as pipe:
        assert installed("info", small.path, stdout=pipe, status=-signal.SIGPIPE).stderr == ""


@pytest.mark.skipif(not BUILD.exists(), reason="needs the bare program, which `make dev` builds")
@pytest.mark.parametrize(
    ("path", "extra"), [("https://me:secret@127.0.0.1/a", "obstore"), ("a.parquet", "parquet")]
)
def test_the_bare_program_says_what_to_install(path, extra, tmp_path):
    result = run("shuffle", path, "-o", tmp_path / "out", program=BUILD / "annfeed", status=1)
    assert f"pip install 'annfeed[{extra}]'" in result.stderr
    assert "secret" not in result.stderr


def test_it_shuffles_from_a_web_server_into_a_bucket(small, web, s3, tmp_path):
    first, second = small.inputs
    url, output = web.url(first), s3.new_url()
    with_password = url.replace("://", "://me:secret@")
    options = flags(s3.options() | {"retry_config.max_retries": 1}, "--output-storage-option")
    arguments = with_password, second, "-o", output, "--x", f"{with_password}=X", *options
    assert json.loads(installed("shuffle", *arguments, "--json").stdout)["path"] == output
    found = shuffled.read_collection(s3.download(output, tmp_path))
    shuffled.assert_same_rows(found, small.expected)
    assert set(found.obs["src_path"]) == {url, str(second)}
    checked = json.loads(installed("verify", output, *flags(s3.options()), "--json").stdout)
    assert (checked["rows"], checked["problems"]) == (found.n_obs, [])


def test_info_describes_each_url_or_its_failure(small, web):
    path = small.inputs[0]
    urls = web.url(path), web.url(path.with_name("absent.h5ad")), f"file://{path}"
    remote, absent, local = json.loads(installed("info", *urls, "--json", status=1).stdout)
    assert local == run_json("info", path)[0]
    assert remote == local | {"path": urls[0]}
    assert urls[1] in absent["error"]


def test_tune_streams_a_url_in_its_trials(small, web):
    arguments = web.url(small.inputs[0]), "--seconds=1", "--batch-size=16", "--json"
    result = json.loads(installed("tune", *arguments).stdout)
    assert (result["rows"], result["cache_reason"]) == (80, "it does not hold data at a URL")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_shuffle_that_waits_for_a_server(number, tmp_path):
    pytest.importorskip("obstore", reason="needs obstore")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/a.h5ad"
        command = sys.executable, *INSTALLED, "shuffle", url, "-o", tmp_path / "out.zarr"
        silent.settimeout(60)
        with (
            subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process,
            silent.accept()[0],
        ):
            process.send_signal(number)
            assert "interrupted; run the same" in process.communicate(timeout=60)[1]
    assert process.returncode == 1


def test_parquet_gives_its_cells_and_errors_name_flags(tmp_path):
    import token_files

    cells = token_files.write_study(tmp_path / "data")
    names = token_files.NAMES
    pd.DataFrame({"token_id": list(names), "ensembl_id": names.values()}).to_parquet(
        tmp_path / "genes.parquet"
    )
    (tmp_path / "data/train-2.parquet").rename(tmp_path / "last.parquet")
    command = "shuffle", "data", "last*.parquet", "--parquet-names=genes.parquet", "-o", "out.zarr"
    failed = installed(*command, "--parquet-values=counts", cwd=tmp_path, status=1)
    assert 'train-0.parquet: there is no single column "counts"' in failed.stderr
    assert "as --parquet-values: " in failed.stderr
    result = installed(*command, "--parquet-obs-names=barcode", cwd=tmp_path)
    assert "180 markers were dropped" in result.stderr
    found = shuffled.read_collection(tmp_path / "out.zarr")
    shuffled.assert_same_rows(found, cells)
    assert found.obs["src_path"].nunique() == 3


@pytest.mark.parametrize(
    "text",
    [
        "a,1.h5ad\nb 2.h5ad",
        '\ufeff"a,1.h5ad"\r\n\r\n b 2.h5ad\t\r\n',
        "# my study\ra,1.h5ad\rb 2.h5ad\r",
    ],
)
def test_paths_come_from_a_file_as_people_save_it(text, tmp_path):
    names = ["a,1.h5ad", "b 2.h5ad"]
    for name in names:
        support.write(support.make_adata(5), tmp_path).rename(tmp_path / name)
    (tmp_path / "list.txt").write_bytes(text.encode())
    arguments = names[1], "--paths-from=list.txt", "--paths-from", "-"
    described = run_json("info", *arguments, cwd=tmp_path, input=text)
    assert [each["path"] for each in described] == [names[1], *names, *names]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [(b"", "lists no paths"), ("a.h5ad".encode("utf-16"), "not UTF-8"), (None, "cannot read")],
)
def test_a_list_that_cannot_be_used_is_named(content, complaint, tmp_path):
    if content is not None:
        (tmp_path / "list.txt").write_bytes(content)
    result = run("info", "--paths-from=list.txt", cwd=tmp_path, status=1)
    assert result.stderr.startswith("annfeed: list.txt: ")
    assert complaint in result.stderr

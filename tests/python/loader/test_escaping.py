"""Text from files cannot command a terminal through an error, a warning, a log record or a bar."""

import logging
import os
import pickle
import traceback

import h5py
import pytest

import annfeed
from annfeed._preshuffle import reporter
from program import run, run_json
from support import make_adata, make_loader, make_matrix, write

NASTY = "a\x1b[2J\r\x9b\u202eé细"
SHOWN = "a\\x1b[2J\\x0d\\u009b\\u202eé细"


def is_safe(text):
    return text.replace("\n", "").isprintable()


@pytest.fixture
def misnamed(tmp_path):
    """A file whose obs lists a column that is not there."""
    path = write(make_adata(4, 3), tmp_path)
    with h5py.File(path, "r+") as file:
        file["obs"].attrs["column-order"] = [NASTY]
    return path


def test_an_error_escapes_what_it_quotes(misnamed):
    with pytest.raises(annfeed.CorruptDataError) as caught:
        make_loader().add_paths(misnamed)
    for error in caught.value, pickle.loads(pickle.dumps(caught.value)):
        (line,) = traceback.format_exception_only(error)
        assert f"obs/{SHOWN}: it is listed but not there" in line
        assert is_safe(line)


class Opening:
    """A data set for torch, whose one item fails to open."""

    def __init__(self, path):
        self.path = path

    def __len__(self):
        return 1

    def __getitem__(self, number):
        make_loader().add_paths(self.path)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.usefixtures("workers_shut_down")
def test_a_workers_traceback_has_its_own_line_breaks_and_none_from_a_file(torch, misnamed):
    with h5py.File(misnamed, "r+") as file:
        file["obs"].attrs["column-order"] = [f"{NASTY}.\nOriginal Traceback"]
    with pytest.raises(annfeed.CorruptDataError) as direct:
        Opening(misnamed)[0]
    assert f"{SHOWN}.\\x0aOriginal Traceback" in str(direct.value)
    with pytest.raises(annfeed.CorruptDataError) as relayed:
        list(torch.utils.data.DataLoader(Opening(misnamed), num_workers=1))
    lines = str(relayed.value).splitlines()
    assert lines[1] == "Original Traceback (most recent call last):"
    assert lines[-1] == f"annfeed.errors.CorruptDataError: {direct.value}"
    assert is_safe(str(relayed.value))


def test_an_error_that_dask_brings_back_keeps_its_frames_and_its_message(misnamed):
    core = pytest.importorskip("distributed.core", reason="needs Dask")
    with pytest.raises(annfeed.CorruptDataError) as caught:
        Opening(misnamed)[0]
    error = pickle.loads(core.error_message(caught.value)["exception"].data)
    assert str(error) == str(caught.value)
    lines = "".join(traceback.format_exception(error)).splitlines()
    assert any(line.endswith("in add_paths") for line in lines)


def test_an_error_escapes_a_path_that_is_not_utf8(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"\\xff\\x07\.h5ad: no such file"):
        make_loader().add_paths(tmp_path / os.fsdecode(b"\xff\x07.h5ad"))


def test_a_warning_of_the_loader_escapes_a_column_name(tmp_path):
    columns = [{NASTY: [1, 2]}, {NASTY: ["x", "y"]}]
    paths = [
        write(make_adata(2, 3, obs=obs, seed=seed), tmp_path, name=str(seed))
        for seed, obs in enumerate(columns)
    ]
    with pytest.warns(UserWarning, match="2J") as caught:
        list(make_loader().add_paths(paths))
    assert all(is_safe(str(warning.message)) for warning in caught)
    assert any(SHOWN in str(warning.message) for warning in caught)


def test_the_preshuffler_escapes_its_notices(tmp_path, monkeypatch, capsys, caplog, recwarn):
    adata = make_adata(4, 3)
    adata.obsp[NASTY] = make_matrix(4, 4)
    path = write(adata, tmp_path)
    monkeypatch.setattr(reporter, "_is_watched", lambda: True)
    with caplog.at_level(logging.INFO, "annfeed"):
        annfeed.DatasetCollection(tmp_path / "out.zarr").add_adatas([path])
    kept = "\n".join([*caplog.messages, *(str(warning.message) for warning in recwarn)])
    for text in capsys.readouterr().err.replace("\r", ""), kept:
        assert SHOWN in text
        assert is_safe(text)


@pytest.mark.parametrize("command", ["info", "bench", "tune"])
def test_the_program_escapes_what_a_failure_quotes(misnamed, command):
    with h5py.File(misnamed, "r+") as file:
        file["var" if command != "info" else "obs"].attrs["_index"] = NASTY
    result = run(command, misnamed, status=1)
    assert SHOWN in result.stderr
    assert is_safe(result.stdout + result.stderr)


def test_a_failure_in_json_holds_the_name_itself(misnamed):
    assert is_safe(run("info", misnamed, "--json", status=1).stdout)
    (info,) = run_json("info", misnamed, status=1)
    assert f"obs/{NASTY}: " in info["error"]

"""Inputs are opened side by side, and what comes of that does not depend on timing."""

import os
import shutil
import threading

import pytest

import annfeed
import servers
import shuffled
import support
from program import run

COUNT = 24


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    parts = [support.make_adata(6, seed=seed) for seed in range(COUNT)]
    return parts, shuffled.write_inputs(parts, tmp_path_factory.mktemp("many"))


def open_in_loader(paths, _folder):
    return support.make_loader().add_paths(paths)


def preshuffle(paths, folder):
    return annfeed.DatasetCollection(folder / "out.zarr").add_adatas(paths)


@pytest.mark.parametrize("take", [open_in_loader, preshuffle])
def test_the_first_faulty_input_is_reported_though_a_later_one_fails_sooner(take, study, tmp_path):
    pytest.importorskip("obstore", reason="needs obstore")
    (tmp_path / "first.h5ad").write_text("no HDF5" * 100)
    (tmp_path / "second.h5ad").write_text("no HDF5" * 100)
    second_asked = threading.Event()

    class Server(servers.WebServer):
        """Holds back the first file until the second is asked for, which takes two threads."""

        def stamps(self, modified):
            if modified == (tmp_path / "first.h5ad").stat().st_mtime_ns:
                self.was_overtaken = second_asked.wait(30)
            else:
                second_asked.set()
            return super().stamps(modified)

    os.utime(tmp_path / "first.h5ad", ns=(0, 0))
    with Server(tmp_path) as server:
        urls = [server.url(tmp_path / f"{name}.h5ad") for name in ("first", "second")]
        with pytest.raises(annfeed.AnnfeedError, match=r"first\.h5ad"):
            take([*study[1], *urls], tmp_path)
    assert server.was_overtaken


def test_the_program_reports_the_first_faulty_input(study):
    result = run("bench", *study[1], *(f"absent-{n}.h5ad" for n in range(50)), status=1)
    assert result.stderr.startswith("annfeed: absent-0.h5ad: ")


def test_many_inputs_keep_their_order(study, tmp_path):
    parts, paths = study
    expected = support.concat(parts)
    shuffled.shuffle(paths, tmp_path / "out.zarr", shuffle=False, threads=8)
    found = shuffled.read_collection(tmp_path / "out.zarr")
    assert list(found.obs_names) == list(expected.obs_names)
    shuffled.assert_same_rows(found, expected)
    support.assert_batches_hold(list(open_in_loader(paths, tmp_path)), expected.X)


def test_a_copy_is_found_among_many_inputs_of_one_size(study, tmp_path):
    paths = study[1]
    copy = shutil.copy(paths[3], tmp_path / "copy.h5ad")
    with pytest.raises(annfeed.errors.RefusedError, match=f"repeats the rows of {paths[3]},"):
        preshuffle([*paths, copy], tmp_path)

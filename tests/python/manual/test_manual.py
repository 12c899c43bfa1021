"""Every code block of the README and of docs/ runs, and every link leads somewhere.

A page's blocks run in order, in a folder of their own and with no name defined for them.
manual_commands.sh says at what size the commands run, and which have stand-ins.
The tutorials need their own data, and so their blocks run in test_tutorials.py.
"""

import json
import re
import shutil
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import annfeed
import manual
import manual_mentions
import multimodal
import servers
import shuffled
import support
import tenx
from annfeed import _core
from manual import PAGES
from manual_shell import Shell

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*isinstance.treespec, LeafSpec",
    "ignore:GPU available but not used",
    "ignore:.*`tensorboardX` has been removed",  # Lightning then logs to CSV files
    "ignore:SCANVI sampler is not available",
)
for_each_page = pytest.mark.parametrize("page", PAGES, ids=manual.name_of)

# Together, enough for a full batch of 4,096 on each of two ranks.
STUDY_ROWS = 2800
# A page whose code has one of these words is skipped where its package is missing.
OPTIONAL = {name: name for name in ["jax", "lightning", "scvi", "torch", "transformers"]} | {
    "Parquet": "pyarrow"
}
# The fixture that a page gets if its code has these words.
STAND_INS = {"s3://": "bucket", "preload_to_gpu": "gpu", "scheduler.json": "scheduler"}
# What torchrun tells a job with one process.
ONE_RANK = {
    "RANK": "0",
    "LOCAL_RANK": "0",
    "WORLD_SIZE": "1",
    "MASTER_ADDR": "127.0.0.1",
    "MASTER_PORT": "0",
    "GLOO_SOCKET_IFNAME": "lo",
}


def make_study(seed):
    rng = np.random.default_rng(seed)
    obs = {
        "cell_type": pd.Categorical(rng.choice(["B", "NK", "T"], STUDY_ROWS)),
        "donor": pd.Categorical(rng.choice([f"d{seed}{n}" for n in range(4)], STUDY_ROWS)),
    }
    study = support.make_adata(STUDY_ROWS, 30, obs=obs, seed=seed)
    study.layers["counts"] = study.X.copy()
    study.obsm["X_pca"] = rng.random((STUDY_ROWS, 4), "float32")
    return study


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A folder with the files that the pages name."""
    folder = tmp_path_factory.mktemp("manual")
    studies = [
        support.write(make_study(number), folder, file_format, f"study{number}")
        for number, file_format in enumerate(["h5ad", "h5ad", "zarr3"], start=1)
    ]
    studies[2] = studies[2].rename(folder / "study3.zarr")
    shuffled.shuffle(studies, folder / "atlas.zarr")
    for name in "scratch", "run1", "run2":
        (folder / name).mkdir()
    tenx.write_h5(tenx.make_run(seed=1), folder / "run1/filtered_feature_bc_matrix.h5")
    tenx.write_mtx(tenx.make_run(seed=2), folder / "run2/filtered_feature_bc_matrix")
    for name, study in zip(["a.h5ad", "b.h5ad"], studies, strict=False):
        shutil.copy(study, folder / name)
    shutil.copy(studies[0], folder / "my.h5ad")
    cite = multimodal.make_mudata()
    cite.obsm["qc"] = pd.DataFrame({"depth": 1.0}, cite.obs_names)
    multimodal.write(cite, folder / "cite.h5mu")
    multimodal.write(multimodal.make_mudata(300, cells="same"), folder / "blood.h5mu")
    (folder / "genes.txt").write_text("".join(f"gene{number}\n" for number in range(10)))
    return folder


@pytest.fixture
def gpu(gpu):
    """The simulated device, with each batch complete when the loop gets it."""
    gpu.hand_over = lambda ready, tensors: ready.synchronize()


@pytest.fixture
def bucket(s3, monkeypatch):
    """Gives every URL the endpoint and the dummy credentials of the tests' own server."""
    from obstore.store import from_url

    monkeypatch.setattr(
        "obstore.store.from_url", lambda url, **given: from_url(url, **given | s3.options())
    )


@pytest.fixture
def scheduler(tmp_path):
    """A cluster of threads, with its scheduler file in the current folder."""
    pytest.importorskip("distributed", reason="needs dask.distributed")
    with servers.dask_cluster(tmp_path, processes=False, protocol="tcp://") as cluster:
        Path("scheduler.json").write_text(json.dumps({"address": cluster.scheduler_address}))
        yield


class Reader:
    """Follows a page."""

    def __init__(self, scratch):
        self._names = {"__name__": "__main__"}
        self._shell = Shell(scratch)

    def follow(self, block):
        ways = {
            "python": self._run_python,
            "sh": self._run_shell,
            "json": lambda block: json.loads(block.code),
            "text": lambda block: None,  # a diagram
            "hex": lambda block: _core.unpack(manual.listed_bytes(block), None),
        }
        if block.file_name and block.kind in ("c", "python", "sh"):
            Path(block.file_name).write_text(block.code)
            later = [other for other in manual.blocks(block.page) if other.line > block.line]
            assert any(block.file_name in other.code for other in later), "no block uses this file"
        else:
            assert block.kind in ways, f"there is no way to run a block of kind {block.kind!r}"
            ways[block.kind](block)

    def _run_shell(self, block):
        manual_mentions.check(block.code)
        output = self._shell.run(block.code)
        if "make gpu" in block.code:
            assert re.search(r"SKIPPED.* needs a GPU(?s:.*)skipped: .* needs a GPU", output)

    def _run_python(self, block):
        before = dict(self._names)
        exec(compile("\n" * block.line + block.code, block.page, "exec"), self._names)
        # A loader that the page only makes must work too.
        for name, value in self._names.items():
            if isinstance(value, annfeed.Loader) and value is not before.get(name):
                batch = next(iter(value))
                assert value._engine.transform or batch.get("tokens") or batch["X"].shape[0] > 0


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.parent.name != "tutorials"], ids=manual.name_of
)
def test_the_code_blocks_run(page, files, tmp_path, monkeypatch, request):
    blocks = manual.blocks(page)
    code = "".join(block.code for block in blocks)
    for word, package in OPTIONAL.items():
        if re.search(rf"\b{word}", code) and not find_spec(package):
            pytest.skip(f"needs {package}")
    urls = set(re.findall(r"\w+://[^/\s]*", code))
    assert urls <= {"s3://bucket"}, "no block may reach a server that is not the tests' own"
    for name, value in ONE_RANK.items():
        if "torch" in code and not re.search("lightning|transformers", code):
            monkeypatch.setenv(name, value)
    outputs = re.findall(r" -o (\S+)", code)
    shutil.copytree(files, tmp_path / "work", ignore=shutil.ignore_patterns(*outputs))
    monkeypatch.chdir(tmp_path / "work")
    for sign, fixture in STAND_INS.items():
        if sign in code:
            request.getfixturevalue(fixture)

    reader = Reader(tmp_path / "shell")
    for block in blocks:
        try:
            reader.follow(block)
        except BaseException as error:
            error.add_note(f"in the block at {manual.name_of(page)}:{block.line}")
            raise


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("```\nwords\n```", AssertionError),
        ("    indented", AssertionError),
        ("```toml\na = 1\n```", AssertionError),
        ("```c\nint main(void) {}\n```", AssertionError),
        ("```python\n# unused.py\n```", AssertionError),
        ("```python\nannfeed.Loader()\n```", NameError),
        ("```json\n{,}\n```", ValueError),
        ("```sh\nannfeed info absent.h5ad\nannfeed --version\n```", AssertionError),
        ("```sh\nunlisted-command\n```", AssertionError),
        ("```sh\nmake absent\n```", AssertionError),
        ("```sh\nmake demo PATHS=a.h5ad\n```", AssertionError),
        ("```sh\nmake bench ARGS=--absent\n```", SystemExit),
        ("```sh\npython -m bench --report --plot nothing.svg\n```", AssertionError),
        ("```sh\npip install '.[absent]'\n```", AssertionError),
    ],
)
def test_a_block_that_is_wrong_or_cannot_be_run_fails(text, error, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (page := tmp_path / "page.md").write_text(text)
    [block] = manual.blocks(page)
    with pytest.raises(error):
        Reader(tmp_path / "shell").follow(block)


@for_each_page
def test_commands_in_sentences_have_targets_and_options_that_exist(page, files, monkeypatch):
    monkeypatch.chdir(files)
    manual_mentions.check("\n".join(manual.inline_code(page)))


@for_each_page
def test_links_lead_to_files_and_headings(page):
    broken = []
    for link in manual.links(page):
        path, _, anchor = link.partition("#")
        target = (page.parent / path).resolve() if path else page
        if not link.startswith("https://") and not (
            target.exists() and (not anchor or anchor in manual.anchors(target))
        ):
            broken.append(link)
    assert not broken

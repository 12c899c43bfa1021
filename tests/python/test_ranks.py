"""Two real ranks on the loopback interface give each row once, or raise; also under Accelerate."""

import json
import os
import socket
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(find_spec("accelerate") is None, reason="needs accelerate")

MODES = ["dispatched", "sharded"]
RIGHT = [
    "one_looks",
    "one_looks_through_workers",
    "one_evaluates",
    "one_runs_ahead",
    "prepared_seeded_by_rank dispatched",
    *(f"prepared_{scene} {mode}" for scene in ("unseeded", "resumed_midway") for mode in MODES),
]
APART = [
    "seeds_differ",
    "seeds_differ_in_workers",
    "epochs_differ",
    "epochs_differ_in_persistent_workers",
    "masks_differ",
    "one_resumes",
    "one_makes_an_extra_pass",
    "prepared_seeded_by_rank sharded",
]
REFUSED = {
    "prepared_distributed": "leave this loader out of prepare()",
    "prepared_saved_midway": "once the epoch's loop has ended",
}
BY_MODE = [f"{scene} {mode}" for scene in (*REFUSED, "prepared_resumed") for mode in MODES]


def play(folder, scenes, init_method):
    subprocess.run(
        [sys.executable, Path(__file__).with_name("rank_scenes.py"), folder, init_method, *scenes],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
        check=True,
        timeout=200,
    )
    ranks = [json.loads((folder / f"{rank}.json").read_text()) for rank in range(2)]
    return {scene: [results[scene] for results in ranks] for scene in scenes}


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    scenes = RIGHT + APART + BY_MODE
    return play(tmp_path_factory.mktemp("ranks"), scenes, f"tcp://127.0.0.1:{port}")


def assert_whole_and_different(first, second):
    assert not isinstance(first, str), first
    assert not isinstance(second, str), second
    epochs = [ours + theirs for ours, theirs in zip(first, second, strict=True)]
    assert [sorted(epoch) for epoch in epochs] == [list(range(400))] * len(epochs)
    assert len(set(map(tuple, epochs))) == len(epochs)


@pytest.mark.parametrize("scene", RIGHT)
def test_each_epoch_has_every_row_once(played, scene):
    assert_whole_and_different(*played[scene])


@pytest.mark.parametrize("scene", APART)
def test_ranks_that_differ_raise(played, scene):
    assert any("would repeat some rows and miss others" in result for result in played[scene])


def test_workers_reach_a_store_that_is_a_file(tmp_path):
    [results] = play(tmp_path, ["seeds_differ_in_workers"], (tmp_path / "store").as_uri()).values()
    assert any("would repeat some rows" in result for result in results)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("scene", "advice"), REFUSED.items(), ids=REFUSED)
def test_what_accelerate_would_get_wrong_is_refused_on_both_ranks(played, scene, advice, mode):
    assert [advice in result for result in played[f"{scene} {mode}"]] == [True, True]


@pytest.mark.parametrize("mode", MODES)
def test_a_prepared_loader_resumes_with_the_epochs_that_follow(played, mode):
    (whole, resumed), (other_whole, other_resumed) = played[f"prepared_resumed {mode}"]
    assert (resumed, other_resumed) == (whole, other_whole)
    assert_whole_and_different(resumed, other_resumed)

"""Two real ranks on the loopback interface give each row once, or raise; also under Accelerate."""

import json
import os
import socket
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from support import run_python

SUPPORT = Path(__file__).parents[1] / "support"

pytestmark = pytest.mark.skipif(find_spec("accelerate") is None, reason="needs accelerate")

MODES = ["dispatched", "sharded"]
RIGHT = [
    "one_looks",
    "one_looks_through_workers",
    "one_looks_at_a_short_pass_of_persistent_workers",
    "one_evaluates",
    "one_runs_ahead",
    "persistent_workers_keep_in_step",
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
    "one_stops_early",
    "one_stops_early_through_workers",
    "one_makes_an_extra_pass",
    "one_makes_an_extra_pass_through_workers",
    "prepared_seeded_by_rank sharded",
    "seeds_differ_in_workers_under_a_file_store",  # last, as it replaces the process group
]
REFUSED = {
    "prepared_distributed": "leave this loader out of prepare()",
    "prepared_saved_midway": "once the epoch's loop has ended",
    "prepared_uneven": "would repeat rows to fill its last step",
}
PREPARED = *REFUSED, "prepared_resumed", "prepared_uneven_with_drop_last"
BY_MODE = [f"{scene} {mode}" for scene in PREPARED for mode in MODES]


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"127.0.0.1:{free.getsockname()[1]}"


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    address = f"tcp://{free_address()}"
    folder, scenes = tmp_path_factory.mktemp("ranks"), RIGHT + BY_MODE + APART
    subprocess.run(
        [sys.executable, SUPPORT / "rank_scenes.py", address, *scenes],
        cwd=folder,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
        check=True,
        timeout=200,
    )
    ranks = [json.loads((folder / f"{rank}.json").read_text()) for rank in range(2)]
    return {scene: [results[scene] for results in ranks] for scene in scenes}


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


@pytest.mark.skipif(find_spec("jax") is None, reason="needs jax")
def test_ranks_of_jax_that_differ_raise():
    code = """
        import os, sys
        import jax
        from torch.utils.data import DataLoader
        import annfeed.loader
        from annfeed.samplers import RandomSampler
        from sampling import fork_two_ranks, rank_loaders, rows_of, shutting_down_workers

        @shutting_down_workers()
        def outcome(batches):
            try:
                return str(len(rows_of(batches)))
            except ValueError:
                return "raised"

        def run():
            address, rank = sys.argv[1], int(os.environ["LOCAL_RANK"])
            jax.distributed.initialize(address, 2, rank, coordinator_bind_address=address)
            loader = rank_loaders(RandomSampler(7, 3, 10), 400, 2)[rank]
            workers = DataLoader(loader, batch_size=None, num_workers=1)
            outcomes = []
            for batches, epoch in zip([loader, workers] * 2, [0, 1, 2 + rank, 4 + rank]):
                loader.set_epoch(epoch)
                outcomes.append(outcome(batches))
            os.write(1, (" ".join(outcomes) + os.linesep).encode())
            jax.distributed.shutdown()

        fork_two_ranks(run)
    """
    lines = run_python(code, free_address()).splitlines()
    passes = zip(*map(str.split, lines), strict=True)
    assert [sorted(both) for both in passes] == [["200", "200"]] * 2 + [["200", "raised"]] * 2


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("scene", "advice"), REFUSED.items(), ids=REFUSED)
def test_what_accelerate_would_get_wrong_is_refused_on_both_ranks(played, scene, advice, mode):
    assert [advice in result for result in played[f"{scene} {mode}"]] == [True, True]


@pytest.mark.parametrize("mode", MODES)
def test_a_prepared_loader_resumes_with_the_epochs_that_follow(played, mode):
    (whole, resumed), (other_whole, other_resumed) = played[f"prepared_resumed {mode}"]
    assert (resumed, other_resumed) == (whole, other_whole)
    assert_whole_and_different(resumed, other_resumed)


@pytest.mark.parametrize("mode", MODES)
def test_drop_last_lets_an_uneven_epoch_be_prepared(played, mode):
    first, second = played[f"prepared_uneven_with_drop_last {mode}"]
    assert len(first) == len(second) == len({*first, *second}) / 2 == 200

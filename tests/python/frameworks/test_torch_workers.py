"""The loader under torch's DataLoader and torchdata's StatefulDataLoader."""

import itertools
import multiprocessing
import time
from itertools import islice

import numpy as np
import pytest

import support
from annfeed.samplers import RandomSampler, SequentialSampler, _backends
from sampling import batches_of, numbered_loader, rank_loaders, rows_of, seeded

N_OBS = 205
pytestmark = [
    pytest.mark.usefixtures("workers_shut_down"),
    pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning"),
    pytest.mark.filterwarnings("ignore:This DataLoader will create"),
    pytest.mark.filterwarnings("ignore:.*set_vital"),
]


def shuffled(seed=0):
    return numbered_loader(RandomSampler(7, 3, 10, rng=seeded(seed)), N_OBS)


def with_workers(kind, loader, count=2, **arguments):
    timeout = 100 if count else 0
    return kind(loader, batch_size=None, num_workers=count, timeout=timeout, **arguments)


def assert_refused(wrapped, kind, message):
    batches = iter(wrapped)
    with pytest.raises(kind, match=message):
        list(batches)


def test_importing_annfeed_does_not_import_torch(torch):
    code = """
        import sys, annfeed
        print("torch" in sys.modules, annfeed.Loader.__bases__[-1].__name__)
    """
    assert support.run_python(code) == "False IterableDataset"


@pytest.mark.parametrize(
    ("context", "persistent"), [("fork", False), ("fork", True), ("spawn", True)]
)
def test_workers_give_each_row_once_in_a_new_order_each_epoch(torch, tmp_path, context, persistent):
    adata = support.make_adata(N_OBS, layout="dense")
    loader = support.make_loader().add_paths(support.write(adata, tmp_path))
    twin = support.make_loader().add_adata(adata)
    assert support.order_of(loader) == support.order_of(twin)  # The parent has loaded first.
    wrapped = with_workers(
        torch.utils.data.DataLoader,
        loader,
        multiprocessing_context=context,
        persistent_workers=persistent,
    )
    for _ in range(2):
        torch.manual_seed(0)
        batches = list(wrapped)
        for batch in batches:
            support.assert_same_matrix(batch["X"].numpy(), adata.X[batch["index"].numpy()])
        assert sorted(b["index"].tolist() for b in batches) == sorted(
            b["index"].tolist() for b in twin
        )
    assert support.order_of(loader) == support.order_of(twin)


def test_the_number_of_workers_may_change_and_set_epoch_reaches_them(torch):
    loader, twin = shuffled(), shuffled()
    epochs = [sorted(batches_of(twin)) for _ in range(3)]
    for count, epoch in zip([2, 3, 1], epochs, strict=True):
        assert sorted(batches_of(with_workers(torch.utils.data.DataLoader, loader, count))) == epoch
    wrapped = with_workers(torch.utils.data.DataLoader, loader, persistent_workers=True)
    for epoch in 1, 1, 0:
        loader.set_epoch(epoch)
        assert sorted(batches_of(wrapped)) == epochs[epoch]
    with pytest.raises(RuntimeError, match="StatefulDataLoader"):
        loader.state_dict()


def test_ranks_and_workers_together_give_each_row_once(torch):
    loaders = rank_loaders(SequentialSampler(7, 3, 10), N_OBS, 2, enforce_equal_batches=False)
    rows = [rows_of(with_workers(torch.utils.data.DataLoader, loader)) for loader in loaders]
    assert sorted(np.concatenate(rows)) == list(range(N_OBS))


def one_rank(n_obs=2 * N_OBS):
    return rank_loaders(RandomSampler(7, 3, 10), n_obs, 2)[0]


@pytest.mark.parametrize(
    "arguments",
    [
        {"prefetch_factor": 5},
        {"count": 3, "persistent_workers": True},
        {"count": 1, "multiprocessing_context": "spawn", "persistent_workers": True},
    ],
    ids=str,
)
def test_a_ranks_look_through_workers_uses_up_no_epoch(torch, arguments):
    wrapped, twin = with_workers(torch.utils.data.DataLoader, one_rank(), **arguments), one_rank()
    for _ in range(2):
        next(iter(wrapped))
        assert sorted(batches_of(wrapped)) == sorted(batches_of(twin))
    assert len(list(islice(wrapped, 15))) == len(list(islice(twin, 15))) == 15
    assert sorted(batches_of(wrapped)) == sorted(batches_of(twin))


@pytest.mark.parametrize("batches", [1, 4, 5])
def test_a_rank_with_few_batches_for_its_workers_goes_on_to_new_epochs(torch, batches):
    wrapped = with_workers(torch.utils.data.DataLoader, one_rank(20 * batches))
    twin = one_rank(20 * batches)
    for _ in range(2):
        assert sorted(batches_of(wrapped)) == sorted(batches_of(twin))


def test_persistent_workers_stay_in_one_epoch_when_the_first_is_slow(torch):
    def slowly(batch):
        time.sleep(0.03 * (torch.utils.data.get_worker_info().id == 0))
        return batch

    kind, twin = torch.utils.data.DataLoader, one_rank()
    wrapped = with_workers(kind, one_rank(), persistent_workers=True, collate_fn=slowly)
    assert len(list(islice(wrapped, 3))) == len(list(islice(twin, 3))) == 3
    assert sorted(batches_of(wrapped)) == sorted(batches_of(twin))


@pytest.mark.usefixtures("torch")
def test_a_rank_resumes_through_a_stateful_dataloader():
    stateful = pytest.importorskip("torchdata.stateful_dataloader", reason="needs torchdata")
    whole = with_workers(stateful.StatefulDataLoader, one_rank(100))
    states = [whole.state_dict() for _ in whole] + [whole.state_dict()]
    second = batches_of(whole)
    for state, rest in (states[0], 4), (states[3], 1), (states[5], None):
        resumed = with_workers(stateful.StatefulDataLoader, one_rank(100), persistent_workers=True)
        resumed.load_state_dict(state)
        assert rest is None or len(list(resumed)) == rest
        assert batches_of(resumed) == second


def test_a_worker_that_died_before_it_began_misses_no_epoch(torch):
    def fail_second(number):
        if number:
            raise OSError("no start")

    loader, twin, kind = shuffled(), shuffled(), torch.utils.data.DataLoader
    with pytest.raises(OSError, match="no start"):
        list(with_workers(kind, loader, worker_init_fn=fail_second))
    twin.set_epoch(1)
    assert sorted(batches_of(with_workers(kind, loader))) == sorted(batches_of(twin))


@pytest.mark.parametrize(
    "change",
    [
        lambda loader: setattr(loader.batch_sampler, "mask", slice(50)),
        lambda loader: setattr(loader.batch_sampler, "rng", seeded(5)),
        lambda loader: loader.load_state_dict(shuffled().state_dict()),
        lambda loader: loader.add_dataset(np.zeros((1, 1), int)),
    ],
    ids=["mask", "rng", "state", "data"],
)
def test_persistent_workers_refuse_to_go_on_with_what_was_changed(torch, change):
    wrapped = with_workers(torch.utils.data.DataLoader, shuffled(), persistent_workers=True)
    assert len(rows_of(wrapped)) == N_OBS
    change(wrapped.dataset)
    with pytest.raises(RuntimeError, match="make a new DataLoader"):
        next(iter(wrapped))


@pytest.mark.parametrize("divides", [True, False])
def test_a_sampler_of_ones_own_must_divide_the_rows_among_workers(torch, divides):
    class Own(SequentialSampler):
        def _sample(self, n_obs):
            worker = torch.utils.data.get_worker_info().id
            rows = np.arange(worker, n_obs, 2) if divides else seeded(worker).permutation(n_obs)
            yield {"requests": rows}

    wrapped = with_workers(torch.utils.data.DataLoader, numbered_loader(Own(7, 3, 10), N_OBS))
    if divides:
        assert sorted(rows_of(wrapped)) == sorted(rows_of(wrapped)) == list(range(N_OBS))
        with pytest.raises(RuntimeError, match="only they know the position"):
            wrapped.dataset.state_dict()
    else:
        assert_refused(wrapped, ValueError, "same rows in several DataLoader workers")


def test_workers_take_up_a_state_that_was_loaded_before_them(torch):
    first, second, seen = resumed_after(5)
    wrapped = with_workers(torch.utils.data.DataLoader, second)
    assert sorted(seen + rows_of(wrapped)) == list(range(N_OBS))
    assert sorted(batches_of(wrapped)) == sorted(batches_of(first))


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.usefixtures("torch")
def test_a_stateful_dataloader_resumes_exactly(workers):
    stateful = pytest.importorskip("torchdata.stateful_dataloader", reason="needs torchdata")
    whole = with_workers(stateful.StatefulDataLoader, shuffled(1), workers)
    first, states = [], {}
    for batch in whole:
        first += batches_of([batch])
        states[len(first)] = whole.state_dict()
    ended = whole.state_dict()
    second, third = batches_of(whole), batches_of(whole)
    cases = [(states[done], [first[done:], second]) for done in (1, 6, 20, 21)]
    for state, epochs in [*cases, (ended, [second, third])]:
        resumed = with_workers(stateful.StatefulDataLoader, shuffled(2), workers)
        resumed.load_state_dict(state)
        assert [batches_of(resumed), batches_of(resumed)] == epochs


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("done", [1, None], ids=["midway", "ended"])
@pytest.mark.usefixtures("torch")
def test_a_stateful_dataloader_resumes_under_set_epoch(workers, done):
    stateful = pytest.importorskip("torchdata.stateful_dataloader", reason="needs torchdata")
    whole, resumed = (
        with_workers(stateful.StatefulDataLoader, shuffled(seed), workers) for seed in (1, 2)
    )
    whole.dataset.set_epoch(3)
    batches = iter(whole)
    assert batches_of(islice(batches, done))
    resumed.load_state_dict(whole.state_dict())
    if done:
        resumed.dataset.set_epoch(3)
        assert batches_of(resumed) == batches_of(batches)
    for wrapped in whole, resumed:
        wrapped.dataset.set_epoch(4)
    assert batches_of(resumed) == batches_of(whole)


@pytest.mark.parametrize(
    ("make", "workers", "options"),
    [
        (shuffled, 0, {}),
        (shuffled, 2, {"snapshot_every_n_steps": 2}),
        (one_rank, 2, {"persistent_workers": True}),
    ],
)
@pytest.mark.usefixtures("torch")
def test_a_look_never_silently_loses_a_stateful_dataloaders_position(make, workers, options):
    stateful = pytest.importorskip("torchdata.stateful_dataloader", reason="needs torchdata")
    whole, resumed = (
        with_workers(stateful.StatefulDataLoader, make(), workers, **options) for _ in range(2)
    )
    batches = iter(whole)
    assert len(list(islice(batches, 3))) == 3
    state = whole.state_dict()
    rest = batches_of(batches)
    resumed.load_state_dict(state)
    assert batches_of(islice(resumed, 1)) == rest[:1]
    if workers:
        assert_refused(resumed, RuntimeError, "load the state again")
        resumed.load_state_dict(state)
    assert batches_of(resumed) == rest
    assert batches_of(resumed) == batches_of(whole)


def test_workers_stay_in_step_when_one_gives_no_batch_of_a_resumed_pass(torch):
    first, second, seen = resumed_after(1)
    stopped = multiprocessing.get_context("fork").Event()
    wrapped = with_workers(
        torch.utils.data.DataLoader,
        second,
        multiprocessing_context="fork",
        worker_init_fn=lambda index: index and stopped.wait(100),
    )
    batches = iter(wrapped)
    next(batches)
    batches._workers_done_event.set()  # As when the loop is left, before worker 1 has begun.
    stopped.set()
    del batches
    assert sorted(seen + rows_of(wrapped)) == list(range(N_OBS))
    assert sorted(batches_of(wrapped)) == sorted(batches_of(first))


def resumed_after(batches):
    first, loader = shuffled(1), shuffled(2)
    seen = rows_of(islice(first, batches))
    loader.load_state_dict(first.state_dict())
    return first, loader, seen


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("done", [5, 18, 20])
def test_a_look_through_workers_leaves_a_loaded_position(torch, done, persistent):
    first, loader, seen = resumed_after(done)
    wrapped = with_workers(torch.utils.data.DataLoader, loader, persistent_workers=persistent)
    next(iter(wrapped))
    assert sorted(seen + rows_of(wrapped)) == list(range(N_OBS))
    assert sorted(batches_of(wrapped)) == sorted(batches_of(first))


@pytest.mark.parametrize("pinned", [False, True])
def test_workers_that_cannot_tell_a_look_say_that_the_position_is_gone(torch, pinned):
    first, loader, seen = resumed_after(5)
    wrapped = with_workers(torch.utils.data.DataLoader, loader, in_order=False)
    next(iter(wrapped))
    if pinned:
        loader.set_epoch(0)
    assert_refused(wrapped, RuntimeError, "load the state again")
    loader.load_state_dict(first.state_dict())
    assert sorted(seen + rows_of(wrapped)) == list(range(N_OBS))
    next(iter(wrapped))
    assert len(rows_of(wrapped)) == N_OBS


def test_workers_move_the_range_of_a_sampler_of_ones_own_together(torch):
    class Own(RandomSampler):
        def _sample(self, n_obs):
            worker = torch.utils.data.get_worker_info().id
            yield {"requests": np.arange(n_obs)[self.mask][worker::2]}

    loader = rank_loaders(Own(7, 3, 10), N_OBS, 2)[1]
    wrapped = with_workers(torch.utils.data.DataLoader, loader)
    for start in 100, 105, 100:
        assert sorted(rows_of(wrapped)) == list(range(start, start + 100))


def test_workers_refuse_a_position_within_an_epoch_of_a_sampler_of_ones_own(torch):
    class Own(SequentialSampler):
        state_dict, load_state_dict = dict, id

        def _sample(self, n_obs):
            yield {"requests": np.arange(n_obs)}

    loader = numbered_loader(Own(7, 3, 10), N_OBS)
    rows_of(islice(loader, 3))
    loader.load_state_dict(loader.state_dict())
    wrapped = with_workers(torch.utils.data.DataLoader, loader)
    assert_refused(wrapped, ValueError, "resume with num_workers=0")


def test_a_child_process_and_its_workers_are_a_run_of_their_own(torch):
    context = multiprocessing.get_context("fork")
    results, parent_moved_on = context.SimpleQueue(), context.Event()
    loader, twin = shuffled(), shuffled()
    epochs = [sorted(batches_of(twin)) for _ in range(2)]

    def run():
        parent_moved_on.wait(100)
        results.put(sorted(batches_of(with_workers(torch.utils.data.DataLoader, loader))))

    child = context.Process(target=run)
    child.start()
    assert sorted(batches_of(loader)) == epochs[0]
    parent_moved_on.set()
    child.join()
    assert child.exitcode == 0
    assert [results.get(), sorted(batches_of(loader))] == epochs


def test_ranks_agree_on_a_seed_when_the_store_outlived_an_earlier_start(torch, monkeypatch):
    store = torch.distributed.HashStore()
    monkeypatch.setattr(torch.distributed.distributed_c10d, "_get_default_store", lambda: store)

    def seed_of(rank, own):
        monkeypatch.setattr(_backends, "_torch_exchanges", itertools.count())
        monkeypatch.setattr(_backends, "_torch_ranks", lambda: (rank, 2))
        return _backends.BACKENDS["torch"].first_ranks_seed(own)

    assert [seed_of(0, 5), seed_of(1, 6), seed_of(1, 7), seed_of(0, 8)] == [5] * 4


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("batches", [1, 2, 4])
def test_a_look_at_a_pass_that_the_workers_read_whole_uses_up_no_epoch(torch, batches, persistent):
    loader, twin = one_rank(20 * batches), one_rank(20 * batches)
    wrapped = with_workers(torch.utils.data.DataLoader, loader, persistent_workers=persistent)
    next(iter(wrapped))
    for taken in None, max(batches, 2), None:  # One of the passes is never asked for its end.
        assert sorted(batches_of(islice(wrapped, taken))) == sorted(batches_of(twin))


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("is_inside", [False, True], ids=["out of order", "inside a dataset"])
def test_a_rank_whose_look_used_up_an_epoch_does_not_go_on_unawares(torch, is_inside, persistent):
    data, n_obs = torch.utils.data, 80 if is_inside else 400
    loader, twin = one_rank(n_obs), one_rank(n_obs)
    wrapped = with_workers(
        data.DataLoader,
        data.ChainDataset([loader]) if is_inside else loader,
        in_order=is_inside,
        persistent_workers=persistent,
    )
    for _ in range(2):
        assert sorted(batches_of(wrapped)) == sorted(batches_of(twin))
    next(iter(wrapped))
    for batches in wrapped, loader:
        with pytest.raises(RuntimeError, match="look at one batch has used up an epoch"):
            next(iter(batches))
    loader.set_epoch(2)
    next(iter(wrapped))
    assert sorted(batches_of(wrapped)) == sorted(batches_of(twin))


def test_a_dataset_that_runs_several_short_passes_in_a_worker_gets_new_epochs(torch):
    class Twice(torch.utils.data.IterableDataset):
        loader = one_rank(40)

        def __iter__(self):
            return (batch for _ in range(2) for batch in self.loader)

    twin, wrapped = one_rank(40), with_workers(torch.utils.data.DataLoader, Twice())
    assert sorted(batches_of(wrapped)) == sorted(batches_of(twin) + batches_of(twin))


@pytest.mark.parametrize("arguments", [{"count": 0}, {"persistent_workers": True}], ids=str)
def test_a_rank_that_would_train_on_one_batch_for_ever_is_stopped(torch, arguments):
    loader = one_rank()
    wrapped = with_workers(torch.utils.data.DataLoader, loader, **arguments)
    for _ in range(16):
        next(iter(wrapped))
    with pytest.raises(RuntimeError, match="call set_epoch before each pass"):
        next(iter(wrapped))
    loader.set_epoch(1)
    assert len(batches_of(wrapped)) == len(loader)

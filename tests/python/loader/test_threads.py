"""The worker threads, the GIL, signals and forks."""

import ctypes.util
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import support
from annfeed import _core
from support import make_adata, make_loader, run_python, write

TASKS = Path("/proc/self/task")
counts_threads = pytest.mark.skipif(not TASKS.is_dir(), reason="counts threads through /proc")

# Rows drawn from all over this many chunks of 64 MB make a window that is small, but slow to build.
SLOW_CHUNKS = 2000


@pytest.fixture(scope="module")
def slow_path(tmp_path_factory):
    path = write(make_adata(1, layout="dense", obs={}), tmp_path_factory.mktemp("slow"), "zarr3")
    chunk_rows = 2**24
    with support.open_for_writing(path) as root:
        del root["X"]
        array = root.create_array(
            "X", shape=(chunk_rows * SLOW_CHUNKS, 1), chunks=(chunk_rows, 1), dtype="f4"
        )
        array[:chunk_rows] = 1
    for chunk in range(1, SLOW_CHUNKS):
        (path / f"X/c/{chunk}").mkdir()
        os.link(path / "X/c/0/0", path / f"X/c/{chunk}/0")
    return path / "X"


SLOW_LOADER = """
    import os, signal, sys, threading, zarr, annfeed
    loader = annfeed.Loader(batch_size=100_000, chunk_size=1, shuffle=True, threads=1)
    loader.add_dataset(zarr.open_array(sys.argv[1]))
"""

# The thread of preload_to_gpu, with batches that stay where they are.
PREFETCHER = """
    import contextlib, types, annfeed._outputs.destination
    annfeed._outputs.destination.Destination.sender = lambda *_, **__: types.SimpleNamespace(
        sending=contextlib.nullcontext, send=lambda buffers, rows: buffers, receive=list
    )
"""
with_and_without_prefetcher = pytest.mark.parametrize("setup", ["", PREFETCHER], ids=["cpu", "gpu"])


def new_threads(before):
    """Return the threads started since `before`, giving joined ones a moment to leave /proc."""
    for _ in range(200):
        if not (started := set(TASKS.iterdir()) - before):
            break
        time.sleep(0.005)
    return started


@counts_threads
@pytest.mark.parametrize("ending", ["exhaust", "break", "close", "drop", "never start", "raise"])
def test_the_threads_stop_with_the_iterator(ending):
    loader = make_loader(threads=3).add_adata(make_adata(1000))
    before = set(TASKS.iterdir())
    batches = iter(loader)
    assert len(set(TASKS.iterdir()) - before) == 3
    if ending != "never start":
        next(batches)
    if ending == "exhaust":
        list(batches)
    elif ending == "close":
        batches.close()
    elif ending == "raise":
        with pytest.raises(KeyboardInterrupt):
            batches.throw(KeyboardInterrupt)
    else:
        del batches
    if ending == "break":
        for _ in loader:
            break
    assert not new_threads(before)


@with_and_without_prefetcher
def test_other_threads_run_while_a_batch_is_awaited_and_ctrl_c_ends_the_wait(slow_path, setup):
    code = """
    batches = iter(loader)
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        next(batches)
    except KeyboardInterrupt:
        print("interrupted after", loader.stats()["rows"], "rows")
    """
    assert run_python(setup + SLOW_LOADER + code, slow_path) == "interrupted after 0 rows"


def test_stopping_does_not_finish_a_long_read(slow_path):
    code = """
    import time
    batches = iter(loader)
    time.sleep(0.2)
    del batches
    print(loader.stats()["bytes_read"] // os.path.getsize(sys.argv[1] + "/c/0/0"))
    """
    assert int(run_python(SLOW_LOADER + code, slow_path)) < SLOW_CHUNKS / 4


@with_and_without_prefetcher
def test_the_interpreter_exits_with_epochs_under_way(slow_path, setup):
    code = """
    import ctypes, time
    kept, leaked = iter(loader), iter(loader)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(leaked))
    threading.Thread(target=next, args=(iter(loader), None), daemon=True).start()
    time.sleep(0.2)
    print("done")
    """
    assert run_python(setup + SLOW_LOADER + code, slow_path) == "done"


def test_the_gil_is_released_while_a_file_is_opened(tmp_path):
    path = os.fsencode(write(make_adata(), tmp_path))
    go, ran = threading.Event(), []
    other = threading.Thread(target=lambda: go.wait() and ran.append(True))
    other.start()
    interval = sys.getswitchinterval()
    # With this interval, the other thread can only run when this one lets go of the GIL.
    sys.setswitchinterval(1000)
    try:
        go.set()
        assert any(_core.File(path) and ran for _ in range(5000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_threads_that_share_an_iterator_get_each_row_once():
    adata = make_adata(5000)
    batches = iter(make_loader().add_adata(adata))

    def drain(_):
        taken = []
        while True:
            try:
                taken.append(next(batches))
            except StopIteration:
                return taken
            except ValueError as error:  # Like any generator, it serves one thread at a time.
                if "already executing" not in str(error):
                    raise
                time.sleep(0)

    with ThreadPoolExecutor(3) as pool:
        shares = list(pool.map(drain, range(3)))
    support.assert_streams([batch for share in shares for batch in share], adata.X)


def test_threads_can_iterate_over_one_loader(tmp_path):
    adata = make_adata(300)
    loader = make_loader().add_paths(write(adata, tmp_path))
    with ThreadPoolExecutor(3) as pool:
        for batches in pool.map(list, [loader] * 3):
            support.assert_streams(batches, adata.X, adata.obs)


def test_a_forked_child_starts_its_own_epochs(tmp_path):
    code = """
        import os, sys, annfeed
        loader = annfeed.Loader(batch_size=8, chunk_size=4, preload_nchunks=4)
        loader.add_paths(sys.argv[1])
        inherited = iter(loader)
        next(inherited)
        if os.fork() == 0:
            try:
                next(inherited)
            except RuntimeError:
                print("child", sum(len(batch["obs"]) for batch in loader))
            sys.exit()
        print("parent", os.wait()[1], sum(len(batch["obs"]) for batch in inherited))
    """
    assert run_python(code, write(make_adata(), tmp_path)) == "child 100\nparent 0 92"


@counts_threads
@pytest.mark.parametrize("given", [1, 2], ids=["under taskset", "free"])
def test_workers_leave_the_core_that_openmp_binds_the_main_thread_to(given):
    cores = sorted(os.sched_getaffinity(0))[:given]
    if len(cores) < given or not (runtime := ctypes.util.find_library("gomp")):
        pytest.skip("needs two cores and GCC's OpenMP")
    code = f"""
        import ctypes, os
        os.sched_setaffinity(0, {cores})
        ctypes.CDLL({runtime!r})  # privately, as Python packages load theirs
        import numpy as np, annfeed

        def cores_of_workers():
            before = set(os.listdir("/proc/self/task"))
            batches = iter(annfeed.Loader(batch_size=1).add_dataset(np.ones((9, 1))))
            next(batches)
            started = set(os.listdir("/proc/self/task")) - before
            return [sorted(os.sched_getaffinity(int(thread))) for thread in started]

        assert os.sched_getaffinity(0) == {{{cores[0]}}}
        assert cores_of_workers() == [{cores}] * {min(given, _core.default_threads())}
        found = []
        thread = annfeed._threads.new_thread("", lambda: found.extend(os.sched_getaffinity(0)))
        thread.start()
        thread.join()
        assert sorted(found) == {cores}
        assert os.sched_getaffinity(0) == {{{cores[0]}}}
        os.sched_setaffinity(0, [{cores[-1]}])
        assert cores_of_workers() == [[{cores[-1]}]]
    """
    run_python(code, OMP_PROC_BIND="true")

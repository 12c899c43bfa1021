"""Epochs from an S3 server, with and without the delay of a distant one, against annbatch's."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

from bench.data import values
from bench.data.formats import COLLECTIONS, Formats
from bench.harness.measure import in_turns
from bench.harness.processes import forked
from bench.harness.progress import say
from bench.harness.report import Outcome, Target, rate_table, table
from bench.harness.session import Sample, Session
from bench.harness.workload import Sizes, Workload
from bench.loading import loaders, suite
from bench.loading.loaders import ANNBATCH, ANNFEED_PACKED, ANNFEED_PORTABLE, Contender, Feed
from bench.remote import seaweed
from bench.remote.proxy import Proxy

_DELAY = 0.05
_DELAYED = f"{_DELAY * 1000:.0f} ms"
_SHARE_KEPT = 0.7
_CONCURRENCY = 128  # Zarr's default is 10
_OURS = ANNFEED_PACKED, ANNFEED_PORTABLE
_PEER = f"annbatch, {_DELAYED}"


def _start_proxy(server_port: int, delay: float) -> int:
    """It serves until its process ends."""
    return Proxy(server_port, delay).port


def _open_annfeed(workload: Workload, _workers: int, *, key: str, port: int) -> Feed:
    import annfeed

    loader = annfeed.Loader(**loaders.arguments(workload)).add_paths(
        f"s3://{seaweed.BUCKET}/{key}",
        obs=[workload.obs_column],
        storage_options=seaweed.options(port),
    )
    return loaders.feed_of(loader, workload)


def _open_annbatch(workload: Workload, _workers: int, *, port: int) -> Feed:
    """Without zarrs, which is many times slower than Zarr's own pipeline behind a delay."""
    import obstore.store
    import zarr

    zarr.config.set({"async.concurrency": _CONCURRENCY, "threading.max_workers": _CONCURRENCY})
    store = obstore.store.from_url(f"s3://{seaweed.BUCKET}/annbatch", **seaweed.options(port))
    root = zarr.open_group(zarr.storage.ObjectStore(store, read_only=True), mode="r")
    return loaders.feed_of(loaders.annbatch_on(root, workload), workload)


@contextlib.contextmanager
def proxies(port: int) -> Iterator[list[int]]:
    """Yields the ports of one without a delay and one with."""
    with forked() as process:
        yield [process.submit(_start_proxy, port, delay).result() for delay in (0, _DELAY)]


def near_and_far(loader: Contender, key: str, ports: list[int]) -> list[Contender]:
    return [
        replace(
            loader,
            name=f"{loader.name}, {delay}",
            packages=(*loader.packages, "obstore"),
            open=partial(_open_annfeed, key=key, port=port),
        )
        for delay, port in zip(("0 ms", _DELAYED), ports, strict=True)
    ]


def _contenders(ports: list[int]) -> list[Contender]:
    ours = [each for loader in _OURS for each in near_and_far(loader, loader.format, ports)]
    far = ports[1]
    packages = "annbatch", "obstore"
    peer = replace(ANNBATCH, name=_PEER, packages=packages, open=partial(_open_annbatch, port=far))
    return [*ours, peer]


def share_target(loader: str, rates: dict[str, list[float]]) -> Target:
    name = f"{loader}, {_DELAYED}"
    share = median(rates[name]) / median(rates[f"{loader}, 0 ms"])
    return Target(name, f"at least {_SHARE_KEPT:.0%} of 0 ms", f"{share:.0%}", share >= _SHARE_KEPT)


def _speed_targets(rates: dict[str, list[float]]) -> list[Target]:
    targets = []
    for each in _OURS:
        name = f"{each.name}, {_DELAYED}"
        gain = median(rates[name]) / median(rates[_PEER])
        targets.append(share_target(each.name, rates))
        targets.append(Target(name, "ahead of annbatch", f"{gain:.2f}x", gain > 1))
    return targets


def values_target(samples: dict[str, Sample], reference: values.Keys) -> Target:
    wrong = [
        name
        for name, sample in samples.items()
        if len(sample.keys) != len(reference) or values.count_strangers(sample.keys, reference)
    ]
    measured = f"wrong in {', '.join(wrong)}" if wrong else f"all {len(reference):,} rows"
    return Target("values", "each row once, as anndata reads it", measured, not wrong)


def sampled(sessions: dict[str, Session]) -> dict[str, Sample]:
    samples = {}
    for name, session in sessions.items():
        say(f"checking {name}")
        session.open()
        samples[name] = session.sample()
    return samples


def _measure(source: Workload, reference: values.Keys, port: int, rounds: int) -> Outcome:
    with proxies(port) as ports, contextlib.ExitStack() as stack:
        sessions = {
            each.name: stack.enter_context(Session(each, source)) for each in _contenders(ports)
        }
        samples = sampled(sessions)
        rates = in_turns(
            rounds, lambda: {name: each.timed_pass().rate for name, each in sessions.items()}
        )
    starts = {
        name: [each.open_seconds, samples[name].first_batch_seconds]
        for name, each in sessions.items()
    }
    lines = [[name, *(f"{each:.2f}" for each in seconds)] for name, seconds in starts.items()]
    text = [
        f"{source.description}; {source.sizes}. SeaweedFS serves them on the loopback interface, "
        "through a proxy that adds the delay to each request. Both share the loader's cores.",
        rate_table("cells/s", "epoch", rates, dict.fromkeys(rates, source.rows)),
        table([["seconds", "to open", "first batch"], *lines]),
    ]
    targets = [values_target(samples, reference), *_speed_targets(rates)]
    return Outcome("\n\n".join(text), targets, {"rates": rates, "starts": starts})


def run(folder: Path, cells: int, rounds: int, *, keep: bool) -> Outcome:
    seaweed.program()
    origin = suite.grown("counts", folder, cells, Sizes())
    with Formats(origin.name, keep=keep) as formats, seaweed.running() as port:
        source = origin.open(formats)
        reference = formats.keys(source)
        for format in COLLECTIONS:
            collection = formats.workload(source, format).paths[0]
            say(f"uploading {format}")
            seaweed.upload(collection, format, port)
        formats.release()
        return _measure(source, reference, port, rounds)

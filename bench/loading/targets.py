"""The targets for a workload, of which one that has not been measured is not met."""

from collections.abc import Iterator
from statistics import median

import numpy as np

from bench.harness.report import SHARE, TIMES, Target, at_least, none_wrong
from bench.harness.results import Suite
from bench.harness.throttle import LIMIT, MEMORY

_ENCODINGS = "packed", "portable"
_UNKNOWN = float("nan")  # which spreads to whatever is computed from it
# A name, the figure, its least value, and how to show them.
Bound = tuple[str, float, float, str]


def _rate(suite: Suite, case: str, loader: str) -> float:
    found = suite["cases"].get(case, {}).get(loader)
    return found["rate"] if found else _UNKNOWN


def _ceiling(suite: Suite, kind: str) -> float:
    """By the fastest method."""
    return max(map(median, suite["ceilings"].get(kind, {}).values()), default=_UNKNOWN)


def _row_bytes(suite: Suite, format: str) -> float:
    return suite["formats"].get(format, {}).get("needed_bytes", _UNKNOWN) / suite["rows"]


def _against_annbatch(suite: Suite, case: str, encoding: str, least: float) -> Bound:
    speedup = _rate(suite, case, f"annfeed-{encoding}") / _rate(suite, case, "annbatch")
    return f"{case}, {encoding}, against annbatch", speedup, least, TIMES


def _of_packed_counts(suite: Suite) -> Iterator[Bound]:
    packed = _rate(suite, "warm", "annfeed-packed")
    copying = _ceiling(suite, "copy") * suite["rows"] / suite["batch_bytes"]
    yield _against_annbatch(suite, "warm", "packed", 12)
    yield "warm, packed, of the copy ceiling (an aim)", packed / copying, 0.75, SHARE


def _of_the_cores(suite: Suite) -> Iterator[Bound]:
    portable = _rate(suite, "warm", "annfeed-portable")
    yield _against_annbatch(suite, "warm", "portable", 4)
    decoding = suite["ceilings"].get("decompress", {})
    blosc, bare = (median(decoding.get(each, [_UNKNOWN])) for each in ("c-blosc", "bare loader"))
    title = f"warm, portable, of decompress only (a bare loader has {bare / blosc:.0%})"
    yield title, portable / blosc, 0.85, SHARE
    yield _against_annbatch(suite, "batch-128", "packed", 10)
    for case in "h5ad", "gzip":
        speedup = _rate(suite, case, f"annfeed-{case}") / _rate(suite, case, f"scdataset-{case}")
        yield f"{case} where it lies, against scDataset", speedup, 5, TIMES


def _of_the_disk(suite: Suite) -> Iterator[Bound]:
    yield _against_annbatch(suite, "limited", "packed", 2.7)
    for encoding in _ENCODINGS:
        loader, row_bytes = f"annfeed-{encoding}", _row_bytes(suite, encoding)
        filled = _rate(suite, "limited", loader) * row_bytes / LIMIT
        yield f"limited, {encoding}, needed bytes of the limit", filled, 0.9, SHARE
        reading = _ceiling(suite, f"disk-{encoding}") / row_bytes
        lower = np.minimum(reading, _rate(suite, "warm", loader))
        title = f"cold, {encoding} with direct_io, of the lower of disk and warm"
        if stolen := suite["cases"].get("cold", {}).get(f"{loader}-direct", {}).get("stolen_share"):
            title += f" (the hypervisor left {1 - stolen:.0%} of the cores)"
        yield title, _rate(suite, "cold", f"{loader}-direct") / float(lower), 0.8, SHARE


def _beyond_memory(suite: Suite) -> Iterator[Bound]:
    for encoding in _ENCODINGS:
        loader, times = f"annfeed-{encoding}", _row_bytes(suite, encoding) * suite["rows"] / MEMORY
        forced = [_rate(suite, "memory", f"{loader}-{kind}") for kind in ("direct", "buffered")]
        share = _rate(suite, "memory", loader) / float(np.max(forced)) if times > 1 else _UNKNOWN
        title = f"beyond memory, {encoding}, of the better kind of I/O"
        yield title + f" ({times:.1f} times the limit)" * (times > 0), share, 0.9, SHARE


def _of_preshuffling(suite: Suite) -> Iterator[Bound]:
    def seconds(format: str) -> float:
        return suite["formats"].get(format, {}).get("build_seconds", _UNKNOWN)

    for encoding in _ENCODINGS:
        speedup = seconds("annbatch") / seconds(encoding)
        yield f"preshuffling, {encoding}, against annbatch", speedup, 8, TIMES


def _waiting(suite: Suite) -> Iterator[Target]:
    for loader, measured in suite["cases"].get("consumer", {}).items():
        share, blocked = measured["waiting_share"], measured["blocked_share"]
        shown = f"{share:.2%} ({blocked:.2%} for rows, the rest making Python objects)"
        yield Target(f"consumer, {loader}, waiting", "under 1%", shown, share < 0.01)


def _values(suite: Suite) -> Iterator[Target]:
    measurements = (each for case in suite["cases"].values() for each in case.values())
    if profiles := [each["profile"] for each in measurements if each["profile"]]:
        wrong = sum(each["rows_wrong"] for each in profiles)
        checked = sum(each["rows_checked"] for each in profiles)
        types = len({each["output_type"] for each in profiles})
        yield none_wrong(wrong, checked)
        yield Target("output types among the loaders", "1", str(types), types == 1)


def of_suite(name: str, suite: Suite) -> list[Target]:
    """The user's own files are held to nothing but their values."""
    bounds: list[Bound] = []
    if name == "counts":
        kinds = _of_packed_counts, _of_the_cores, _of_the_disk, _beyond_memory, _of_preshuffling
        bounds = [bound for kind in kinds for bound in kind(suite)]
    elif name == "pbmc":
        bounds = [*_of_packed_counts(suite)]
    elif name in ("genotypes", "variants", "images"):
        bounds = [_against_annbatch(suite, "warm", encoding, 3) for encoding in _ENCODINGS]
    speeds = (at_least(*bound) for bound in bounds)
    return [*_values(suite), *speeds, *(_waiting(suite) if name == "counts" else ())]

"""The targets for a workload, of which one that has not been measured is not met."""

from collections.abc import Iterator
from statistics import median

import numpy as np

from bench.harness.report import Target
from bench.harness.results import Suite
from bench.harness.throttle import LIMIT

_ENCODINGS = "packed", "portable"
_UNKNOWN = float("nan")  # which spreads to whatever is computed from it
# A name, the figure, its least value, and how to show them.
Bound = tuple[str, float, float, str]
_TIMES, _SHARE, _RATE = "{:.2f}x", "{:.1%}", "{:,.0f}/s"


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
    return f"{case}, {encoding}, against annbatch", speedup, least, _TIMES


def _of_the_cores(suite: Suite) -> Iterator[Bound]:
    packed, portable = (_rate(suite, "warm", f"annfeed-{each}") for each in _ENCODINGS)
    copying = _ceiling(suite, "copy") * suite["rows"] / suite["batch_bytes"]
    yield _against_annbatch(suite, "warm", "packed", 10)
    yield "warm, packed (an aim)", packed, 1_000_000, _RATE
    yield "warm, packed, of the copy ceiling (an aim)", packed / copying, 0.6, _SHARE
    yield _against_annbatch(suite, "warm", "portable", 4)
    decoding = suite["ceilings"].get("decompress", {})
    blosc, bare = (median(decoding.get(each, [_UNKNOWN])) for each in ("c-blosc", "bare loader"))
    title = f"warm, portable, of decompress only (a bare loader has {bare / blosc:.0%})"
    yield title, portable / blosc, 0.85, _SHARE
    yield _against_annbatch(suite, "batch-128", "packed", 10)
    for case in "h5ad", "gzip":
        speedup = _rate(suite, case, f"annfeed-{case}") / _rate(suite, case, f"scdataset-{case}")
        yield f"{case} where it lies, against scDataset", speedup, 5, _TIMES


def _of_the_disk(suite: Suite) -> Iterator[Bound]:
    yield _against_annbatch(suite, "limited", "packed", 1.7)
    for encoding in _ENCODINGS:
        loader, row_bytes = f"annfeed-{encoding}", _row_bytes(suite, encoding)
        filled = _rate(suite, "limited", loader) * row_bytes / LIMIT
        yield f"limited, {encoding}, needed bytes of the limit", filled, 0.9, _SHARE
        reading = _ceiling(suite, f"disk-{encoding}") / row_bytes
        lower = np.minimum(reading, _rate(suite, "warm", loader))
        for name in loader, f"{loader}-direct":
            title = f"cold, {name.removeprefix('annfeed-')}, of the lower of disk and warm"
            if stolen := suite["cases"].get("cold", {}).get(name, {}).get("stolen_share"):
                title += f" (the hypervisor left {1 - stolen:.0%} of the cores)"
            yield title, _rate(suite, "cold", name) / float(lower), 0.8, _SHARE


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
        yield Target("rows unlike the input's", "none", f"{wrong:,} of {checked:,}", wrong == 0)
        yield Target("output types among the loaders", "1", str(types), types == 1)


def of_suite(name: str, suite: Suite) -> list[Target]:
    """The user's own files are held to nothing but their values."""
    bounds: list[Bound] = []
    if name == "counts":
        bounds = [*_of_the_cores(suite), *_of_the_disk(suite)]
    elif name in ("genotypes", "variants", "images"):
        bounds = [_against_annbatch(suite, "warm", encoding, 3) for encoding in _ENCODINGS]
    speeds = (
        Target(
            title,
            f"at least {form.format(least)}",
            "not measured" if np.isnan(figure) else form.format(figure),
            figure >= least,
        )
        for title, figure, least, form in bounds
    )
    return [*_values(suite), *speeds, *(_waiting(suite) if name == "counts" else ())]

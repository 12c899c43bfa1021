"""The situations in which loaders are compared."""

from dataclasses import dataclass, replace
from typing import Literal, Self

from bench.loading import loaders
from bench.loading.loaders import ANNBATCH, ANNFEED_PACKED, ANNFEED_PORTABLE, Contender

Condition = Literal["warm", "cold", "limited", "memory"]


@dataclass(frozen=True)
class Case:
    title: str
    contenders: tuple[Contender, ...]
    condition: Condition = "warm"
    batch_size: int | None = None  # if not the workload's
    pause: float = 0  # seconds that the consumer sleeps after each batch
    counts_only: bool = False

    def only(self, format: str) -> Self:
        readers = tuple(each for each in self.contenders if each.format == format)
        return replace(self, contenders=readers)

    def profiles(self, contender: Contender) -> bool:
        """Whether it is the one in which that loader's values and memory are looked at."""
        is_plain = self.condition == "warm" and not self.batch_size and not self.pause
        return is_plain or (self.condition == "cold" and contender in _DIRECT)


_OURS = ANNFEED_PACKED, ANNFEED_PORTABLE
_COLLECTIONS = *_OURS, ANNBATCH
_DIRECT = *loaders.ANNFEED_DIRECT, loaders.ANNBATCH_DIRECT
_PEERS = loaders.SCDATASET, loaders.MAPPED_COLLECTION, loaders.SCDL

# In an order that lets collections that take turns be deleted before the other formats are built.
CASES = {
    "warm": Case("Warm cache", (*_COLLECTIONS, loaders.ANNFEED_DROP_IN)),
    "batch-128": Case("Warm cache, batches of 128", _COLLECTIONS, batch_size=128, counts_only=True),
    "consumer": Case("A consumer that sleeps 25 ms a batch", _OURS, pause=0.025, counts_only=True),
    "cold": Case("Cold cache", (*_COLLECTIONS, *_DIRECT), "cold"),
    "limited": Case("Reads limited to 125 MB/s", _COLLECTIONS, "limited"),
    "memory": Case(
        "Memory limited to 900 MB, the second epoch from a cold cache",
        (*_OURS, *loaders.ANNFEED_DIRECT, *loaders.ANNFEED_BUFFERED),
        "memory",
        counts_only=True,
    ),
    "h5ad": Case(
        "h5ad where it lies, warm cache",
        (loaders.ANNFEED_H5AD, loaders.SCDATASET_H5AD),
        counts_only=True,
    ),
    "gzip": Case(
        "h5ad with gzip where it lies, warm cache",
        (loaders.ANNFEED_GZIP, loaders.SCDATASET_GZIP),
        counts_only=True,
    ),
    "peers-warm": Case("Warm cache", _PEERS),
    "peers-cold": Case("Cold cache", _PEERS, "cold"),
    "peers-limited": Case("Reads limited to 125 MB/s", _PEERS, "limited"),
}
LOADERS = list(dict.fromkeys(each.name for case in CASES.values() for each in case.contenders))

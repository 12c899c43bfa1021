"""One loader's measurement in one case, from choosing its workers to summing up its turns."""

import itertools
import math
import time
from dataclasses import dataclass, replace
from statistics import median

from bench.data import values
from bench.harness import disk, processes, throttle
from bench.harness.measure import Pass
from bench.harness.progress import say
from bench.harness.results import Measurement, Profile
from bench.harness.session import Session
from bench.loading.cases import Case

_INTERVALS = 5
_EPOCHS_FOR_A_SPREAD = 3
_LEAST_WARM_UP = 1.0
_WORTH_MORE_WORKERS = 1.1


@dataclass(frozen=True)
class Effort:
    rounds: int
    seconds: float  # that a peer under DataLoader gets in a case
    probe: bool  # for the best number of workers, or else take one for each core

    @property
    def glance(self) -> float:
        """The seconds for a warm-up, half those for a probe, and the least for a turn."""
        return max(self.seconds / 30, _LEAST_WARM_UP if self.probe else 0)


def _interval_rates(only: Pass) -> list[float]:
    marks = only.marks[:: max(1, (len(only.marks) - 1) // _INTERVALS)]
    rates = [(b[0] - a[0]) / (b[1] - a[1]) for a, b in itertools.pairwise(marks)]
    return [*rates, only.rate]


class Runner:
    def __init__(self, session: Session, case: Case, effort: Effort) -> None:
        self._session, self._case, self._effort = session, case, effort
        self._is_slow = session.contender.uses_workers
        self._is_warm = case.condition == "warm"
        self._passes: list[Pass] = []
        self._probes: dict[str, float] = {}
        self._profile: Profile | None = None
        self._cached_share = 0.0
        self._computed = case.condition == "limited" and not session.throttled

    def _set_cache(self) -> None:
        prepare = disk.warm if self._is_warm else disk.evict
        self._cached_share = prepare(self._session.workload.paths)

    def _pass(self, limit: float) -> Pass:
        self._set_cache()
        if self._case.condition == "memory":  # Later epochs find in the cache what fits there.
            self._session.timed_pass(limit)
        done = self._session.timed_pass(limit, self._case.pause)
        if not self._computed:
            return done
        stretch = max(1, done.bytes_read / throttle.LIMIT / done.seconds)
        marks = [(rows, seconds * stretch) for rows, seconds in done.marks]
        return replace(done, seconds=done.seconds * stretch, marks=marks)

    def probe(self) -> dict[int, float]:
        """The rate with each likely number of workers, and with more while that helps."""
        cores, glance, rates = processes.cores(), self._effort.glance, {}
        waiting = [0, cores, cores + 1] if self._is_warm else [cores, 2 * cores]
        while waiting:
            workers = waiting.pop(0)
            self._session.open(workers)
            if self._is_warm:  # A first pass is mostly opening files and touching new memory.
                self._pass(glance)
            rate, best = self._pass(2 * glance).rate, max(rates.values(), default=0)
            rates[workers] = rate
            if not waiting and rate > _WORTH_MORE_WORKERS * best and workers < 8 * cores:
                waiting.append(2 * workers)
        return rates

    def prepare(self, reference: values.Keys, probes: dict[int, float]) -> None:
        """Opens the loader; in a warm cache, also runs it until it has its buffers."""
        session, glance = self._session, self._effort.glance
        baseline = processes.memory_held()
        self._probes = {str(workers): rate for workers, rate in probes.items()}
        self._set_cache()
        session.open(max(probes, key=probes.__getitem__, default=processes.cores()))
        if self._case.profiles(session.contender):
            sample = session.sample(0 if self._is_slow else 2 * glance)
            self._profile = Profile(
                first_batch_seconds=session.open_seconds + sample.first_batch_seconds,
                peak_memory_bytes=session.peak_memory(glance) - baseline,
                output_type=sample.output_type,
                rows_checked=len(sample.keys),
                rows_wrong=values.count_strangers(sample.keys, reference),
            )
        elif self._is_warm:
            session.timed_pass(glance)

    def take_turn(self) -> None:
        """A slow peer's turns end with its seconds; a short warm epoch is repeated."""
        spent = sum(each.seconds for each in self._passes)
        left = self._effort.seconds - spent if self._is_slow else math.inf
        if self._passes and left < self._passes[0].seconds:
            return
        turn = [self._pass(left)]
        while (
            self._is_warm
            and not self._is_slow
            and sum(each.seconds for each in turn) < self._effort.glance
        ):
            turn.append(self._pass(left))
        self._passes += turn
        say(f"  {self._session.contender.name}: {median(each.rate for each in turn):,.0f} rows/s")

    def measurement(self) -> Measurement:
        rows, first = self._session.workload.rows, self._passes[0]
        whole = [each for each in self._passes if each.rows == rows]
        passes = whole or [first]
        rates = [each.rate for each in passes]
        by_epoch = len(whole) >= _EPOCHS_FOR_A_SPREAD or not self._is_slow
        spread = rates if by_epoch else _interval_rates(first)
        return Measurement(
            format=self._session.contender.format,
            settings=self._session.settings,
            rate=median(rates),
            least=min(*spread, *rates),
            most=max(*spread, *rates),
            epoch_rates=[each.rate for each in whole],
            epoch_seconds=rows / median(rates),
            first_batch_seconds=median(each.first_batch_seconds for each in passes),
            waiting_share=median(each.waiting_seconds / each.seconds for each in passes),
            blocked_share=median(each.blocked_seconds / each.seconds for each in passes),
            read_rate=median(each.bytes_read / each.seconds for each in passes),
            stolen_share=median(each.stolen_seconds / each.seconds for each in passes),
            cached_share=self._cached_share,
            computed=self._computed,
            rate_by_workers=self._probes,
            profile=self._profile,
            time=time.strftime("%Y-%m-%d %H:%M"),
        )

"""One fit of a softmax regression, against the clock."""

import contextlib
import itertools
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass

import numpy as np
import torch

from bench.harness.workload import Workload
from bench.loading.loaders import Feed
from bench.training.fit_data import Problem

LEARNING_RATE = 1e-3
_TRIAL_STEPS = 48  # about as many as a fit takes
_TRIAL_SECONDS = 2.5
# A loader reads ahead while the clock is stopped, so that happens seldom, and never in a short fit.
_SECONDS_BETWEEN_SCORINGS = 2.0


@dataclass(frozen=True)
class Setup:
    """One way to run a loader."""

    description: str
    open: Callable[..., Feed]
    workload: Workload
    workers: int = 0
    torch_threads: int = 1


@dataclass(frozen=True)
class Moment:
    """A fit after some steps. Its clock starts before the loader is opened."""

    steps: int
    seconds: float
    waiting_seconds: float  # in opening the loader and asking it for batches
    first_batch_seconds: float


@dataclass(frozen=True)
class Fit:
    end: Moment
    accuracy: float
    reached: bool


Weights = list[torch.Tensor]


def _batches(setup: Setup, problem: Problem, seed: int) -> Generator[tuple[torch.Tensor, ...]]:
    feed = setup.open(setup.workload, setup.workers, genes=problem.genes, seed=seed)
    while True:
        yield from feed.epoch()


def _steps(setup: Setup, problem: Problem, seed: int) -> Generator[tuple[Moment, Weights]]:
    """Trains without end. The clock stands still while the caller has control."""
    torch.set_num_threads(setup.torch_threads)
    torch.manual_seed(seed)
    model = torch.nn.Linear(len(problem.genes), problem.classes)
    optimiser = torch.optim.Adam(model.parameters(), LEARNING_RATE)
    seconds = waiting = first = 0.0
    with contextlib.closing(_batches(setup, problem, seed)) as batches:
        for step in itertools.count(1):
            asked = time.perf_counter()
            x, codes, _ = next(batches)
            waiting += time.perf_counter() - asked
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(model(x), codes).backward()
            optimiser.step()
            weights = [each.detach().clone() for each in model.parameters()]
            seconds += time.perf_counter() - asked
            first = first or waiting
            yield Moment(step, seconds, waiting, first), weights


def trial(setup: Setup, problem: Problem, seed: int) -> float:
    """The steps a second in the beginning of a fit."""
    with contextlib.closing(_steps(setup, problem, seed)) as steps:
        end = next(at for at, _ in steps if at.steps == _TRIAL_STEPS or at.seconds > _TRIAL_SECONDS)
    return end.steps / end.seconds


def _in_arrears(
    steps: Iterator[tuple[Moment, Weights]], limit: float
) -> Iterator[tuple[Moment, Weights]]:
    """The steps up to the limit, handed on in stretches."""
    stretch = []
    for step in steps:
        stretch.append(step)
        now = step[0].seconds
        if now > min(limit, stretch[0][0].seconds + _SECONDS_BETWEEN_SCORINGS):
            yield from stretch
            stretch.clear()
        if now > limit:
            return


def fit(setup: Setup, problem: Problem, seed: int, wanted: float, limit: float) -> Fit:
    """Up to the first step with that test accuracy, or the first beyond `limit` seconds."""
    test_x = torch.from_numpy(problem.test_x)
    with contextlib.closing(_steps(setup, problem, seed)) as steps:
        for moment, weights in _in_arrears(steps, limit):
            guesses = torch.nn.functional.linear(test_x, *weights).argmax(dim=1).numpy()
            accuracy = float(np.mean(guesses == problem.test_codes))
            if accuracy >= wanted:
                return Fit(moment, accuracy, reached=True)
    return Fit(moment, accuracy, reached=False)

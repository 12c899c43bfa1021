"""How far an epoch has got, in a form that does not depend on who asks."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from annfeed import _core
from annfeed.samplers._clock import Worker


class Ranks(NamedTuple):
    number: int = 0
    total: int = 1
    equal: bool = False


@dataclass
class Position:
    """All ranks take their batches in step, so one rank's position is everyone's."""

    seed: int
    epoch: int
    # For each run that has had a part of this epoch: its ranks, whether their shares were equal,
    # and the batches that each took. The last is the run at hand.
    runs: list[tuple[int, bool, int]]
    worker: Worker
    batches: int = 0  # that this process has handed out since then
    rows: str = ""  # the digest of the population; empty between passes

    def taken_up(self, ranks: Ranks, worker: Worker) -> Position:
        """Return the position from which this process goes on."""
        *earlier, (total, equal, batches) = self.runs
        same_ranks = (total, equal) == (ranks.total, ranks.equal)
        if self.worker.total > 1:
            if same_ranks and worker == self.worker:
                return replace(self)
            raise ValueError(
                f"this state was saved in the middle of an epoch by DataLoader worker "
                f"{self.worker.number} of {self.worker.total} on {total} rank(s), and resumes only "
                "with as many; with num_workers=0 a state resumes on any number of ranks"
            )
        runs = [*earlier, (total, equal, batches + self.batches)]
        if not same_ranks:
            runs.append((ranks.total, ranks.equal, 0))
        return Position(self.seed, self.epoch, runs, worker, rows=self.rows)

    def narrow(self, plan: _core.Plan, rank: int) -> _core.Plan:
        """Return what is left for this process of the whole epoch's plan."""
        *earlier, (total, equal, batches) = self.runs
        for run in earlier:
            plan = plan.rest(*run)
        plan = plan.share(total, equal, rank).rest(1, False, batches)
        plan = plan.share(self.worker.total or 1, False, self.worker.number)
        return plan.rest(1, False, self.batches)

    def as_state(self) -> dict[str, Any]:
        return {
            "seed": self.seed,
            "epoch": self.epoch,
            "runs": [list(run) for run in self.runs],
            "worker": list(self.worker),
            "batches": self.batches,
            "rows": self.rows,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Position:
        runs = [(int(total), bool(equal), int(taken)) for total, equal, taken in state["runs"]]
        position = cls(
            int(state["seed"]),
            int(state["epoch"]),
            runs,
            Worker(*state["worker"]),
            int(state["batches"]),
            str(state["rows"]),
        )
        if not (runs and 0 <= position.seed < 2**64 and 0 <= position.epoch < 2**63):
            raise ValueError("its seed, epoch or position is out of range")
        return position

    @property
    def has_begun(self) -> bool:
        return bool(self.batches or any(run[2] for run in self.runs))

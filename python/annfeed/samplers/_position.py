"""How far an epoch has got, in a form that does not depend on who asks."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from annfeed import _core
from annfeed.samplers._epoch_counter import Worker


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

    def taken_up(self, ranks: Ranks, worker: Worker) -> "Position":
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
            # As a number, tools that hold JSON's numbers in doubles would round it.
            "seed": str(self.seed),
            "epoch": self.epoch,
            "runs": [list(run) for run in self.runs],
            "worker": list(self.worker),
            "batches": self.batches,
            "rows": self.rows,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        runs = [
            (_count("ranks", total), bool(_count("equal shares", equal)), _count("batches", taken))
            for total, equal, taken in state["runs"]
        ]
        position = cls(
            _count("seed", state["seed"]),
            _count("epoch", state["epoch"]),
            runs,
            Worker(*(_count("worker", number) for number in state["worker"])),
            _count("batches", state["batches"]),
            str(state["rows"]),
        )
        if not (runs and position.seed < 2**64 and position.epoch < 2**63):
            raise ValueError("this state's seed, epoch or position is out of range")
        return position

    @property
    def has_begun(self) -> bool:
        return bool(self.batches or any(run[2] for run in self.runs))


def _count(name: str, value: Any) -> int:
    """Take a whole number in any form that has kept it exact."""
    is_exact_float = isinstance(value, float) and value.is_integer() and value < 2**53
    is_digits = isinstance(value, str) and value.isdecimal()
    if (is_exact_float or is_digits or hasattr(value, "__index__")) and int(value) >= 0:
        return int(value)
    raise ValueError(
        f"this state has {value!r} for its {name}, which is no exact count; "
        "load it as state_dict() gave it"
    )

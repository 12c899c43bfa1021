"""One pass over a planned sampler, and when it uses up its epoch."""

from annfeed import _core
from annfeed.samplers import _agreement
from annfeed.samplers._epoch_counter import SharedEpochCounter, current_worker
from annfeed.samplers._position import Position


class Pass:
    """One epoch, or what is left of one, and who it belongs to."""

    def __init__(
        self, plan: _core.Plan, position: Position, counter: SharedEpochCounter, passes: int
    ) -> None:
        """`passes` is the counter's count from before the position was taken from it."""
        self.plan, self.position, self.counter = plan, position, counter
        # The batches that can be taken without using up the epoch. With None, asking does that.
        self.look: int | None = None
        self.is_counted_by_parent = self.must_move_on = False
        self._passes, self._worker = passes, current_worker()
        self._is_used = False
        self._sampler = ""

    def compare_as(self, sampler: str) -> None:
        """Have the pass compared with those that other ranks make with such a sampler."""
        position, self._sampler, self._group = self.position, sampler, self.counter.group()
        self._collectives = self.counter.collectives(self._group)
        part = "the rest of " if any(run[2] for run in position.runs) else ""
        self._reading = f"{part}epoch {position.epoch} (seed {position.seed}, rows {position.rows})"
        if self._worker.total and self._worker.number == 0:
            self.counter.note_reading(sampler, self._reading)

    @property
    def is_counted(self) -> bool:
        return self.counter.passes != self._passes

    def count(self) -> None:
        """Move the counter on to the next epoch, once."""
        if self.is_counted or self.is_counted_by_parent:
            return
        if self.look is None:
            self.counter.count_pass()
        elif self._worker.number == 0:
            self.counter.count_pass_for_all()

    def ask(self) -> None:
        if self.look is None:
            self._use()

    def advance(self) -> None:
        if self.must_move_on and not self.position.batches:
            self.counter.note_look()
        self.position.batches += 1
        if self.look is not None and self.position.batches > self.look:
            self._use()

    def finish(self) -> None:
        self._use()
        if self._sampler and not self._worker.total:
            self._compare_at_end()
        if not self.is_counted:  # Another process will, but this one's state must say so now.
            ranks = self.position.runs[-1][:2]
            epoch = self.counter.epoch if self.counter.pins else self.position.epoch + 1
            self.position = Position(self.position.seed, epoch, [(*ranks, 0)], self._worker)

    def _compare_at_end(self) -> None:
        # A rank that has left an earlier pass unfinished is an epoch ahead of one that has not.
        if not self.counter.pins:
            self._compare(f"{self._collectives} whole")
        # Passes that span the same collective operations were trained on together.
        now = self.counter.group()
        if self._group and now and now.collectives > self._group.collectives:
            self._compare(f"{self._group.collectives} to {now.collectives}")

    def _use(self) -> None:
        if not self._is_used:
            self._is_used = True
            self.count()
            may_be_look = self.is_counted_by_parent and not self.counter.pins
            if self._sampler and self._worker.number == 0 and not may_be_look:
                self._compare(str(self._collectives))

    def _compare(self, when: str) -> None:
        moment = f"{self._sampler}/{when}"
        _agreement.check(self._group, moment, self._reading, in_worker=self._worker.total > 0)

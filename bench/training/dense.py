"""Dense, normalised, log-transformed batches, against annbatch followed by the same steps."""

import contextlib
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from statistics import median

import h5py

from bench.data import values
from bench.data.formats import Formats
from bench.harness import disk
from bench.harness.measure import Pass, in_turns
from bench.harness.processes import forked
from bench.harness.progress import say
from bench.harness.report import Outcome, Target, rate_table
from bench.harness.session import Session
from bench.harness.workload import Sizes, Workload
from bench.loading import ceiling, suite
from bench.loading.loaders import ANNBATCH, ANNFEED_PACKED, ANNFEED_PORTABLE, Contender
from bench.training import densify, ready
from bench.training.densify import Genes

_SIZES = Sizes(batch_size=1024)  # at full width, that is 257 MB
_GENES = 2_000
_CELLS_TO_CHOOSE_GENES = 4_096
_SECONDS_A_TURN = 2.0
_SPEEDUP = 5
_WRITING = "only writing that many bytes"


def _contenders(genes: Genes) -> list[Contender]:
    ours = partial(ready.open_annfeed, genes=genes)
    return [
        replace(ANNFEED_PACKED, name="annfeed, packed", open=ours),
        replace(ANNFEED_PORTABLE, name="annfeed, portable", open=ours),
        *(
            replace(
                ANNBATCH,
                name=f"annbatch, then {way}",
                open=partial(ready.open_annbatch, way=way, genes=genes),
            )
            for way in [*densify.WAYS, *(densify.WHOLE_WAYS if genes is None else ())]
        ),
    ]


def _check(
    contender: Contender, stored: Workload, source: Workload, genes: Genes
) -> ready.Agreement:
    return ready.compare(contender.open(stored, 0), stored, source, genes)


class _Turns:
    """annfeed reads ahead, so only its whole epochs count. annbatch can stop after any window."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.is_peer = session.contender.format == ANNBATCH.format
        self.passes: list[Pass] = []
        session.open()
        session.timed_pass(0)  # so that it has its buffers

    def _pass(self) -> Pass:
        session = self._session
        return session.timed_pass(_SECONDS_A_TURN) if self.is_peer else session.timed_pass()

    def rate(self) -> float:
        disk.warm(self._session.workload.paths)
        turn = [self._pass()]
        while (seconds := sum(each.seconds for each in turn)) < _SECONDS_A_TURN / 2:
            turn.append(self._pass())
        self.passes += turn
        return sum(each.rows for each in turn) / seconds


def _at_width(source: Workload, formats: Formats, genes: Genes, rounds: int) -> Outcome:
    width = source.row_shape[0] if genes is None else len(genes)
    title = f"{width:,} genes"
    pairs = [(each, formats.workload(source, each.format)) for each in _contenders(genes)]
    say(title)
    with forked() as process:
        agreements = [process.submit(_check, *pair, source, genes).result() for pair in pairs]
    with contextlib.ExitStack() as stack:
        turns = {pair[0].name: _Turns(stack.enter_context(Session(*pair))) for pair in pairs}
        measures = {name: each.rate for name, each in turns.items()}
        measures[_WRITING] = lambda: max(ceiling.copy_rates(source).values()) / (4 * width)
        rates = in_turns(rounds, lambda: {name: measure() for name, measure in measures.items()})
    peers = [name for name, each in turns.items() if each.is_peer]
    rival = max(peers, key=lambda name: median(rates[name]))
    speedups = {
        name: median(rates[name]) / median(rates[rival]) for name in turns if name not in peers
    }
    text = rate_table("cells/s", "epoch", rates, dict.fromkeys(rates, source.rows))
    fewest = min(each.rows for name in peers for each in turns[name].passes)
    if fewest < source.rows:
        text += (
            f"\n\nannbatch was timed over whole windows, at least {fewest:,} cells a turn, "
            "and its epoch is extrapolated."
        )
    targets = [
        Target(f"{title}, {name}", f"at least {_SPEEDUP}x", f"{gain:.2f}x", gain >= _SPEEDUP)
        for name, gain in speedups.items()
    ]
    return Outcome(
        f"### {title}\n\n{text}",
        [ready.agreement_target(f"{title}, values", agreements), *targets],
        {title: {"rates": rates, "rival": rival, "agreements": [*map(asdict, agreements)]}},
    )


def run(folder: Path, cells: int, rounds: int, *, keep: bool) -> Outcome:
    origin = suite.grown("counts", folder, cells, _SIZES)
    with Formats(origin.name, keep=keep) as formats:
        source = origin.open(formats)
        with h5py.File(source.paths[0]) as file:
            some = values.backed(file["X"])[:_CELLS_TO_CHOOSE_GENES]
        choices = densify.most_variable(some, _GENES), None
        narrow, full = (_at_width(source, formats, genes, rounds) for genes in choices)
    heading = (
        f"Dense, normalised, log-transformed float32 tensors from {source.description}; "
        f"{source.sizes}, warm cache. The {_GENES:,} most variable genes hold "
        f"{some[:, choices[0]].nnz / some.nnz:.0%} of the non-zeros."
    )
    return Outcome(
        "\n\n".join([heading, narrow.text, full.text]),
        narrow.targets + full.targets,
        narrow.figures | full.figures,
    )

"""What a long call of the C library tells the user: a bar, log records and warnings."""

from __future__ import annotations

import itertools
import logging
import sys
import time
from typing import TYPE_CHECKING, Any, Self

from annfeed import _arguments
from annfeed._text import printable

if TYPE_CHECKING:
    from annfeed._core import _Notices, _Summary

_LOG = logging.getLogger("annfeed")
_BAR_FORMAT = "{desc} {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left{postfix}"


class Reporter:
    """A context that issues warnings at its end, so that raising them cuts no work short."""

    def __init__(self, unit: str = "rows") -> None:
        # The C library appends to this.
        self.notices: _Notices = []
        self._shown = 0
        self._unit = unit
        self._bar: Any = None
        self._start = self._phase_start = time.monotonic()
        self._phase = ""
        self._phase_done = 0

    def __enter__(self) -> Self:
        if _is_watched():
            from tqdm.auto import tqdm

            self._bar = tqdm(total=1, bar_format=_BAR_FORMAT, smoothing=0, miniters=0, leave=False)
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self._show_notices()
        if self._bar is not None:
            self._bar.close()
        for message in [message for message, is_warning in self.notices if is_warning]:
            try:
                _arguments.warn(message)
            except UserWarning:
                if error is None:
                    raise
                error.add_note(f"warning: {printable(message)}")

    def progress(self, phase: str, done: int, total: int, fraction: float) -> None:
        self._show_notices()
        if self._bar is None:
            return
        now = time.monotonic()
        if phase != self._phase:
            self._phase, self._phase_start, self._phase_done = phase, now, done
        seconds = now - self._phase_start
        rate = f", {(done - self._phase_done) / seconds:,.0f}/s" if seconds else ""
        self._bar.set_description_str(phase, refresh=False)
        share = f"{done:,} of {total:,}" if total else f"{done:,}"
        count = f"{share} {self._unit}{rate}" if done or total else ""
        self._bar.set_postfix_str(count, refresh=False)
        self._bar.update(fraction - self._bar.n)

    def summarize(self, summary: _Summary) -> None:
        facts = [
            f"{summary['added_rows']:,} rows added in {time.monotonic() - self._start:.1f} s"
            + (", resuming an interrupted run" if summary["resumed"] else ""),
            f"the collection has {summary['rows']:,} rows and {summary['genes']:,} genes in "
            f"{summary['datasets']:,} dataset(s), {summary['bytes'] / 2**20:,.1f} MiB",
            f"seed {summary['seed']}",
        ]
        if summary["renamed_rows"]:
            facts.append(f"{summary['renamed_rows']:,} repeated row names were made unique")
        for label, entries in itertools.groupby(summary["dropped"], key=lambda entry: entry[0]):
            counts = ", ".join(f"{rows:,} by {rule}" for _, rule, rows in entries)
            self.notices.append((f"rows dropped from {label}: {counts}", False))
        self.notices.append(("; ".join(facts), False))

    def _show_notices(self) -> None:
        fresh, self._shown = self.notices[self._shown :], len(self.notices)
        for notice, is_warning in fresh:
            message = printable(notice)
            if not is_warning:
                _LOG.info("%s", message)
            # Whoever watches can stop a run of hours on seeing a warning.
            if self._bar is not None:
                self._bar.write(f"warning: {message}" if is_warning else message, file=sys.stderr)


def _is_watched() -> bool:
    """Return whether output goes to a terminal or a notebook."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel") or bool(sys.stderr and sys.stderr.isatty())

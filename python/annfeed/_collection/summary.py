"""What a collection holds, in a few lines of text or HTML, from its first dataset's metadata."""

import html
from collections.abc import Callable, Sequence

from annfeed import _core
from annfeed._inputs.record import Record
from annfeed._text import printable

_NAMES_SHOWN = 12
_NAME_LENGTH = 60

# A heading, and what stands under it.
Summary = tuple[str, dict[str, str]]


def of(open_file: Callable[[], _core.File | None]) -> Summary:
    """`open_file` gives None for an empty collection."""
    try:
        file = open_file()
        return ("empty", {}) if file is None else _describe(file)
    except Exception as error:  # A repr is asked for while an error is being shown.
        return f"cannot be read ({error})", {}


def _describe(file: _core.File) -> Summary:
    record, matrices = Record.of(file), file.matrices(0)
    join = _core.Join("match", None, (), ())
    join.add((file.open_dataset(0, matrices[0], None),))
    source = join.sources()[0]
    layout, dtype, shape = source.describe()
    counted = None if record.versions else file.open_obs(())
    rows = counted.row_count() if counted else record.versions[-1].rows
    genes = f" x {shape[1]:,} genes" if matrices[0] == "X" else ""
    obs = source.obs()
    lists = {
        "obs": [str(column[0]) for column in obs.columns()[1:]] if obs else [],
        "arrays": [f"{matrices[0]} ({layout}, {dtype})", *matrices[1:]],
        "grouped by": record.versions[-1].groupby if record.versions else [],
        "inputs": list(dict.fromkeys(path for path, _ in record.inputs)),
    }
    heading = f"{rows:,} rows{genes} in {len(file.dataset_names()):,} dataset(s)"
    return heading, {key: _listed(names) for key, names in lists.items() if names}


def _listed(names: Sequence[str]) -> str:
    shown = [
        name if len(name) <= _NAME_LENGTH else f"...{name[-_NAME_LENGTH:]}"
        for name in names[:_NAMES_SHOWN]
    ]
    return ", ".join(shown) + (f" and {len(names) - len(shown):,} more" * (len(names) > len(shown)))


def as_text(title: str, summary: Summary) -> str:
    heading, facts = summary
    lines = [f"{title}: {heading}", *(f"    {key}: {value}" for key, value in facts.items())]
    return "\n".join(map(printable, lines))


def as_html(title: str, summary: Summary) -> str:
    def safe(text: str) -> str:
        return html.escape(printable(text))

    heading, facts = summary
    cell = 'style="text-align: left"'
    rows = (f"<tr><th {cell}>{k}</th><td {cell}>{safe(v)}</td></tr>" for k, v in facts.items())
    return f"<div><p><b>{safe(title)}</b>: {safe(heading)}</p><table>{''.join(rows)}</table></div>"

"""A loader's repr, from what it has in memory."""

from dataclasses import asdict
from typing import Any

from annfeed._text import call_text


def describe_loader(loader: Any) -> str:
    return call_text(loader, lambda: _facts(loader))


def _facts(loader: Any) -> dict[str, Any]:
    data, engine = loader._data, loader._engine
    chosen = asdict(engine.transforms) | asdict(data.extras) | engine.destination._asdict()
    chosen |= {"measured": engine.measured, "transform": engine.transform, "tokens": engine.tokens}
    return {
        "n_obs": data.n_obs,
        "datasets": len(data.inputs),
        **{name: value for name, value in chosen.items() if value},
        "batch_sampler": loader._batch_sampler,
    }

"""A loader's saved state, and the checks that it belongs to the loader that is given it."""

from collections.abc import Mapping
from typing import Any

from annfeed._epoch.position import CustomTracker, PlannedTracker
from annfeed.samplers._epoch_counter import current_worker

_VERSION = 1


def save_state(tracker: PlannedTracker | CustomTracker, data: dict[str, Any]) -> dict[str, Any]:
    if tracker.counter.used_by_workers and not current_worker().total:
        raise RuntimeError(
            "the batches went through DataLoader workers, so only they know the position; "
            "use torchdata's StatefulDataLoader and its state_dict, or num_workers=0"
        )
    return {
        "annfeed_state": _VERSION,
        "data": {"shape": list(data["shape"]), "rows": data["rows"]},
        "sampler": tracker.describe(data["shape"][0]),
        "position": tracker.save(),
    }


def load_state(
    tracker: PlannedTracker | CustomTracker, data: dict[str, Any], state: Mapping[str, Any]
) -> None:
    if not isinstance(state, Mapping) or "annfeed_state" not in state:
        raise ValueError("this is not the state_dict of an annfeed Loader")
    if (version := state["annfeed_state"]) != _VERSION:
        advice = "upgrade annfeed" if isinstance(version, int) else "it has been altered"
        raise ValueError(f"this state has version {version!r}; {advice}")
    try:
        _check_data(state["data"], data)
        _check_sampler(state["sampler"], tracker.describe(data["shape"][0]))
        tracker.load(state["position"])
    except KeyError as error:
        raise ValueError(f"this state is incomplete: it lacks {error}") from error


def _check_data(saved: Mapping[str, Any], data: dict[str, Any]) -> None:
    if list(saved["shape"]) != data["shape"]:
        raise ValueError(
            f"this state is for other data, of shape {tuple(saved['shape'])} and not "
            f"{tuple(data['shape'])}; load the inputs that it was saved with, before any append "
            "and with the same x and var"
        )
    if saved["rows"] != data["rows"]:
        raise ValueError(
            "this state is for other data: the same shape, but other genes, other rows or another "
            "order"
        )


def _check_sampler(saved: Mapping[str, Any], sampler: dict[str, Any]) -> None:
    if saved.keys() != sampler.keys():
        raise ValueError("this state is for another kind of sampler")
    differences = [
        f"{name} was {saved[name]!r} and is now {value!r}"
        for name, value in sampler.items()
        if saved[name] != value
    ]
    if differences:
        raise ValueError(f"this state is for other sampler arguments: {'; '.join(differences)}")

"""Who is driving the loader. DataLoader, Accelerate and scvi-tools do not tell a dataset that."""

import traceback
from typing import Any

_DATALOADERS = "torch.utils.data.dataloader", "torchdata.stateful_dataloader.stateful_dataloader"


def _objects(*modules: str) -> list[Any]:
    """Return the objects whose methods, in these modules or below, led here; the nearest first."""
    frames = (frame for frame, _ in traceback.walk_stack(None))
    inside = (frame for frame in frames if frame.f_globals.get("__name__", "").startswith(modules))
    return [frame.f_locals.get("self") for frame in inside]


def starting_workers() -> Any:
    """Return the DataLoader's iterator that is starting its workers, or None."""
    return next((found for found in _objects(*_DATALOADERS) if hasattr(found, "_workers")), None)


def accelerate() -> dict[str, Any]:
    """Return Accelerate's wrappers, by the name of their class."""
    return {type(found).__name__: found for found in _objects("accelerate.data_loader")}


def scvi_model() -> Any:
    """Return the model of scvi-tools that asks for a batch, itself or by its trainer; or None."""
    callers = _objects("scvi.model", "scvi.external", "lightning.pytorch.trainer")
    models = (getattr(found, "_model", found) for found in callers)
    return next((model for model in models if hasattr(model, "get_state_registry")), None)

"""A batch as a trainer moves it to a device."""

from typing import Any

import numpy as np
import pandas as pd
import torch


def as_tensors(batch: Any) -> Any:
    """Leave out `var` and what is None, since trainers look for the batch size in every entry.

    What a transform has made of a batch stays as it is, unless that is a plain dict.
    """
    if type(batch) is not dict:
        return batch
    return {
        key: torch.as_tensor(value) if _is_index(key, value) else as_tensors(value)
        for key, value in batch.items()
        if value is not None and not (key == "var" and isinstance(value, pd.DataFrame))
    }


def _is_index(key: Any, value: Any) -> bool:
    return key == "index" and isinstance(value, np.ndarray)

"""What tells a loader's data from other data, in a pickle or a saved state."""

import hashlib
from typing import Any

import numpy as np

from annfeed import _core

_SAMPLED_ROWS = 8


def describe_data(source: _core.Source) -> dict[str, Any]:
    """Tell data apart by its shape and a few rows, and so not by where or how it is stored."""
    layout, _, shape = source.describe()
    rows = np.unique(np.linspace(0, shape[0] - 1, min(_SAMPLED_ROWS, shape[0])).astype(np.int64))
    digest = hashlib.sha256()
    epoch = _core.Epoch(_core.Loader((source,), 1, True))
    if len(rows):
        epoch.submit(rows, np.array([len(rows)], np.int64))
    for (buffers, *_), *_ in epoch:
        for buffer in [buffers] if layout == "dense" else buffers[:3]:
            digest.update(buffer)
    epoch.close()
    return {"shape": shape, "rows": digest.hexdigest()[:16]}

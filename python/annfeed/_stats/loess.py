"""The local regression that the library asks for."""

import numpy as np

try:
    from skmisc.loess import loess
except ImportError as error:
    raise ImportError(
        "the flavors seurat_v3 and seurat_v3_paper need scikit-misc: pip install 'annfeed[loess]'"
    ) from error

# A parabola needs three genes to each span. With fewer, scikit-misc can end the process.
_LEAST_IN_SPAN = 4


def fit(x: bytes, y: bytes, span: float) -> bytes:
    """Take and return the bytes of float64 arrays."""
    means, variances = np.frombuffer(x).copy(), np.frombuffer(y).copy()
    try:
        if len(means) * span < _LEAST_IN_SPAN:
            raise ValueError("too few genes")
        model = loess(means, variances, span=span, degree=2)
        model.fit()
    except ValueError as error:
        cause = error.args[0].decode() if isinstance(error.args[0], bytes) else error
        raise ValueError(
            f"no trend of variance on mean fits the {len(means):,} genes that vary in a batch "
            f"({cause}); give a larger span, or leave out rare genes or small batches"
        ) from None
    return np.asarray(model.outputs.fitted_values, np.float64).tobytes()

"""The labels of a drug screen."""

import pandas as pd

from sampling import seeded

BY = ["line", "drug"]
DMSO = {"drug": "DMSO"}


def screen(rows=600, seed=0):
    rng = seeded(seed)
    drugs = rng.choice(["DMSO", "a", "b", "c", None], rows, p=[0.3, 0.4, 0.2, 0.08, 0.02])
    labels = {
        "line": rng.choice([*"xyz"], rows),
        "drug": drugs,
        "plate": rng.integers(2, size=rows),
    }
    return pd.DataFrame(labels).astype({"drug": "category"})

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def data():
    rng = np.random.default_rng(4)
    n = 80
    x, z, t = rng.uniform(1, 3, n), rng.normal(size=n), rng.uniform(0.5, 4, n)
    columns = {
        "y": 1 + x - z + rng.normal(size=n),
        "x": x,
        "z": z,
        "t": t,
        "k": rng.integers(1, 4, n),
        "g": rng.choice(["a", "b", "c"], n),
        "event": rng.random(n) < 1 / (1 + np.exp(-z)),
        "count": rng.poisson(t * np.exp(0.3 * x)),
    }
    return pd.DataFrame(columns, index=np.arange(100, 100 + n))


@pytest.fixture
def matrix():
    """The design of a model, or of a table, as a frame."""

    def build(source, which=0):
        table = getattr(source, "table", source)
        design = table.designs[which]
        values = design.take(slice(0, design.n_rows)).to_array()
        return pd.DataFrame(values, index=table.index, columns=design.columns.names)

    return build

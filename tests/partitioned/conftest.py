from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from bayesglm.data.partitioned import census


def simulated(n_rows):
    """Rows whose x drifts, with missing values and a level that only the last few have."""
    rng = np.random.default_rng(3)
    x, z = np.linspace(-1, 1, n_rows) + rng.standard_normal(n_rows), rng.gamma(2, size=n_rows)
    g = rng.choice(["a", "b", "c"], n_rows).astype(object)
    g[-40::2] = "rare"
    eta = 0.3 * x - 0.2 * z + 0.4 * (g == "b")
    data = pd.DataFrame({"x": x, "z": z, "g": g, "site": rng.integers(8, size=n_rows)})
    data["hours"], data["w"] = rng.uniform(1, 3, n_rows), rng.integers(3, size=n_rows)
    data["trials"] = rng.integers(1, 9, n_rows)
    data["event"] = rng.binomial(1, 1 / (1 + np.exp(-eta)))
    data["wins"] = rng.binomial(data.trials, 1 / (1 + np.exp(-eta)))
    data["count"] = rng.poisson(data.hours * np.exp(eta))
    data["y"] = 5 + eta + data.site / 10 + rng.standard_t(5, n_rows)
    data["kind"] = rng.integers(2, size=n_rows) + data.event
    data.loc[: n_rows // 5, "w"] = 0
    data.loc[::97, "x"] = np.nan
    data.loc[5::211, "g"] = None
    return data


def divided(data):
    """Uneven partitions, of which one is empty, one has no complete row and one has no weight."""
    cuts = [0, 1, len(data) // 6, len(data) // 6, len(data) // 2, len(data)]
    return [data.iloc[a:b] for a, b in pairwise(cuts)]


@pytest.fixture(scope="session")
def simulate():
    return simulated


@pytest.fixture(scope="session")
def divide():
    return divided


@pytest.fixture(scope="session")
def data():
    return simulated(9000)


@pytest.fixture
def partitioned(monkeypatch):
    """Makes Dask frames that are computed in this thread, and learned from a small sample."""
    monkeypatch.setattr(census, "SAMPLE_ROWS", 300)
    with dask.config.set(scheduler="synchronous"):
        yield lambda data: dd.from_map(lambda at: divided(data)[at], range(5), meta=data.iloc[:0])

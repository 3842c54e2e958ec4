"""Fit a logistic model to Parquet data several times larger than the workers' memory.

python -m benchmarks.beyond_memory [--worker-megabytes 600] [--times 4] [--folder DIR]
"""

import argparse
import math
import tempfile
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from distributed.diagnostics import MemorySampler
from scipy.special import expit
from tqdm import tqdm

import bayesglm as bg
from bayesglm.progress import showing

WORKERS = 2
ROWS_PER_FILE = 100_000
SLOPES = pd.Series(np.linspace(-0.5, 0.5, 20), [f"x{at}" for at in range(20)])
REGIONS = pd.Series([0.0, 0.2, -0.3, 0.1], ["east", "north", "south", "west"])
TRUTH = pd.concat(
    [pd.Series({"Intercept": -1.0}), SLOPES, REGIONS[1:].rename("region[T.{}]".format)]
)


def write(folder, megabytes):
    """Write files until they take up that much on disk. Random doubles do not compress."""
    rng = np.random.default_rng(0)
    for at in tqdm(
        range(math.ceil(megabytes * 1e6 / (8 * len(SLOPES) * ROWS_PER_FILE))), "Writing"
    ):
        x = rng.standard_normal((len(SLOPES), ROWS_PER_FILE)) + rng.standard_normal(ROWS_PER_FILE)
        region = rng.integers(len(REGIONS), size=ROWS_PER_FILE)
        eta = TRUTH["Intercept"] + SLOPES.to_numpy() @ x + REGIONS.to_numpy()[region]
        part = pd.DataFrame(x.T, columns=SLOPES.index)
        part["region"] = pd.Categorical.from_codes(region, REGIONS.index)
        part["y"] = rng.random(ROWS_PER_FILE) < expit(eta)
        part.to_parquet(folder / f"{at}.parquet", index=False, use_dictionary=["region"])
    return sum(path.stat().st_size for path in folder.iterdir()) / 1e6


def fit(folder, worker_megabytes):
    """The results, the seconds that each stage took, and the workers' peak memory together."""
    cluster = LocalCluster(
        n_workers=WORKERS,
        threads_per_worker=1,
        memory_limit=int(worker_megabytes * 1e6),
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
    )
    memory, clock = MemorySampler(), [time.perf_counter()]
    with cluster, Client(cluster), memory.sample("fit"):
        with showing(True):
            model = bg.glm("y ~ .", dd.read_parquet(folder), "binomial")
        clock.append(time.perf_counter())
        results = model.fit(progress=True)
        clock.append(time.perf_counter())
        print(results.summary())
        clock.append(time.perf_counter())
    return results, np.diff(clock), memory.to_pandas().max().item() / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worker-megabytes", type=float, default=600)
    parser.add_argument("--times", type=float, default=4, help="data over combined memory limit")
    parser.add_argument("--folder", help="where the data go while it runs; not a RAM disk")
    options = parser.parse_args()
    limit = WORKERS * options.worker_megabytes
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        size = write(Path(folder), options.times * limit)
        results, seconds, peak = fit(folder, options.worker_megabytes)
    errors = (results.params - TRUTH) / results.bse
    print(f"{results.nobs:,} rows, {size:,.0f} MB of Parquet: {size / limit:.1f} times the limit")
    print(f"{WORKERS} workers: limit {limit:,.0f} MB together, peak {peak:,.0f} MB")
    print("model {:.1f} s, fit {:.1f} s, summary {:.1f} s".format(*seconds))
    print(f"largest gap to the true coefficients: {np.abs(errors.to_numpy()).max():.1f} sds")


if __name__ == "__main__":
    main()

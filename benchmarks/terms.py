"""Long autoregressions, and hourly counts with cyclic smooths and a surface beside mgcv's bam.

python -m benchmarks.terms [series] [hourly]

The comparison needs Rscript with mgcv.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import bayesglm as bg
from benchmarks.measure import median_seconds, peak_megabytes

HOURLY = "y ~ s(hour, period=24, k=12) + s(day, period=365, k=20) + te(heat, damp, k=5)"
BAM = """
suppressMessages(library(mgcv))
d <- read.csv(commandArgs(TRUE)[1])
f <- y ~ s(hour, bs="cc", k=14) + s(day, bs="cc", k=22) + te(heat, damp, k=5)
fit <- function() bam(f, poisson, d, knots=list(hour=c(0, 24), day=c(0, 365)))
cat(median(replicate(3, system.time(fit())[["elapsed"]])), predict(fit()))
"""


def series(times):
    rng = np.random.default_rng(0)
    x, effect = rng.normal(size=times), lfilter([0.3], [1, -0.8], rng.normal(size=times))
    eta = 1 + 0.3 * x + effect
    columns = {"t": np.arange(times), "x": x, "y": rng.normal(eta, 0.5)}
    return pd.DataFrame(columns).assign(count=rng.poisson(np.exp(eta)))


def hourly():
    rng, at = np.random.default_rng(0), np.arange(2 * 365 * 24)
    hour, day = at % 24, at // 24 % 365
    heat = 12 - 8 * np.cos(2 * np.pi * day / 365) + rng.normal(0, 4, len(at))
    damp = rng.uniform(20, 100, len(at))
    eta = 1.5 + 0.8 * np.exp(np.cos(2 * np.pi * (hour - 17) / 24)) + 0.3 * np.sin(day / 58.09)
    eta -= ((heat - 18) / 15) ** 2 * damp / 60
    columns = {"hour": hour, "day": day, "heat": heat, "damp": damp}
    return pd.DataFrame(columns).assign(y=rng.poisson(np.exp(eta)))


def measured(formula, data, family):
    def fit():
        return bg.glm(formula, data, family).fit()

    seconds, found = median_seconds({"": fit})
    line = f"{len(data):>8,} rows {seconds['']:7.2f} s {peak_megabytes(fit):7.0f} MB"
    print(f"{family:9}{line}  {found[''].method}, reliable={found[''].diagnostics.reliable}")
    return seconds[""], found[""]


def long_series():
    for response, family in ("y", "gaussian"), ("count", "poisson"):
        for times in 10_000, 100_000:
            measured(f"{response} ~ x + ar1(t)", series(times), family)


def beside_bam():
    data = hourly()
    seconds, res = measured(HOURLY, data, "poisson")
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder, "hourly.csv"))
        printed = subprocess.check_output(["Rscript", "-e", BAM.strip().replace("\n", ";"), path])
    theirs, *eta = map(float, printed.split())
    gap = np.std(np.log(res.predict(data)) - eta)
    print(f"bam {theirs:.2f} s; ours takes {seconds / theirs:.2f} times that; gap {gap:.4f}")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["series", "hourly"]:
        {"series": long_series, "hourly": beside_bam}[name]()

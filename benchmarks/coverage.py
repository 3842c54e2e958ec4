"""Do intervals cover at their nominal rate, and are fits called reliable only when accurate?

python -m benchmarks.coverage [--fits 100] [--families logit poisson] [--jobs 2] [--csv FILE]
"""

import argparse
import warnings
import zlib
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import bayesglm as bg
from benchmarks.simulated import RECIPES, problem

TARGETS = {"mean": 0.05, "sd": 0.05, "quantile": 0.15, "evidence": 0.05}
QUANTILES = ["lower", "median", "upper"]


def long_run(model, draws):
    """The same posterior from many more draws, with a seed of their own."""
    results = model.fit("importance", draws=draws, seed=1, progress=False)
    if results.diagnostics.reliable and results.diagnostics.figures["effective_size"] > draws / 4:
        return results
    return model.fit("mcmc", draws=draws, seed=1, progress=False)


def errors(results, reference):
    """The worst errors against a reference fit: in posterior sds, as a ratio, and in nats."""
    found, truth = results.summary_frame(), reference.summary_frame()
    gaps = (found - truth).abs().div(truth["sd"], axis=0)
    return {
        "mean": gaps["mean"].max(),
        "sd": gaps["sd"].max(),
        "quantile": gaps[QUANTILES].max(axis=None),
        "evidence": abs(results.log_marginal_likelihood - reference.log_marginal_likelihood),
    }


def trial(case, seed=0, long_draws=2**16, **sizes):
    """Fit one simulated problem; return its coverage and its errors against a long run."""
    name, index = case
    model, truth = problem(
        name, np.random.default_rng([seed, zlib.crc32(name.encode()), index]), **sizes
    )
    with warnings.catch_warnings(), threadpool_limits(1):
        warnings.simplefilter("ignore", bg.BayesGLMWarning)
        results = model.fit(progress=False)
        found = {"family": name, "index": index, "n": results.nobs, "p": len(results.params)}
        found |= {"method": results.method, "reliable": results.diagnostics.reliable}
        for level in (50, 95):
            limits = results.summary_frame(alpha=1 - level / 100).loc[truth.index]
            found[f"cover{level}"] = truth.between(limits["lower"], limits["upper"]).mean()
        if long_draws:
            reference = long_run(model, long_draws)
            found |= errors(results, reference)
            found["outside"] = any(not found[key] <= target for key, target in TARGETS.items())
            found["evidence_se"] = results.log_marginal_likelihood_se
            found["reference"] = (
                reference.method if reference.diagnostics.reliable else "unreliable"
            )
    return found | dict(results.diagnostics.figures)


def report(trials):
    """One row per family and one for all: coverage with its standard error, and the misses."""
    rows = {}
    for name, part in [*trials.groupby("family", sort=False), ("all", trials)]:
        rows[name] = {"fits": len(part)}
        for level in (50, 95):
            cover = 100 * part[f"cover{level}"]
            rows[name][f"{level}% covers"] = f"{cover.mean():.1f} ± {cover.sem():.1f}"
        rows[name]["unreliable"] = (~part["reliable"]).sum()
        if "outside" in part:
            rows[name]["reliable but outside"] = (part["reliable"] & part["outside"]).sum()
    return pd.DataFrame(rows).T


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--fits", type=int, default=100, help="per family")
    parser.add_argument("--families", nargs="+", default=list(RECIPES), choices=list(RECIPES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--long-draws", type=int, default=2**16, help="0 skips the long runs")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--csv", help="also write one row per fit to this file")
    options = parser.parse_args()

    cases = [(name, index) for index in range(options.fits) for name in options.families]
    work, done = partial(trial, seed=options.seed, long_draws=options.long_draws), []
    with ProcessPoolExecutor(options.jobs) as pool:
        for found in pool.map(work, cases):
            done.append(found)
            if options.csv:
                pd.DataFrame(done).to_csv(options.csv, index=False)
    trials = pd.DataFrame(done)
    print(report(trials).to_string(), trials["method"].value_counts().to_string(), sep="\n\n")


if __name__ == "__main__":
    main()

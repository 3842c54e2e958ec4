"""Means and their intervals for a million rows: python -m benchmarks.prediction [CASE ...]

Each time is set beside that of statsmodels' `get_prediction` for the same rows and fixed effects;
where it has no such intervals, beside those of its logistic model.
The errors, in sds, are against the posterior itself, on the widest rows and some others.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf

import bayesglm as bg

FIXED = "x0 + x1 + x2 + x3 + x4 + x5 + f"
PEERS = {
    "gaussian": sm.families.Gaussian(),
    "binomial": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "tweedie": sm.families.Tweedie(var_power=1.5),
}
# The family, the fitted rows, the groups and the route.
CASES = {
    "gaussian": ("gaussian", 2000, 0, "auto"),
    "logistic": ("binomial", 20_000, 0, "auto"),
    "importance": ("poisson", 1000, 0, "importance"),
    "mcmc": ("binomial", 1000, 0, "mcmc"),
    "mcmc_groups": ("binomial", 2000, 300, "mcmc"),
    "tweedie": ("tweedie", 2000, 0, "auto"),
    "groups": ("binomial", 10_000, 1000, "auto"),
    "many_groups": ("binomial", 500_000, 100_000, "auto"),
    "population": ("binomial", 10_000, 1000, "auto"),
    "population_few_rows": ("binomial", 300, 20, "auto"),
    "population_slopes": ("binomial", 600, 20, "auto"),
    "smooth": ("poisson", 2000, 0, "auto"),
    "zeros": ("zero_inflated_poisson", 2000, 0, "auto"),
    "ordinal": ("ordinal", 2000, 0, "auto"),
    "ordinal_few_rows": ("ordinal", 300, 0, "auto"),
    "ordinal_groups": ("ordinal", 2000, 50, "auto"),
    "categorical": ("categorical", 2000, 0, "auto"),
    "tiny": ("poisson", 100, 0, "auto"),
    "tiny_groups": ("poisson", 100, 12, "auto"),
    "tiny_slopes": ("poisson", 100, 8, "auto"),
    "tiny_zeros": ("zero_inflated_poisson", 100, 0, "auto"),
    "tiny_ordinal": ("ordinal", 100, 0, "auto"),
    "tiny_categorical": ("categorical", 100, 0, "auto"),
}


def table(family, n_rows, n_groups, seed):
    """Six numbers, a factor whose levels run from common to thin, and perhaps groups."""
    rng, shares = np.random.default_rng(seed), 0.55 ** np.arange(8)
    data = pd.DataFrame(rng.standard_normal((n_rows, 6))).add_prefix("x")
    level = rng.choice(8, n_rows, p=shares / shares.sum())
    data["f"] = pd.Categorical.from_codes(level, list("abcdefgh"))
    eta = -1 + 0.4 * data["x0"].to_numpy() - 0.3 * data["x1"].to_numpy() + 0.2 * np.cos(level)
    if n_groups:
        data["g"] = rng.permutation(n_rows) % n_groups
        eta += np.random.default_rng(0).normal(0, 0.8, n_groups)[data["g"]]
    counts = rng.poisson(np.exp(eta))
    latent = eta + rng.logistic(size=n_rows)
    data["event"], classes = 1 * (latent > 0), np.digitize(latent, [-2, -1, 0.5])
    data["y"] = {
        "gaussian": eta + rng.standard_normal(n_rows),
        "binomial": data["event"],
        "poisson": counts,
        "tweedie": rng.gamma(2 * counts, 0.5),
        "zero_inflated_poisson": rng.poisson(4 * np.exp(eta)) * (rng.random(n_rows) > 0.3),
        "ordinal": classes,
        "categorical": classes,
    }[family]
    return data


def measure(name, clock=time.perf_counter):
    """Our seconds, statsmodels', and the largest errors in a moment and in a limit."""
    family, n_rows, n_groups, method = CASES[name]
    data, new = table(family, n_rows, n_groups, 1), table(family, 1_000_000, n_groups, 2)
    new["f"] = new["f"].where(new["f"].isin(data["f"]), "a")
    term = " + (x0 | g)" if name.endswith("slopes") else " + (1 | g)" * bool(n_groups)
    fixed = FIXED.replace("x0 + x1", "s(x0) + s(x1)") if name == "smooth" else FIXED
    ours = bg.glm(f"y ~ {fixed}{term}", data, family).fit(method=method)
    response, kind = ("y", family) if family in PEERS else ("event", "binomial")
    known = data[:20_000] if n_rows >= 1000 else table(family, 2000, n_groups, 1)
    peer = smf.glm(f"{response} ~ {FIXED}", known, family=PEERS[kind]).fit()
    groups = "population" if name.startswith("population") else "observed"
    start = clock()
    found = ours.get_prediction(new, groups=groups).summary_frame(obs=False)
    middle = clock()
    peer.get_prediction(new).summary_frame()
    end = clock()
    some = found.index[:300].union(found[["mean_se"]].max(axis=1).nlargest(100).index)
    exact = ours.get_prediction(new.loc[some], groups=groups).summary_frame(obs=False)
    found, exact = (each.to_numpy().reshape(len(some), 4, -1) for each in (found.loc[some], exact))
    errors = (abs(found - exact) / exact[:, 1:2]).max(axis=(0, 2))
    return ours.method, middle - start, end - middle, errors[:2].max(), errors[2:].max()


if __name__ == "__main__":
    warnings.simplefilter("ignore", bg.BayesGLMWarning)
    print("| Case | Route | Seconds | statsmodels | Ratio | Error in moments | In limits |")
    print("|---|---|---|---|---|---|---|")
    for case in sys.argv[1:] or CASES:
        route, seconds, other, moments, limits = measure(case)
        times = f"{seconds:.2f} | {other:.2f} | {seconds / other:.1f}"
        print(f"| {case} | {route} | {times} | {moments:.3f} | {limits:.3f} |", flush=True)

"""Means and their intervals for a million rows: python -m benchmarks.prediction [CASE[:SEED] ...]

Each time is set beside that of statsmodels' `get_prediction` for the same rows and fixed effects;
where it has no such intervals, beside those of its logistic model.
The errors, in sds, are against the posterior itself, on the 100 widest rows and 900 others. Where
that takes draws, there are half a million new ones, or a tenth of that with thousands of
groups. Sds that a warning calls rough are left out; near a link's pole, so are such rows' means,
and rows that either side leaves NaN.
"""

import sys
import warnings

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf

import bayesglm as bg
from bayesglm.analysis.means import far_tailed
from benchmarks.measure import median_seconds

LONG_RUN = 500_000
# One call of statsmodels can take three times another's, by how quickly fresh memory comes.
TIMED_SECONDS = 5.0
FIXED = "x0 + x1 + x2 + x3 + x4 + x5 + f"
PEERS = {
    "gaussian": sm.families.Gaussian(),
    "binomial": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "tweedie": sm.families.Tweedie(var_power=1.5),
    "gamma": sm.families.Gamma(),
}
# The family, the fitted rows, the groups and the route.
CASES = {
    "gaussian": ("gaussian", 2000, 0, "auto"),
    "logistic": ("binomial", 20_000, 0, "auto"),
    "importance": ("poisson", 1000, 0, "importance"),
    "mcmc": ("binomial", 1000, 0, "mcmc"),
    "mcmc_groups": ("binomial", 2000, 300, "mcmc"),
    "interaction": ("binomial", 300, 0, "auto"),
    "interaction_counts": ("poisson", 300, 0, "auto"),
    "separated": ("binomial", 300, 0, "auto"),
    "separated_counts": ("poisson", 300, 0, "auto"),
    "separated_rare": ("binomial", 2000, 0, "auto"),
    "separated_classes": ("categorical", 300, 0, "auto"),
    "population_separated": ("poisson", 300, 20, "auto"),
    "tweedie": ("tweedie", 2000, 0, "auto"),
    "inverse_link": ("gamma", 300, 0, "auto"),
    "horseshoe": ("gaussian", 300, 0, "auto"),
    "groups": ("binomial", 10_000, 1000, "auto"),
    "one_slope": ("poisson", 5000, 200, "auto"),
    "two_slopes": ("poisson", 5000, 200, "auto"),
    "three_slopes": ("binomial", 1000, 25, "auto"),
    "four_slopes": ("binomial", 5000, 200, "auto"),
    "crossed": ("poisson", 8000, 1000, "auto"),
    "crossed_many": ("poisson", 60_000, 5000, "auto"),
    "many_groups": ("binomial", 500_000, 100_000, "auto"),
    "population": ("binomial", 10_000, 1000, "auto"),
    "population_few_rows": ("binomial", 300, 20, "auto"),
    "population_slopes": ("binomial", 600, 20, "auto"),
    "population_student": ("binomial", 600, 20, "auto"),
    "population_zeros": ("zero_inflated_poisson", 2000, 30, "auto"),
    "population_ordinal": ("ordinal", 3000, 50, "auto"),
    "population_categorical": ("categorical", 600, 20, "auto"),
    "smooth": ("poisson", 2000, 0, "auto"),
    "zeros": ("zero_inflated_poisson", 2000, 0, "auto"),
    "zeros_by_group": ("zero_inflated_poisson", 2000, 60, "auto"),
    "zeros_by_many_groups": ("zero_inflated_poisson", 20_000, 2000, "auto"),
    "hurdle_by_group": ("hurdle_poisson", 10_000, 1000, "auto"),
    "zeros_many_groups": ("zero_inflated_poisson", 100_000, 20_000, "auto"),
    "ordinal": ("ordinal", 2000, 0, "auto"),
    "ordinal_few_rows": ("ordinal", 300, 0, "auto"),
    "ordinal_groups": ("ordinal", 2000, 50, "auto"),
    "ordinal_slopes": ("ordinal", 600, 20, "auto"),
    "ordinal_many_groups": ("ordinal", 15_000, 3000, "auto"),
    "categorical": ("categorical", 2000, 0, "auto"),
    "tiny": ("poisson", 100, 0, "auto"),
    "tiny_cauchy": ("binomial", 100, 0, "auto"),
    "tiny_groups": ("poisson", 100, 12, "auto"),
    "tiny_slopes": ("poisson", 100, 8, "auto"),
    "tiny_zeros": ("zero_inflated_poisson", 100, 0, "auto"),
    "tiny_ordinal": ("ordinal", 100, 0, "auto"),
    "tiny_categorical": ("categorical", 100, 0, "auto"),
}
TERMS = {"smooth": FIXED.replace("x0 + x1", "s(x0) + s(x1)"), "interaction": f"{FIXED} + x0:f"}
TERMS["interaction_counts"] = TERMS["interaction"]
TERMS |= dict.fromkeys(["separated", "separated_counts", "separated_rare"], "f * (x0 + x1 + x2)")
TERMS |= dict.fromkeys(["separated_classes", "population_separated"], "f * (x0 + x1)")
SLOPES = {"one_slope": "x0", "two_slopes": "x0 + x1", "three_slopes": "x0 + x1 + x2"}
SLOPES["four_slopes"] = "x0 + x1 + x2 + x3"
OPTIONS = {
    "inverse_link": {"family": bg.families.Gamma("inverse")},
    "horseshoe": {"prior": bg.priors.Horseshoe()},
    "tiny_cauchy": {"prior": bg.priors.Cauchy(0, 2.5)},
    "population_student": {"prior": {"(1 | g)": bg.priors.StudentT(4, 0, bg.priors.HalfNormal(1))}},
    "zeros_by_group": {"zero_formula": "~ x0 + (1 | g)"},
    "zeros_by_many_groups": {"zero_formula": "~ x0 + (1 | g)"},
    "hurdle_by_group": {"zero_formula": "~ x0 + (1 | g)"},
}


def table(family, n_rows, n_groups, seed, crossed=False):
    """Six numbers, a factor whose levels run from common to thin, and perhaps groups."""
    rng, shares = np.random.default_rng(seed), 0.55 ** np.arange(8)
    data = pd.DataFrame(rng.standard_normal((n_rows, 6))).add_prefix("x")
    level = rng.choice(8, n_rows, p=shares / shares.sum())
    data["f"] = pd.Categorical.from_codes(level, list("abcdefgh"))
    eta = -1 + 0.4 * data["x0"].to_numpy() - 0.3 * data["x1"].to_numpy() + 0.2 * np.cos(level)
    if n_groups:
        data["g"] = rng.permutation(n_rows) % n_groups
        eta += np.random.default_rng(0).normal(0, 0.8, n_groups)[data["g"]]
    if crossed:
        data["h"] = rng.permutation(n_rows) % (n_groups // 5)
        eta += np.random.default_rng(1).normal(0, 0.8, n_groups // 5)[data["h"]]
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
        "gamma": rng.gamma(2, 0.5 / np.maximum(3 + eta, 0.2)),
    }[family.replace("hurdle", "zero_inflated")]
    return data


def figures(frame):
    """The mean, the sd and the limits, each by class and row."""
    return frame.to_numpy().reshape(len(frame), 4, -1).transpose(1, 2, 0)


def reference(model, results, rows, groups):
    """The `figures` of a few rows, with far less Monte Carlo error than the fit's own points."""
    if results.method in ("importance", "mcmc"):
        results = model.fit(results.method, draws=LONG_RUN, seed=1)
    elif model.family.has_classes:
        found, (step, draws) = [], (25, LONG_RUN) if len(results.params) < 1000 else (250, 50_000)
        for at in range(0, len(rows), step):
            drawn = results.sample_predictions(rows[at : at + step], draws, groups=groups)
            drawn = drawn.to_numpy().reshape(len(drawn), -1, draws).T
            found.append([drawn.mean(0), drawn.std(0), *np.quantile(drawn, [0.025, 0.975], axis=0)])
        return np.concatenate(found, axis=-1)
    return figures(results.get_prediction(rows, groups=groups).summary_frame(obs=False))


def measure(case):
    """The route, our seconds, statsmodels', and for the rows that are checked: the share with a
    rough sd, the share outside the tolerances, and the largest errors in a moment and in a limit.
    """
    name, _, seed = case.partition(":")
    family, n_rows, n_groups, method = CASES[name]
    crossed = name.startswith("crossed")
    data = table(family, n_rows, n_groups, int(seed or 1), crossed)
    new = table(family, 1_000_000, n_groups, 2, crossed)
    new["f"] = new["f"].where(new["f"].isin(data["f"]), "a")
    effects = SLOPES.get(name, "x0" if name.endswith("slopes") else "1")
    term = f" + ({effects} | g)" * bool(n_groups) + " + (1 | h)" * crossed
    fixed = TERMS.get(name, FIXED)
    model = bg.glm(f"y ~ {fixed}{term}", data, **{"family": family, **OPTIONS.get(name, {})})
    ours = model.fit(method=method)
    response, kind = ("y", family) if family in PEERS else ("event", "binomial")
    known = data[:20_000] if n_rows >= 1000 else table(family, 2000, n_groups, 1)
    terms = FIXED if name == "smooth" else fixed
    peer = smf.glm(f"{response} ~ {terms}", known, family=PEERS[kind]).fit()
    groups = "population" if name.startswith("population") else "observed"
    ways = {
        "ours": lambda: ours.get_prediction(new, groups=groups).summary_frame(obs=False),
        "statsmodels": lambda: peer.get_prediction(new).summary_frame(),
    }
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        seconds, outcomes = median_seconds(ways, enough=TIMED_SECONDS)
    found = outcomes["ours"]
    some = found.index[:900].union(found[["mean_se"]].max(axis=1).nlargest(100).index)
    found, exact = figures(found.loc[some]), reference(model, ours, new.loc[some], groups)
    errors, pole = abs(found - exact) / exact[1], name == "inverse_link"
    errors[np.isnan(errors) & pole] = 0
    warned = any("far tail" in str(each.message) for each in said)
    rough = far_tailed(found, 0.05, stand_in=True, pole=pole) & warned
    errors[0 if pole else 1 : 2, rough] = 0
    outside = (errors.T > [0.05, 0.05, 0.15, 0.15]).any(axis=(1, 2))
    accuracy = rough.any(axis=0).mean(), outside.mean(), errors[:2].max(), errors[2:].max()
    return ours.method, *seconds.values(), *accuracy


if __name__ == "__main__":
    warnings.simplefilter("ignore", bg.BayesGLMWarning)
    print("| Case | Route | Seconds | statsmodels | Ratio | Rough | Outside | Moments | Limits |")
    print("|---" * 9 + "|")
    for case in sys.argv[1:] or CASES:
        route, seconds, other, *accuracy = measure(case)
        cells = f"{seconds:.2f}", f"{other:.2f}", f"{seconds / other:.1f}"
        cells += tuple(f"{each:.3f}" for each in accuracy)
        print("|", " | ".join([case, route, *cells]), "|", flush=True)

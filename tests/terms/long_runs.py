"""Write long_runs.json: posteriors from long PyMC runs, with nutpie as the sampler.

python tests/terms/long_runs.py [NAME ...]

Only the design matrices come from bayesglm. The priors are its documented defaults, written out
here from the data.
"""

import json
import sys
from pathlib import Path

import numpy as np

import bayesglm as bg

STORED = Path(__file__).with_suffix(".json")
MODELS = {
    "binomial_groups": lambda: bg.glm(
        "cbind(incidence, size - incidence) ~ C(period) + (1 | herd)",
        bg.datasets.load("cbpp"),
        "binomial",
    ),
    "poisson_groups": lambda: bg.glm(
        "incidents ~ C(year) + C(period) + (1 | type)",
        bg.datasets.load("ships").query("service > 0"),
        "poisson",
        exposure="service",
    ),
    "smooth": lambda: bg.glm("accel ~ s(times)", bg.datasets.load("mcycle")),
    "two_smooths": lambda: bg.glm(
        "accel ~ s(times)", bg.datasets.load("mcycle"), dispersion_formula="~ s(times)"
    ),
}
SETTINGS = {"chains": 4, "draws": 15_000, "tune": 1_500, "target_accept": 0.995, "random_seed": 0}


def predictor(model, design, level, unit, reported, prefix=""):
    """The linear predictor whose value at the means of the non-group columns is `level`."""
    import pymc as pm

    columns = model.reader.columns[design]
    x = model.rows.designs[design].take(slice(None)).to_array()
    ((term, pool),) = columns.pools.items()
    plain = np.arange(1, pool.shrunk[0])
    spreads = [np.ptp(each) if len(set(each)) == 2 else each.std(ddof=1) for each in x.T[plain]]
    slopes = pm.Normal(prefix + "slopes", 0, 2.5 * unit / np.array(spreads))
    scale = pm.Exponential(prefix + "scale", scale=unit * (5 if pool.kind == "s" else 1))
    effects = scale * pm.Normal(prefix + "z", shape=len(pool.shrunk))
    means = x.mean(axis=0) * (pool.kind == "s" or np.isin(np.arange(x.shape[1]), plain))
    intercept = level - means[plain] @ slopes - means[pool.shrunk] @ effects
    values = pm.math.concatenate([intercept[None], slopes, effects, scale[None]])
    names = [prefix + name for name in columns.names[: pool.shrunk[-1] + 1]]
    reported[prefix + "values"] = [*names, f"prior_scale[{prefix}{term}]"]
    pm.Deterministic(prefix + "values", values)
    return intercept + x[:, plain] @ slopes + x[:, pool.shrunk] @ effects


def long_run(name):
    import arviz as az
    import pymc as pm

    model, reported = MODELS[name](), {}
    observed = model.rows.observed
    y = observed.y
    with pm.Model():
        if name == "binomial_groups":
            eta = predictor(model, 0, pm.Normal("level", 0, 2.5), 1, reported)
            pm.Binomial("y", observed.size.astype(int), logit_p=eta, observed=y.astype(int))
        elif name == "poisson_groups":
            level = pm.Normal("level", np.log(y.sum() / np.exp(observed.offset).sum()), 2.5)
            eta = predictor(model, 0, level, 1, reported)
            pm.Poisson("y", pm.math.exp(eta + observed.offset), observed=y.astype(int))
        else:
            unit = y.std(ddof=1)
            eta = predictor(model, 0, pm.Normal("level", y.mean(), 2.5 * unit), unit, reported)
            sigma = pm.Exponential("sigma", scale=unit)
            if name == "smooth":
                reported["sigma"] = ["sigma"]
            else:
                sigma = pm.math.exp(predictor(model, 1, pm.math.log(sigma), 1, reported, "sigma:"))
            pm.Normal("y", eta, sigma, observed=y)
        trace = pm.sample(nuts_sampler="nutpie", cores=1, progressbar=False, **SETTINGS)

    parameters = {}
    for key, names in reported.items():
        draws = trace.posterior[key].to_numpy().reshape(SETTINGS["chains"], -1, len(names))
        for label, own in zip(names, np.moveaxis(draws, -1, 0), strict=True):
            figures = own.mean(), own.std(), *np.quantile(own, [0.5, 0.025, 0.975]), az.ess(own)
            parameters[label] = [float(f"{float(value):.5g}") for value in figures]
    return {
        "made_with": {"pymc": pm.__version__, **SETTINGS},
        "divergences": int(trace.sample_stats["diverging"].sum()),
        "columns": ["mean", "sd", "median", "lower", "upper", "effective_size"],
        "parameters": parameters,
    }


if __name__ == "__main__":
    for name in sys.argv[1:] or MODELS:
        found = json.loads(STORED.read_text()) if STORED.exists() else {}
        text = json.dumps(found | {name: long_run(name)}, separators=(", ", ": "))
        STORED.write_text(text.replace('], "', '],\n"').replace('}}, "', '}},\n"') + "\n")

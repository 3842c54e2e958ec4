"""Write numpyro_runs.json: long NUTS runs of an autoregression, a surface and crossed terms.

python tests/terms/numpyro_runs.py [FORMULA ...]

Only the margins' spline columns come from bayesglm. The priors are its documented defaults.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import bayesglm as bg

STORED = Path(__file__).with_suffix(".json")


def counts():
    rng = np.random.default_rng(3)
    t, x, z = np.sort(rng.choice(150, 120, replace=False)), *rng.uniform(-1, 1, (2, 120))
    walk = rng.multivariate_normal(0 * t, 0.5 * 0.8 ** np.abs(t - t[:, None]), method="cholesky")
    data = pd.DataFrame({"t": t, "x": x, "z": z, "y": rng.poisson(np.exp(0.7 + 0.5 * x + walk))})
    return data.assign(w=rng.poisson(np.exp(1.5 + np.sin(3 * x) * z)))


def crossed_counts(levels=400):
    """About four rows in each level of both terms."""
    rng = np.random.default_rng(5)
    g, h = (rng.permutation(np.r_[:levels, rng.integers(levels, size=3 * levels)]) for _ in "gh")
    effects = rng.normal(size=(2, levels))
    return pd.DataFrame(
        {"g": g, "h": h, "n": rng.poisson(np.exp(effects[0, g] + effects[1, h] - 0.5))}
    )


def table(formula):
    """A formula's data, and the rows whose means are stored."""
    data = crossed_counts() if "|" in formula else counts()
    return data, slice(0, None, len(data) // 12)


def crossed(data, sample, dist, jnp):
    eta = 0
    for name in "gh":
        effects = sample(name, dist.Normal(0, 1).expand([data[name].max() + 1]))
        eta += (
            sample(f"prior_scale[(1 | {name})]", dist.Exponential(1.0))
            * effects[data[name].to_numpy()]
        )
    return eta, {}


def autoregression(data, sample, dist, jnp):
    import jax

    sd = sample("prior_scale[ar1(t)]", dist.Exponential(1.0))
    rho = 2 * sample("half", dist.Beta(2.0, 2.0)) - 1
    shocks = sample("shocks", dist.Normal(0, 1).expand([data.t.max() + 1]))

    def step(last, shock):
        return (now := rho * last + jnp.sqrt(1 - rho**2) * shock), now

    walk = jnp.r_[shocks[0], jax.lax.scan(step, shocks[0], shocks[1:])[1]]
    slope = sample("x", dist.Normal(0, 2.5 / data.x.std()))
    eta = slope * (data.x - data.x.mean()).to_numpy() + sd * walk[data.t.to_numpy()]
    return eta, {"rho[ar1(t)]": rho}


def surface(data, sample, dist, jnp):
    functions, penalties = [], []
    for name in "xz":
        own = bg.glm(f"w ~ 0 + s({name}, k=5)", data).table.designs[0].take(slice(None)).to_array()
        sizes = np.sqrt((own**2).mean(axis=0))
        scale = sample(f"prior_scale_{name}[te(x, z, k=5)]", dist.Exponential(1 / 5))
        functions.append(np.c_[np.ones(len(data)), own / sizes])
        penalties.append(np.r_[0, 0, sizes[1:] ** -2] / scale**2)
    columns = (functions[0][:, :, None] * functions[1][:, None]).reshape(len(data), -1)[:, 1:]
    lines = np.isin(np.arange(1, 25), [1, 5, 6])
    bends = ((penalties[0][:, None] + penalties[1]).ravel()[1:] + lines) ** -0.5
    sds = jnp.where(lines, 2.5 / columns.std(axis=0, ddof=1), bends)
    return (columns - columns.mean(axis=0)) @ (
        sds * sample("z", dist.Normal(0, 1).expand([24]))
    ), {}


MODELS = {"y ~ x + ar1(t)": autoregression, "w ~ te(x, z, k=5)": surface}
MODELS["n ~ (1 | g) + (1 | h)"] = crossed


def run(formula):
    import jax
    import numpyro
    from numpyro import distributions as dist
    from numpyro.diagnostics import effective_sample_size
    from numpyro.infer import MCMC, NUTS

    numpyro.enable_x64()
    data, rows = table(formula)
    y = data[formula[0]].to_numpy()

    def model():
        eta, more = MODELS[formula](data, numpyro.sample, dist, jax.numpy)
        eta += numpyro.sample("level", dist.Normal(np.log(y.mean()), 2.5))
        numpyro.sample("y", dist.Poisson(jax.numpy.exp(eta)), obs=y)
        means = {f"mean {at}": jax.numpy.exp(eta[at]) for at in range(len(y))[rows]}
        for name, value in (more | means).items():
            numpyro.deterministic(name, value)

    chain = MCMC(
        NUTS(model, target_accept_prob=0.95),
        num_warmup=2000,
        num_samples=60_000 if "|" in formula else 25_000,
        progress_bar=False,
    )
    chain.run(jax.random.PRNGKey(0))
    print(formula, "divergent:", chain.get_extra_fields()["diverging"].sum())
    return {
        name: np.round(
            [
                draws.mean(),
                draws.std(),
                *np.quantile(draws, [0.025, 0.975]),
                effective_sample_size(draws[None]),
            ],
            5,
        ).tolist()
        for name, draws in jax.device_get(chain.get_samples()).items()
        if draws.ndim == 1 and name not in ("half", "level")
    }


if __name__ == "__main__":
    found = json.loads(STORED.read_text())
    for formula in sys.argv[1:] or MODELS:
        found[formula] = run(formula)
        STORED.write_text(json.dumps(found) + "\n")

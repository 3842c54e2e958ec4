"""Models with group effects or a smooth, beside bambi with nutpie under the same priors."""

from functools import partial
from itertools import count

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesglm as bg
from benchmarks.measure import Contest
from benchmarks.speed import by_bambi


def many_groups():
    rng = np.random.default_rng(0)
    x, group = rng.standard_normal((20_000, 3)), rng.integers(500, size=20_000)
    eta = x @ [0.5, -0.3, 0.2] - 0.5 + rng.normal(0, 0.7, 500)[group]
    y = (rng.random(len(eta)) < expit(eta)).astype(int)
    return pd.DataFrame(x, columns=["a", "b", "c"]).assign(g=group, y=y)


def ships():
    data = bg.datasets.load("ships").query("service > 0")
    return data.assign(log_service=np.log(data["service"]))


# Each model's formula, data and family, then bambi's name for its response and its family.
MODELS = {
    "binomial_groups": (
        "cbind(incidence, size - incidence) ~ C(period) + (1 | herd)",
        partial(bg.datasets.load, "cbpp"),
        "binomial",
        ("p(incidence, size)", "binomial"),
    ),
    "poisson_groups": (
        "incidents ~ C(year) + C(period) + offset(log_service) + (1 | type)",
        ships,
        "poisson",
        ("incidents", "poisson"),
    ),
    "smooth": (
        "accel ~ s(times)",
        partial(bg.datasets.load, "mcycle"),
        "gaussian",
        ("accel", "gaussian"),
    ),
    "many_groups": ("y ~ a + b + c + (1 | g)", many_groups, "binomial", ("y", "bernoulli")),
}


def shared(name, mean, **options):
    import pymc as pm

    return pm.Normal(name, 0, pm.Exponential(f"{name}_sigma", scale=mean), **options)


def contest(name):
    """Both ways give the posterior means of the plain slopes and of the term's scale."""
    formula, load, family, (response, peer_family) = MODELS[name]
    data = load()
    model = bg.glm(formula, data, family)
    columns, stated = model.reader.columns[0], model.prior_summary()
    ((term, pool),) = columns.pools.items()
    slopes = np.flatnonzero(~columns.pooled())[1:]
    compared = [*(columns.names[at] for at in slopes), f"prior_scale[{term}]"]

    def ours():
        table = bg.glm(formula, data, family).fit(progress=False).summary_frame().loc[compared]
        return table["mean"], table["sd"]

    x = model.rows.designs[0].take(slice(None)).to_array()
    plain = {f"x{at}": x[:, at] for at in slopes}
    basis = x[:, pool.shrunk] if pool.kind == "s" else None

    def bambi_means():
        import bambi

        def normal(row):
            return bambi.Prior("Normal", mu=stated["loc"][row], sigma=stated["scale"][row])

        def exponential(row):
            return bambi.Prior("Exponential", lam=1 / stated["scale"][row])

        priors = {key: normal(row) for key, row in zip(plain, compared, strict=False)}
        priors |= {"sigma": exponential("sigma")} if family == "gaussian" else {}
        priors["Intercept"] = normal("Intercept")
        if pool.kind == "s":
            # bambi has no penalised spline, so it gets our basis with a prior of shared scale.
            written = key = "I(basis)"
            priors[key] = bambi.Prior("Shared", dist=shared, mean=stated["scale"][compared[-1]])
        else:
            written, key = term, term.replace(" ", "").strip("()")
            priors[key] = bambi.Prior("Normal", mu=0, sigma=exponential(compared[-1]))
        terms = [*plain, *["offset(log_service)"] * ("offset" in formula), written]
        means = by_bambi(
            f"{response} ~ {' + '.join(terms)}",
            data.assign(**plain),
            peer_family,
            priors=priors,
            extra_namespace={"basis": basis},
        )
        return [means[name].item() for name in (*plain, f"{key}_sigma")]

    return Contest({"bayesglm": ours, "bambi": bambi_means}, agreement=0.2)


def changing_noise():
    """No peer fits this model as it stands. Each call has its own seed, as the time varies."""
    data, seeds = bg.datasets.load("mcycle"), count()

    def fit(**options):
        results = bg.glm("accel ~ s(times)", data, **options).fit(seed=next(seeds), progress=False)
        table = results.summary_frame()
        return table["mean"], table["sd"]

    return Contest(
        {"bayesglm": partial(fit, dispersion_formula="~ s(times)"), "+ constant noise": fit}, 0
    )

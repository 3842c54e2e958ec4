"""The default fit beside bambi with nutpie, under the same priors."""

from functools import partial
from itertools import count

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesglm as bg
from benchmarks.measure import Contest, to_summary
from benchmarks.peers import Missing, by_bambi, by_statsmodels, installed


def breast_cancer():
    if not installed("scikit-learn"):
        raise Missing("scikit-learn")
    from sklearn.datasets import load_breast_cancer

    cancer = load_breast_cancer(as_frame=True)
    features = cancer.data.rename(columns=lambda name: name.replace(" ", "_"))
    features = (features - features.mean()) / features.std()
    return "malignant ~ " + " + ".join(features), features.assign(malignant=1 - cancer.target)


LOGISTIC = {
    "spector": "GRADE ~ GPA + TUCE + PSI",
    "pima": "diabetes ~ npreg + glu + bp + skin + bmi + ped + age",
    "wells": "switch ~ arsenic + distance + education + association",
}


def logistic(name, scale=1.0):
    """Both ways give the posterior means of the coefficients."""
    formula, data = (
        (LOGISTIC[name], bg.datasets.load(name)) if name in LOGISTIC else breast_cancer()
    )
    scales = bg.glm(formula, data, "binomial").prior_summary()["scale"]
    scales = scales.rename(lambda column: column.split("[")[0])

    def bambi_means():
        import bambi

        # bambi also centres the columns for its intercept's prior.
        priors = {term: bambi.Prior("Normal", mu=0, sigma=sd) for term, sd in scales.items()}
        means = by_bambi(formula, data, priors=priors)
        return [means[term].item() for term in scales.index]

    ways = {
        "bayesglm": lambda: to_summary(bg.glm(formula, data, "binomial")),
        "bambi": bambi_means,
        "+ statsmodels": partial(by_statsmodels, formula, data, "binomial"),
    }
    about = f"logistic, {len(scales)} coefficients (`{name}`); {len(data):,} rows"
    return Contest(ways, 0.15, about, compiles=True)


def many_groups():
    rng = np.random.default_rng(0)
    x, group = rng.standard_normal((20_000, 3)), rng.integers(500, size=20_000)
    eta = x @ [0.5, -0.3, 0.2] - 0.5 + rng.normal(0, 0.7, 500)[group]
    y = (rng.random(len(eta)) < expit(eta)).astype(int)
    return pd.DataFrame(x, columns=["a", "b", "c"]).assign(g=group, y=y)


def ships():
    data = bg.datasets.load("ships").query("service > 0")
    return data.assign(log_service=np.log(data["service"]))


# Each model's description, formula, data and family, then bambi's response and family.
MODELS = {
    "cbpp": (
        "binomial, 15 groups (`cbpp`)",
        "cbind(incidence, size - incidence) ~ C(period) + (1 | herd)",
        partial(bg.datasets.load, "cbpp"),
        "binomial",
        ("p(incidence, size)", "binomial"),
    ),
    "ships": (
        "Poisson, 5 groups (`ships`)",
        "incidents ~ C(year) + C(period) + offset(log_service) + (1 | type)",
        ships,
        "poisson",
        ("incidents", "poisson"),
    ),
    "mcycle": (
        "Gaussian, a smooth (`mcycle`)",
        "accel ~ s(times)",
        partial(bg.datasets.load, "mcycle"),
        "gaussian",
        ("accel", "gaussian"),
    ),
    "many_groups": (
        "logistic, 500 groups",
        "y ~ a + b + c + (1 | g)",
        many_groups,
        "binomial",
        ("y", "bernoulli"),
    ),
}


def shared(name, mean, **options):
    import pymc as pm

    return pm.Normal(name, 0, pm.Exponential(f"{name}_sigma", scale=mean), **options)


def pooled(name, scale=1.0):
    """Both ways give the posterior means of the plain slopes and of the term's scale."""
    about, formula, load, family, (response, peer_family) = MODELS[name]
    data = load()
    model = bg.glm(formula, data, family)
    columns, stated = model.reader.columns[0], model.prior_summary()
    ((term, pool),) = columns.pools.items()
    slopes = np.flatnonzero(~columns.pooled())[1:]
    compared = [*(columns.names[at] for at in slopes), f"prior_scale[{term}]"]

    # A summary shows a smooth by its scale alone.
    shown = slice(0 if pool.kind == "s" else len(slopes))

    def ours():
        return to_summary(bg.glm(formula, data, family), [*compared[shown], term])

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
        return [means[name].item() for name in (*list(plain)[shown], f"{key}_sigma")]

    ways = {"bayesglm": ours, "bambi": bambi_means}
    return Contest(ways, 0.2, f"{about}; {len(data):,} rows", compiles=True)


def changing_noise(scale=1.0):
    """No peer fits this model as it stands. Each call has its own seed, as the time varies."""
    data, seeds = bg.datasets.load("mcycle"), count()

    def fit():
        model = bg.glm("accel ~ s(times)", data, dispersion_formula="~ s(times)")
        return to_summary(model, seed=next(seeds))

    return Contest({"bayesglm": fit}, 0, "the same with a smooth for the noise")


CONTESTS = {name: partial(logistic, name) for name in (*LOGISTIC, "breast_cancer")}
CONTESTS |= {name: partial(pooled, name) for name in ("cbpp", "ships", "many_groups", "mcycle")}
CONTESTS["changing_noise"] = changing_noise

"""Small models that between them hold all that a file can, and what each of them answers.

Run as a script, it saves them into the folder that it is given, and records their answers there.
The folder of a released format is never rewritten.
"""

import datetime as dt
import enum
import inspect
import json
import sys
import warnings
import zipfile
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from uuid import UUID

import numpy as np
import pandas as pd
import patsy
from scipy import sparse

import bayesglm as bg
from bayesglm import families as f
from bayesglm import priors as p
from bayesglm.priors.densities import StandardDensity
from bayesglm.priors.independent import LocationScale
from bayesglm.storage import schema
from bayesglm.storage.plain import FORMS

CROSSED = dict.fromkeys(["(1 | year)", "(1 | w)"], p.Normal(0, 1))


def rows(n=30, seed=0):
    # Unlike a Generator's, this stream is the same in every release of NumPy.
    rng = np.random.RandomState(seed)
    x, z = rng.uniform(-1, 1, (2, n))
    g = np.resize(list("abcd"), n)
    columns = {"x": x, "z": z, "g": g, "h": np.resize(list("uuv"), n)}
    columns["t"], columns["w"] = rng.uniform(1, 2, n), rng.randint(1, 4, n)
    columns["y"] = 1 + x + np.sin(2 * z) + (g == "b") + rng.normal(0, 0.4, n)
    columns["hit"] = rng.rand(n) < 0.5 + x / 3
    columns["count"] = rng.negative_binomial(3, 0.5, n)
    columns["size"], columns["share"] = rng.gamma(9, np.exp(x / 4) / 3), rng.beta(3, 4, n)
    columns["kind"] = pd.Categorical(
        np.resize(["top", "low", "mid", "low", "top"], n), ordered=True
    )
    columns["year"] = 2000 + np.arange(n) % 7
    columns["day"] = pd.date_range("2024-01-01", periods=n, tz="Europe/Paris")
    return pd.DataFrame(columns)


def crossed_rows(n=48):
    rng, (t, u) = np.random.RandomState(0), (np.arange(n) % 16, np.arange(n) // 4)
    effects = rng.normal(size=(2, n))
    return rows(n).assign(
        year=2000 + t, w=1 + u, count=rng.poisson(np.exp(effects[0, t] + effects[1, u]))
    )


def cube(x):
    return x**3


class Lowest:
    def memorize_chunk(self, x):
        self.low = x.min()

    def memorize_finish(self):
        pass

    def transform(self, x):
        return x - self.low


class OwnLink(bg.links.Logit):
    pass


class OwnFamily(f.Binomial):
    pass


@dataclass(frozen=True)
class OwnDensity(StandardDensity):
    exponential_tail = 1.0

    def _value(self, z):
        return -2 * np.logaddexp(z / 2, -z / 2)

    def _slope(self, z):
        return -np.tanh(z / 2)

    def _curvature(self, z):
        return (np.tanh(z / 2) ** 2 - 1) / 2

    def sample(self, shape, rng):
        return rng.logistic(size=shape)


@dataclass(frozen=True, eq=False)
class OwnPrior(LocationScale):
    loc: float = 0.0
    scale: float = 1.0
    _: KW_ONLY
    autoscale: bool = False
    centered: bool = False

    density = OwnDensity()


above, coding, edges = patsy.stateful_transform(Lowest), patsy.Helmert(), [-1, 0, 1]
OWN = {each.__name__: each for each in (cube, OwnLink, OwnFamily, OwnDensity, OwnPrior)}
OWN["above"] = above
KNOWN = f.Gaussian(sigma=0.5)


def formula(text, family="gaussian", method="laplace", fit=(), data=None, **options):
    def fitted():
        given = rows() if data is None else data
        return bg.glm(text, given, family, **options).fit(method, **dict(fit))

    return fitted


def linear(text, family="gaussian", **options):
    return formula(text, family, "auto", **options)


def exog(n, width, seed=1):
    return np.random.RandomState(seed).normal(size=(n, width)).clip(0)


def arrays(n, width, convert=np.asarray, family="gaussian", **options):
    return bg.GLM(rows(n)["y"].to_numpy(), convert(exog(n, width)), family, **options).fit()


def stacked():
    """Too many rows for one block, in types that take a byte each."""
    x = (np.arange(8190) % 5).astype(np.int8)
    data = pd.DataFrame({"x": x, "hit": np.arange(len(x)) % 7 < x + 1})
    return bg.glm("hit ~ x", data, "binomial").fit("laplace").update(data[:9], method="laplace")


def peaks():
    """No route gives a model this posterior, but format 1 has a tag for it."""
    from bayesglm.posterior.peaks import Peaks

    one, other = (formula("hit ~ x", "binomial", data=rows(seed=seed))() for seed in (0, 1))
    both = Peaks(np.array([0.7, 0.3]), (one.fit.posterior, other.fit.posterior))
    return replace(one, fit=replace(one.fit, posterior=both))


class Arm(enum.Enum):
    CONTROL = 1


OWN["Arm"] = Arm
DAY = dt.datetime(2024, 2, 29, 12, 30)
# The kinds of value that no model here holds otherwise.
VALUES = (
    *(Arm.CONTROL, 1 + 2j, Decimal("1.10"), Fraction(1, 3), UUID(int=7), pd.NA, pd.NaT),
    *(
        DAY,
        DAY.date(),
        DAY.time(),
        dt.timedelta(1, 2, 3),
        pd.Timedelta("90min"),
        pd.Period("2024Q1"),
    ),
    *({1}, frozenset("a"), range(1, 9, 2), np.array(["a", None]), pd.DataFrame({"a": [1.5]})),
    *(pd.CategoricalIndex(["b", "a"]), pd.interval_range(0, 2), pd.period_range("2024", periods=2)),
    pd.MultiIndex.from_tuples([("a", 1), ("b", 2)]),
)


def with_values():
    link = OwnLink()
    vars(link)["values"] = VALUES
    return formula("hit ~ x", f.Binomial(link))()


FEW = {"draws": 128}
GAPS = rows().assign(x=lambda d: d["x"].mask(d.index == 3)).set_index("day", drop=False)
LABELLED = p.MultivariateNormal(pd.Series({"x": 0.0, "z": 1.0}), np.array([[1, 0.5], [0.5, 2]]))
GROUP, CHAIN = {"(1 | g)": p.Normal(0, 1)}, {"ar1(day)": p.Normal(0, 0.3), "rho[ar1(day)]": 0.5}
TERMS = "y ~ bs(x, df=4) + C(g, Sum) + poly(t, 2) + standardize(z) + I(day.dt.day > 9)"
MODELS = {
    "terms": linear(TERMS, data=GAPS, var_weights="w"),
    "splines": linear("y ~ ns(t, df=2) + te(cr(x, df=3), cc(z, df=3)) - 1", prior=p.Flat()),
    "codings": linear("y ~ C(g, coding) + pd.cut(x, edges) + relevel(h, 'v') + kind"),
    # What these functions and defaults meant at the fit, they go on meaning.
    "r_names": linear(
        "y ~ pmin(x, z, t - 1.5) + scale(t, center=FALSE) + relevel(factor(w), ref=2)"
        " + ns(size, knots=c(3) * 1)"
    ),
    "products": linear("y ~ h * year + I(year**2)"),
    "known_noise": linear("I(y / 100) ~ 1", f.Gaussian(sigma=1), var_weights="t"),
    "own": formula("hit ~ cube(x) + above(t)", OwnFamily(OwnLink()), prior=OwnPrior(0, 2)),
    "groups": linear("y ~ x + (1 | g)", KNOWN, fit=FEW),
    "slopes": formula("count ~ (0 + h | g)", "poisson", "mcmc", FEW),
    "smooth": linear("y ~ s(z, k=4, by=h)", KNOWN, prior={"s(z, k=4, by=h)": p.Normal(0, 1)}),
    "kernel": linear("y ~ gp(z, k=6)", KNOWN, prior={"gp(z, k=6)": p.Kernel("learn", 0.5)}),
    "bumps": linear("y ~ rbf(z, k=4)", KNOWN, prior=p.Normal(0, 1)),
    "learned": linear("y ~ x + z", f.Gaussian(sigma="learn"), prior=p.Normal("learn", "learn")),
    "ard": linear("y ~ x + z + t", prior=p.ARD()),
    "horseshoe": formula("y ~ x + z", KNOWN, "mcmc", FEW, prior=p.Horseshoe()),
    "spike": linear("y ~ x + t", KNOWN, prior=p.SpikeSlab(), fit=FEW),
    "zellner": linear("y ~ x + z", prior=p.ZellnerG()),
    "zellner_updated": lambda: MODELS["zellner"]().update(rows(9, 2)),
    "conjugate": linear("y ~ x", prior=p.NormalInverseGamma(0, 4, 2, 1), freq_weights="w"),
    "labelled": linear("y ~ x + z", KNOWN, prior=LABELLED, offset="t"),
    "dispersion": formula("y ~ x", dispersion_formula="~ z"),
    "student": formula("y ~ x", f.StudentT(sigma=p.HalfCauchy(1)), prior=p.StudentT(4)),
    "laplace": formula("y ~ x", f.Laplace(scale=p.HalfNormal(1)), "variational"),
    "lasso": formula("hit ~ x", f.Binomial("cauchit"), "mcmc", FEW, prior=p.Laplace(0, 1)),
    "probit": formula("hit ~ x", f.Binomial("probit"), "corrected_laplace"),
    "carried": lambda: formula("hit ~ x", "binomial")().update(rows(9, 2), refit=False),
    "trials": formula("cbind(count, w) ~ x", f.Binomial("cloglog"), "importance", FEW),
    "total": formula("cbind(w, year - w) ~ x", "binomial"),
    "diagonal": formula("hit ~ x + z", f.Binomial("loglog"), fit={"hessian": "diagonal"}),
    "classes": formula("kind ~ x", "categorical", fit={"hessian": "kronecker"}),
    "mle": formula("count ~ x + offset(log(t))", f.Poisson("sqrt"), "mle"),
    "counts": formula("count ~ x", "negative_binomial", exposure="t", prior=p.Cauchy(0, 1)),
    "gamma": formula("size ~ x", f.Gamma("inverse", shape=p.InverseGamma(2, 9))),
    "exponential": formula("size ~ x", f.Exponential("negative_inverse")),
    "inverse": formula("size ~ x", f.InverseGaussian("inverse_squared")),
    "tweedie": formula("count ~ x", f.Tweedie(power=p.Gamma(2, 1))),
    "beta": formula("share ~ x", f.Beta(precision=p.LogNormal(2, 1))),
    "array": lambda: arrays(30, 3, offset=rows()["t"].to_numpy()),
    "sparse": lambda: arrays(30, 3, sparse.csr_array),
    "sparse_updated": lambda: MODELS["sparse"]().update((np.ones(4), sparse.csr_array(exog(4, 3)))),
    "wide": lambda: arrays(4, 520, sparse.csr_array, KNOWN, prior=p.Normal(0, 1)),
    "stacked": stacked,
    "peaks": peaks,
    "values": with_values,
    "ordinal": formula("kind ~ x", f.Ordinal("probit", cuts=p.Normal(0, 2)), "corrected_laplace"),
    "ratings": formula("w ~ x - 1", "ordinal", data=rows(120)),
    "inflated": formula("count ~ x", "zero_inflated_poisson", zero_formula="~ z", exposure="t"),
    "inflated_spread": formula(
        "count ~ x", "zero_inflated_negative_binomial", prior_zero=p.Normal(-2, 1)
    ),
    "hurdle": formula("count ~ x", "hurdle_poisson", zero_formula="~ (1 | g)", prior_zero=GROUP),
    "hurdle_parts": formula(
        "count ~ x + (1 | g)",
        "hurdle_poisson",
        method="ep",
        zero_formula="~ (1 | year)",
        prior={"(1 | g)": p.Normal(0, 1)},
        prior_zero={"(1 | year)": p.Normal(0, 1)},
    ),
    "hurdle_spread": formula("count ~ x", f.HurdleNegativeBinomial(alpha=0.3)),
    "hurdle_gamma": formula("I(size * hit) ~ x", "hurdle_gamma"),
    "hurdle_log_normal": formula("I(size * hit) ~ x", "hurdle_log_normal"),
    "beta_binomial": formula("cbind(count, w) ~ x", "beta_binomial"),
    "weibull": formula("Surv(size, hit) ~ x", "weibull", parameter_formulas={"shape": "~ z"}),
    "entry": formula("Surv(size / 4, size, hit) ~ x", "log_logistic"),
    "interval": formula("interval(floor(size), floor(size) + 1) ~ x", "log_normal"),
    "tobit": formula("truncated(censored(y, lower=1), upper=9) ~ x"),
    "correlated": formula("y ~ x + (x | g)", KNOWN, "mcmc", FEW, prior={"corr[g]": p.LKJ(1)}),
    "series": linear("y ~ ar1(year)", KNOWN, prior={"rho[ar1(year)]": 0.5}),
    "cyclic": linear("y ~ s(z, k=4, period=2)", KNOWN),
    "varying": linear("y ~ s(z, k=4, by=x)", KNOWN),
    "tensor": formula("y ~ te(x, z, k=3)", KNOWN, "mcmc", FEW),
    "interaction": formula("y ~ x + z + ti(x, z, k=3)", KNOWN, "mcmc", FEW),
    "bounded": formula("y ~ x", KNOWN, "auto", FEW, prior=p.Normal(0, 1, lower=0, upper=2)),
    "levels": formula("count ~ x + (1 | g)", "poisson", "ep", data=rows(120)),
    "level_slopes": formula("count ~ x + (x | g)", "poisson", "ep", data=rows(120)),
    "crossed": formula(
        "count ~ (1 | year) + (1 | w)", "poisson", "ep", data=crossed_rows(), prior=CROSSED
    ),
    "chained": formula("count ~ ar1(day)", "poisson", "ep", data=rows(60), prior=CHAIN),
}
ROWLESS = "terms products own slopes kernel ard zellner_updated conjugate dispersion carried trials"
ROWLESS += " classes counts sparse total ordinal inflated weibull correlated series levels"
ROWLESS += " hurdle_parts"


def new_rows(results):
    """Rows within the range of the fitted ones, and the arguments that go with them."""
    if results.model.reader.formula:
        return rows().iloc[4:8], {}
    given = {"offset": np.ones(2)} if "offset" in results.model.reader.sources else {}
    return exog(2, len(results.params), 2), given


def answers(results):
    """What a user would see, as JSON. Whatever the results refuse is left out."""
    new, given = new_rows(results)
    found = {}
    for name, ask in {
        "method": lambda: results.method,
        "nobs": lambda: results.nobs,
        "summary": lambda: results.summary_frame().iloc[:20],
        "hyperparameters": lambda: results.hyperparameters,
        "priors": lambda: results.prior_summary().iloc[:20],
        "evidence": lambda: [results.log_marginal_likelihood, results.log_marginal_likelihood_se],
        "reliable": lambda: results.diagnostics.reliable,
        "verdict": lambda: results.diagnostics.verdict,
        "notes": lambda: list(results.diagnostics.notes),
        "covariance": lambda: results.cov_params(results.params.index[:3]),
        "mode": lambda: results.mode.iloc[:20],
        "llf": lambda: results.llf,
        "deviance": lambda: results.deviance,
        "fitted": lambda: results.fittedvalues.iloc[[0, 1, -2, -1]],
        "predictions": lambda: results.predict(new, **given),
        "intervals": lambda: results.get_prediction(new, **given).summary_frame(),
        "groups": lambda: results.group_effects(),
        "inclusion": lambda: results.inclusion_probabilities,
    }.items():
        with suppress(bg.BayesGLMError):
            found[name] = _plain(ask())
    return found


def _plain(value):
    if isinstance(value, pd.Series):
        value = value.to_frame("value")
    if not isinstance(value, pd.DataFrame):
        return value
    columns = {str(name): column.tolist() for name, column in value.items()}
    return {"index": list(map(str, value.index)), **columns}


def unused_tags(folder):
    """The kinds of record that a model can come to hold, and that no file in a folder does."""
    unused = {*FORMS, "array", "library", "supplied", "member", "own"}
    for name, kind in schema.KINDS.items():
        # Base classes have no instances, and a prior's density is built again from the prior.
        if not inspect.isabstract(kind) and kind is not p.Prior and not name.startswith("density."):
            unused.add(name)
    for path in folder.glob("*.bglm"):
        with zipfile.ZipFile(path) as members:
            text = members.read("results.json")
        json.loads(text, object_hook=lambda record: unused.discard(record.get("is")))
    return unused


def freeze(folder, models=MODELS):
    folder.mkdir(parents=True, exist_ok=True)
    for name, fit in models.items():
        results = fit()
        for ending in ["", ".rowless"][: 1 + (name in ROWLESS.split())]:
            path = folder / f"{name}{ending}.bglm"
            results.save(path, remove_data=bool(ending))
            path.with_suffix(".json").write_text(json.dumps(answers(bg.load(path, OWN))) + "\n")


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore", category=bg.BayesGLMWarning):
        freeze(Path(sys.argv[1]))
    if unused := unused_tags(Path(sys.argv[1])):
        sys.exit(f"No model holds {sorted(unused)}. Add one to MODELS.")

"""The compiled prior is the stated one, on the coefficients as they are printed."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import bayesglm as bg
from bayesglm import priors
from bayesglm.families import Gaussian

KNOWN = Gaussian(sigma=1.0)
COV = np.array([[4.0, 1.0, 0.5], [1.0, 2.0, -0.3], [0.5, -0.3, 1.0]])


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"x": rng.normal(5, 2, 60), "z": rng.normal(-3, 0.5, 60)})
    frame["g"] = rng.choice(list("abc"), 60)
    return frame.assign(y=10 + frame.x + rng.normal(size=60), w=rng.integers(1, 4, 60))


def evaluated(model):
    """The reported parameters at an arbitrary point, and the joint log prior there."""
    joint = model.problem.prior
    theta = np.random.default_rng(2).normal(size=joint.size)
    total = joint.log_jacobian
    for part in joint.parts:
        scale = part.scale * (1 if part.scaled_by is None else np.exp(theta[part.scaled_by]))
        z = (part.combinations() @ theta[part.columns] - part.loc) / scale
        total += (part.density.evaluate(z, 0).value - np.log(scale)).sum()
    names = [name for group in model.parameters for name in group.names]
    return pd.Series(np.concatenate([g.at(theta) for g in model.parameters]), names), total


def test_defaults(data):
    at, found = evaluated(bg.glm("y ~ x + g", data))
    s = data.y.std()
    at_means = at.Intercept + at.x * data.x.mean()
    at_means += sum(at[f"g[T.{level}]"] * (data.g == level).mean() for level in "bc")
    expected = (
        stats.norm(data.y.mean(), 2.5 * s).logpdf(at_means)
        + stats.norm(0, 2.5 * s / data.x.std()).logpdf(at.x)
        + stats.norm(0, 2.5 * s).logpdf(at[["g[T.b]", "g[T.c]"]]).sum()
        + stats.expon(scale=s).logpdf(at.sigma)
        + np.log(at.sigma)
    )
    assert found == pytest.approx(expected, rel=1e-12)


def test_priors_by_name_apply_as_printed(data):
    prior = {
        "g": priors.Laplace(1, 2),
        "g[T.c]": priors.Cauchy(0, 3),
        "I(x**2)": priors.StudentT(4, 1, 2, autoscale=True),
    }
    model = bg.glm("y ~ g + I(x**2)", data, KNOWN, prior=prior, prior_intercept=priors.Normal(2, 7))
    at, found = evaluated(model)
    expected = (
        stats.norm(2, 7).logpdf(at.Intercept)
        + stats.laplace(1, 2).logpdf(at["g[T.b]"])
        + stats.cauchy(0, 3).logpdf(at["g[T.c]"])
        + stats.t(4, 1, 2 / (data.x**2).std()).logpdf(at["I(x ** 2)"])
    )
    assert found == pytest.approx(expected, rel=1e-12)


def test_labelled_multivariate_normal_covers_the_intercept_in_any_order(data):
    mean = pd.Series({"z": 1.0, "Intercept": 3.0, "x": -2.0})
    expected = stats.multivariate_normal(mean, COV)
    frame = pd.DataFrame(COV, mean.index, mean.index)
    for cov in COV, frame.iloc[::-1, ::-1]:
        prior = priors.MultivariateNormal(mean, cov)
        at, found = evaluated(bg.glm("y ~ x + z", data, KNOWN, prior=prior))
        assert found == pytest.approx(expected.logpdf(at[mean.index]), rel=1e-12)


def test_labelled_normal_matches_by_name(data):
    prior = priors.Normal({"z": 1, "x": 2}, pd.Series({"x": 3, "z": 4}))
    table = bg.glm("y ~ x + z", data, prior=prior).prior_summary()
    assert table.loc[["x", "z"], "prior"].tolist() == ["Normal(2, 3)", "Normal(1, 4)"]


def test_normal_inverse_gamma(data):
    mean = pd.Series({"Intercept": 3.0, "x": -2.0, "z": 1.0})
    model = bg.glm("y ~ x + z", data, prior=priors.NormalInverseGamma(mean, COV, 3, 5))
    at, found = evaluated(model)
    expected = stats.multivariate_normal(mean, at.sigma**2 * COV).logpdf(at[mean.index])
    expected += stats.invgamma(3, scale=5).logpdf(at.sigma**2) + np.log(2 * at.sigma**2)
    assert found == pytest.approx(expected, rel=1e-12)
    draws = model.sample_prior(4000)
    marginal = stats.t(6, 3, np.sqrt(4 * 5 / 3))
    assert stats.kstest(draws.Intercept, marginal.cdf).pvalue > 0.001
    np.testing.assert_allclose(model.prior_density("Intercept", [0, 4]), marginal.pdf([0, 4]))


def test_zellner_bayes_factor_has_its_closed_form(data):
    g, n, p = 30, len(data), 4
    full, null = (bg.glm(f, data, prior=priors.ZellnerG(g)).fit() for f in ("y~x+z+g", "y~1"))
    x = pd.get_dummies(data[["x", "z", "g"]], dtype=float)
    residual = data.y - x @ np.linalg.lstsq(x, data.y)[0]
    unexplained = residual.var() / data.y.var()
    expected = (n - 1 - p) / 2 * np.log1p(g) - (n - 1) / 2 * np.log1p(g * unexplained)
    found = full.log_marginal_likelihood - null.log_marginal_likelihood
    assert found == pytest.approx(expected, abs=1e-7)


def test_dispersion_intercept_inherits_the_prior_of_sigma(data):
    family = Gaussian(sigma=priors.HalfNormal(2))
    plain = bg.glm("y ~ x", data, family)
    assert evaluated(plain.replace(dispersion_formula="~ 1"))[1] == pytest.approx(
        evaluated(plain)[1]
    )
    stated = bg.glm("y ~ x", data, dispersion_formula="~ z", prior_dispersion=priors.Normal(0, 3))
    rows = stated.prior_summary().loc[["sigma:Intercept", "sigma:z"]]
    assert rows.prior.tolist() == ["Normal(0, 3)"] * 2
    assert not rows.centered.any()


def test_a_column_per_level_gets_the_intercepts_default(data):
    table = bg.glm("y ~ 0 + g + x", data).prior_summary()
    np.testing.assert_allclose(table["loc"].iloc[:4], [data.y.mean()] * 3 + [0])


def test_prior_draws_follow_the_marginal_densities(data):
    model = bg.glm("y ~ x + g", data)
    draws = model.sample_prior(4000)
    for name in draws:
        grid = np.linspace(*draws[name].quantile([0.1, 0.7]), 200)
        assert np.trapezoid(model.prior_density(name, grid), grid) == pytest.approx(0.6, abs=0.03)
    responses = model.simulate(4000)
    assert responses.shape == (60, 4000)
    assert (
        stats.kstest(responses.mean(), stats.norm(data.y.mean(), 2.5 * data.y.std()).cdf)[1] > 1e-3
    )


def test_flat_prior_has_no_draws_or_evidence(data):
    model = bg.glm("y ~ x", data, prior=priors.Flat())
    with pytest.raises(bg.UndefinedError, match="cannot be sampled"):
        model.sample_prior(5)
    with pytest.raises(bg.UndefinedError, match=r"(?i)flat"):
        _ = model.fit().log_marginal_likelihood


def test_many_columns_compile_to_few_parts():
    x = sparse.hstack([np.ones((50, 1)), sparse.eye_array(50, 9_999)], format="csr")
    model = bg.GLM(np.arange(50) % 2, x, "binomial")
    assert [len(part.loc) for part in model.problem.prior.parts] == [9_999, 1]
    assert len(model.prior_lines()) == 2
    assert model.sample_prior(2).shape == (2, 10_000)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x + g", {"prior": {"X": priors.Normal()}}, "known names are 'Intercept', 'g', 'x'"),
        ("y ~ x", {"prior": 2.5}, "must be a prior"),
        ("y ~ x", {"prior": priors.Normal}, "is a class"),
        ("y ~ x", {"prior": priors.HalfNormal(1)}, "for positive parameters"),
        ("y ~ x", {"prior": priors.Normal(centered=True)}, "is for an intercept"),
        ("y ~ x", {"prior": priors.MultivariateNormal([0, 0], 1)}, "cover the intercept too"),
        ("y ~ 1", {"prior": priors.MultivariateNormal([0], 1)}, "only an intercept"),
        ("y ~ x", {"prior": priors.MultivariateNormal({"x": 0, "q": 0}, 1)}, "names 'q'"),
        ("y ~ x + z", {"prior": priors.MultivariateNormal({"x": 0}, 1)}, "no entry for 'z'"),
        ("y ~ 0 + x", {"prior_intercept": priors.Normal()}, "has no intercept"),
        ("y ~ x", {"prior_dispersion": priors.Normal()}, "there is none"),
        ("y ~ x", {"prior": {"x": priors.ZellnerG()}}, "must be prior= itself"),
        ("w ~ x", {"prior": priors.ZellnerG(), "family": "poisson"}, "for the gaussian family"),
        ("y ~ x", {"prior": priors.ZellnerG(), "family": KNOWN}, "Leave out sigma="),
        ("y ~ x + I(2 * x)", {"prior": priors.ZellnerG()}, r"'I\(2 \* x\)' is constant or a"),
        (
            "y ~ x",
            {"prior": {"Intercept": priors.Normal()}, "prior_intercept": priors.Normal()},
            "in both",
        ),
        (
            "y ~ x + z + w",
            {"prior": {("x", "z"): priors.Normal(), ("z", "w"): priors.Cauchy()}},
            "gives 'z' two priors",
        ),
    ],
)
def test_unsuitable_priors_are_refused(data, formula, options, message):
    with pytest.raises(bg.PriorError, match=message):
        bg.glm(formula, data, **options)


def test_a_response_without_spread_asks_for_priors(data):
    with pytest.raises(bg.PriorError, match="explicit prior"):
        bg.glm("y ~ x", data.assign(y=3.0))

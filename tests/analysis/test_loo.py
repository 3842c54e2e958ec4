"""Leave-one-out against posteriors that are worked out afresh without each row."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesglm as bg
from bayesglm.analysis.comparison import loo as loo_module
from bayesglm.analysis.comparison.loo import smoothed

load = bg.datasets.load


def by_student_t(x, y, cov, shape, scale):
    """Each row's density under the Normal-inverse-gamma posterior of the others."""
    found = []
    for row in range(len(y)):
        a, b = np.delete(x, row, axis=0), np.delete(y, row)
        spread = np.linalg.inv(a.T @ a + np.linalg.inv(cov))
        mean, df = spread @ a.T @ b, 2 * shape + len(b)
        variance = (2 * scale + b @ (b - a @ mean)) / df * (1 + x[row] @ spread @ x[row])
        found.append(stats.t.logpdf(y[row], df, x[row] @ mean, np.sqrt(variance)))
    return np.array(found)


def by_grid(fit, x, log_density, scale, steps):
    """Each row's density under the posterior of the others, on a wide grid of coefficients."""
    axis = np.linspace(-10, 10, steps)
    unit = np.stack(np.meshgrid(*[axis] * x.shape[1]), axis=-1).reshape(-1, x.shape[1])
    w = fit.params.to_numpy() + unit @ np.linalg.cholesky(fit.cov_params()).T
    logs = log_density(w @ x.T)
    joint = logs.sum(axis=1) - (w**2).sum(axis=1) / (2 * scale**2)
    return special.logsumexp(joint) - special.logsumexp(joint[:, None] - logs, axis=0)


def assert_matches(found, expected):
    assert found.reliable
    assert found.elpd == pytest.approx(expected.sum(), abs=0.25)
    np.testing.assert_allclose(found.pointwise.elpd, expected, atol=0.15)
    assert found.se == pytest.approx(expected.std(ddof=1) * np.sqrt(len(expected)), rel=0.03)


def stackloss(error=0):
    data = load("stackloss")
    y = data.pop("STACKLOSS").to_numpy(float, copy=True)
    y[9] += error
    x, cov = np.c_[np.ones(21), data - data.mean()], 100 * np.eye(4)
    prior = bg.priors.NormalInverseGamma(pd.Series(0, ["const", "x1", "x2", "x3"]), cov, 2, 10)
    return bg.GLM(y, x, prior=prior).fit(), by_student_t(x, y, cov, 2, 10)


@pytest.mark.parametrize("error", [0, 200])
def test_linear_model_with_outliers(error):
    fit, expected = stackloss(error)
    found = fit.loo()
    assert_matches(found, expected)
    assert found.pointwise.refitted[9] == bool(error)


def bernoulli(y, eta):
    return special.log_expit((2 * y - 1) * eta)


def poisson(y, eta):
    return stats.poisson.logpmf(y, np.exp(eta))


def gamma(y, eta):
    return stats.gamma.logpdf(y, 30, scale=np.exp(eta) / 30)


CASES = {
    "grades": ("spector", "GRADE ~ GPA + PSI", "binomial", bernoulli),
    "quasi-separation": ("endometrial", "HG ~ NV + EH", "binomial", bernoulli),
    "separation": ("iris", "I(species == 'setosa') ~ petal_length", "binomial", bernoulli),
    "overdispersion": ("quine", "days ~ eth", "poisson", poisson),
    "leverage": ("ships", "incidents ~ np.log(service)", "poisson", poisson),
    "skew": ("clotting", "time ~ concentration", bg.families.Gamma(shape=30), gamma),
}


@pytest.mark.parametrize("case", CASES)
def test_other_families(case):
    name, formula, family, density = CASES[case]
    prior = bg.priors.Normal(0, 5)
    model = bg.glm(formula, load(name), family, prior=prior, prior_intercept=prior)
    fit, x = model.fit(), model.table.designs[0].take(slice(None)).to_array()
    steps = 101 if x.shape[1] == 2 else 35
    expected = by_grid(fit, x, lambda eta: density(model.response.y, eta), 5, steps)
    assert_matches(fit.loo(), expected)


def test_rows_beyond_the_budget_are_named():
    fit, _ = stackloss(200)
    with pytest.warns(bg.AccuracyWarning, match=r"row 9\. Pass max_refits="):
        found = fit.loo(max_refits=0)
    assert not found.pointwise.reliable[9]
    assert "NOT RELIABLE" in str(found)


def test_a_row_that_nothing_else_can_predict_is_named():
    data = load("stackloss").assign(alone=np.arange(21) == 4)
    flat = bg.priors.Flat()
    fit = bg.glm("STACKLOSS ~ AIRFLOW + alone", data, prior=flat, prior_intercept=flat).fit()
    with pytest.warns(bg.AccuracyWarning, match="row 4, where refitting"):
        fit.loo()


def test_an_unreliable_fit_passes_on_its_warning():
    with pytest.warns(bg.AccuracyWarning):
        fit = bg.glm("GRADE ~ GPA + PSI", load("spector"), "binomial").fit("laplace")
    with pytest.warns(bg.AccuracyWarning, match="laplace fit failed"):
        fit.loo()


def test_frequencies_leave_out_one_repeat():
    data = load("stackloss").assign(n=np.arange(21) % 3)
    weighted = bg.glm("STACKLOSS ~ AIRFLOW", data, freq_weights="n").fit().loo()
    repeated = bg.glm("STACKLOSS ~ AIRFLOW", data.loc[data.index.repeat(data.n)]).fit().loo()
    for name in "elpd", "se", "p_loo":
        assert getattr(weighted, name) == pytest.approx(getattr(repeated, name), abs=0.03)


def test_the_shortcut_for_many_rows_agrees_with_weights(monkeypatch):
    data = load("wells")[::2].assign(rare=lambda frame: np.arange(len(frame)) < 4)
    fit = bg.glm("switch ~ arsenic + distance + rare", data, "binomial").fit()
    quick = fit.loo()
    monkeypatch.setattr(loo_module, "_SHORTCUT_ROWS", np.inf)
    assert quick.pointwise.pareto_k.isna().mean() > 0.8
    assert quick.pointwise.pareto_k[:4].notna().all()
    assert quick.elpd == pytest.approx(fit.loo().elpd, abs=0.02)


def test_smoothing_recovers_a_pareto_tail():
    exact = stats.genpareto.ppf((np.arange(4000) + 0.5) / 4000, 0.6)
    spoiled = np.r_[exact[:-1], 50 * exact[-1]]
    np.testing.assert_allclose(smoothed(np.log(spoiled), 0.6), exact / exact.sum(), rtol=0.03)


def test_refusals():
    model = bg.glm("STACKLOSS ~ AIRFLOW", load("stackloss"))
    with pytest.raises(bg.UndefinedError, match="mle"):
        model.fit("mle").loo()
    with pytest.raises(bg.InputError, match="max_refits"):
        model.fit().loo(max_refits=-1)

"""The n x n form against the p x p form, and against closed forms."""

import numpy as np
import pytest
from scipy import sparse, stats

import bayesglm as bg
from bayesglm.inference.large import row_space, scale
from bayesglm.posterior.large import LargePosterior
from bayesglm.posterior.lifted import Lifted

pytestmark = pytest.mark.filterwarnings("ignore::bayesglm.errors.AccuracyWarning")
Normal, Gaussian = bg.priors.Normal, bg.families.Gaussian


def data(n=15, p=40):
    rng = np.random.default_rng(0)
    x = rng.normal(1, 1, (2 * n, p)) * rng.uniform(0.5, 2, p)
    x[:, 3] = 1
    eta = (x - x.mean(axis=0)) @ rng.normal(0, 0.3, p)
    return x[:n], eta[:n] + rng.normal(size=n), x[n:]


def both_forms(model, method, monkeypatch):
    full = model.fit(method)
    assert not isinstance(full.fit.posterior, Lifted)
    full_mode = full.mode
    monkeypatch.setattr(row_space, "WIDEST_LEFT_WHOLE", 0)
    wide = model.fit(method)
    assert isinstance(wide.fit.posterior, Lifted)
    return full, wide, full_mode


def models():
    x, y, _ = data()
    thin = sparse.csr_array(np.where((x > 1.5) | (x == 1), x, 0))
    shifted = {"prior": Normal(0.1, 0.5), "prior_intercept": Normal(1, 3)}
    return {
        "default": (bg.GLM(y, x, Gaussian()), "auto"),
        "known sigma": (bg.GLM(y, x, Gaussian(sigma=0.7), **shifted), "auto"),
        "weights": (bg.GLM(y, x, var_weights=np.arange(1, 16), offset=y**2, **shifted), "auto"),
        "sparse": (bg.GLM(y, thin, Gaussian()), "auto"),
        "logistic": (bg.GLM(y > 0, x, "binomial", **shifted), "laplace"),
        "mixed priors": (
            bg.GLM(y > 0, x, "binomial", prior={"x1": bg.priors.StudentT(7, 0, 1)}),
            "laplace",
        ),
    }


@pytest.mark.parametrize("name", models())
def test_equals_the_full_form(name, monkeypatch):
    full, wide, mode = both_forms(*models()[name], monkeypatch)
    close = {"rtol": 1e-8, "atol": 1e-8}
    new = data()[2]
    np.testing.assert_allclose(wide.summary_frame(), full.summary_frame(), **close)
    np.testing.assert_allclose(wide.cov_params(), full.cov_params(), **close)
    np.testing.assert_allclose(wide.mode, mode, **close)
    np.testing.assert_allclose(wide.log_marginal_likelihood, full.log_marginal_likelihood, **close)
    np.testing.assert_allclose(wide.fit.posterior.variances, full.fit.posterior.variances, **close)
    if name != "weights":
        found, wanted = (each.get_prediction(new).summary_frame() for each in (wide, full))
        np.testing.assert_allclose(found, wanted, **close)


def test_softmax_equals_the_full_form(monkeypatch):
    x, y, _ = data()
    model = bg.GLM(np.digitize(y, [-1, 1]), x, "categorical", prior_intercept=Normal(0, 2))
    full, wide, _ = both_forms(model, "laplace", monkeypatch)
    np.testing.assert_allclose(wide.summary_frame(), full.summary_frame(), atol=1e-8)
    np.testing.assert_allclose(wide.cov_params(), full.cov_params(), atol=1e-8)


@pytest.mark.parametrize(
    ("family", "sd", "tolerance"),
    [
        (Gaussian(sigma=1.0), "learn", 1e-5),
        (Gaussian(sigma=1.0), bg.priors.HalfNormal(1), 0.03),
        ("binomial", 0.3, 0.1),
    ],
)
def test_unknown_scales_and_sampling_agree(family, sd, tolerance, monkeypatch):
    x, y, _ = data()
    model = bg.GLM(y > 0 if family == "binomial" else y, x, family, prior=Normal(0, sd))
    full, wide, _ = both_forms(model, "auto", monkeypatch)
    found, wanted = wide.summary_frame(), full.summary_frame()
    gaps = (found - wanted)[["mean", "sd", "median"]].abs().max(axis=1)
    assert (gaps <= tolerance * wanted["sd"].where(wanted["sd"] > 1e-9, 1)).all()
    np.testing.assert_allclose(wide.sample(20_000).std(), found["sd"], rtol=0.05, atol=1e-9)
    assert wide.log_marginal_likelihood == pytest.approx(
        full.log_marginal_likelihood, abs=tolerance
    )


def test_thirty_thousand_columns_match_the_kernel_formulas(monkeypatch):
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=(20, 30_000)), rng.normal(size=20)
    monkeypatch.delattr(LargePosterior, "covariance")
    res = bg.GLM(y, x, Gaussian(sigma=0.5), prior=Normal(0, 0.01)).fit()
    kernel = 1e-4 * x @ x.T + 0.25 * np.eye(20)
    gain = 1e-4 * np.linalg.solve(kernel, x).T
    np.testing.assert_allclose(res.params, gain @ y, atol=1e-12)
    np.testing.assert_allclose(res.bse**2, 1e-4 * (1 - (gain * x.T).sum(axis=1)), rtol=1e-9)
    wanted = 1e-4 * (np.eye(2) - gain[:2] @ x[:, :2])
    np.testing.assert_allclose(res.cov_params(["x1", "x2"]), wanted, rtol=1e-7)
    assert res.log_marginal_likelihood == pytest.approx(
        stats.multivariate_normal(cov=kernel).logpdf(y)
    )
    assert res.diagnostics.reliable
    with pytest.raises(bg.BayesGLMError, match="columns="):
        res.cov_params()


def test_unknown_sigma_matches_quadrature_over_the_kernel():
    x, y, _ = data(p=300)
    x = np.delete(x, 3, axis=1)
    res = bg.GLM(y, x, Gaussian(sigma=bg.priors.Exponential(2)), prior=Normal(0, 1)).fit()
    values, axes = np.linalg.eigh(x @ x.T)
    sigma = np.exp(np.linspace(-30, 6, 2000))[:, None]
    total = values + sigma**2
    mass = stats.norm.pdf(y @ axes, 0, total**0.5).prod(axis=1) * (sigma * np.exp(-sigma / 2))[:, 0]
    wanted = mass @ (y @ axes / total) @ axes.T @ x / mass.sum()
    np.testing.assert_allclose(res.params, wanted, atol=1e-8)
    assert res.log_marginal_likelihood == pytest.approx(np.log(mass.sum() * 18 / 1999), abs=1e-8)


@pytest.mark.parametrize(
    ("family", "method"),
    [("gaussian", "auto"), (Gaussian(sigma=2), "auto"), ("binomial", "laplace")],
)
def test_the_quick_search_learns_the_same_scale(family, method, monkeypatch):
    x, y, _ = data(n=30, p=210)
    model = bg.GLM(y > 0 if family == "binomial" else y, x, family, prior=Normal(0, "learn"))
    wanted = model.fit(method).log_marginal_likelihood
    monkeypatch.setattr(scale, "_FEWEST_PARAMETERS", 0)
    assert model.fit(method).log_marginal_likelihood == pytest.approx(wanted, abs=1e-5)


def test_wide_laplace_is_reported_as_unchecked():
    x, y, _ = data(p=300)
    with pytest.warns(bg.BayesGLMWarning, match="Unchecked"):
        res = bg.GLM(y > 0, x, "binomial").fit("laplace")
    assert not res.diagnostics.reliable

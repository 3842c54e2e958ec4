"""Sparse priors on too many columns to draw together, against quadrature and NumPyro."""

import itertools

import numpy as np
import pytest
from scipy import special, stats

import bayesglm as bg
from bayesglm.errors import InputError
from bayesglm.inference.shrinkage import quadratic
from bayesglm.priors import ARD, Exponential, Horseshoe, Normal, SpikeSlab


def orthogonal(n_rows=100, count=70):
    rng = np.random.default_rng(1)
    x = np.linalg.qr(rng.normal(size=(n_rows, count)))[0] * rng.uniform(5, 15, count)
    return x, x[:, :5] @ [1.0, -0.6, 0.4, 0.3, 0.2] + rng.normal(size=n_rows)


def by_quadrature(x, y, sigmas, sigma_mass, taus, tau_mass, factors, factor_mass):
    """The evidence, means and sds. Given sigma and tau, orthogonal columns are independent."""
    norms = np.linalg.norm(x, axis=0)
    along = y @ x / norms
    rows = []
    for (sigma, first), (tau, second) in itertools.product(
        zip(sigmas, sigma_mass, strict=True), zip(taus, tau_mass, strict=True)
    ):
        total = sigma**2 + (tau * factors[:, None] * norms) ** 2
        mass = factor_mass[:, None] * np.exp(-(along**2) / total / 2) / np.sqrt(total) + 1e-300
        kept, each = 1 - sigma**2 / total, mass.sum(axis=0)
        height = np.log(each).sum() + np.log(first * second) - len(y) * np.log(2 * np.pi) / 2
        height -= (len(y) - len(norms)) * np.log(sigma) + (y @ y - along @ along) / sigma**2 / 2
        mean = (mass * kept).sum(axis=0) * along / each / norms
        square = (mass * kept * (kept * along**2 + sigma**2)).sum(axis=0) / each / norms**2
        rows.append(np.r_[height, mean, sigma, tau, square, sigma**2, tau**2])
    table = np.array(rows)
    mean, square = np.split(special.softmax(table[:, 0]) @ table[:, 1:], 2)
    return special.logsumexp(table[:, 0]), mean, np.sqrt(square - mean**2)


def assert_moments(results, mean, sd, rows=slice(None)):
    frame = results.summary_frame().iloc[rows]
    assert results.diagnostics.reliable
    np.testing.assert_allclose(frame["mean"] / sd, mean / sd, atol=0.1)
    np.testing.assert_allclose(frame["sd"], sd, rtol=0.1)


def test_horseshoe_on_orthogonal_columns():
    x, y = orthogonal()
    sigmas, logs = np.exp(np.arange(-0.6, 0.6, 0.05)), np.arange(-10, 10, 0.25)
    cauchy = np.exp(logs), 0.25 / np.pi / np.cosh(logs)
    noise = sigmas, 0.05 * sigmas * np.exp(-sigmas)
    evidence, mean, sd = by_quadrature(x, y, *noise, *(each[:40] for each in cauchy), *cauchy)
    family = bg.families.Gaussian(sigma=Exponential(1))
    results = bg.GLM(y, x, family, prior=Horseshoe()).fit()
    assert_moments(results, mean, sd)
    assert results.log_marginal_likelihood == pytest.approx(evidence, abs=0.1)


def test_spike_slab_on_orthogonal_columns():
    x, y = orthogonal()
    results = bg.GLM(y, x, bg.families.Gaussian(sigma=1.0), prior=SpikeSlab(0.2, 0.5)).fit()
    norms = np.linalg.norm(x, axis=0)
    on, off = (stats.norm.pdf(y @ x / norms, 0, np.hypot(1, s * norms)) for s in (0.5, 0))
    assert results.diagnostics.reliable
    np.testing.assert_allclose(results.inclusion_probabilities, on / (on + 4 * off), atol=0.03)


def test_more_columns_than_rows_against_numpyro(monkeypatch):
    # As for the widest models, where the columns' cross-products are never formed.
    monkeypatch.setattr(quadratic, "MOST_SHRUNK", 0)
    rng = np.random.default_rng(7)
    x = rng.normal(size=(50, 70))
    x[:, 1] = x[:, 0] + 0.4 * x[:, 1]
    y = x[:, [0, 2, 3]] @ [1.0, -0.8, 0.4] + rng.normal(size=50)
    family = bg.families.Gaussian(sigma=Exponential(1))
    model = bg.GLM(
        y,
        np.c_[np.ones(50), x - x.mean(axis=0)],
        family,
        prior=Horseshoe(),
        prior_intercept=Normal(0, 2),
    )
    # NumPyro's MCMC(NUTS(model), num_warmup=500, num_samples=10_000) on sigma and the scales, with
    # y ~ MultivariateNormal(0, X V X' + sigma^2 I): no divergences, effective sizes over 2,800.
    # The coefficients' moments are averages of their exact ones given each draw.
    mean = np.array([-0.0882, 1.0347, 0.0081, -0.7769, 0.0934, -0.0263, 0.7704, 0.0419])
    sd = np.array([0.1109, 0.2324, 0.1246, 0.1832, 0.1269, 0.0742, 0.1518, 0.0208])
    assert_moments(model.fit(), mean, sd, [0, 1, 2, 3, 4, 5, -2, -1])


def test_weights_and_offsets_with_fewer_rows_than_columns():
    rng = np.random.default_rng(2)
    x, y, offset, weights = rng.normal(size=(3, 5)), *rng.normal(size=(2, 3)), np.array([1, 2, 3])
    family = bg.families.Gaussian(sigma=0.7)
    for name, rows, noise in (
        ("var_weights", [0, 1, 2], 0.49 / weights),
        ("freq_weights", [0, 1, 1, 2, 2, 2], np.full(6, 0.49)),
    ):
        laws = (x[rows] * on @ x[rows].T + np.diag(noise) for on in np.ndindex(5 * (2,)))
        exact = np.mean([stats.multivariate_normal.pdf(y[rows], offset[rows], law) for law in laws])
        model = bg.GLM(y, x, family, prior=SpikeSlab(), offset=offset, **{name: weights})
        assert model.fit().log_marginal_likelihood == pytest.approx(np.log(exact))


def test_thousands_of_columns():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20, 2100))
    y = (x[:, 0] > 0).astype(float)
    with pytest.warns(bg.BayesGLMWarning, match="stopped at max_seconds"):
        results = bg.GLM(y, x, prior=Horseshoe()).fit(max_seconds=1e-9)
    assert not results.diagnostics.reliable
    with pytest.warns(bg.BayesGLMWarning, match="too many columns"):
        assert np.isnan(results.log_marginal_likelihood)
    draws = results.sample(640).iloc[:, :2100].drop_duplicates()
    np.testing.assert_allclose(results.bse, draws.std(ddof=0), rtol=1e-6)
    spread = results.get_prediction(x[:3]).summary_frame().iloc[:, 1]
    np.testing.assert_allclose(spread, (draws @ x[:3].T).std(ddof=0), rtol=1e-6)
    for family, prior in ("binomial", Horseshoe()), ("gaussian", ARD()):
        with pytest.raises(InputError, match="up to 2,000 parameters"):
            bg.GLM(y, x, family, prior=prior).fit()

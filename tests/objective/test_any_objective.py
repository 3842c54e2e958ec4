"""Posteriors of log densities whose answers are known."""

import pickle

import numpy as np
import pytest
from scipy import linalg, special, stats

import bayesglm as bg
from bayesglm.errors import FitError, InputError

pytestmark = pytest.mark.filterwarnings("ignore::bayesglm.errors.AccuracyWarning")

MEAN = np.array([1.0, -2000.0, 0.003, 4.0])
UNITS = np.array([1, 1e3, 1e-4, 2])
COVARIANCE = (0.9 + 0.1 * np.eye(4)) * UNITS * UNITS[:, None]


def quadratic(mean, precision):
    return {
        "log_density": lambda x: -(x - mean) @ precision @ (x - mean) / 2,
        "gradient": lambda x: precision @ (mean - x),
        "hessian": lambda x: -precision,
    }


def log_volume(precision):
    return np.linalg.slogdet(2 * np.pi * np.linalg.inv(precision)).logabsdet / 2


@pytest.mark.parametrize("given", [1, 2, 3])
def test_a_gaussian_is_exact(given):
    precision = np.linalg.inv(COVARIANCE)
    functions = dict(list(quadratic(MEAN, precision).items())[:given])
    res = bg.laplace_approximation(start=np.zeros(4), **functions)
    assert res.diagnostics.reliable
    np.testing.assert_allclose((res.params - MEAN) / UNITS, 0, atol=1e-7)
    np.testing.assert_allclose((res.mode - MEAN) / UNITS, 0, atol=1e-7)
    np.testing.assert_allclose(res.cov_params(), COVARIANCE, rtol=1e-6)
    np.testing.assert_allclose(res.credible_interval(kind="hdi"), res.conf_int(), rtol=1e-4)
    assert res.log_marginal_likelihood == pytest.approx(log_volume(precision), abs=1e-4)


@pytest.mark.parametrize(
    ("law", "bounds", "mode"),
    [
        (stats.beta(3, 5), (0, 1), 1 / 3),
        (stats.beta(30, 50, 2, 3), (2, 5), 2 + 3 * 29 / 78),
        (stats.gamma(3, scale=2), (0, None), 4),
        (stats.weibull_max(2), (None, 0), -(0.5**0.5)),
    ],
)
def test_bounded_densities(law, bounds, mode):
    res = bg.laplace_approximation(law.logpdf, [law.ppf(0.2)], bounds=[bounds])
    wanted = [law.mean(), law.std(), *law.ppf([0.5, 0.025, 0.975])]
    gaps = np.abs(res.summary_frame().iloc[0, :5] - wanted) / law.std()
    assert res.diagnostics.reliable
    assert (gaps < [0.02, 0.02, 0.03, 0.1, 0.1]).all()
    assert res.mode.iloc[0] == pytest.approx(mode, abs=1e-4)
    assert res.log_marginal_likelihood == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("given", ["hessian", "curvature"])
def test_derivatives_pass_through_the_transform(given):
    sign = -1 if given == "hessian" else 1
    res = bg.laplace_approximation(
        lambda x: 2 * np.log(x[0]) + 4 * np.log1p(-x[0]),
        {"p": 0.8},
        gradient=lambda x: 2 / x - 4 / (1 - x),
        bounds={"p": (0, 1)},
        method="laplace",
        **{given: lambda x: sign * (2 / x**2 + 4 / (1 - x) ** 2)},
    )
    limits = stats.norm(np.log(3 / 5), (8 / 15) ** 0.5).interval(0.95)
    np.testing.assert_allclose(res.conf_int().loc["p"], special.expit(limits), rtol=1e-6)


def two_modes(x):
    first = np.log(0.3) - ((x + 3) ** 2).sum() / 0.5 - np.log(0.5 * np.pi)
    second = np.log(0.7) - ((x - 4) ** 2).sum() / 2 - np.log(2 * np.pi)
    return np.logaddexp(first, second) + 5


@pytest.mark.parametrize("options", [{}, {"method": "laplace"}, {"hessian": "diagonal"}])
def test_two_modes(options):
    res = bg.laplace_approximation(two_modes, [[-2, -2], [3, 3], [5, 6], [-4, -3]], **options)
    np.testing.assert_allclose(res.weights, [0.7, 0.3], rtol=1e-4)
    np.testing.assert_allclose(res.modes, [[4, 4], [-3, -3]], atol=1e-4)
    assert res.log_marginal_likelihood == pytest.approx(5, abs=0.01)
    assert (res.sample(20_000)["x1"] > 0).mean() == pytest.approx(0.7, abs=0.007)
    assert res.cov_params().iloc[0, 1] == pytest.approx(0.21 * 49, rel=0.02)
    assert res.diagnostics.reliable == (not options)
    assert "0.700, 0.300" in str(pickle.loads(pickle.dumps(res)).summary())


def test_structured_forms_are_exact_where_their_assumption_is():
    rng = np.random.default_rng(0)
    a, b, c = (each @ each.T for each in (rng.normal(size=(k, 5)) for k in (2, 3, 2)))
    layers, mean = linalg.block_diag(np.kron(a, b), c), rng.normal(size=8)
    cases = [
        (np.diag(np.arange(1.0, 9)), {"hessian": "diagonal", "gradient": None}),
        (layers, {"hessian": "block", "blocks": [6, 2]}),
        (layers, {"hessian": "block", "blocks": [6, 2], "curvature": lambda x: [np.kron(a, b), c]}),
        (layers, {"hessian": "kronecker", "curvature": lambda x: [(a, b), (c, [[1]])]}),
    ]
    for precision, options in cases:
        functions = quadratic(mean, precision) | options
        res = bg.laplace_approximation(start=np.zeros(8), prior_precision=0.5, **functions)
        covariance = np.linalg.inv(precision + 0.5 * np.eye(8))
        evidence = stats.multivariate_normal(cov=np.linalg.inv(precision) + 2 * np.eye(8))
        np.testing.assert_allclose(res.params, covariance @ precision @ mean, atol=1e-5)
        np.testing.assert_allclose(res.cov_params(), covariance, atol=1e-6)
        np.testing.assert_allclose(res.bse**2, np.diag(covariance), atol=1e-6)
        wanted = evidence.logpdf(mean) + log_volume(precision)
        assert res.log_marginal_likelihood == pytest.approx(wanted, abs=1e-5)
        assert "ignores" in res.diagnostics.verdict
        assert not res.diagnostics.reliable


def test_sampling_corrects_a_rough_curvature():
    res = bg.laplace_approximation(lambda x: -x @ x / 2, [1, 1], curvature=lambda x: 2 * np.eye(2))
    np.testing.assert_allclose(res.bse, 1, atol=0.02)


@pytest.mark.parametrize(
    ("log_density", "options", "error", "words"),
    [
        (lambda x: x[0] ** 2 - x[0] ** 4 - x[1] ** 2, {}, FitError, "saddle.*x1"),
        (lambda x: -((x[0] - 1) ** 2), {}, FitError, "flat.*x2"),
        (lambda x: -((x[0] - 1) ** 2), {"hessian": "diagonal"}, FitError, "flat"),
        (lambda x: -np.cosh(x[0] + 2 * x[1] - 1), {}, FitError, "flat.*x1.*x2"),
        (lambda x: special.log_expit(x[0]) - x[1] ** 2, {}, FitError, "without end.*x1"),
        (lambda x: x[0] - x[1] ** 2, {}, FitError, "without end.*x1"),
        (lambda x: np.log(x[0] - 1), {}, FitError, "not finite at the start"),
        (lambda x: np.inf, {}, FitError, r"\+inf"),
        (lambda x: -x * x, {}, InputError, "one number"),
        (lambda x: -x @ x, {"gradient": lambda x: 2 * x}, InputError, "gradient disagrees"),
        (lambda x: -x @ x, {"hessian": lambda x: 2 * np.eye(2)}, InputError, "hessian disagrees"),
        (lambda x: -x @ x, {"bounds": [(0, 1), None]}, InputError, "strictly inside"),
        (lambda x: -x @ x, {"bounds": (0, 1)}, InputError, "pair for each"),
        (lambda x: -x @ x, {"hessian": "block", "blocks": [1]}, InputError, "once"),
        (lambda x: -x @ x, {"method": "mle"}, InputError, "does not apply"),
    ],
)
def test_errors_name_the_cause(log_density, options, error, words):
    with pytest.raises(error, match=words):
        bg.laplace_approximation(log_density, [0, 0], **options)


def test_a_density_that_is_infinite_at_a_bound_has_no_mode():
    res = bg.laplace_approximation(
        lambda x: -np.log(x[0]) / 2 - x[0], [1], bounds=[(0, None)], method="laplace"
    )
    with pytest.raises(bg.BayesGLMError, match="no mode"):
        res.mode  # noqa: B018

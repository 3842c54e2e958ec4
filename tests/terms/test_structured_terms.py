"""Correlated effects, autoregressions and surfaces against dense linear algebra."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesglm as bg
from bayesglm.errors import DataError, DataWarning, InputError, PriorError
from bayesglm.families import Gaussian
from bayesglm.posterior.draws import Draws
from bayesglm.priors import LKJ, Exponential, Normal
from tests.terms import numpyro_runs

SIGMA = 0.6
THREE = np.array([[1, 0.8, -0.6], [0.8, 1, -0.4], [-0.6, -0.4, 1]])
FIXED = {"family": Gaussian(sigma=SIGMA), "prior_intercept": Normal(0, 2)}


def simulated(rows=150, levels=12, times=60, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"g": np.arange(rows) % levels, "t": rng.integers(times, size=rows)})
    data = data.assign(x=rng.normal(size=rows), z=rng.uniform(1, 3, rows))
    data = data.assign(f=rng.choice(list("abc"), rows))
    effects = rng.multivariate_normal(np.zeros(3), THREE, levels)[data.g]
    eta = effects[:, 0] + data.x * effects[:, 1] + np.sin(data.t / 6)
    return data.assign(y=rng.normal(eta, SIGMA), count=rng.poisson(np.exp(eta.clip(-3, 3) / 2)))


@pytest.fixture(scope="module")
def data():
    return simulated()


def assert_is_least_squares(res, data, kernel, new=None):
    """`kernel(a, b)` is the covariance of everything but the intercept and the noise."""
    new = data[:20] if new is None else new
    total = 4 + kernel(data, data) + SIGMA**2 * np.eye(len(data))
    across = 4 + kernel(new, data)
    sd = np.sqrt(np.diag(4 + kernel(new, new) - across @ np.linalg.solve(total, across.T)))
    found = res.get_prediction(new).summary_frame()
    assert_allclose(found["mean"], across @ np.linalg.solve(total, data.y), atol=1e-6)
    assert_allclose(found.iloc[:, 1], sd, rtol=1e-5)
    evidence = stats.multivariate_normal(cov=total).logpdf(data.y)
    assert res.log_marginal_likelihood == pytest.approx(evidence, abs=1e-6)


def same(a, b, name):
    return np.equal.outer(a[name].to_numpy(), b[name].to_numpy())


def numbers(rows):
    return np.c_[np.ones(len(rows)), rows.x, rows.z]


def treatments(rows):
    return np.c_[np.ones(len(rows)), rows.f == "b", rows.f == "c"]


def indicators(rows):
    return 1.0 * np.c_[rows.f == "a", rows.f == "b", rows.f == "c"]


@pytest.mark.parametrize("levels", [12, 130])
@pytest.mark.parametrize(
    ("left", "columns"), [("x + z", numbers), ("f", treatments), ("0 + f", indicators)]
)
def test_correlated_effects_are_least_squares(left, columns, levels):
    data, formula = simulated(400, levels), f"y ~ ({left} | g)"
    terms, sds = bg.glm(formula, data).reader.columns[0].pools, [1.0, 0.5, 0.3]
    prior = {term: Normal(0, sd) for term, sd in zip(terms, sds, strict=True)}
    res = bg.glm(formula, data, prior=prior | {"corr[g]": THREE}, **FIXED).fit()

    def kernel(a, b):
        return same(a, b, "g") * (columns(a) @ (THREE * np.outer(sds, sds)) @ columns(b).T)

    assert_is_least_squares(res, data, kernel, pd.concat([data[:9], data[:3].assign(g=-1)]))


@pytest.mark.parametrize("correlation", [0.8, -0.8])
def test_a_free_correlation_matches_quadrature(data, correlation):
    data = data.assign(x=data.x * np.sign(correlation))
    prior = {"(x | g)": Normal(0, 1), "corr[g]": LKJ(1.5)}
    res = bg.glm("y ~ (x | g)", data, prior=prior, **FIXED).fit()
    grid, z = np.linspace(-0.995, 0.995, 200), numbers(data)[:, :2]
    base = 4 + SIGMA**2 * np.eye(len(data))
    covariances = (base + same(data, data, "g") * (z @ [[1, r], [r, 1]] @ z.T) for r in grid)
    factors = (stats.Covariance.from_cholesky(np.linalg.cholesky(each)) for each in covariances)
    logs = np.array([stats.multivariate_normal(cov=each).logpdf(data.y) for each in factors])
    weights = np.exp(logs - logs.max()) * stats.beta(1.5, 1.5, -1, 2).pdf(grid) * 0.01
    mean = np.average(grid, weights=weights)
    found = res.summary_frame().loc["corr[Intercept, x | g]"]
    assert mean * correlation > 0.4
    assert found["mean"] == pytest.approx(mean, abs=0.005)
    assert found["sd"] == pytest.approx(
        np.average((grid - mean) ** 2, weights=weights) ** 0.5, 0.02
    )
    evidence = logs.max() + np.log(weights.sum())
    assert res.log_marginal_likelihood == pytest.approx(evidence, abs=0.01)


def test_every_correlation_has_the_marginal_of_lkj_and_the_effects_follow_it(data):
    model = bg.glm("y ~ (x + f | g)", data, prior={"(x + f | g)": Normal(0, 1)})
    draws = model.sample_prior(4000)
    correlations = draws.filter(like="corr[")
    assert correlations.shape[1] == 6
    for name in correlations:
        assert stats.kstest(draws[name], stats.beta(3, 3, -1, 2).cdf).pvalue > 0.001
        assert_allclose(model.prior_density(name, [0.5]), stats.beta(3, 3, -1, 2).pdf(0.5))
    one, other = (draws.filter(like=f"(0 + f[T.{level}] | g)[").to_numpy() for level in "bc")
    slope = np.polyfit(draws["corr[f[T.b], f[T.c] | g]"], (one * other).mean(axis=1), 1)[0]
    assert slope == pytest.approx(1, abs=0.05)


def autoregression(rho, by):
    def kernel(a, b):
        lags = np.abs(np.subtract.outer(a.t.to_numpy(), b.t.to_numpy()))
        return 0.49 * rho**lags * (same(a, b, "f") if by else 1)

    return kernel


def fixed_series(data, rho, by):
    term = "ar1(t, by=f)" if by else "ar1(t)"
    prior = {term: Normal(0, 0.7), f"rho[{term}]": rho}
    return bg.glm(f"y ~ {term}", data, prior=prior, **FIXED).fit()


@pytest.mark.parametrize(("rho", "by", "times"), [(0.8, 0, 60), (-0.8, 1, 60), (0.9, 0, 900)])
def test_an_autoregression_with_gaps_is_least_squares(rho, by, times):
    data = simulated(600 if times > 60 else 100, times=times)
    new = pd.DataFrame({"t": np.r_[-3:40, times - 2 : times + 5], "f": np.resize(list("abz"), 50)})
    assert_is_least_squares(fixed_series(data, rho, by), data, autoregression(rho, by), new)


def test_drawn_paths_have_the_joint_distribution_of_the_forecast(data):
    data, kernel = data[(data.t < 20) | (data.t > 26)], autoregression(-0.8, True)
    new = pd.DataFrame({"t": [62, 21, 60, 22, 25, -1, -2, 62, 5, 6], "f": list("aaaaaaabzz")})
    total, across = 4 + kernel(data, data) + SIGMA**2 * np.eye(len(data)), 4 + kernel(new, data)
    draws = fixed_series(data, -0.8, True).sample_predictions(new, 20_000)
    assert_allclose(draws.mean(axis=1), across @ np.linalg.solve(total, data.y), atol=0.02)
    expected = 4 + kernel(new, new) - across @ np.linalg.solve(total, across.T)
    assert_allclose(np.cov(draws), expected, atol=0.02)


@pytest.mark.parametrize("as_draws", [False, True])
def test_forecasts_average_over_rho(as_draws):
    data, new = simulated(60, times=25), pd.DataFrame({"t": [25, 27, 40], "y": [3.0, 0, -1]})
    data = data.assign(y=data.y / 3 + np.sin(data.t / 4))
    res = bg.glm("y ~ ar1(t)", data, prior={"ar1(t)": Normal(0, 0.7)}, **FIXED).fit()
    if as_draws:
        res = res.of(res.model, replace(res.fit, posterior=Draws(*res.fit.posterior.points(2**16))))
    grid, logs, means, variances = np.linspace(-0.9975, 0.9975, 400), [], [], []
    for kernel in (autoregression(rho, False) for rho in grid):
        total, across = 4 + kernel(data, data) + SIGMA**2 * np.eye(60), 4 + kernel(new, data)
        logs.append(-(np.linalg.slogdet(total)[1] + data.y @ np.linalg.solve(total, data.y)) / 2)
        means.append(across @ np.linalg.solve(total, data.y))
        variances.append(4.49 - np.diag(across @ np.linalg.solve(total, across.T)))
    weights = np.exp(logs - np.max(logs)) * (1 - grid**2)
    weights, means, variances = weights / weights.sum(), np.array(means), np.array(variances)
    sd = np.sqrt(weights @ (variances + (means - weights @ means) ** 2))
    found = res.get_prediction(new).summary_frame()
    assert_allclose((found["mean"] - weights @ means) / sd, 0, atol=0.03)
    assert_allclose(found.iloc[:, 1], sd, rtol=0.03)
    assert (np.diff(found.iloc[:, 1]) > 0).all()
    density = weights @ stats.norm(means, np.sqrt(variances + SIGMA**2)).pdf(new.y)
    assert_allclose(res.log_predictive_density(new), np.log(density), atol=0.1)


@pytest.mark.parametrize(
    "calendar",
    [
        pd.date_range("2020-01-01", periods=60, freq="MS"),
        pd.date_range("2020-01-31", periods=60, freq="ME"),
        pd.date_range("2020-03-01", periods=60, freq="D", tz="Europe/London"),
        pd.date_range("2020-03-28", periods=60, freq="h", tz="Europe/London"),
        pd.Index(pd.date_range("2020-01-01", periods=60, freq="W").date),
        pd.period_range("2020", periods=60, freq="Q"),
        pd.timedelta_range(0, periods=60, freq="15min"),
        pd.Index(1900 + 5 * np.arange(60)),
        pd.Index((2000 + np.arange(60) / 12).round(3)),
    ],
    ids=lambda calendar: str(calendar[1]),
)
def test_evenly_spaced_times_count_as_whole_numbers(data, calendar):
    dated = data.assign(t=calendar[data.t])
    res, plain = fixed_series(dated, 0.8, False), fixed_series(data, 0.8, False)
    assert res.log_marginal_likelihood == pytest.approx(plain.log_marginal_likelihood)
    assert_allclose(res.predict(dated[:5]), plain.predict(data[:5]))


def test_irregular_times_point_to_a_gaussian_process(data):
    moments = pd.Timestamp("2020") + pd.to_timedelta((data.z * 1e7).round(), "s")
    for times in data.z, moments, (data.z * 1e7).round():
        with pytest.raises(DataError, match=r"irregular.*gp\("):
            bg.glm("y ~ ar1(t)", data.assign(t=times))
    with pytest.raises(DataError, match="to_datetime"):
        bg.glm("y ~ ar1(f)", data)


def test_a_cyclic_smooth_is_the_periodic_spline(data):
    term = "s(t, period=24, k=12)"
    res = bg.glm(f"y ~ {term}", data, prior={term: Normal(0, 0.7)}, **FIXED).fit()

    def kernel(a, b):
        orders, lags = np.arange(1.0, 7), np.subtract.outer(a.t.to_numpy(), b.t.to_numpy())
        return 0.49 * np.cos(np.pi / 12 * lags[..., None] * orders) @ orders**-4 / sum(orders**-4)

    assert_is_least_squares(res, data, kernel, pd.DataFrame({"t": [-30.5, 0, 24, 1000.25]}))


def spline_kernels(data, name, k):
    """Constant, line and bends of `s()`, whose columns are read off a one-input model."""
    model = bg.glm(f"y ~ 0 + s({name}, k={k})", data)
    columns = model.table.designs[0].take(slice(None)).to_array()
    sizes = np.sqrt((columns**2).mean(axis=0))
    return np.c_[np.ones(len(data)), columns / sizes], np.diag(np.r_[0, 0, sizes[1:] ** -2])


@pytest.mark.parametrize("kind", ["te", "ti"])
def test_a_surface_has_the_sum_of_its_margins_penalties(data, kind):
    term, first = f"{kind}(x, z, k=(5, 4))", int(kind == "ti")
    (x, along_x), (z, along_z) = spline_kernels(data, "x", 5), spline_kernels(data, "z", 4)
    x, z, along_x, along_z = (
        x[:, first:],
        z[:, first:],
        along_x[first:, first:],
        along_z[first:, first:],
    )
    penalty = np.diag(
        np.kron(along_x, np.eye(len(along_z))) + np.kron(np.eye(len(along_x)), along_z)
    )
    variances = np.where(penalty > 0, 0.49 / penalty.clip(1e-9), 2.25)
    variances[0] *= first
    columns = (x[:, :, None] * z[:, None]).reshape(len(data), -1)
    lines = bg.glm(f"y ~ {term}", data).reader.columns[0].names[1 : 4 - 2 * first]
    prior = {term: Normal(0, 0.7), lines: Normal(0, 1.5)}
    res = bg.glm(f"y ~ {term}", data, prior=prior, **FIXED).fit()
    assert_is_least_squares(
        res, data, lambda a, b: columns[a.index] * variances @ columns[b.index].T
    )


def test_a_surface_does_not_depend_on_units(data):
    other = data.assign(x=1000 * data.x + 5e4, z=data.z / 300)
    first, second = (bg.glm("y ~ te(x, z, k=4)", each).fit() for each in (data, other))
    assert_allclose(first.predict(data), second.predict(other), atol=1e-3)
    assert list(first.hyperparameters.index[1:]) == [
        f"prior_scale_{x}[te(x, z, k=4)]" for x in "xz"
    ]


@pytest.mark.parametrize("formula", numpyro_runs.MODELS)
def test_count_models_match_long_runs(formula):
    data, rows = numpyro_runs.table(formula)
    stored = json.loads(numpyro_runs.STORED.read_text())[formula]
    res = bg.glm(formula, data, "poisson").fit()
    means = res.get_prediction(data[rows]).summary_frame().iloc[:, :4]
    found = {f"mean {at}": row for at, row in means.iterrows()}
    found |= dict(res.summary_frame()[["mean", "sd", "lower", "upper"]].iterrows())
    assert res.diagnostics.reliable
    for name, (*expected, _) in stored.items():
        errors = np.abs(found[name].to_numpy() - expected) / expected[1]
        assert (errors < [0.05, 0.05, 0.15, 0.15]).all(), (name, errors)


def test_draws_of_crossed_levels_have_their_rows_skew():
    formula = "n ~ (1 | g) + (1 | h)"
    data, rows = numpyro_runs.table(formula)
    stored = json.loads(numpyro_runs.STORED.read_text())[formula]
    drawn = bg.glm(formula, data, "poisson").fit().sample_predictions(data[rows], 60_000)
    for at, upper in drawn.quantile(0.975, axis=1).items():
        _, sd, _, expected, _ = stored[f"mean {at}"]
        assert abs(upper - expected) < 0.15 * sd


def test_a_number_with_many_values_multiplies_the_curve(data):
    term = "s(x, k=5, by=z)"
    prior = {term: Normal(0, 0.7), ("z", f"{term}[linear]"): Normal(0, 1.5)}
    res = bg.glm(f"y ~ {term}", data, prior=prior, **FIXED).fit()
    functions, penalty = spline_kernels(data, "x", 5)
    columns = functions * data[["z"]].to_numpy()
    variances = np.r_[2.25, 2.25, 0.49 / np.diag(penalty)[2:]]
    assert_is_least_squares(
        res, data, lambda a, b: columns[a.index] * variances @ columns[b.index].T
    )
    with pytest.warns(DataWarning, match="multiplies the curve"):
        bg.glm("y ~ s(x, by=g)", data)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ x * z + (x | g) + (1 | g:f)", Gaussian(sigma=SIGMA)),
        ("y ~ ar1(t, by=f)", Gaussian(sigma=Exponential(1))),
        ("count ~ (1 | g)", bg.families.NegativeBinomial(alpha=Exponential(1))),
    ],
)
def test_an_update_with_new_levels_is_a_fit_to_all_rows(data, formula, family, tmp_path):
    first = (data.g % 3 > 0) & (data.t % 7 > 0) & (data.t < 50)
    terms = bg.glm(formula, data).reader.columns[0].terms
    prior = {term: Normal(0, 0.8) for term in terms}
    res = bg.glm(formula, data[first], family, prior=prior).fit().update(data[~first])
    whole = bg.glm(formula, data, family, prior=prior).fit()
    assert list(res.names) == list(whole.names)
    assert_allclose(res.params, whole.params, atol=0.01)
    assert res.log_marginal_likelihood == pytest.approx(whole.log_marginal_likelihood, abs=0.02)
    res.save(tmp_path / "fit")
    assert_allclose(bg.load(tmp_path / "fit").predict(data), whole.predict(data), atol=0.02)


def test_new_levels_keep_the_first_priors_and_need_a_refit(data):
    first = bg.glm("count ~ x + (1 | g)", data[data.g > 3], "poisson").fit()
    before, after = first.prior_summary(), first.update(data[data.g <= 3]).prior_summary()
    pd.testing.assert_frame_equal(after.loc[before.index], before)
    with pytest.raises(InputError, match="takes a refit"):
        first.update(data[data.g <= 3], refit=False)


@pytest.mark.parametrize(
    "terms", ["(f | g)", "ar1(t, by=f)", "te(x, t, k=4, period=(None, 20))", "s(x, by=z, k=5)"]
)
def test_dask_builds_the_same_model(data, terms):
    dask = pytest.importorskip("dask.dataframe")
    here, there = (bg.glm(f"y ~ {terms}", each) for each in (data, dask.from_pandas(data, 3)))
    pd.testing.assert_frame_equal(here.prior_summary(), there.prior_summary())
    if terms.startswith("ar1"):
        assert_allclose(here.fit().params, there.fit().params, atol=1e-3)


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ({"corr[h]": LKJ(1)}, r"corr\[g\]"),
        ({"corr[g]": 1.0}, "between -1 and 1"),
        ({"corr[g]": THREE}, "2 x 2"),
        ({"rho[ar1(t)]": Normal(0, 1)}, "LKJ"),
        ({"(1 | g)": bg.priors.StudentT(3)}, "one Normal prior"),
        ({"te(x, z)": bg.priors.Laplace()}, "along each input"),
        (LKJ(1), "for correlations"),
    ],
)
def test_priors_that_do_not_suit_are_named(data, prior, message):
    with pytest.raises(PriorError, match=message):
        bg.glm("y ~ (x | g) + ar1(t) + te(x, z)", data, prior=prior)

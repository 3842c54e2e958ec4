"""Default priors of products and powers, and under known noise."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesglm as bg
from bayesglm.families import Gaussian, Laplace, StudentT
from bayesglm.priors import Normal

pytestmark = pytest.mark.filterwarnings("ignore::bayesglm.AccuracyWarning")


def table(n=300):
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"x": rng.integers(1997, 2003, n) * 1.0, "z": rng.normal(50, 2, n)})
    d["g"], d["h"] = rng.choice(list("abc"), n), rng.choice(list("uv"), n)
    d["t"], d["w"] = rng.integers(7, 9, n), rng.integers(0, 3, n)
    d["many"] = pd.Categorical(rng.integers(0, 40, n))
    return d.assign(y=0.5 * (d.x - 2000) * (d.g == "b") + rng.normal(size=n))


def by_hand(d):
    return d.assign(x=d.x - d.x.mean(), z=d.z - d.z.mean(), t=d.t - 7)


@pytest.mark.parametrize(
    "terms",
    [
        "g * x", "x * z * t", "g / x", "0 + g / x", "C(g, Sum) / x", "g * h * x", "g:h + g:h:x",
        "x + I(x**2) + I(x^3)", "x + z + I(x * z)", "g * poly(x, 3, raw=TRUE)",
        "x + I(x**2 / 100)", "poly(z, 2) * x",
    ],
)  # fmt: skip
def test_products_get_the_prior_of_the_centred_formula(terms):
    d = table()
    written = bg.glm(f"y ~ {terms}", d, Gaussian(sigma=1))
    res = written.fit()
    # The closed form, from the plain columns of data that were centred beforehand.
    plain = bg.glm(f"y ~ {terms}", by_hand(d), prior=Normal(0, 1))
    x = plain.table.designs[0].take(slice(None)).to_array()
    spread = np.array([np.ptp(c) if len(set(c)) <= 2 else c.std(ddof=1) for c in x.T])
    if spread[0] == 0:
        x, spread[0] = np.c_[x[:, 0], (x - x.mean(axis=0))[:, 1:]], 1
    prior = (x * (2.5 * d.y.std() / spread) ** 2) @ x.T
    both, mean = prior + np.eye(len(d)), np.full(len(d), d.y.mean())
    evidence = stats.multivariate_normal(mean, both).logpdf(d.y)
    assert res.log_marginal_likelihood == pytest.approx(evidence, abs=1e-4)
    assert_allclose(res.predict(d), mean + prior @ np.linalg.solve(both, d.y - mean), atol=1e-4)
    columns = written.table.designs[0].take(slice(None)).to_array()
    assert_allclose(columns @ res.params, res.predict(), atol=1e-4)
    assert res.diagnostics.notes == ()


@pytest.mark.parametrize(
    ("formula", "options", "n"),
    [
        ("y > 0 ~ g * x + I(x**2) + I(x**3)", {"family": "binomial"}, 300),
        ("h ~ x * z", {"family": "categorical", "freq_weights": "w"}, 300),
        ("y ~ x + I((x - 3)**2)", {"dispersion_formula": "~ h * x"}, 300),
        ("y ~ many / x", {}, 3000),
        ("y ~ many * x", {}, 3000),
    ],
)
def test_no_origin_changes_a_prediction_or_the_evidence(formula, options, n):
    formula = formula.replace("y > 0", "I(y > 0)")
    raw, moved = (
        bg.glm(formula, d, **options).fit("laplace") for d in (table(n), by_hand(table(n)))
    )
    assert_allclose(raw.predict(), moved.predict(), atol=1e-4)
    assert raw.log_marginal_likelihood == pytest.approx(moved.log_marginal_likelihood, abs=1e-3)


def test_a_users_prior_stays_on_the_printed_coefficient():
    model = bg.glm("y ~ h * z + I(z**2)", table(), prior={"z": Normal(1, 2)})
    draws = model.sample_prior(20_000)
    assert_allclose(draws["z"].agg(["mean", "std"]), [1, 2], atol=0.05)
    for name in "h[T.v]", "Intercept":
        peak = model.prior_density(name, [draws[name].mean()])
        assert peak == pytest.approx(stats.norm(0, draws[name].std()).pdf(0), rel=0.03)


def test_saving_updating_and_partitions_keep_the_prior(tmp_path):
    dd, d = pytest.importorskip("dask.dataframe"), table()
    res = bg.glm("y ~ g * x", d).fit()
    res.save(tmp_path / "a.bglm")
    loaded = bg.load(tmp_path / "a.bglm")
    assert_allclose(loaded.update(d[:50]).params, res.update(d[:50]).params)
    assert loaded.update(d[:50]).prior_summary().equals(res.prior_summary())
    assert_allclose(bg.glm("y ~ g * x", dd.from_pandas(d, 3)).fit().params, res.params, rtol=1e-6)


@pytest.mark.parametrize(
    ("family", "sd"),
    [(Gaussian(sigma=2), 2), (StudentT(sigma=2), 8**0.5), (Laplace(scale=2), 8**0.5)],
)
def test_known_noise_bounds_the_scale(family, sd):
    d = {"y": [1.0, 1.001], "w": [1, 4], "f": [3, 1]}
    model = bg.glm("y ~ 1", d, family, var_weights="w", freq_weights="f")
    assert model.prior_summary().scale["Intercept"] == pytest.approx(2.5 * sd * (3.25 / 4) ** 0.5)

"""A quick slice of `benchmarks.stress`, the faults that it has found, and fits in threads."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats

import bayesglm as bg
from bayesglm import families, priors
from benchmarks.awkward import draw_case
from benchmarks.stress import exercise

# Overflowing means, limits at the end of the support, heavy-tailed priors beside a group term,
# chains that never move, and a prior 1e12 sds from the data.
HARD_CASES = 64, 75, 90, 110, 348, 445, 556, 573, 637, 678, 746, 754, 1660, 1932, 1952
REFUSED = {
    9: "response is always 0",
    16: "sets the prior of sigma itself",
    21: "needs linearly independent columns",
    23: "'g' has only one level",
    24: "spike at zero",
    27: "'y' has only one level",
    29: "spread 0",
    34: "spread 0",
    90: "fit the response exactly",
    445: "spike at zero",
    1660: "at an end of its range",
}


def noisy_line(n=30, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=["x", "z", "noise"])
    return data.assign(y=1 + data["x"] + data["noise"], count=rng.poisson(np.exp(data["x"])))


@pytest.mark.parametrize(
    "number", sorted({*range(2, 13), *range(15, 35), *HARD_CASES} - {*REFUSED})
)
def test_a_case_gives_consistent_results(number, tmp_path):
    exercise(draw_case(number), tmp_path)


@pytest.mark.xfail(raises=bg.FitError, reason="the joint mode is at sigma = 0")
def test_two_rows_that_the_terms_can_fit_exactly_have_a_posterior(tmp_path):
    exercise(draw_case(14), tmp_path)


@pytest.mark.parametrize(("number", "cause"), REFUSED.items())
def test_a_case_without_an_answer_is_refused_for_its_cause(number, cause):
    case = draw_case(number)
    with pytest.raises(bg.BayesGLMError, match=cause), warnings.catch_warnings(action="ignore"):
        case.model().fit(**case.options)


def test_fits_in_parallel_threads_do_not_disturb_each_other():
    data = noisy_line()
    shared = bg.glm("count ~ x + z", data, "poisson")

    def work(job):
        model, method = job
        res = model().fit(method)
        return res.summary_frame(), res.get_prediction(data.head(3)).summary_frame()

    jobs = [
        (lambda: shared, "importance"),
        (lambda: shared, "mcmc"),
        (lambda: bg.glm("y ~ center(x) + z", data), "auto"),
        (
            lambda: bg.glm("y ~ center(x) + z", data.head(20), prior=priors.Normal(0, "learn")),
            "auto",
        ),
        (lambda: bg.glm("I(y > 1) ~ x", data, "binomial"), "auto"),
    ]
    work(jobs[0])  # loading SciPy's modules adds filters of their own
    filters = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(work, 2 * jobs))
    assert warnings.filters == filters
    for alone, found in zip(2 * list(map(work, jobs)), together, strict=True):
        assert all(one.equals(other) for one, other in zip(alone, found, strict=True))


def test_a_row_of_weight_zero_has_no_say_even_where_its_density_overflows():
    data = noisy_line().assign(weight=1)
    data.loc[0, ["x", "weight"]] = 1e8, 0
    weighted = bg.glm("count ~ x", data, "poisson", freq_weights="weight").fit()
    dropped = bg.glm("count ~ x", data[1:], "poisson").fit()
    pd.testing.assert_frame_equal(weighted.summary_frame(), dropped.summary_frame(), rtol=1e-5)


def test_a_laplace_prior_far_tighter_than_the_data_is_its_own_posterior():
    data = noisy_line().assign(x=lambda frame: 1e-9 * frame["x"])
    res = bg.glm("count ~ x", data, "poisson", prior=priors.Laplace(0, 1e-3)).fit()
    assert res.diagnostics.reliable
    assert res.bse["x"] == pytest.approx(np.sqrt(2) * 1e-3, rel=0.05)


def test_the_beta_density_keeps_its_digits_at_a_huge_precision():
    log_precision, mean = np.array([45.0]), 0.3
    sd = np.sqrt(mean * (1 - mean) / np.exp(log_precision))
    eta = [np.log([mean / (1 - mean)]), log_precision]
    found = families.Beta().log_density(mean + sd, eta)
    assert found == pytest.approx(stats.norm.logpdf(1) - np.log(sd), abs=1e-3)


def test_noise_is_learned_where_the_terms_can_fit_every_row():
    data = pd.DataFrame({"y": [3.0, -2.0]})
    prior = priors.Normal(0, 1)
    family = families.Laplace(scale="learn")
    res = bg.GLM(data["y"], np.array([[1.0, 0], [0, 2.0]]), family, prior=prior).fit()

    def evidence(scale):
        w = np.linspace(-8, 8, 4001)
        rows = stats.norm.pdf(w) * stats.laplace.pdf([3 - w, -2 - 2 * w], scale=scale)
        return np.log(integrate.trapezoid(rows, w)).sum()

    best = optimize.minimize_scalar(lambda scale: -evidence(scale), bounds=(0.1, 10))
    assert evidence(res.hyperparameters["scale"]) > -best.fun - 0.05


def test_the_mode_with_kinks_in_both_family_and_prior_solves_the_linear_programme():
    data = noisy_line()
    options = {"prior": priors.Laplace(0, 0.15), "prior_intercept": priors.Flat()}
    res = bg.glm("y ~ x + z", data, families.Laplace(scale=1.0), **options).fit()
    rows = np.vstack([np.c_[np.ones(30), data[["x", "z"]]], np.eye(3)[1:] / 0.15])
    costs, bounds = np.r_[np.zeros(3), np.ones(64)], [(None, None)] * 3 + [(0, None)] * 64
    equations = np.hstack([rows, np.eye(32), -np.eye(32)])
    best = optimize.linprog(costs, A_eq=equations, b_eq=np.r_[data["y"], 0, 0], bounds=bounds).x
    assert best[2] == 0
    np.testing.assert_allclose(res.mode, best[:3], atol=1e-6)


def test_a_prediction_that_overflows_comes_with_a_warning():
    res = bg.glm("count ~ x", noisy_line(), "poisson").fit()
    with pytest.warns(bg.AccuracyWarning, match="overflows in row 1"):
        res.predict({"x": [0.0, 1e4]})


def test_a_linear_prediction_warns_of_a_coefficient_without_a_mean():
    data = noisy_line().assign(z=0.0)
    res = bg.glm("count ~ x + z", data, "poisson", prior=priors.Cauchy()).fit()
    with pytest.warns(bg.AccuracyWarning, match="z has no posterior mean"):
        res.predict({"x": [0.0], "z": [1.0]}, which="linear")


def test_intervals_for_a_linear_mean_warn_of_a_coefficient_without_a_mean():
    res = bg.glm("y ~ x + z", noisy_line().assign(z=0.0), prior=priors.Cauchy()).fit()
    with pytest.warns(bg.AccuracyWarning, match="z has no posterior mean"):
        res.get_prediction({"x": [0.0], "z": [1.0]})

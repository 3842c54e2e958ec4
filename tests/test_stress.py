"""A quick slice of `benchmarks.stress`, the faults that it has found, and fits in threads."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats

import bayesglm as bg
from bayesglm import families, priors
from bayesglm.results import Results
from benchmarks import awkward, changes, shortcuts
from benchmarks.stress import exercise, rows_to_predict, stress

TERMS = "(1 | h)", "(x0 | h)", "ar1(t)", "s(u, k=6)", "gp(u, k=12)", "g * u", "ns(u, df=3)"
LIMITED = {
    "Surv(y, y < high)": families.Weibull,
    "censored(y, lower=low, upper=high)": families.Gaussian,
    "truncated(y, lower=low / 2)": families.Gamma,
}
# Overflowing means, limits at the end of the support, heavy-tailed priors beside a group term,
# chains that never move, and a prior 1e12 sds from the data.
HARD_CASES = 64, 75, 110, 348, 556, 573, 637, 678, 746, 754, 1932, 1952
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


def weighted_case(kind, terms="u", response="y"):
    """Well-behaved rows with frequency weights, so that every change has something to act on."""
    rng, family, n = np.random.default_rng(0), kind(), 150
    x = rng.normal(size=n)
    y = awkward.draw_response(family, x / 2, (), rng)
    data = pd.DataFrame({"x0": x, "y": y, "g": rng.choice(list("abc"), n)})
    data["exact"] = (data["y"] != 0) & (not family.discrete)
    if kind is families.BetaBinomial:
        data["y"], response = y.clip(max=9), "cbind(y, 9 - y)"
    elif response != "y":
        data["low"], data["high"] = np.quantile(y, [0.1 * response.startswith("censored"), 0.8])
        data["exact"] = (y < data["high"]) & (y > data["low"]) | response.startswith("truncated")
        data["exact"] |= response.startswith("Surv") & (y < data["high"])
    case = awkward.with_term(awkward.Case("", data, {}), rng)
    data = case.data.assign(freq_weights=rng.integers(0, 4, n))
    arguments = {"family": family, "prior": None, "freq_weights": "freq_weights"}
    return awkward.Case(f"{response} ~ x0 + {terms}", data, arguments)


def tiny_case(number):
    """Up to 80 awkward rows, often by a named route, and with few draws."""
    rng = np.random.default_rng(number)
    n = awkward.pick(rng, 1, 2, 3, 5, 12, 12, 30, 30, 30, 80)
    case = awkward.draw_glm(rng, n, awkward.FAMILIES)
    method = awkward.pick(rng, *awkward.ROUTES) if rng.random() < 0.5 else "auto"
    if case.arguments["family"].linear_gaussian and rng.random() < 0.3:
        method = "conjugate"
    return replace(case, options={"method": method, "draws": None if rng.random() < 0.1 else 256})


@pytest.mark.parametrize(("seed", "kind"), [*enumerate(awkward.FAMILIES | awkward.MORE_FAMILIES)])
def test_each_family_gives_the_same_answer_after_the_changes(seed, kind):
    assert stress(seed, weighted_case(kind))[0] == "agreed"


@pytest.mark.parametrize(("seed", "terms"), [*enumerate(TERMS)])
def test_each_term_gives_the_same_answer_after_the_changes(seed, terms):
    assert stress(seed, weighted_case(families.Gaussian, terms))[0] == "agreed"


@pytest.mark.parametrize(("seed", "response"), [*enumerate(LIMITED)])
def test_a_limited_response_gives_the_same_answer_after_the_changes(seed, response):
    assert stress(seed, weighted_case(LIMITED[response], response=response))[0] == "agreed"


@pytest.mark.parametrize("number", [4, 5, 8, 16, 18, 19, 24, 26, 28, 39, 48])
def test_a_quick_awkward_case_gives_the_same_answer_after_the_changes(number):
    assert stress(number)[0] == "agreed"


@pytest.mark.parametrize(("times", "plus"), [(2, 0), (1, 0.1)], ids=["doubled", "shifted"])
@pytest.mark.parametrize("draws_too", [False, True])
def test_the_run_fails_when_every_fit_reports_wrong_numbers(monkeypatch, times, plus, draws_too):
    table, sample = Results.summary_frame, Results.sample

    def wrong_table(results):
        frame = table(results).copy()
        frame[[*changes.LOCATIONS, "sd"]] *= times
        frame[changes.LOCATIONS] += plus
        return frame

    monkeypatch.setattr(Results, "summary_frame", wrong_table)
    if draws_too:  # each fit then agrees with itself, and only the changes can tell
        monkeypatch.setattr(Results, "sample", lambda *given: times * sample(*given) + plus)
    with pytest.raises(AssertionError, match="times the allowance" if draws_too else "draws miss"):
        [stress(seed, weighted_case(families.Gaussian)) for seed in range(4)]


def test_the_run_fails_when_weights_are_ignored(monkeypatch):
    def unweighted(case):
        return bg.glm(case.formula, case.data, case.arguments["family"])

    monkeypatch.setattr(awkward.Case, "model", unweighted)
    with pytest.raises(AssertionError, match="times the allowance"):
        stress(0, weighted_case(families.Poisson), [changes.repeat_rows])


@pytest.mark.parametrize("number", HARD_CASES)
def test_a_hard_case_gives_consistent_results(number):
    case = tiny_case(number)
    exercise(changes.Variant(case, rows_to_predict(case)))


@pytest.mark.parametrize(("number", "cause"), REFUSED.items())
def test_a_case_without_an_answer_is_refused_for_its_cause(number, cause):
    case = tiny_case(number)
    with pytest.raises(bg.BayesGLMError, match=cause):
        exercise(changes.Variant(case, case.data))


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


def test_an_sd_of_a_few_rounding_errors_is_refused():
    with pytest.raises(bg.FitError, match="narrower than rounding error"):
        awkward.draw_case(1).model().fit()


@pytest.mark.parametrize("number", [0, 1, 2])
def test_the_shortcuts_for_many_rows_do_not_change_the_answer(number):
    assert shortcuts.compare(number)[0] == "agreed"

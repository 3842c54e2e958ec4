"""A seeded slice of the trust study, and proof that its judge can fail."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

from benchmarks.trust import judge, small

LOCATIONS = ["mean", "lower", "median", "upper"]
SLICE = [
    ("groups", "probit"),
    ("tiny groups", "logit"),
    ("rare events", "cloglog"),
    ("sd near zero", "gamma"),
    ("large sd", "poisson"),
    ("few groups", "gaussian"),
    ("large groups", "poisson"),
    ("thin factor", "negative_binomial"),
    ("no levels", "student_t"),
    ("no levels", "beta"),
]


def misses(line):
    return judge.report(pd.DataFrame([line]), "method").loc["all", "reliable but outside"]


@pytest.mark.parametrize(("kind", "response"), SLICE)
def test_a_default_fit_is_reliable_and_agrees_with_quadrature(kind, response):
    line = small.trial(0, kinds=[kind], responses=[response])
    assert line["reliable"]
    assert not misses(line), line


@pytest.fixture(scope="module")
def judged():
    """A fit of four groups and a slope, its figures, and the true ones with the evidence."""
    rng = np.random.default_rng(0)
    x, group = np.linspace(-1, 1, 32), np.arange(32) % 4
    data = pd.DataFrame({"y": rng.poisson(np.exp(x / 2 + group / 2)), "x": x, "g": group})
    results, found = small.fitted("few groups", "poisson", data, progress=False)
    return results, found, *small.truth("few groups", "poisson", data, found)


def test_the_judge_passes_a_fit_as_it_is(judged):
    line = judge.verdict(*judged)
    assert line["reliable"]
    assert all(line[kind] < 1 for kind in judge.JUDGED)
    assert not misses(line)


@pytest.mark.parametrize("fault", ["too high", "too low", "too narrow"])
@pytest.mark.parametrize(
    ("row", "kind"),
    [("x", "parameters"), ("tau", "parameters"), ("mean 0", "predictions"), ("effect", "effects")],
)
def test_the_judge_catches_one_figure_that_is_off_by_a_tenth_of_its_sd(judged, row, kind, fault):
    results, found, *truth = judged
    wrong, tenth = found.copy(), 0.1 * found.loc[row, "sd"]
    columns = ["sd"] if fault == "too narrow" else LOCATIONS
    wrong.loc[row, columns] += tenth if fault == "too high" else -tenth
    line = judge.verdict(results, wrong, *truth)
    assert [each for each in judge.JUDGED if line[each] > 1] == [kind]
    assert misses(line)


def test_the_judge_catches_an_evidence_that_is_off_by_a_tenth_of_a_nat(judged):
    *rest, evidence = judged
    assert misses(judge.verdict(*rest, evidence + 0.1))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_the_judge_catches_a_figure_that_is_no_number(judged, value):
    results, found, *truth = judged
    wrong = found.copy()
    wrong.loc["x", "mean"] = value
    assert misses(judge.verdict(results, wrong, *truth))


def test_a_long_run_of_ten_thousand_effective_draws_still_catches_a_tenth_of_an_sd(judged):
    results, found, truth, _ = judged
    # Three standard errors of a Normal's mean, sd, limits and median.
    errors = np.outer(truth["sd"], [0.03, 0.021, 0.08, 0.038, 0.08])
    errors = pd.DataFrame(errors, truth.index, judge.TOLERANCES.index)

    def caught(shift=0.0, factor=1.0):
        wrong = found.assign(mean=found["mean"] + shift * found["sd"], sd=factor * found["sd"])
        return misses(judge.verdict(results, wrong, truth, errors=errors))

    assert caught(shift=0.1)
    assert caught(factor=0.9)
    assert not caught(shift=0.06)


def test_joint_draws_keep_their_variance_where_skewed_directions_overlap():
    # A slope and an intercept that are skewed almost alike, in three groups.
    rng = np.random.default_rng([8, 2429])
    kind, name, data = small.draw_case(rng)
    results, found = small.fitted(kind, name, data, method="ep", progress=False)
    line = judge.verdict(results, found, *small.truth(kind, name, data, found))
    assert line["effects"] < 1
    assert results.sample(20_000)["x"].std() == pytest.approx(found.loc["x", "sd"], rel=0.03)


def test_a_slope_among_more_levels_than_events_gives_true_effects_and_means():
    line = small.trial(2577, seed=13)
    assert line["reliable"]
    assert not misses(line), line


def test_rare_counts_with_an_unsure_group_sd_give_a_true_effect():
    line = small.trial(84, seed=36)
    assert line["reliable"]
    assert not misses(line), line


def test_points_of_little_weight_do_not_hold_up_the_means_of_a_few_rare_counts():
    counts = [[0, 0, 0], [0, 0, 0, 1, 0, 0], [1, 0, 0, 1, 0], [1, 0]]
    rows = [(y, 0.0, f"g{at}") for at, each in enumerate(counts) for y in each]
    case = "groups", "negative_binomial", pd.DataFrame(rows, columns=["y", "x", "g"])
    results, found = small.fitted(*case, progress=False)
    line = judge.verdict(results, found, *small.truth(*case, found))
    assert line["reliable"]
    assert not misses(line), line


@pytest.mark.parametrize(
    ("seed", "index"),
    [
        pytest.param(15, 2631, id="a skewed level"),
        pytest.param(13, 984, id="a skewed slope"),
        pytest.param(15, 825, id="thin levels"),
        pytest.param(14, 2925, id="the tails of two scales"),
        pytest.param(18, 1510, id="no events"),
        pytest.param(24, 2641, id="a level with a second mode"),
    ],
)
def test_small_models_give_true_predicted_means(seed, index):
    line = small.trial(index, seed=seed)
    assert line["reliable"]
    assert not misses(line), line


def test_a_level_that_jumps_between_the_nodes_is_not_passed():
    # An outlying level stands apart only at a second mode of the groups' sd.
    line = small.trial(1365, seed=15, method="ep")
    assert line["parameters"] > 1
    assert not line["reliable"]


def test_the_levels_that_a_second_mode_puts_off_are_named_and_most_others_are_not():
    rng = np.random.default_rng([8, 3039])
    kind, name, data = small.draw_case(rng)
    results, found = small.fitted(kind, name, data, method="ep", progress=False)
    shares = judge.shares(found, small.truth(kind, name, data, found)[0]).max(axis=1)
    labels = data["g"].unique()
    off = {f"(1 | g)[{labels[int(row.split()[1])]}]" for row in shares.index[shares > 1]}
    assert off
    assert off <= set(results.diagnostics.doubtful)
    assert len(results.diagnostics.doubtful) < len(labels) / 2


def test_the_quadrature_of_a_factor_with_one_event_matches_weighted_draws_from_the_prior():
    kind, name, data = small.draw_case(np.random.default_rng([12, 1760]))
    found = small.fitted(kind, name, data, progress=False)[1]
    truth = small.truth(kind, name, data, found)[0]

    design = np.c_[pd.get_dummies(data["g"]).iloc[:, 1:], data["x"] / data["x"].std()].astype(float)
    scale = small.restated(name, data, pooled=False).level_sd
    draws = np.random.default_rng(0).normal(0, scale, (500_000, 1 + design.shape[1]))
    intercepts = draws[:, 0] - draws[:, 1:] @ design.mean(axis=0)
    eta = intercepts[:, None] + draws[:, 1:] @ design.T
    weights = special.ndtr(eta * (2 * data["y"].to_numpy() - 1)).prod(axis=1)
    sd = np.sqrt(np.cov(intercepts, aweights=weights))
    assert truth.loc["a", "sd"] == pytest.approx(sd, rel=0.02)

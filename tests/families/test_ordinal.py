import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bayesglm as bg
from bayesglm.errors import DataError, FitError, InputError, PriorError
from bayesglm.families import Ordinal

LEVELS = ["poor", "fair", "good", "superb"]
LAWS = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}


def ratings(n=400, seed=0, bend=0.0):
    rng = np.random.default_rng(seed)
    x, w = rng.normal(3, 1, (2, n))
    cuts = np.array([[2.0], [3.0], [4.5]]) + np.outer([0, 0, bend], w - 3).clip(-1.4)
    codes = (x + rng.logistic(size=n) > cuts).sum(axis=0)
    return pd.DataFrame({"x": x, "w": w, "y": pd.Categorical.from_codes(codes, LEVELS, True)})


@pytest.mark.parametrize("link", LAWS)
@pytest.mark.parametrize(("thin", "anchored"), [((), True), ((1,), True), ((0, 1), False)])
def test_the_density_and_its_derivatives(link, thin, anchored):
    family = Ordinal(link, levels=tuple(LEVELS), thin=thin, anchored=anchored)
    y, first, gaps = np.tile([0.0, 1, 2, 3], 5), np.linspace(-4, 3, 20), [0.7, 1.6]
    eta = [first, *(np.array([np.log(g) if at in thin else g]) for at, g in enumerate(gaps))]
    eta += [np.array([0.4])] * (not anchored)
    cuts = np.array([-np.inf, -1.0, -0.3, 1.3, np.inf]) + 0.4 * (not anchored)
    chances = np.diff(LAWS[link].cdf(cuts[:, None] - first), axis=0)
    assert_allclose(family.mean(eta), chances, atol=1e-14)
    jet = family.evaluate(y, eta, None, 2)
    assert_allclose(np.exp(jet.value), chances[y.astype(int), np.arange(20)], atol=1e-14)
    for a in range(len(eta)):
        # Both sides of each difference go in one batch.
        moved = [each + np.array([[1e-6], [-1e-6]]) * (a == b) for b, each in enumerate(eta)]
        both = family.evaluate(y, moved, None, 1)
        exact = jet.gradient[a], *jet.hessian[a]
        for found, (up, down) in zip(exact, (both.value, *both.gradient), strict=True):
            assert_allclose(found, (up - down) / 2e-6, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("link", LAWS)
def test_a_far_class_keeps_its_digits_and_crossed_cuts_have_no_density(link):
    family, law = Ordinal(link, levels=(0, 1, 2)), LAWS[link]
    found = family.evaluate(np.ones(2), [np.array([-30.0, 30]), np.ones(1)], None, 2)
    near, far = np.transpose([law.logsf([29.5, 30.5]), law.logcdf([-29.5, -30.5])])
    assert_allclose(found.value, near + np.log1p(-np.exp(far - near)), rtol=1e-10)
    assert np.isfinite(found.hessian).all()
    assert (
        family.evaluate(np.arange(3.0), [np.zeros(3), -np.ones(1)], None, 0).value < -1e300
    ).all()


@pytest.mark.parametrize("counts", [(40, 30, 50), (9, 0, 14), (9, 6, 0)])
def test_the_posterior_and_evidence_are_those_of_quadrature(counts):
    data = pd.DataFrame(
        {"y": pd.Categorical.from_codes(np.repeat([0, 1, 2], counts), [*"abc"], True)}
    )
    fit = bg.glm("y ~ 1", data, "ordinal").fit()
    low, log_gap = np.meshgrid(np.linspace(-5, 4, 400), np.linspace(-12, 3, 600))
    cuts = np.stack([low, low + np.exp(log_gap)])
    chances = np.diff(special.expit(cuts), axis=0, prepend=0, append=1)
    logs = special.xlogy(np.reshape(counts, (3, 1, 1)), chances).sum(axis=0) + log_gap
    logs += stats.norm(0, 2.5).logpdf(cuts).sum(axis=0) + np.log(2)
    weights = special.softmax(logs)
    mean = (weights * cuts).sum(axis=(1, 2))
    sd = np.sqrt((weights * cuts**2).sum(axis=(1, 2)) - mean**2)
    assert fit.diagnostics.reliable
    assert list(fit.params.index) == ["cut[a|b]", "cut[b|c]"]
    assert_allclose([(fit.params - mean) / sd, fit.bse / sd - 1], 0, atol=0.05)
    evidence = special.logsumexp(logs) + np.log(9 / 399 * 15 / 599)
    assert fit.log_marginal_likelihood == pytest.approx(evidence, abs=0.05)
    assert_allclose(fit.predict().iloc[0], (weights * chances).sum(axis=(1, 2)), rtol=0.05)


@pytest.mark.parametrize("n", [30, 400])
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ 0 + x"])
def test_the_prior_of_the_cuts_is_sorted_draws_at_the_column_means(formula, n):
    data = ratings(n)
    drawn = bg.glm(formula, data, Ordinal(cuts=bg.priors.Normal(1, 3))).sample_prior(20_000)
    at_means = drawn.filter(like="cut").sub(drawn.x * data.x.mean(), axis=0)
    expected = np.sort(np.random.default_rng(0).normal(1, 3, (200_000, 3)))
    assert_allclose(at_means.mean(), expected.mean(axis=0), atol=0.06)
    assert_allclose(at_means.std(), expected.std(axis=0), atol=0.06)


def test_odds_ratios_leave_the_cuts_alone():
    fit = bg.glm("y ~ x", ratings(), "ordinal").fit()
    table, medians = fit.summary(exp=True).table["median"], fit.summary_frame()["median"]
    assert_allclose(table, [np.exp(medians["x"]), *medians[1:]])
    assert "poor < fair < good < superb" in str(fit.summary())
    assert list(fit.model.prior_summary().index) == list(fit.params.index)


def test_check_says_when_the_odds_are_not_proportional():
    def notes(bend):
        fit = bg.glm("y ~ x + w", ratings(600, bend=bend), "ordinal").fit()
        return " ".join(fit.check(draws=300).notes)

    assert "not proportional: the effect of 'w'" in notes(0.9)
    assert "proportional" not in notes(0.0)


def test_an_order_can_be_given_in_the_formula():
    data = ratings()
    listed = bg.glm(f"C(y, levels={LEVELS}) ~ x", data.astype({"y": str}), "ordinal").fit("mle")
    assert_allclose(listed.params, bg.glm("y ~ x", data, "ordinal").fit("mle").params)


@pytest.mark.parametrize("kind", [str, "category"])
def test_classes_without_an_order_are_refused(kind):
    with pytest.raises(DataError, match=r"no order.*C\(y, levels=\['fair'"):
        bg.glm("y ~ x", ratings().astype({"y": str}).astype({"y": kind}), "ordinal")


def test_what_has_no_meaning_is_refused():
    data = ratings()
    with pytest.raises(PriorError, match="cuts take the place of the intercept"):
        bg.glm("y ~ x", data, "ordinal", prior_intercept=bg.priors.Normal(0, 1))
    with pytest.raises(PriorError, match="cuts must be a Normal"):
        Ordinal(cuts=bg.priors.Cauchy(0, 1))
    with pytest.raises(InputError, match="no extra parameter"):
        bg.glm("y ~ x", data, "ordinal", dispersion_formula="~ x")
    with pytest.raises(DataError, match="from 2 to 30 classes"):
        bg.glm("round(30 * w) ~ x", data, "ordinal")
    with pytest.raises(FitError, match="No row has the class 'fair'"):
        bg.glm("y ~ x", data[data.y != "fair"], "ordinal").fit("mle")


def test_a_class_without_weight_is_kept_with_a_note():
    table = pd.DataFrame({"y": [1, 2, 3, 4] * 2, "x": np.repeat([0, 1], 4)})
    results = bg.glm("y ~ x", table, "ordinal", freq_weights=[0, 9, 7, 4, 0, 3, 8, 9]).fit()
    assert "cut[1|2]" in results.summary_frame().index
    assert results.diagnostics.notes[0].startswith("No row counts for class 1,")

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesglm as bg
from bayesglm.analysis.checks.sensitivity import rescaled
from bayesglm.inference import plan
from bayesglm.priors import HalfNormal, Normal

rng = np.random.default_rng(0)
DATA = pd.DataFrame(rng.normal(size=(20, 3)), columns=["y", "a", "b"])
KNOWN = bg.families.Gaussian(sigma=1.0)


def test_the_p_value_matches_the_closed_form():
    results = bg.glm("y ~ 1", DATA, KNOWN, prior_intercept=Normal(1, 0.2)).fit()
    spread = np.hypot(results.bse.iloc[0], 20**-0.5)
    exact = stats.norm.sf(DATA.y.mean(), results.params.iloc[0], spread)
    table = results.check(["mean", np.average], draws=4000).table
    assert_allclose(table["p_value"], exact, atol=0.01)


def test_overdispersion_is_named_and_thinning_is_stated():
    found = bg.glm("days ~ eth", bg.datasets.load("quine"), "poisson").fit().check(max_rows=100)
    assert found.table.loc["dispersion", "misfit"]
    assert "negative_binomial" in str(found)
    assert "100 of 146" in str(found)


@pytest.mark.parametrize("scale", [float, HalfNormal])
def test_a_refit_is_the_fit_with_the_wider_prior(scale):
    def fit(width):
        return bg.glm("y ~ 0 + a + b", DATA, KNOWN, prior=Normal(0, scale(width))).fit()

    found, wide = fit(0.1).prior_sensitivity(3), fit(0.3)
    columns = ["median", "lower", "upper"]
    assert_allclose(found.table.xs(3, level=1)[columns], wide.summary_frame()[columns], atol=0.01)
    evidence = found.evidence.loc[3, "log_marginal_likelihood"]
    assert evidence == pytest.approx(wide.log_marginal_likelihood, abs=0.01)
    assert {"a", "b"} <= set(found.sensitive)


def test_learned_scales_are_not_rescaled_and_pruned_columns_are_named():
    results = bg.glm("I(y + 3 * a) ~ a + b", DATA, KNOWN, prior=bg.priors.ARD()).fit()
    assert results.relevance["pruned"].to_dict() == {"a": False, "b": True}
    found = results.prior_sensitivity()
    assert found.sensitive == ()
    assert "b" not in found.table.index
    assert found.notes[-1] == "Every fit prunes b."
    with pytest.raises(bg.BayesGLMError, match="b is all but certain"):
        results.plot_joint("a", "b")


def test_a_curve_is_judged_by_its_values():
    results = bg.glm("y ~ s(a) + b", DATA, KNOWN).fit()
    found = results.prior_sensitivity(2)
    assert not any(name.startswith("s(a)") for name in found.table.index.levels[0])
    (note,) = (note for note in found.notes if note.startswith("The fit along s(a)"))
    wide = replace(results.model.problem, prior=rescaled(results.model.prior, 2))
    refit = replace(results, fit=plan.fit(wide, "auto"))
    old, new = (each.get_prediction().summary_frame() for each in (results, refit))
    moves = (abs(new["mean"] - old["mean"]) + 1.96 * abs(new.mean_se - old.mean_se)) / old.mean_se
    assert float(note.split()[-3]) == pytest.approx(moves.max(), abs=0.01)

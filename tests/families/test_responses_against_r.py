"""Maximum likelihood against polr, zeroinfl, hurdle, survreg and glmmTMB; see responses.R."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.discrete.count_model import ZeroInflatedPoisson
from statsmodels.discrete.truncated_model import TruncatedLFPoisson
from statsmodels.miscmodels.ordinal_model import OrderedModel

import bayesglm as bg

STORED = json.loads(Path(__file__).with_name("responses.json").read_text())
RATED = "C(satisfaction, levels=['Low', 'Medium', 'High']) ~ influence + contact"
# R lists the columns as written, and bayesglm puts factors first; these formulas agree.
CALLS = {
    **{
        link: (RATED, "housing", bg.families.Ordinal(link), None)
        for link in ("logit", "probit", "cloglog")
    },
    "rare_classes": ("pmin(articles, 7) ~ kids + phd", "articles", "ordinal", None),
    **{
        f"{kind}_{count}": ("articles ~ sex + kids + mentor", "articles", None, "~ mentor")
        for kind in ("zero_inflated", "hurdle")
        for count in ("poisson", "negative_binomial")
    },
    **dict.fromkeys(
        ["weibull", "log_logistic", "log_normal", "exponential"],
        ("Surv(days, died) ~ age + ecog", "lung", None, None),
    ),
    "intervals": ("interval(low, high) ~ age + ecog", "lung", "weibull", None),
    "tobit": ("censored(articles, lower=0) ~ kids + mentor", "articles", "gaussian", None),
    "beta_binomial": ("cbind(incidence, size - incidence) ~ period", "cbpp", None, None),
    "hurdle_gamma": ("med ~ lc + I(1.0 * (sex == 'male'))", "medical_expenses", None, "~ lc"),
}


@pytest.mark.parametrize("name", STORED)
def test_estimates_are_those_of_r(name):
    (formula, source, family, zero), expected = CALLS[name], STORED[name]
    data = bg.datasets.load(source)
    if name == "intervals":
        low, early = data.days // 90 * 90, data.days < 90
        data = data.assign(low=low.mask(early), high=(low + 90).where((data.died == 1) | early))
    fit = bg.glm(formula, data, family or name, zero_formula=zero).fit("mle")
    assert_allclose(fit.params, expected["estimate"], rtol=1e-4, atol=1e-5)
    assert_allclose(fit.bse, expected["se"], rtol=1e-3)  # some of R's come from differences
    assert_allclose(np.sqrt(np.diag(fit.cov_params())), fit.bse)
    assert fit.llf == pytest.approx(expected["llf"], abs=1e-4)
    extras = fit.summary_frame()["mean"].drop(fit.params.index)
    assert_allclose(extras, expected.get("extra", []), rtol=1e-4)


def test_estimates_are_those_of_statsmodels():
    data, options = bg.datasets.load("articles"), {"method": "newton", "disp": False}
    x = np.c_[np.ones(len(data)), data.kids, data.phd]
    ours = bg.GLM(data.articles, x, "zero_inflated_poisson", exposure=data.mentor + 1).fit("mle")
    theirs = ZeroInflatedPoisson(data.articles, x, exposure=data.mentor + 1).fit(
        disp=False, gtol=1e-9, maxiter=500
    )
    assert_allclose(ours.params, np.roll(theirs.params, -1), rtol=1e-4)

    some = data[data.articles > 0]
    ours = bg.glm("truncated(articles, lower=1) ~ kids + phd", some, "poisson").fit("mle")
    theirs = TruncatedLFPoisson(some.articles, x[some.index]).fit(**options)
    assert_allclose([ours.params, ours.bse], [theirs.params, theirs.bse], rtol=1e-4)

    y = data.articles.clip(upper=3)
    ours = bg.GLM(y, x[:, 1:], "ordinal").fit("mle")  # without a constant, as statsmodels has it
    theirs = OrderedModel(y, x[:, 1:], distr="logit").fit(**options)
    cuts = theirs.model.transform_threshold_params(theirs.params.to_numpy())[1:-1]
    assert_allclose(ours.params, np.r_[theirs.params[:2], cuts], rtol=1e-4)

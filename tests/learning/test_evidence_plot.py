"""The drawn evidence against closed forms and separate fits."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import bayesglm as bg
from bayesglm.families import Gaussian
from bayesglm.priors import Flat, HalfNormal, Normal

RNG = np.random.default_rng(0)
X = RNG.normal(size=(30, 3))
Y = X @ [1, -0.5, 0.2] + RNG.normal(size=30) / 2


def drawn(res, name=None):
    (ax,) = res.plot_evidence(name, fig=Figure()).axes
    x, y = ax.lines[0].get_data()
    return x, y, ax.get_xlabel(), ax.get_legend().get_texts()[-1].get_text()


def exact(scale, sigma):
    return stats.multivariate_normal(cov=scale**2 * X @ X.T + sigma**2 * np.eye(30)).logpdf(Y)


@pytest.mark.parametrize(
    ("scale", "status"), [(2, "fixed: 2"), ("learn", "learned"), (HalfNormal(1), "posterior")]
)
def test_prior_scale(scale, status):
    x, y, label, legend = drawn(bg.GLM(Y, X, Gaussian(sigma=0.5), prior=Normal(0, scale)).fit())
    assert label == "prior_scale"
    assert legend.startswith(status)
    assert 0 < y.argmax() < len(y) - 1
    near = y > y.max() - 8
    np.testing.assert_allclose(y[near][::9], [exact(s, 0.5) for s in x[near][::9]], atol=0.05)


@pytest.mark.parametrize("sigma", [1.5, "learn", None])
def test_sigma(sigma):
    x, y, _, _ = drawn(bg.GLM(Y, X, Gaussian(sigma=sigma), prior=Normal(0, 1)).fit(), "sigma")
    near = y > y.max() - 8
    np.testing.assert_allclose(y[near][::9], [exact(1, s) for s in x[near][::9]], atol=0.05)


def test_a_factor_on_default_priors_leaves_the_intercept_alone():
    data = pd.DataFrame(X + 3, columns=list("abc")).assign(y=Y)
    model = bg.glm("y ~ a + b + c", data)
    x, y, label, _ = drawn(model.fit())
    assert "factor" in label
    scales = {name: Normal(0, 2.5 * data.y.std() / data[name].std() * x[100]) for name in "abc"}
    assert abs(y[100] - model.replace(prior=scales).fit().log_marginal_likelihood) < 0.05


def test_refusals():
    with pytest.raises(bg.BayesGLMError, match="prior_scale, sigma"):
        drawn(bg.GLM(Y, X).fit(), "noise")
    with pytest.raises(bg.BayesGLMError, match="Flat"):
        drawn(bg.GLM(Y, X, prior=Flat()).fit())
    with pytest.raises(bg.BayesGLMError, match="no prior scale"):
        drawn(bg.glm("y ~ 1", {"y": Y > 0}, "binomial").fit())

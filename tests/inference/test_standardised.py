"""The coordinates in which models with hyperparameters are sampled."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesglm as bg
from bayesglm.inference import mcmc
from bayesglm.inference.hyper import joint
from bayesglm.inference.hyper.dense import anchored
from bayesglm.inference.log_joint import Likelihood, LogJoint, prior_terms
from bayesglm.priors import HalfNormal, Normal, StudentT
from benchmarks.prediction import table

pytestmark = pytest.mark.filterwarnings("ignore::bayesglm.BayesGLMWarning")

MODELS = {
    "levels": ("x0 + (1 | g)", {}),
    "slopes": ("x0 + (x0 | g)", {}),
    "three effects": ("x0 + (x0 + x1 | g)", {}),
    "crossed": ("(1 | g) + (1 | f)", {}),
    "many levels": ("x0 + (1 | row)", {}),
    "smooth": ("s(x0) + (1 | g)", {}),
    "series": ("ar1(g)", {}),
    "heavy tails": ("x0 + (1 | g)", {"prior": {"(1 | g)": StudentT(4, 0, HalfNormal(1))}}),
    "location": ("x0 + x1 + x2", {"prior": Normal(Normal(0, 1), HalfNormal(1))}),
}


def standardised(model):
    return joint.standardised(*anchored(model.problem, None, np.random.default_rng(0)))


def log_joint(problem, theta):
    """With each dependent part written out as a matrix."""
    total = LogJoint((Likelihood(problem), *prior_terms(problem.prior))).evaluate(theta, 0)[0]
    for part in (part for part in problem.prior.parts if part.depends):
        loc, log_scale = part.at(theta)
        z = (part.combinations() @ theta[part.columns] - loc) / np.exp(log_scale)
        if part.correlation is None:
            total += part.density.evaluate(z, 0).value.sum()
        else:
            covariance = np.linalg.inv(part.joint_precision(theta).toarray())
            total += stats.multivariate_normal(cov=covariance).logpdf(z)
        total -= log_scale.sum()
    return total


@pytest.mark.parametrize("name", MODELS)
def test_the_density_is_the_log_joint_after_a_change_of_variables(name):
    terms, options = MODELS[name]
    data = table("poisson", 120, 7, 3).assign(row=np.arange(120))
    model = bg.glm(f"y ~ {terms}", data, "poisson", **options)
    task, proposal = standardised(model)
    target, points = task.target, proposal.draw(3, np.random.default_rng(1))
    steps = 1e-5 * np.eye(proposal.size)

    def slopes(function, x):
        return (function(x + steps) - function(x - steps)) / 2e-5

    assert_allclose(target.coordinates(target.parameters(points)), points, atol=1e-8)
    for x, value, gradient in zip(points, *target.evaluate(points, 1), strict=True):
        log_jacobian = np.linalg.slogdet(slopes(target.parameters, x)).logabsdet
        theta = target.parameters(x[None])[0]
        assert value == pytest.approx(log_joint(model.problem, theta) + log_jacobian, abs=1e-6)
        assert_allclose(gradient, slopes(lambda at: target.evaluate(at, 0)[0], x), atol=1e-4)


@pytest.mark.parametrize(("term", "sizes"), [("1", [2, 3, 5, 9, 20]), ("x", [6] * 5)])
def test_a_linear_model_s_coefficients_are_independent_of_its_hyperparameters(term, sizes):
    rng, g = np.random.default_rng(0), np.repeat(range(5), sizes)
    data = pd.DataFrame({"g": g, "x": np.concatenate([np.arange(size) for size in sizes])})
    data["y"] = rng.normal(size=5)[g] + data["x"] * rng.normal(size=5)[g] + rng.normal(size=len(g))
    family = bg.families.Gaussian(sigma=1.0)
    model = bg.glm(f"y ~ x + ({term} | g)", data, family, prior=Normal(0, 1e3))
    task, proposal = standardised(model)
    size, points = model.layout.size, proposal.draw(20, rng)
    moved = points + np.c_[np.zeros((20, size)), rng.normal(size=(20, proposal.size - size))]
    before, after = (task.target.evaluate(each, 1)[1][:, :size] for each in (points, moved))
    assert_allclose(after, before, atol=1e-3)


def test_correlated_effects_among_few_rows_take_few_steps(monkeypatch):
    """A correlation near 1 made a funnel, which took over ten steps a draw and never settled."""
    runs, figures = [], mcmc.Run.figures
    monkeypatch.setattr(mcmc.Run, "figures", lambda *run: runs.append(run[0]) or figures(*run))
    model = bg.glm("y ~ x0 + x1 + (x0 + x1 | g)", table("poisson", 150, 10, 4), "poisson")
    assert model.fit("mcmc").diagnostics.reliable
    assert runs[-1].leaps < 6 * runs[-1].log_densities.shape[1]

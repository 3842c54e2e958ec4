"""Each structured Hessian against the full one, where its assumption is exact and where not."""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, sparse

import bayesglm as bg
from bayesglm.inference import tolerances
from bayesglm.inference.large import hessian as rowwise

pytestmark = pytest.mark.filterwarnings("ignore::bayesglm.errors.AccuracyWarning")
Normal, Gaussian = bg.priors.Normal, bg.families.Gaussian


def assert_same(model, form):
    found, wanted = model.fit(hessian=form), model.fit("laplace")
    np.testing.assert_allclose(found.summary_frame(), wanted.summary_frame(), atol=1e-7)
    np.testing.assert_allclose(found.cov_params(), wanted.cov_params(), atol=1e-7)
    assert found.log_marginal_likelihood == pytest.approx(wanted.log_marginal_likelihood, abs=1e-6)
    np.testing.assert_allclose(found.predict(), wanted.predict(), atol=1e-3)
    np.testing.assert_allclose(
        found.sample(20_000).cov(), wanted.cov_params(), atol=0.05 * wanted.bse.max() ** 2
    )
    assert not found.diagnostics.reliable
    return found


@pytest.mark.parametrize("held", [0, 1e7])
def test_diagonal_is_exact_for_columns_that_share_no_row(held, monkeypatch):
    monkeypatch.setattr(rowwise, "_MOST_HELD_VALUES", held)
    rng = np.random.default_rng(0)
    x = sparse.csr_array((rng.normal(size=200), (np.arange(200), np.arange(200) % 10)))
    res = assert_same(bg.GLM(rng.poisson(2, 200), x, "poisson"), "diagonal")
    assert "all correlations between coefficients" in " ".join(str(res.summary()).split())


@pytest.mark.parametrize("family", ["ordinal", "zero_inflated_poisson"])
def test_a_wide_mode_is_newtons_beside_parameters_that_all_rows_share(family, monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=600), "g": rng.integers(30, size=600)})
    counts = rng.poisson(np.exp(0.5 * frame.x + rng.normal(size=30)[frame.g])).clip(max=4)
    model = bg.glm("y ~ x + (1 | g)", frame.assign(y=counts * (rng.random(600) < 0.8)), family)
    narrow = model.fit().mode
    monkeypatch.setattr(tolerances, "MOST_FOR_NEWTON", 10)
    np.testing.assert_allclose(model.fit().mode, narrow, atol=1e-3)


def test_block_is_exact_for_orthogonal_terms():
    frame = pd.DataFrame([(a, b) for a in "abc" for b in "wxyz"] * 3, columns=["f", "g"])
    frame["y"] = np.random.default_rng(0).normal(size=len(frame))
    model = bg.glm("y ~ f + g", frame, Gaussian(sigma=1.0))
    res = assert_same(model, "block")
    assert "between terms" in res.diagnostics.verdict
    assert abs(model.fit(hessian="diagonal").bse / res.bse - 1).max() > 0.1


def test_kronecker_is_exact_when_all_rows_have_the_same_probabilities():
    x = np.c_[np.ones(20), np.random.default_rng(0).normal(1, 1, (20, 3))].repeat(4, axis=0)
    model = bg.GLM(np.tile(np.arange(4), 20), x, "categorical", prior_intercept=Normal(0, 1))
    assert_same(model, "kronecker")


def test_forms_share_the_mode_and_keep_their_part_of_the_hessian():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 4)) @ rng.normal(size=(4, 4))
    y = (x @ rng.normal(size=(4, 3)) + rng.gumbel(size=(300, 3))).argmax(axis=1)
    model = bg.GLM(y, x, "categorical")
    full = model.fit("laplace")
    precision = np.linalg.inv(full.cov_params())
    by_class = linalg.block_diag(precision[:4, :4], precision[4:, 4:])
    for form, kept in ("diagonal", np.diag(np.diag(precision))), ("block", by_class):
        res = model.fit(hessian=form)
        np.testing.assert_allclose(res.params, full.params, atol=1e-6)
        np.testing.assert_allclose(res.cov_params(), np.linalg.inv(kept), atol=1e-6)


def test_sigma_and_a_learned_scale_come_from_the_evidence():
    rng = np.random.default_rng(0)
    x = linalg.hadamard(256)[:, 1:60].astype(float)
    model = bg.GLM(x @ rng.normal(0, 0.4, 59) + rng.normal(size=256), x, prior=Normal(0, "learn"))
    found, exact = model.fit(hessian="diagonal"), model.fit()
    np.testing.assert_allclose(found.hyperparameters, exact.hyperparameters, rtol=0.01)
    np.testing.assert_allclose(found.summary_frame()["sd"], exact.summary_frame()["sd"], rtol=0.02)
    assert exact.summary_frame().loc["prior_scale", "sd"] == 0
    assert found.log_marginal_likelihood == pytest.approx(exact.log_marginal_likelihood, abs=0.02)
    assert np.isfinite(found.get_prediction().summary_frame()).all(axis=None)


def test_a_large_sparse_design_needs_a_structured_hessian():
    rng, size = np.random.default_rng(0), 20_000
    x = sparse.random_array((size, size), density=3 / size, format="csr", random_state=rng)
    y = rng.random(size) < 0.5
    model = bg.GLM(y, x, "binomial", prior=Normal(0, 1))
    with pytest.raises(bg.BayesGLMError, match=r"'diagonal'.*'block'.*'kronecker'"):
        model.fit()
    res = model.fit(hessian="diagonal")
    mean = res.predict(plugin=True).to_numpy()
    np.testing.assert_allclose(x.T @ (y - mean), res.params, atol=1e-3)
    np.testing.assert_allclose(res.bse**-2, 1 + x.power(2).T @ (mean * (1 - mean)), rtol=1e-3)
    assert res.cov_params(["x1", "x2"]).iloc[0, 1] == 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"hessian": "kronecker"}, "categorical"),
        ({"hessian": "banded"}, "Unknown hessian"),
        ({"hessian": "block", "method": "mcmc"}, "cannot go with"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(bg.BayesGLMError, match=words):
        bg.glm("GRADE ~ GPA", bg.datasets.load("spector"), "binomial").fit(**options)

"""Notes appear when the prior decides a result, and only then."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog
from scipy.special import expit

import bayesglm as bg
from bayesglm.families import Gaussian
from bayesglm.fitting import notes
from bayesglm.fitting.notes.findings import examine
from bayesglm.priors import Cauchy, Flat, HalfNormal, Normal, StudentT

pytestmark = pytest.mark.filterwarnings("ignore::bayesglm.AccuracyWarning")


def simulated(n, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=n), "z": rng.normal(5, 2, n)})
    data["g"], data["t"] = rng.choice(list("abc"), n), rng.integers(0, 2, n)
    data["y"] = rng.binomial(1, expit(data.x))
    return data.assign(v=1000 + 3 * data.x + rng.normal(size=n), k=rng.poisson(3, n))


@pytest.fixture(scope="module", params=[200, 6000], ids=["all rows", "a sample of rows"])
def data(request):
    return simulated(request.param)


def notes_of(formula, data, family="binomial", **options):
    model = bg.glm(formula, data, family, **options)
    return notes.describe(model, model.fit("laplace").fit)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("y", "family"), [("y", "binomial"), ("v", "gaussian"), ("k", "poisson")])
def test_ordinary_fits_have_no_notes(seed, y, family):
    assert notes_of(f"{y} ~ x + z + g * t", simulated(150, seed), family) == ()


def test_a_rare_level_with_both_outcomes_has_no_note(data):
    rare = data.copy()
    rare.loc[[7, 8], ["g", "y"]] = [["rare", 0], ["rare", 1]]
    assert notes_of("y ~ x + g", rare) == ()


def test_one_overlapping_row_is_not_separation(data):
    nearly = data.assign(y=data.z > 5)
    nearly.loc[7, ["z", "y"]] = [6.0, False]
    assert examine(bg.glm("y ~ z", nearly, "binomial")).separation is None


def test_complete_separation_names_only_the_terms_that_it_needs(data):
    (note,) = notes_of("y ~ x + z + g", data.assign(y=data.z > 6))
    assert note.startswith(f"Complete separation: 'z' predicts the outcome of {len(data):,} rows")
    (note,) = notes_of("y ~ x + z + g", data.assign(y=data.z + data.x > 6))
    assert "'x', 'z' together" in note


def test_quasi_complete_separation(data):
    step = data.z.round()
    (note,) = notes_of("y ~ x + z", data.assign(z=step, y=np.where(step == 5, data.y, step > 5)))
    assert note.startswith("Quasi-complete separation: 'z' predicts")
    assert f"{(step != 5).sum():,} rows" in note


def test_levels_with_one_outcome(data):
    (note,) = notes_of("k ~ x + g", data.assign(k=data.k * (data.g != "a")), "poisson")
    assert note.startswith(f"Level 'a' of 'g' has no events in {(data.g == 'a').sum():,} rows")
    (note,) = notes_of("y ~ x + t", data.assign(y=data.y | data.t))
    assert note.startswith("Level 1 of 't' has only events")
    (note,) = notes_of("y ~ x", data.assign(y=0))
    assert note.startswith("The response has no events")


def test_an_empty_cell_matters_only_with_its_interaction(data):
    empty = data.assign(y=data.y * ~((data.g == "b") & (data.t == 1)))
    assert notes_of("y ~ g + t", empty) == ()
    assert notes_of("y ~ g * t", empty)[0].startswith("Level ('b', 1) of 'g:t' has no events")


def test_separation_agrees_with_one_linear_programme_over_all_rows():
    rng, verdicts = np.random.default_rng(0), []
    for _ in range(60):
        x = np.c_[np.ones(12), rng.integers(-2, 3, (12, 3))]
        y = rng.binomial(1, expit(x[:, 1]))
        signed = x * (2 * y - 1)[:, None]
        gain = -linprog(-signed.sum(axis=0), -signed, np.zeros(12), bounds=(-1, 1)).fun
        found = examine(bg.GLM(y, x, "binomial"))
        assert bool(found.separation or found.levels) == (gain > 1e-6)
        verdicts.append(gain > 1e-6)
    assert 10 < sum(verdicts) < 50


def test_columns_that_only_the_prior_identifies(data):
    constant, aliased = notes_of(
        "v ~ x + z + twin + c", data.assign(twin=2 * data.x + 1, c=0.1), "gaussian"
    )
    assert constant.startswith("Column 'c' is constant, so only the prior")
    assert aliased.startswith("Columns 'x', 'twin' are linearly dependent")
    # With sigma free, two rows that are fitted exactly leave no mode for Laplace's method.
    wide = notes_of("v ~ x + z", data.head(2), Gaussian(sigma=1.0))
    assert "more coefficients (3) than rows (2)" in wide[0]


def test_collinear_columns_are_not_aliased():
    data = bg.datasets.load("longley")
    assert bg.glm("TOTEMP ~ .", data).fit().diagnostics.notes == ()


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"prior": {"x": Normal(0, 0.5)}}, "'x'"),  # the data win
        ({"prior": {"x": Normal(0, 0.001)}}, "'x'"),  # the prior wins
        ({"prior_intercept": Normal(0, 100)}, "'Intercept'"),
        ({"family": Gaussian(sigma=HalfNormal(0.01))}, "'sigma'"),
    ],
)
def test_conflict_names_the_parameter(data, options, name):
    (note,) = bg.glm("v ~ x + z", data, **options).fit().diagnostics.notes
    assert f"prior of {name} is in conflict" in note


def test_a_tight_prior_that_the_data_agree_with_has_no_note(data):
    assert notes_of("v ~ x", data, "gaussian", prior=Normal(3, 0.001)) == ()


@pytest.mark.parametrize(
    ("options", "method"),
    [
        ({}, "mle"),
        ({"prior": Flat()}, "auto"),
        ({"prior": Flat(), "prior_intercept": Flat()}, "auto"),
    ],
)
def test_no_estimate_without_a_prior(data, options, method):
    for formula, changed, message in [
        ("y ~ x + z", data.assign(y=data.z > 6), "separation: 'z'"),
        ("y ~ x + g", data.assign(y=data.y * (data.g != "a")), "Level 'a' of 'g'"),
        ("y ~ x + z", data.assign(z=3 - data.x), "'x', 'z' are linearly dependent"),
    ]:
        with pytest.raises(bg.FitError, match=message):
            bg.glm(formula, changed, "binomial", **options).fit(method)


def test_a_flat_prior_elsewhere_is_no_obstacle(data):
    (note,) = notes_of("y ~ x + z", data.assign(y=data.z > 6), prior={"x": Flat()})
    assert "separation: 'z'" in note


@pytest.mark.parametrize(
    ("prior", "expected"), [(Cauchy(), {"t": 1}), (StudentT(2), {"t": 2}), (StudentT(3), {})]
)
def test_moments_under_a_solitary_separator(data, prior, expected):
    options = {"prior": prior, "prior_intercept": Normal(0, 5)}
    model = bg.glm("y ~ x + t", data.assign(y=data.y | data.t), "binomial", **options)
    results = model.fit("laplace")
    assert model.undefined_moments(results.fit) == expected
    assert np.isnan(results.bse["t"]) == bool(expected)
    assert notes.missing_moments(model.replace(data=data)) == {}


def test_moments_when_slope_and_intercept_separate_together(data):
    model = bg.glm("y ~ z", data.assign(y=data.z > 6), "binomial", prior=Cauchy())
    assert notes.missing_moments(model) == {}
    assert notes.missing_moments(model.replace(prior_intercept=Cauchy())) == {
        "Intercept": 2,
        "z": 2,
    }
    with pytest.raises(bg.FitError, match="without a posterior"):
        model.replace(prior_intercept=Flat()).fit()


@pytest.mark.parametrize("effect", [0, 100], ids=["narrowed", "moved"])
def test_a_default_that_outweighs_the_data_is_named(effect):
    d = simulated(200)
    d["twin"] = d.x + 0.005 * (d.z - 5)
    d["v"] += effect * (d.twin - d.x) - 3 * d.x
    (note,) = bg.glm("v ~ x + twin + t", d).fit().diagnostics.notes
    assert "default prior outweighs the data for 'x', 'twin':" in note
    assert bg.glm("v ~ x + twin + t", d, prior=Normal(0, 1000)).fit().diagnostics.notes == ()


@pytest.mark.parametrize(
    ("name", "formula", "family"),
    [
        ("spector", "GRADE ~ GPA * PSI + TUCE", "binomial"),
        ("stackloss", "STACKLOSS ~ .", "gaussian"),
        ("warpbreaks", "breaks ~ wool * tension", "poisson"),
        ("wells", "switch ~ .", "binomial"),
    ],
)
def test_defaults_outweigh_nothing_in_real_data(name, formula, family):
    assert notes_of(formula, bg.datasets.load(name), family) == ()


@pytest.mark.parametrize(
    ("terms", "family", "words"),
    [
        ("(1 | row)", "gaussian", "(1 | row) has one row per level"),
        ("(1 | row)", "poisson", None),
        ("(1 | g) + (1 | copy)", "gaussian", "all the groups of (1 | copy)"),
        ("g + (1 | g)", "gaussian", "'g' already tells apart"),
        ("g + (0 + x | g)", "gaussian", None),
        ("(1 | g) + (1 | other)", "gaussian", None),
    ],
)
def test_groups_that_the_data_cannot_tell_apart(terms, family, words):
    d = simulated(60).assign(row=range(60), copy=lambda d: d.g + "!", other=list("uvw") * 20)
    found = notes.confounded_groups(bg.glm(f"k ~ {terms}", d, family))
    assert [words in note for note in found] == [True] * bool(words)


def test_dependence_beside_a_wide_factor():
    d = simulated(2000).assign(f=pd.Categorical(np.arange(2000) % 400))
    assert examine(bg.glm("v ~ f + x + g", d)).aliasing == []
    (found,) = examine(bg.glm("v ~ f + x + u", d.assign(u=d.x + d.f.isin([3, 5])))).aliasing
    assert found.names == ("f[T.3]", "f[T.5]", "x", "u")


def test_no_larger_basis_is_advised_than_the_values_allow():
    rng, month = np.random.default_rng(0), np.tile(np.arange(12), 20)
    d = {"month": month, "y": rng.normal(0, 3, 12)[month] + rng.normal(0, 0.3, 240)}
    assert not any("k=" in note for note in bg.glm("y ~ s(month)", d).fit().diagnostics.notes)


def test_a_prior_for_sigma_points_to_the_family():
    with pytest.raises(bg.PriorError, match=r"Gaussian\(sigma="):
        bg.glm("v ~ x", simulated(20), prior={"sigma": HalfNormal(1)})

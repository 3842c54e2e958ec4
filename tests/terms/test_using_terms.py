"""How curves and groups are written, named, reported and predicted."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesglm as bg
from bayesglm.errors import DataError, DataWarning, FormulaError, InputError, PriorError
from bayesglm.priors import Flat, HalfNormal, Normal, ZellnerG
from bayesglm.priors.kernel import Kernel


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    g, x = np.arange(120) % 8, rng.uniform(0, 6, 120)
    eta = np.sin(x) + rng.normal(0, 0.8, 8)[g]
    columns = {"x": x, "z": rng.normal(size=120), "g": g, "f": rng.choice(["u", "v"], 120)}
    return pd.DataFrame(columns).assign(y=rng.normal(eta, 0.3), count=rng.poisson(np.exp(eta + 2)))


@pytest.fixture(scope="module")
def res(data):
    return bg.glm("y ~ z + s(x) + (1 | g)", data).fit()


@pytest.mark.parametrize(
    ("written", "terms"),
    [
        ("(1|g)", ["(1 | g)"]),
        ("(1 | f/g)", ["(1 | f)", "(1 | f:g)"]),
        ("(x || g) + (1 | g)", ["(1 | g)", "(0 + x | g)"]),
        ("(x - 1 | g) + (1 | g) + (0 + f | g)", ["(0 + x | g)", "(1 | g)", "(0 + f | g)"]),
        ("s(x) + (1 | g) - s(x)", ["(1 | g)"]),
        ("s(x, by=f)", ["C(f)", "s(x, by=f)"]),
        ("f + s(log(x), k=5, by=f)", ["f", "s(log(x), k=5, by=f)"]),
    ],
)
def test_terms_are_expanded_and_named(data, written, terms):
    assert list(bg.glm(f"y ~ {written}", data).reader.columns[0].terms) == ["Intercept", *terms]


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("(x | g) + (z | g)", r"\(1 \| g\) twice"),
        ("(0 | g)", "not a group term"),
        ("(1 | g | f)", "one bar"),
        ("(x + C(g) | f)", "8 correlated"),
        ("z:(1 | g)", "interaction"),
        ("s(x) * f", "by=g"),
        ("(s(x) | f)", "by=g"),
        ("ar1(0 + factor(g) | f)", r"ar1\(t, by=g\)"),
        ("I(2 * s(x))", "term of its own"),
        ("s(x, z)", "one input"),
        ("s(x, 5)", "name each option"),
        ("s(x, df=5)", "no option 'df'"),
        ("s(x, k=z)", "constant"),
        ("s(g, k=9)", "only 8 distinct"),
        ("s(x, k=1e9)", "limit"),
        ("s(f)", "by="),
        ("s(x, by=C(z))", "120 levels"),
        ("s(y)", "response"),
        ("gp(x, kernel='linear')", "matern32"),
        ("gp(x, length_scale=-1)", "positive"),
        ("gp(x, domain=(1, 2))", "cover the data"),
        ("rbf(x, z, centers=[1, 2, 3])", "points of 2"),
    ],
)
def test_mistakes_are_named(data, written, message):
    with pytest.raises(FormulaError, match=message):
        bg.glm(f"y ~ {written}", data)


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ({"(1 | g)": Flat()}, "proper prior"),
        ({"gp(x)": Normal(0, 1)}, "Kernel"),
        ({"z": Kernel(1, 1)}, "gp"),
        (ZellnerG(), "priors of their own"),
    ],
)
def test_unsuitable_priors_are_refused(data, prior, message):
    with pytest.raises(PriorError, match=message):
        bg.glm("y ~ z + gp(x) + (1 | g)", data, prior=prior)


def test_one_prior_covers_plain_and_radial_columns_only(data):
    model = bg.glm("y ~ z + s(x) + rbf(z, k=3) + (1 | g)", data, prior=Normal(0, 7))
    stated = model.prior_summary()
    assert list(stated.index[stated["scale"] == 7]) == [
        "z",
        *(f"rbf(z, k=3)[{j}]" for j in range(3)),
    ]
    assert list(stated.index) == list(model.sample_prior(2).columns)


def test_radial_columns_are_gaussian_bumps(data):
    centers = np.array([[1.0, 0.0], [4.0, -1.0]])
    model = bg.glm("y ~ 0 + rbf(x, z, centers=centers, width=[2, 1])", data)
    gaps = (data[["x", "z"]].to_numpy()[:, None] - centers) / [2, 1]
    columns = model.rows.designs[0].take(slice(None)).to_array()
    assert_allclose(columns, np.exp(-(gaps**2).sum(axis=-1) / 2))


def test_answers_do_not_depend_on_the_names_of_levels(data):
    renamed = data.assign(g=data["g"].map(dict(enumerate("hcafbged"))))[::-1]
    one, two = (bg.glm("count ~ x + (1 | g)", each, "poisson").fit() for each in (data, renamed))
    effects = two.group_effects("(1|g)").loc[list("hcafbged")]
    assert_allclose(one.group_effects(), effects, atol=2e-3)
    assert one.log_marginal_likelihood == pytest.approx(two.log_marginal_likelihood, abs=0.005)


@pytest.mark.parametrize("term", ["s(x)", "gp(x, k=20)", "rbf(x, z, k=8)", "(0 + x | g)"])
def test_answers_do_not_depend_on_units_or_on_how_rows_are_repeated(data, term):
    counts = np.arange(120) % 2 + 1
    scaled = data.loc[data.index.repeat(counts)].eval("x = 1e5 * x\ny = y / 1000")
    one = bg.glm(f"y ~ {term}", data, freq_weights=counts).fit().predict()
    two = bg.glm(f"y ~ {term}", scaled).fit().predict().groupby(level=0).first()
    assert_allclose(one, 1000 * two, atol=2e-3)


def test_a_new_level_comes_from_the_population(res):
    new = pd.DataFrame({"z": 0.0, "x": 3.0, "g": [0, 98, 99]})
    table, draws = res.get_prediction(new).summary_frame(), res.sample(20_000)
    assert table["mean_se"][1] > 4 * table["mean_se"][0]
    assert table["mean_se"][1] ** 2 > (draws["prior_scale[(1 | g)]"] ** 2).mean()
    assert table["mean"][0] - table["mean"][1] == pytest.approx(res.params["(1 | g)[0]"])


def test_new_levels_are_simulated_independently(res):
    new = pd.DataFrame({"z": 0.0, "x": 3.0, "g": [98, 98, 99]})
    drawn, draws = res.simulate(new, 8000).to_numpy(), res.sample(20_000)
    noise, between = ((draws[name] ** 2).mean() for name in ("sigma", "prior_scale[(1 | g)]"))
    assert np.var(drawn[0] - drawn[1]) == pytest.approx(2 * noise, rel=0.1)
    assert np.var(drawn[0] - drawn[2]) == pytest.approx(2 * noise + 2 * between, rel=0.1)


def test_a_new_pair_of_known_levels_is_a_new_group(data):
    prior = {"(1 | f:g)": Normal(0, 2)}
    res = bg.glm("y ~ 0 + (1 | f:g)", data.query("f == 'u' or g > 0"), prior=prior).fit()
    table = res.get_prediction({"f": ["u", "v"], "g": 0}).summary_frame()
    assert_allclose(table["mean"], [res.group_effects()["mean"]["(1 | f:g)", "u:0"], 0], atol=1e-9)
    assert table["mean_se"][1] == pytest.approx(2)


def test_a_misspelt_level_and_swapped_sides_are_pointed_out(data):
    with pytest.warns(DataWarning, match="looks like the known level 'u'"):
        bg.glm("y ~ (1 | f)", data).new_rows({"f": ["U "]})
    with pytest.warns(DataWarning, match="fractions"):
        bg.glm("y ~ (1 | x)", data)


def test_beyond_the_data_a_smooth_is_straight_and_a_process_refuses(res, data):
    with pytest.warns(DataWarning, match="straight line"):
        table = res.get_prediction({"z": 0, "g": 0, "x": [6.5, 7.5, 8.5]}).summary_frame()
    assert np.diff(table["mean"], 2) == pytest.approx(0, abs=1e-9)
    assert (np.diff(table["mean_se"]) > 0).all()
    with pytest.raises(DataError, match="x = 9 is outside the domain"):
        bg.glm("y ~ gp(x)", data).new_rows({"x": [9]})
    assert bg.glm("y ~ gp(x, domain=(0, 9))", data).new_rows({"x": [9]})[0].n_rows == 1


def test_each_level_gets_its_own_curve(data):
    truth = np.where(data["f"] == "u", np.sin(data["x"]), 3 - np.cos(data["x"]))
    res = bg.glm("y ~ s(x, by=f)", data.assign(y=truth + 0.05 * data["z"])).fit()
    assert abs(res.predict(data) - truth).max() < 0.12


def test_a_basis_that_is_too_coarse_gets_a_note(data, res):
    wiggly = data.assign(y=np.sin(4 * data["x"]) + 0.1 * data["z"])
    assert "larger k" in str(bg.glm("y ~ s(x, k=10)", wiggly).fit().diagnostics.notes)
    assert "larger k" in str(bg.glm("y ~ gp(x, k=18)", wiggly).fit().diagnostics.notes)
    assert "larger k" not in str(res.diagnostics.notes)


def test_groups_without_events_call_for_no_note(data):
    events = data.assign(event=(data["z"] > 0) & (data["g"] > 0))
    res = bg.glm("event ~ (1 | g)", events, "binomial", prior={"(1 | g)": Normal(0, 0.5)}).fit()
    assert not [
        note for note in res.diagnostics.notes if "prior sets" in note or "identifies" in note
    ]


def test_few_groups_under_a_log_link_get_a_note(data):
    few = bg.glm("count ~ (1 | f)", data.eval("count = count * (1 + 9 * (f == 'u'))"), "poisson")
    assert "new level" in str(few.fit().diagnostics.notes)
    assert "new level" not in str(
        bg.glm("count ~ (1 | g)", data, "poisson").fit().diagnostics.notes
    )


def test_each_term_is_one_row_of_the_summary_and_none_of_the_plots(res):
    table = res.summary().table
    assert list(table.index) == ["Intercept", "z", "sigma", "s(x)", "(1 | g)"]
    assert table.loc["(1 | g)", "mean"] == res.hyperparameters["prior_scale[(1 | g)]"]
    assert 4 < table.loc["s(x)", "edf"] < 10
    assert [label.get_text() for label in res.plot_coefficients().axes[0].get_yticklabels()] == [
        "z"
    ]
    assert len([ax for ax in res.plot_posterior().axes if ax.get_xlabel()]) == 5


def test_a_learned_scale_has_no_interval(data):
    summary = bg.glm("y ~ (1 | g)", data, prior={"(1 | g)": Normal(0, "learn")}).fit().summary()
    assert summary.sections[-1].rows[0][2:] == ("learned", "", "", "", "")
    assert summary.table.loc["(1 | g)", ["sd", "lower"]].isna().all()


def test_the_summary_shows_inclusion_and_pruning(data):
    data = data.assign(y=data["x"] + np.resize([1, 1, -1, -1], 120), z=np.resize([1, -1], 120))
    res = bg.glm("y ~ x + z", data, prior=bg.priors.SpikeSlab(0.5, 1)).fit()
    assert_allclose(res.summary().table["inclusion"][["x", "z"]], res.inclusion_probabilities)
    summary = bg.glm("y ~ x + z", data, prior=bg.priors.ARD()).fit().summary()
    assert list(summary.table.index) == ["Intercept", "x", "z", "sigma"]
    assert [row[0] for row in summary.sections[0].rows if "pruned" in row] == ["z"]


def test_groups_in_a_dispersion_formula(data):
    noisy = data.assign(y=data["z"] * np.where(data["g"] < 4, 0.3, 3))
    prior = {"(1 | g)": Normal(0, HalfNormal(2))}
    res = bg.glm("y ~ 1", noisy, dispersion_formula="~ (1 | g)", prior_dispersion=prior).fit()
    assert list(res.group_effects("sigma:(1 | g)")["mean"] > 0) == [False] * 4 + [True] * 4
    with pytest.raises(InputError, match=r"has 'sigma:\(1 \| g\)'"):
        res.group_effects("g")


def test_each_class_has_its_own_group_effects(data):
    kinds = np.where(data["z"] > 0, data["g"] % 3, np.arange(120) // 8 % 3)
    res = bg.glm(
        "kind ~ (1 | g)", data.assign(kind=kinds.astype(str).astype(object) + "k"), "categorical"
    ).fit()
    effects = res.group_effects("(1 | g)")["mean"]
    assert effects["1k", 1] > 0 > effects["1k", 0]
    assert effects["2k", 2] == res.params["2k:(1 | g)[2]"]


def test_a_missing_group_column_points_to_the_other_meanings(res):
    with pytest.raises(DataError, match=r"no column 'g'.*population"):
        res.predict({"x": [1.0], "z": 0.0})


def test_an_update_keeps_the_step_of_a_series(data):
    res = bg.glm("y ~ ar1(g)", data[data.g.isin([2, 4])]).fit()
    assert list(res.update(data[data.g == 0]).group_effects("ar1(g)").index) == [0, 2, 4]
    assert len(res.group_effects("g")) == 2
    with pytest.warns(DataWarning), pytest.raises(DataError, match="between the steps"):
        res.update(data[data.g == 7])


def test_a_pickled_fit_predicts_alike(res):
    new = {"z": 0.0, "x": [1.0, 2.0], "g": [3, 99]}
    assert_allclose(pickle.loads(pickle.dumps(res)).predict(new), res.predict(new))

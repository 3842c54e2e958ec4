"""Averages over groups and models with many levels, against quadrature and NumPy on `sample()`."""

import warnings

import numpy as np
import pytest
from scipy import integrate, special, stats

import bayesglm as bg
from bayesglm.analysis import derived
from bayesglm.analysis.averages import Axis
from bayesglm.analysis.estimand import Estimand
from bayesglm.analysis.utilities import average_softmax
from bayesglm.posterior.mixture import Mixture
from bayesglm.priors.densities import LaplaceDensity, NormalDensity, StudentDensity
from benchmarks.prediction import table
from tests.analysis.test_estimands import DATA, assert_describes, simulated

pytestmark = pytest.mark.filterwarnings("ignore:.*far tail:bayesglm.AccuracyWarning")

GRID = np.linspace(-11, 11, 441)
ON_GRID = special.softmax(-(GRID**2) / 2)
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(16)
WEIGHTS = WEIGHTS / WEIGHTS.sum()


def with_responses(data):
    rng = np.random.default_rng(0)
    return data.assign(
        grade=np.digitize(data["z"] + rng.logistic(size=len(data)), [-1, 0.5]),
        zeros=rng.poisson(4 * data["y"] ** 0.5) * (rng.random(len(data)) > 0.3),
    )


RATED = with_responses(DATA)
MANY = with_responses(simulated(2400, 400)).assign(days=lambda d: 1 + d["h"] / 4)


def normal(predictor, sd):
    return Axis(predictor, np.asarray(sd), NormalDensity())


def softmax_on_a_grid(eta, sd):
    first, second = np.meshgrid(eta[0] + sd[0] * GRID, eta[1] + sd[1] * GRID)
    return special.softmax([0 * first, first, second], axis=0) @ ON_GRID @ ON_GRID


@pytest.fixture
def learned_from(monkeypatch):
    """The sizes of the blocks that are evaluated at every point of the posterior."""
    sizes, original = [], derived.over_points

    def counted(predictive, *others):
        sizes.append(predictive.n_rows)
        return original(predictive, *others)

    monkeypatch.setattr(derived, "over_points", counted)
    return sizes


@pytest.mark.parametrize(("apart", "widest"), [(1, 0.5), (5, 1.5), (8, 3), (3, 5)])
def test_even_a_rare_class_has_its_average_over_groups(apart, widest):
    rng = np.random.default_rng(0)
    eta, sd = rng.normal(0, apart, (2, 12)), rng.uniform(0, widest, (2, 12))
    found = average_softmax(*(np.vstack([np.zeros(12), each]) for each in (eta, sd)))
    wanted = np.transpose(list(map(softmax_on_a_grid, eta.T, sd.T)))
    np.testing.assert_allclose(found, wanted, rtol=3e-3)


@pytest.mark.parametrize("classes", [2, 3, 4, 5])
def test_each_rule_for_classes_holds_up_to_its_widest_sd(classes):
    rng = np.random.default_rng(0)
    widest = np.array([0.75, 1.1, 1.35, 1.6, 2.0, 2.45])[: 8 - classes].repeat(4)
    eta = rng.normal(size=(classes, len(widest))) * np.resize([1, 3, 8, 60], len(widest))
    sd = np.outer(np.arange(classes) > 0, widest)
    z, weights = np.polynomial.hermite_e.hermegauss(80 // classes)
    at = np.indices((len(z),) * (classes - 1)).reshape(classes - 1, -1)
    effects = np.vstack([0 * at[0], z[at]])[:, None] * sd[..., None]
    wanted = special.softmax(eta[..., None] + effects, 0) @ (weights / weights.sum())[at].prod(0)
    np.testing.assert_allclose(average_softmax(eta, sd), wanted, rtol=3e-3)


def test_many_classes_without_effects_keep_their_softmax():
    eta = np.random.default_rng(0).normal(0, 15, (100, 300))
    np.testing.assert_allclose(average_softmax(eta, 0 * eta), special.softmax(eta, 0), rtol=3e-3)


def test_classes_past_the_table_are_averaged_and_missing_ones_stay_missing():
    expectation = Estimand.of(bg.glm("grade ~ x", RATED, "categorical")).expectation
    eta, sd = np.array([[0.5, 0.5, np.nan], [-1, -1, 0]]), np.array([[1, 7, 1], [2, 2, 2.0]])
    found = expectation.averaged(list(eta), [normal(0, sd[0]), normal(1, sd[1])], None)
    wanted = np.transpose(list(map(softmax_on_a_grid, eta.T, sd.T)))
    np.testing.assert_allclose(found, wanted, rtol=3e-3)


@pytest.mark.parametrize("count", [20, 4000])
@pytest.mark.parametrize(
    ("left", "family", "back"),
    [
        ("grade", bg.families.Ordinal("logit"), False),
        ("grade", bg.families.Ordinal("probit"), False),
        ("grade", bg.families.Ordinal("cloglog"), False),
        ("zeros", "zero_inflated_negative_binomial", False),
        ("zeros", "hurdle_poisson", False),
        ("y", "weibull", False),
        ("z", "student_t", False),
        ("log10(y)", "gaussian", True),
        ("log1p(y)", "gaussian", True),
        ("np.cbrt(y)", "gaussian", True),
    ],
)
def test_every_short_way_to_an_average_is_the_integral(left, family, back, count):
    model, rng = bg.glm(f"{left} ~ x", RATED, family), np.random.default_rng(0)
    expectation = Estimand.of(model, back_transform=back).expectation
    eta, sd = rng.normal(0, 1.5, (2, count)), rng.uniform(0.1, 0.9, (2, count))
    others = list(rng.uniform(0.2, 0.6, (len(model.family.extras), 2, 1)))
    found = expectation.averaged([eta, *others], [normal(0, sd)], None)[..., :20]
    moved = (expectation.given([(eta + z * sd)[:, :20], *others], None) for z in GRID)
    wanted = sum(weight * each for weight, each in zip(ON_GRID, moved, strict=True))
    np.testing.assert_allclose(found, wanted, rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize("count", [20, 4000])
@pytest.mark.parametrize("which", ["mean", "zero", "conditional"])
@pytest.mark.parametrize("family", ["hurdle_poisson", "zero_inflated_poisson"])
def test_an_average_over_effects_in_both_parts(family, which, count):
    expectation = Estimand.of(bg.glm("zeros ~ x", RATED, family)).asking(which).expectation
    rng = np.random.default_rng(0)
    eta, sd = rng.normal(0, 1.5, (2, 2, count)), rng.uniform(0.1, 1.2, (2, 2, 1))
    found = expectation.averaged(list(eta), [normal(0, sd[0]), normal(1, sd[1])], None)
    first, second = eta[:, None, :, :20] + NODES[:, None, None] * sd[:, None]
    wanted = expectation.given(list(np.broadcast_arrays(first[:, None], second)), None)
    np.testing.assert_allclose(found[:, :20], (wanted.T @ WEIGHTS @ WEIGHTS).T, rtol=2e-3)


@pytest.mark.parametrize("count", [3, 8000])
@pytest.mark.parametrize("beside", [0, 0.7])
@pytest.mark.parametrize(
    ("left", "family"), [("I(1 * (grade > 0))", "binomial"), ("grade", "ordinal")]
)
@pytest.mark.parametrize(
    ("density", "known"),
    [
        (StudentDensity(4), stats.t(4)),
        (StudentDensity(1), stats.cauchy()),
        (LaplaceDensity(), stats.laplace()),
    ],
)
def test_a_rare_outcome_s_average_over_heavy_tailed_effects(
    density, known, left, family, beside, count
):
    """At the first predictor, it comes almost wholly from one level in a thousand."""
    model = bg.glm(f"{left} ~ x", RATED, family)
    expectation, others = Estimand.of(model).expectation, [np.zeros((1, 1))] * (family == "ordinal")
    eta, sd = np.resize([-9, -2, 1.0], (1, count)), np.resize([1, 0.3, 2], (1, count))
    axes = [Axis(0, sd, density)] + [normal(0, [[beside]])] * bool(beside)
    found = expectation.averaged([eta, *others], axes, None)[..., 0, :3]

    def at(z):
        moved = eta[:, :3] + z * sd[:, :3] + beside * NODES[:, None]
        return WEIGHTS @ expectation.given([moved, *others], None) * known.pdf(z)

    wanted = integrate.quad_vec(at, -np.inf, np.inf, epsrel=1e-6, points=[0])[0]
    np.testing.assert_allclose(found, wanted, rtol=3e-3)


def test_many_rows_of_a_population_of_unordered_classes(learned_from):
    results = bg.glm("grade ~ x + (1 | g)", RATED, "categorical").fit()
    new = simulated(5000, 30, seed=1)
    frame = results.get_prediction(new, groups="population").summary_frame()
    assert sum(learned_from) < 500
    theta, x = results.sample(20_000), new["x"].to_numpy()[:3]
    fixed = [name for name in results.params.index if "(1 | g)" not in name]
    eta = [theta[own].to_numpy() @ [np.ones(3), x] for own in np.reshape(fixed, (2, 2))]
    sd = theta[results.hyperparameters.index].to_numpy()
    chances = sum(
        u * v * special.softmax([0 * eta[0], eta[0] + a * sd, eta[1] + b * sd], axis=0)
        for a, u in zip(NODES, WEIGHTS, strict=True)
        for b, v in zip(NODES, WEIGHTS, strict=True)
    )
    for label, values in zip(frame["mean"], chances, strict=True):
        assert_describes(frame.xs(label, axis=1, level=1)[:3], values)


@pytest.mark.parametrize("groups", ["observed", "population"])
def test_many_rows_with_groups_in_the_zero_part(groups, learned_from):
    data = with_responses(simulated(1500, 60))
    data["zeros"] *= np.random.default_rng(1).random(1500) > data["g"] % 3 / 4
    model = bg.glm("zeros ~ x", data, "zero_inflated_poisson", zero_formula="~ (1 | g)")
    results, new = model.fit(), simulated(6000, 60, seed=1)
    frame = results.get_prediction(new, groups=groups).summary_frame(obs=False)
    assert sum(learned_from) < 700
    theta, some = results.sample(40_000), new[:20]
    zero = theta.filter(regex="^zero").to_numpy()
    kept = special.expit(-zero[:, :1] - zero[:, 1 + some["g"]])
    if groups == "population":
        sd = theta[results.hyperparameters.index].to_numpy()
        kept = special.expit(-zero[:, :1] - sd * NODES) @ WEIGHTS[:, None]
    counts = np.exp(theta[["Intercept", "x"]].to_numpy() @ [np.ones(20), some["x"]])
    assert_describes(frame[:20], kept * counts)


@pytest.fixture
def with_many_levels(monkeypatch):
    """A fit, its draws, and those of x's term and of the level in the first rows of `MANY`."""

    def fitted(formula, family, **options):
        results = bg.glm(formula, MANY, family, **options).fit()
        theta = results.sample(40_000)
        # With very many levels, whole points would have to be few.
        monkeypatch.setattr(Mixture, "points", None)
        levels = theta[[f"(1 | g)[{level}]" for level in MANY["g"][:12]]].to_numpy()
        return results, theta, theta[["x"]].to_numpy() * MANY["x"][:12].to_numpy(), levels

    return fitted


@pytest.mark.parametrize("n_rows", [12, 2400])
@pytest.mark.parametrize("groups", ["observed", "population"])
def test_ratings_with_many_levels(groups, n_rows, with_many_levels):
    results, theta, slope, levels = with_many_levels("grade ~ x + (1 | g)", "ordinal")
    frame = results.get_prediction(MANY[:n_rows], groups=groups).summary_frame()
    effects, weights = levels[..., None], np.ones(1)
    if groups == "population":
        effects, weights = theta[["prior_scale[(1 | g)]"]].to_numpy()[..., None] * NODES, WEIGHTS
    low, high = (
        special.expit((theta[[cut]].to_numpy() - slope)[..., None] - effects) @ weights
        for cut in ("cut[0|1]", "cut[1|2]")
    )
    for label, values in zip(frame["mean"], [low, high - low, 1 - high], strict=True):
        assert_describes(frame.xs(label, axis=1, level=1)[:12], values)


def test_zeros_with_many_levels_and_an_exposure(with_many_levels, monkeypatch):
    fitted = with_many_levels("zeros ~ x + (1 | g)", "hurdle_poisson", exposure="days")
    results, theta, slope, levels = fitted
    rate = np.exp(theta[["Intercept"]].to_numpy() + slope + levels) * MANY["days"][:12].to_numpy()
    monkeypatch.setattr(derived, "_BEND", 0.0)  # so that no row does without points
    frame = results.get_prediction(MANY[:12]).summary_frame(obs=False)
    assert_describes(
        frame, special.expit(-theta[["zero:Intercept"]].to_numpy()) * rate / -np.expm1(-rate)
    )


def test_survival_with_many_levels(with_many_levels):
    results, theta, slope, levels = with_many_levels("y ~ x + (1 | g)", "weibull")
    scale = np.exp(theta[["Intercept"]].to_numpy() + slope + levels)
    curves = np.exp(-((0.8 / scale) ** theta[["shape"]].to_numpy()))
    wanted = [curves.mean(axis=0), *np.quantile(curves, [0.025, 0.975], axis=0)]
    errors = abs(results.survival(MANY[:12], 0.8).to_numpy().T - wanted) / curves.std(axis=0)
    assert (errors.max(axis=1) < [0.05, 0.15, 0.15]).all()


@pytest.mark.parametrize("groups", ["observed", "population"])
@pytest.mark.parametrize("lacking", ["none", "some", "all"])
def test_many_means_need_no_variable_of_the_dispersion(groups, lacking):
    model = bg.glm("z ~ x + (1 | g)", DATA, dispersion_formula="~ (1 | h)")
    results, new = model.fit(), simulated(2500, 30, seed=1)
    new = {"none": new, "some": new.assign(h=new["h"].mask(new.index == 1)), "all": new[["x", "g"]]}
    theta, some = results.sample(20_000), new[lacking][:5]
    eta = theta[["Intercept", "x"]].to_numpy() @ [np.ones(5), some["x"]]
    if groups == "observed":
        eta += theta[[f"(1 | g)[{level}]" for level in some["g"]]].to_numpy()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bg.DataWarning)
        prediction = results.get_prediction(new[lacking], groups=groups)
        frame, means = prediction.summary_frame(), prediction.predicted_mean
    assert_describes(frame[:5], eta)
    assert_describes(frame.assign(mean=means)[:5], eta)


def test_class_limits_for_a_new_level_follow_the_long_tails_of_a_group_sd():
    data, new = table("ordinal", 200, 12, 1), table("ordinal", 40, 12, 2)
    results = bg.glm("y ~ x0 + x1 + x2 + (1 | g)", data, "ordinal").fit()
    frame = results.get_prediction(new, groups="new").summary_frame()
    values = results.sample_predictions(new, 100_000, groups="new").to_numpy()
    for label, own in zip(frame["mean"], values.reshape(40, 4, -1).transpose(1, 2, 0), strict=True):
        assert_describes(frame.xs(label, axis=1, level=1), own)

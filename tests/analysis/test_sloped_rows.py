"""Many predictions from many levels, sloped or crossed, against NumPy on the posterior draws."""

import numpy as np
import pandas as pd
import pytest

import bayesglm as bg
from bayesglm.posterior.arrow import ArrowGaussian
from bayesglm.posterior.pruned import pruned

LEVELS, NEW_ROWS = 70, 40_000


def table(rows, seed, crossed=False):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["x", "w"])
    data["item"] = np.random.default_rng(seed + 10).integers(60, size=rows)
    data["age"] = 20 * np.exp(0.4 * data["w"])
    data["g"], data["h"] = rng.integers(LEVELS, size=rows), rng.integers(8, size=rows)
    eta = 0.3 * data["x"] + np.random.default_rng(0).normal(0, 0.7, LEVELS)[data["g"]]
    eta += np.random.default_rng(1).normal(0, 0.5, 60)[data["item"]] * crossed
    counts, latent = rng.poisson(np.exp(eta)), eta + rng.logistic(size=rows)
    return data.assign(
        gaussian=latent,
        poisson=counts,
        zero_inflated_poisson=counts * (rng.random(rows) > 0.3),
        ordinal=np.digitize(latent, [-1, 1]),
    )


@pytest.mark.filterwarnings("ignore:The mean and its sd rest on a far tail")
@pytest.mark.parametrize(
    ("family", "terms"),
    [
        ("gaussian", "0 + (x + w || g)"),
        ("gaussian", "x + (I(x * 1e25) | g)"),
        ("poisson", "x + w + (x + w || g)"),
        ("poisson", "x + age + (x + age | g)"),
        ("poisson", "x + w + (x + w | h)"),
        ("poisson", "x + (x | g) + (1 | h)"),
        ("poisson", "x + (1 | g) + (1 | item)"),
        ("ordinal", "x + (1 | g) + (1 | item)"),
        ("zero_inflated_poisson", "x + (x | g)"),
        ("ordinal", "x + (x | g)"),
        ("ordinal", "x + age + (x + age || g)"),
    ],
)
def test_the_widest_rows_hold_without_a_pass_for_each_node(family, terms, monkeypatch):
    data, new = table(2000, 1, crossed="item" in terms), table(NEW_ROWS, 2)
    results = bg.glm(f"{family} ~ {terms}", data, family).fit()
    passed, of_rows = [], ArrowGaussian.of_rows

    def counted(self, rows):
        passed.append(len(rows.level))
        return of_rows(self, rows)

    monkeypatch.setattr(ArrowGaussian, "of_rows", counted)
    frame = results.get_prediction(new).summary_frame(obs=False)
    assert sum(passed) < 6 * NEW_ROWS

    some = frame.index[:10].union(frame[["mean_se"]].max(axis=1).nlargest(30).index)
    found = frame.loc[some].to_numpy().reshape(len(some), 4, -1).swapaxes(0, 1)
    drawn = results.sample_predictions(new.loc[some], 60_000).to_numpy()
    drawn = drawn.reshape(len(some), -1, 60_000)
    truth = [drawn.mean(axis=2), drawn.std(axis=2), *np.quantile(drawn, [0.025, 0.975], axis=2)]
    # A middle class's limit can miss in an extreme row, as docs/methods.md says.
    errors = (abs(found - truth) / truth[1])[..., [0, -1]].max(axis=(1, 2))
    np.testing.assert_array_less(errors, [0.05, 0.05, 0.15, 0.15])


def test_a_crossed_level_keeps_its_shape_when_it_is_spared_the_others():
    rng, rows = np.random.default_rng(0), 1500
    data = pd.DataFrame({"g": rng.integers(300, size=rows), "h": rng.integers(150, size=rows)})
    effects = rng.normal(size=(2, 300))
    data["y"] = rng.poisson(np.exp(effects[0, data["g"]] + effects[1, data["h"]] - 1))
    results = bg.glm("y ~ (1 | g) + (1 | h)", data, "poisson").fit()
    matrix, posterior = results.model.rows.take(slice(None)).matrices[0], results.fit.posterior
    quick, place = pruned(posterior, matrix), slice(0, matrix.shape[1])
    found, exact = (each.marginals(matrix, place) for each in (quick, posterior))
    tails = np.array([0.025, 0.975])
    assert quick is not posterior
    assert (abs(found.quantile(tails) - exact.quantile(tails)) < 0.02 * exact.sd).all()

"""Do the shortcuts for many rows change the answer?

python -m benchmarks.shortcuts [--cases 100] [--first 0] [--seconds 30]

Each case has 6,000 to 25,000 uneven rows, more than the trust study's truths can afford. It is
fitted by default, and again with every row read in full at every step.
"""

import argparse
import warnings
from unittest import mock

import numpy as np
import pandas as pd

import bayesglm as bg
from bayesglm.inference import modal, tolerances
from bayesglm.inference.ep import thinning
from benchmarks.awkward import pick
from benchmarks.capped import capped, report
from benchmarks.stress import answer, disagreement


def uneven(rng, count, levels):
    """Codes whose frequencies fall as a power of their rank."""
    shares = np.arange(1.0, levels + 1) ** -pick(rng, 0, 1, 2, 3)
    return rng.choice(levels, count, p=shares / shares.sum())


def draw_model(number):
    """A model whose curves may be steep, its events rare and its levels thin; and its rows."""
    rng = np.random.default_rng(number)
    count = pick(rng, 6000, 12_000, 25_000)
    x, u, v = rng.normal(size=count), rng.uniform(-1, 1, count), rng.beta(1, 3, count)
    f, g = uneven(rng, count, pick(rng, 5, 12, 30)), uneven(rng, count, pick(rng, 10, 60, 800))
    factor, groups = rng.normal(0, 0.7, 30)[f], rng.normal(0, pick(rng, 0.05, 0.5, 2), 800)[g]
    curve = pick(rng, 0.3, 1, 3) * np.sin(pick(rng, 2, 6, 12) * u)
    effects = {
        "x + C(f)": 0.3 * x + factor,
        "x + (1 | g)": 0.3 * x + groups,
        "x + C(f) + (1 | g)": factor + groups,
        "x + (x | g)": groups + rng.normal(0, 0.3, 800)[g] * x,
        "x + s(u, k=20)": curve,
        "s(u, k=20) + C(f)": curve + factor,
        "s(u, k=20) + (1 | g)": curve + groups,
        "te(u, v)": curve * v,
        "gp(u)": curve,
    }
    eta = effects[terms := pick(rng, *effects)] + pick(rng, -5, -3, 0, 0, 2)
    mean, latent = np.exp(eta.clip(max=9)), eta + rng.logistic(size=count)
    responses = {
        "binomial": 1 * (latent > 0),
        "poisson": rng.poisson(mean),
        "negative_binomial": rng.poisson(mean * rng.gamma(2, 0.5, count)),
        "gamma": rng.gamma(0.8, mean),
        "hurdle_gamma": rng.gamma(2, mean) * (rng.random(count) > 0.9),
        "ordinal": np.digitize(latent, np.quantile(latent, [0.5, 0.9, 0.995])),
    }
    family = pick(rng, "binomial", "poisson", *responses)
    data = pd.DataFrame({"x": x, "u": u, "v": v, "f": f, "g": g, "y": responses[family]})
    return bg.glm(f"y ~ {terms}", data, family), data


def compare(number):
    """How a case ends if nothing is wrong: "agreed", or "flagged" by one of its two fits."""
    model, data = draw_model(number)
    with warnings.catch_warnings(action="ignore", category=bg.BayesGLMWarning):
        quick = model.fit(progress=False)
        if not quick.diagnostics.reliable:
            return "flagged", quick.method
        with (
            mock.patch.object(modal, "_WORTH_SUBSAMPLING", np.inf),
            mock.patch.object(thinning, "_FEWEST_SAMPLED", len(data)),
            mock.patch.multiple(tolerances, FEWEST_ROWS_TO_FREEZE=np.inf, LENT_CORRECTION=-1),
        ):
            full = model.fit(
                "ep" if quick.method != "corrected_laplace" else "auto", progress=False
            )
        if not full.diagnostics.reliable:
            return "flagged", f"{full.method}, on all rows"
    new = data.loc[[0, data["f"].idxmax(), data["v"].idxmax()]].reset_index(drop=True)
    # Two fits that are each within the targets can be twice that far apart.
    shares = disagreement(answer(full, new), answer(quick, new)) / 2
    assert shares.max() <= 1, f"{shares.idxmax()} differs by {shares.max():.3g} times the allowance"
    return "agreed", quick.method


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=100)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=30, help="CPU time allowed to a case")
    options = parser.parse_args()
    numbers = range(options.first, options.first + options.cases)
    outcomes = list(capped(compare, numbers, options.seconds))
    report(outcomes, ["refused", "flagged", "failed"])
    raise SystemExit(any(each.kind == "failed" for each in outcomes))


if __name__ == "__main__":
    main()

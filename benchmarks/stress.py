"""Do awkward models give the same answer after changes that should not matter?

python -m benchmarks.stress [--cases 500] [--first 0] [--seconds 120]
python -m benchmarks.stress --case 17    # one case, with its data and any traceback

Each case is fitted, reported, saved and loaded. It is then fitted again after all the changes of
`benchmarks.changes` at once. If both fits call themselves reliable, they must agree.
"""

import argparse
import tempfile
import warnings
from itertools import pairwise
from pathlib import Path

import dask
import numpy as np
import pandas as pd

import bayesglm as bg
from benchmarks.awkward import draw_case
from benchmarks.capped import capped, report
from benchmarks.changes import CHANGES, Answer, Variant, changed

# Those of docs/methods.md, in posterior sds and in nats.
TARGETS = pd.Series({"mean": 0.05, "sd": 0.05, "lower": 0.15, "median": 0.15, "upper": 0.15})
EVIDENCE_TARGET = 0.05
LIMITS = {"lower": 0.025, "median": 0.5, "upper": 0.975}
# These routes draw nothing, so two fits by one of them have nearly the same error.
STEADY = "conjugate", "corrected_laplace", "laplace", "mle"
# Their own error is under a fifth of the targets.
DRAWS = 20_000


def stress(number, case=None, changes=CHANGES):
    """How a case ends if nothing is wrong: "agreed", or "flagged" by one of its two fits."""
    case = case or draw_case(number)
    original = Variant(case, rows_to_predict(case))
    variant = changed(original, changes, number)
    try:
        results = exercise(original)
    except bg.BayesGLMError as refusal:
        # Whether a search gives up can turn on rounding; what the input allows cannot.
        if isinstance(refusal, bg.FitError) or is_refused(variant):
            raise
        raise AssertionError(f"refused only before the changes: {refusal}") from refusal
    if not results.diagnostics.reliable:
        return "flagged", results.method
    if results.fit.peakless:
        return "flagged", "a learned value without a peak"
    if type(case.arguments["prior"]).__name__ == "ARD" and "duplicate" in case.quirks:
        return "flagged", "ARD keeps either of two equal columns"
    try:
        again = exercise(variant)
    except bg.BayesGLMError as refusal:
        raise AssertionError(f"refused after the changes: {refusal}") from refusal
    if not again.diagnostics.reliable:
        return "flagged", f"{again.method}, after the changes"
    shares = disagreement(answer(results, original.new), variant.undo(answer(again, variant.new)))
    # Two fits that are each within the targets can be twice that far apart.
    shares /= slack(case) * (1 if results.method == again.method in STEADY else 2)
    assert shares.max() <= 1, f"{shares.idxmax()} differs by {shares.max():.3g} times the allowance"
    return "agreed", results.method


def rows_to_predict(case):
    """The first few that count in the fit, so that their levels are known."""
    data = case.data
    return (data[data["freq_weights"] > 0] if "freq_weights" in data else data).head(3)


def is_refused(variant):
    """Whether the library refuses the case."""
    try:
        exercise(variant)
    except bg.BayesGLMError:
        return True
    return False


def slack(case):
    """The targets double under heavy-tailed or sparse priors."""
    hard = "StudentT", "Cauchy", "Laplace", "ARD", "Horseshoe", "SpikeSlab"
    return 2 if type(case.arguments["prior"]).__name__ in hard else 1


def answer(results, new):
    """The parameters, the linear predictors and means of some rows, and the evidence."""
    with warnings.catch_warnings(action="ignore", category=bg.BayesGLMWarning):
        table = results.summary_frame()[TARGETS.index]
        draws = results.sample_predictions(new, DRAWS, which="linear").to_numpy().reshape(-1, DRAWS)
        means = results.get_prediction(new).summary_frame()
    linear = pd.DataFrame(np.quantile(draws, [*LIMITS.values()], axis=1).T, columns=[*LIMITS])
    if table["sd"].notna().all():
        linear = linear.assign(mean=draws.mean(axis=1), sd=draws.std(axis=1))
    means = pd.DataFrame({"mean": np.ravel(means["mean"]), "unit": np.ravel(means["mean_se"])})
    # A mean that is smaller than its sd may rest on a far tail, as do a gp's single waves.
    if results.model.family.link.name != "identity":
        means = means.where(means["unit"] < means["mean"] / 2)
    table = table[~table.index.str.contains(r"(?:^|:)gp\(")]
    table = pd.concat([table, linear.rename("linear {}".format), means.rename("mean {}".format)])
    width = (table["upper"] - table["lower"]) / 3.92
    table["unit"] = table["unit"].fillna(table["sd"]).fillna(width)
    evidence = results.fit.evidence
    return Answer(table, np.nan if evidence is None or evidence.doubt else evidence.value)


def disagreement(first, second):
    """Each figure's difference as a share of its target, for those that both answers have."""
    kept = second.table.dropna(how="all")
    unknown = kept.index.difference(first.table.index)
    assert unknown.empty, f"only one fit has {unknown[0]}"
    table = first.table.loc[kept.index]
    # A learned parameter has no sd, and is found to about a hundredth of its value.
    unit = table["unit"].where(table["unit"] > 0, 0.2 * table["mean"].abs())
    shares = (kept - table)[TARGETS.index].abs().div(unit, axis=0) / TARGETS
    found = {f"the {figure} of {name}": share for (name, figure), share in shares.stack().items()}
    found["the evidence"] = abs(first.evidence - second.evidence) / EVIDENCE_TARGET
    return pd.Series(found).dropna()


def exercise(variant):
    """Fit, report, predict, save and load, and check that the results hang together."""
    new = variant.new
    with warnings.catch_warnings(record=True) as given, dask.config.set(scheduler="synchronous"):
        warnings.simplefilter("error")
        warnings.simplefilter("always", bg.BayesGLMWarning)
        results = variant.model().fit(**variant.case.options, progress=False)
        warned = any(each.category is bg.AccuracyWarning for each in given)
        assert results.diagnostics.reliable or warned, "an unreliable fit gave no warning"
        frame = results.summary_frame()
        check_estimates(frame, results.diagnostics)
        if results.diagnostics.reliable:
            check_draws(frame, results.sample(DRAWS // 4))
        assert results.summary().as_text()

        given.clear()
        predicted = results.predict(new)
        assert given or np.isfinite(predicted).all(axis=None), "a mean is not finite, in silence"
        check_means(predicted, results.model.family)
        given.clear()
        intervals = results.get_prediction(new).summary_frame()
        assert given or np.isfinite(intervals).all(axis=None), "a limit is not finite, in silence"
        check_intervals(intervals, predicted)

        in_memory = not dask.is_dask_collection(variant.container(new))
        for remove_data in [True, False] if in_memory else [True]:
            with tempfile.TemporaryDirectory() as folder:
                results.save(Path(folder, "fit.bglm"), remove_data=remove_data)
                loaded = bg.load(Path(folder, "fit.bglm"))
            assert loaded.summary_frame().equals(frame), "loading changed the estimates"
            assert loaded.predict(new).equals(predicted), "loading changed the predictions"
    return results


def check_draws(frame, draws):
    """The table's limits are within their targets of where they should cut the draws."""
    unit = frame["sd"].fillna((frame["upper"] - frame["lower"]) / 3.92)
    for figure, level in LIMITS.items():
        target = TARGETS[figure] * unit + 1e-9 * frame[figure].abs()
        below, up_to = (draws < frame[figure] - target), (draws <= frame[figure] + target)
        room = 5 * np.sqrt(level * (1 - level) / len(draws))
        astray = (below.mean() > level + room) | (up_to.mean() < level - room)
        assert not astray.any(), f"the draws miss the {figure} of {astray.idxmax()}"


def check_estimates(frame, diagnostics):
    """Estimates are finite and in order, unless a note says why not."""
    explained = not diagnostics.reliable or any("NaN" in note for note in diagnostics.notes)
    limits, moments = frame[["lower", "median", "upper"]], frame[["mean", "sd"]]
    assert limits.notna().all(axis=None), "a quantile is NaN"
    assert explained or np.isfinite(limits).all(axis=None), "a quantile is infinite, in silence"
    assert explained or np.isfinite(moments).all(axis=None), "a moment is not finite, in silence"
    assert in_order(*limits.to_numpy().T), "the quantiles are out of order"
    assert not (frame["sd"] < 0).any(), "an sd is negative"
    assert frame["prob_positive"].between(0, 1).all(), "prob_positive is not a probability"
    # No distribution has its median more than one sd from its mean.
    gap = (frame["mean"] - frame["median"]).abs() - 1e-9 * frame["median"].abs()
    assert not diagnostics.reliable or not (gap > 1.05 * frame["sd"]).any(), "a mean is astray"


def check_means(predicted, family):
    """Means lie in the family's range, and class probabilities sum to one."""
    if predicted.ndim == 2:
        assert np.allclose(predicted.dropna().sum(axis=1), 1), "probabilities do not sum to one"
    else:
        low, high = family.support
        assert in_order(low, predicted.to_numpy(), high), "a mean is outside the family's range"


def check_intervals(intervals, predicted):
    """Limits are in order, around the mean that `predict` gave."""
    same = np.allclose(intervals["mean"], predicted, rtol=1e-6, atol=0, equal_nan=True)
    close = not (abs(intervals["mean"] - predicted) > 1e-6 * intervals["mean_se"]).any(axis=None)
    assert same or close, "predict and get_prediction disagree"
    for kind in "mean", "obs":
        if f"{kind}_ci_lower" in intervals:
            ends = (intervals[f"{kind}_ci_{end}"].to_numpy() for end in ("lower", "upper"))
            assert in_order(*ends), f"the {kind} limits are out of order"


def in_order(*values):
    """Whether each value is at most the next, up to rounding; NaN is let through."""
    pairs = pairwise(values)
    return not any(np.any((a > b) & ~np.isclose(a, b, rtol=1e-9, atol=0)) for a, b in pairs)


def explain(number):
    """Print a case, and its outcome under each change alone."""
    case = draw_case(number)
    print(case, case.data.head(8).to_string(), sep="\n")
    exercise(Variant(case, rows_to_predict(case)))
    for change in CHANGES:
        try:
            print(change.__name__, *stress(number, changes=[change]))
        except AssertionError as error:
            print(change.__name__, "FAILED:", error)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=500)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=120, help="CPU time allowed to a case")
    parser.add_argument("--case", type=int, help="rerun one case, a change at a time")
    options = parser.parse_args()
    if options.case is not None:
        return explain(options.case)
    outcomes = []
    for each in capped(
        stress, range(options.first, options.first + options.cases), options.seconds
    ):
        outcomes.append(each)
        if each.kind == "failed" or len(outcomes) % 100 == 0:
            print(f"{each.number}: {each.kind} {each.cause}", flush=True)
    report(outcomes, ["refused", "flagged", "out of time", "failed"])
    raise SystemExit(any(each.kind == "failed" for each in outcomes))


if __name__ == "__main__":
    main()

"""Compare a fit with the truth, in shares of the tolerances that the manual states."""

import numpy as np
import pandas as pd

TOLERANCES = pd.Series({"mean": 0.05, "sd": 0.05, "lower": 0.15, "median": 0.15, "upper": 0.15})
# Past this, an sd rests on the far tail, and 10,000 independent draws often miss it by over 5%. The
# mean and the limits of such a quantity are judged, but not its sd. Past the second, the truth's
# own grid or draws stop short of the tail that decides the mean too.
MOST_KURTOSIS, MOST_KURTOSIS_FOR_MEAN = 30, 1e4
JUDGED = ["parameters", "predictions", "effects", "evidence"]


def shares(found, truth, errors=0.0, slack=1.0):
    """Each figure's error over its tolerance, once the truth's own `errors` are forgiven."""
    found, figures = found.reindex(truth.index)[TOLERANCES.index], truth[TOLERANCES.index]
    gaps = ((found - figures).abs() - errors).clip(lower=0)
    # A figure left out is a miss, but for the medians of predictions, which are not reported, and
    # for moments under the heavy-tailed priors that have slack, which need not exist.
    missing = found.isna() & figures.notna()
    missing.loc[truth.index.str.startswith("mean "), "median"] = False
    missing[["mean", "sd"]] &= slack == 1
    gaps = gaps.mask(missing, np.inf)
    if "kurtosis" in truth:
        gaps.loc[truth["kurtosis"].abs() > MOST_KURTOSIS, "sd"] = np.nan
        gaps.loc[truth["kurtosis"].abs() > MOST_KURTOSIS_FOR_MEAN, "mean"] = np.nan
    return gaps.div(truth["sd"], axis=0) / TOLERANCES / slack


def verdict(results, found, truth, evidence=None, errors=0.0, slack=1.0):
    """The fit's own verdict beside its worst error of each kind."""
    table = shares(found, truth, errors, slack)
    worst = table.max(axis=1)
    kinds = np.select(
        [worst.index.str.startswith(each) for each in ("mean ", "effect")], JUDGED[1:3], JUDGED[0]
    )
    line = {"method": results.method, "reliable": results.diagnostics.reliable}
    line |= worst.groupby(kinds).max().to_dict()
    line["worst"] = f"{worst.idxmax()} {table.loc[worst.idxmax()].idxmax()}"
    # An evidence that comes with a warning makes no claim.
    if evidence is not None and not results.fit.evidence.doubt:
        allowed = max(0.05, 0.001 * len(results.names)) * slack
        line["evidence"] = abs(results.log_marginal_likelihood - evidence) / allowed
    return line


def report(lines, by):
    """The counts for each value of a column, and for all."""
    rows = {}
    for name, part in [*lines.groupby(by), ("all", lines)]:
        worst = part.reindex(columns=JUDGED).max(axis=1)[part["reliable"].astype(bool)]
        rows[name] = {
            "fits": len(part),
            "unreliable": len(part) - len(worst),
            "reliable but outside": (worst > 1).sum(),
            "by more than twice": (worst > 2).sum(),
            "worst share": round(worst.max(), 2),
        }
    return pd.DataFrame.from_dict(rows, orient="index")

"""Time ARD beside scikit-learn's ARDRegression, and compare the evidence that each reaches.

python -m benchmarks.ard
"""

from functools import partial

import numpy as np
from scipy import stats
from sklearn.linear_model import ARDRegression

import bayesglm as bg
from benchmarks.measure import Contest, run

SIGNALS = 10


def simulated(n_rows=500, count=200):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((n_rows, count))
    return x, x[:, :SIGNALS] @ np.linspace(0.5, 2, SIGNALS) + rng.standard_normal(n_rows)


def fitted(x, y):
    family = bg.families.Gaussian(sigma="learn")
    return bg.GLM(y, x, family, prior=bg.priors.ARD()).fit(progress=False)


def ours(x, y):
    results = fitted(x, y)
    return results.params[:SIGNALS], results.bse[:SIGNALS]


def by_scikit_learn(x, y):
    return ARDRegression(fit_intercept=False).fit(x, y).coef_[:SIGNALS]


def ard():
    """The two keep different noise columns, so only the true signals are compared."""
    x, y = simulated()
    ways = {"bayesglm": partial(ours, x, y), "ARDRegression": partial(by_scikit_learn, x, y)}
    return Contest(ways, agreement=0.5)


def main():
    run("ard", ard(), memory=False)
    x, y = simulated()
    peer = ARDRegression(fit_intercept=False).fit(x, y)
    covariance = x * ((peer.coef_ != 0) / peer.lambda_) @ x.T + np.eye(len(y)) / peer.alpha_
    print(f"log evidence: bayesglm {fitted(x, y).log_marginal_likelihood:.3f}", end=", ")
    print(f"ARDRegression {stats.multivariate_normal.logpdf(y, cov=covariance):.3f}")


if __name__ == "__main__":
    main()

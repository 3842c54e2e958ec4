"""ARD beside scikit-learn's ARDRegression.

python -m benchmarks.ard    # the evidence that each reaches
"""

import numpy as np
from scipy import stats

import bayesglm as bg
from benchmarks.measure import Contest, to_summary

SIGNALS = 10


def simulated(n_rows=500, count=200):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((n_rows, count))
    return x, x[:, :SIGNALS] @ np.linspace(0.5, 2, SIGNALS) + rng.standard_normal(n_rows)


def model(x, y):
    return bg.GLM(y, x, bg.families.Gaussian(sigma="learn"), prior=bg.priors.ARD())


def by_scikit_learn(x, y):
    from sklearn.linear_model import ARDRegression

    return ARDRegression(fit_intercept=False).fit(x, y)


def ard(scale=1.0):
    """The two keep different noise columns, so only the true signals are compared."""
    x, y = simulated()
    ways = {
        "bayesglm": lambda: to_summary(model(x, y), slice(SIGNALS)),
        "scikit-learn": lambda: by_scikit_learn(x, y).coef_[:SIGNALS],
    }
    return Contest(ways, 0.5, f"`ARD`, 200 columns with {SIGNALS} signals; 500 rows")


def main():
    x, y = simulated()
    peer = by_scikit_learn(x, y)
    covariance = x * ((peer.coef_ != 0) / peer.lambda_) @ x.T + np.eye(len(y)) / peer.alpha_
    print(f"log evidence: bayesglm {model(x, y).fit().log_marginal_likelihood:.3f}", end=", ")
    print(f"ARDRegression {stats.multivariate_normal.logpdf(y, cov=covariance):.3f}")


if __name__ == "__main__":
    main()

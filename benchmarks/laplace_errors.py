"""The errors of plain Laplace and of the default fit, against a long run.

python -m benchmarks.laplace_errors
"""

import warnings

import pandas as pd

import bayesglm as bg
from benchmarks.coverage import errors, long_run
from benchmarks.real_data import logistic_models


def main():
    warnings.simplefilter("ignore", bg.BayesGLMWarning)
    rows = {}
    for name, (formula, data) in logistic_models().items():
        model = bg.glm(formula, data, "binomial")
        reference, default = long_run(model, 2**18), model.fit()
        label = f"{name} ({len(data)}, {len(default.params)})"
        rows[label] = {"route": default.method}
        for column, results in ("laplace", model.fit("laplace")), ("auto", default):
            found = errors(results, reference)
            rows[label][column] = " / ".join(f"{error:.3f}" for error in found.values())
    print("Worst error of a mean / sd / quantile, in posterior sds, and of the evidence in nats")
    print(pd.DataFrame(rows).T.to_string())


if __name__ == "__main__":
    main()

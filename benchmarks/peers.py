"""The other libraries' fits, from a DataFrame to the numbers that are compared."""

import io
import logging
import shutil
import subprocess
import tempfile
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import patsy

from benchmarks.measure import ENOUGH_SECONDS, LONG_SECONDS, MOST_CALLS, Timed, lift_cap

IN_PYTHON = {
    "bambi": "bambi",
    "glum": "glum",
    "GPBoost": "gpboost",
    "scikit-learn": "sklearn.linear_model",
    "statsmodels": "statsmodels.api",
}
IN_R = ("glmmTMB", "lme4", "MASS", "mgcv", "pscl", "survival")


class Missing(Exception):
    """A job's data come with a package that is not installed."""


@cache
def installed(peer):
    """Whether a way of this name can run. A Python peer is imported, so that no call pays."""
    if peer in IN_R:
        return bool(shutil.which("Rscript") and _r(f'cat(system.file(package = "{peer}"))'))
    module = IN_PYTHON.get(peer)
    return not module or bool(find_spec(module.partition(".")[0]) and import_module(module))


def r_data(package, name):
    """A data set that an R package ships."""
    if not installed(package):
        raise Missing(package)
    script = f'data({name}, package = "{package}"); write.csv({name}, row.names = FALSE)'
    return pd.read_csv(io.StringIO(_r(script)), keep_default_na=False)


def by_r(package, call, numbers, data):
    """Time `call` on the frame `d`, without R's start; `numbers` reads its result `m`."""
    cap, factors = min(lift_cap(), 1e6), data.select_dtypes(exclude="number")
    coded = data.assign(**{name: pd.factorize(factors[name], sort=True)[0] for name in factors})
    with tempfile.TemporaryDirectory() as folder:
        coded.to_numpy(float).T.tofile(path := Path(folder, "data"))
        printed = _r(f"""
            suppressMessages(library({package}))
            d <- readBin("{path.as_posix()}", "double", {data.size})
            d <- setNames(as.data.frame(matrix(d, {len(data)})), {_r_names(data)})
            for (name in {_r_names(factors)}) d[[name]] <- factor(d[[name]])
            timed <- function() {{
                started <- Sys.time()
                setTimeLimit(elapsed = {cap}, transient = TRUE)
                m <<- try({call})
                setTimeLimit()
                seconds <- as.numeric(Sys.time() - started, units = "secs")
                if (seconds >= {cap}) {{ cat(Inf); quit() }}
                if (inherits(m, "try-error")) quit(status = 1)
                seconds
            }}
            times <- Filter(function(first) first > {LONG_SECONDS}, timed())
            while (length(times) < {MOST_CALLS} && sum(times) < {ENOUGH_SECONDS})
                times <- c(times, timed())
            cat(median(times), {numbers})""")
    seconds, *found = map(float, printed.split())
    return Timed(seconds, found)


def by_statsmodels(formula, data, family):
    import statsmodels.api as sm

    fitted = sm.GLM.from_formula(formula, data, family=getattr(sm.families, family.title())()).fit()
    str(fitted.summary())
    return fitted.params


def by_glum(formula, data, family):
    """Levels without events have no finite estimate, so there is a very slight ridge."""
    from glum import GeneralizedLinearRegressor

    fitted = GeneralizedLinearRegressor(
        family=family, formula=formula, drop_first=True, alpha=1e-6, l1_ratio=0
    ).fit(data)
    return pd.Series(fitted.coef_, fitted.feature_names_)


def by_gpboost(formula, groups, data, family):
    """With an intercept for each level of the `groups`, beside the formula's plain terms."""
    import gpboost

    y, x = patsy.dmatrices(formula, data)
    likelihood = "bernoulli_logit" if family == "binomial" else family
    codes = np.transpose([pd.factorize(data[name])[0] for name in groups])
    model = gpboost.GPModel(group_data=codes, likelihood=likelihood)
    model.fit(np.ravel(y), np.asarray(x))
    return pd.Series(np.ravel(model.get_coef(format_pandas=False)), x.design_info.column_names)


def by_bambi(formula, data, family="bernoulli", **options):
    """Posterior means from four nutpie chains of bambi's default length."""
    import bambi

    logging.disable(logging.WARNING)
    model = bambi.Model(formula, data, family=family, **options)
    draws = model.fit(inference_method="nutpie", chains=4, random_seed=0, progressbar=False)
    return draws.posterior.mean(("chain", "draw"))


def _r_names(frame):
    return f"c({', '.join(map(repr, frame))})"


def _r(script):
    done = subprocess.run(["Rscript", "-"], input=script, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout

"""Estimators for scikit-learn, which the extra `bayesglm[sklearn]` installs."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayesglm import families
from bayesglm.analysis.new_rows import NewRows
from bayesglm.analysis.predictive import Predictive
from bayesglm.analysis.predictive_model import PredictiveModel
from bayesglm.arrays import Array
from bayesglm.data.formula.frames import as_frame, is_frame
from bayesglm.errors import DataError, DataWarning, FitError, InputError, warn
from bayesglm.model import GLM

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import multiclass, validation
except ImportError as error:
    raise ImportError("bayesglm.sklearn needs scikit-learn: install bayesglm[sklearn].") from error

# Two points per predictor serve where they see no bend larger than this share of what is averaged.
_STRAIGHT = 0.02


class _Estimator(BaseEstimator):
    def __init__(
        self,
        formula: str | None = None,
        *,
        family: Any = None,
        prior: Any = None,
        prior_intercept: Any = None,
        fit_intercept: bool = True,
        offset: str | None = None,
        exposure: str | None = None,
        method: str = "auto",
        seed: int = 0,
    ) -> None:
        self.formula, self.family = formula, family
        self.prior, self.prior_intercept = prior, prior_intercept
        self.fit_intercept, self.offset, self.exposure = fit_intercept, offset, exposure
        self.method, self.seed = method, seed

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.formula is None
        return tags

    def _read(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Array, Array | None]:
        if self.formula is None:
            options = {"accept_sparse": "csr", "dtype": float, "ensure_min_samples": 2}
            X, y = validation.validate_data(self, X, y, **options)
        else:
            X, y = validation.validate_data(self, _frame(X), y, skip_check_array=True)
            y = validation.column_or_1d(y, warn=True)
            validation.check_consistent_length(X, y)
        if sample_weight is None:
            return X, y, None
        weights = validation.check_array(sample_weight, ensure_2d=False, dtype=float)
        if weights.shape != y.shape or (weights < 0).any() or not weights.any():
            raise DataError("sample_weight needs one weight per row: none negative, not all zero.")
        return X, y, weights

    def _fit(self, X: Any, y: Array, weights: Array | None, family: Any) -> Self:
        options = {"prior": self.prior, "prior_intercept": self.prior_intercept}
        if self.formula is not None:
            name, _, terms = map(str.strip, self.formula.rpartition("~"))
            if not (name.isidentifier() or not name or name in X):
                raise InputError(
                    f"The response is the y given to fit(), so {name!r} cannot stand left of ~. "
                    "Write a plain name or nothing, and use a family or TransformedTargetRegressor."
                )
            name = name or "y" + "_" * max(len(str(column)) for column in X) * ("y" in X)
            formula = f"`{name}` ~ {terms}" + " - 1" * (not self.fit_intercept)
            options |= {"offset": self.offset, "exposure": self.exposure, "freq_weights": weights}
            model = _from_formula(formula, X.assign(**{name: y}), family, **options)
        elif self.offset is not None or self.exposure is not None:
            raise InputError("offset and exposure name columns of X, which needs a formula.")
        else:
            kept, counts = _distinct(X, y, np.ones(len(y)) if weights is None else weights)
            options["freq_weights"] = None if (counts == 1).all() else counts
            model = GLM(y[kept], self._design(X[kept], kept), family, **options)
        self.results_ = model.fit(self.method, seed=self.seed)
        return self

    def _design(self, X: Any, index: Array | None = None) -> Any:
        first = ["Intercept"] * bool(self.fit_intercept)
        ones = np.ones((X.shape[0], len(first)))
        if sparse.issparse(X):
            return sparse.hstack([sparse.csr_array(ones), X], format="csr")
        names = getattr(self, "feature_names_in_", [f"x{at}" for at in range(X.shape[1])])
        return pd.DataFrame(np.hstack([ones, X]), index, [*first, *names])

    def _new(self, X: Any) -> Any:
        validation.check_is_fitted(self, "results_")
        if self.formula is not None:
            return _frame(X)
        X = validation.validate_data(self, X, reset=False, accept_sparse="csr", dtype=float)
        return self._design(X)


class BayesGLMRegressor(RegressorMixin, _Estimator):
    """A Bayesian generalized linear model as a scikit-learn regressor.

    Parameters
    ----------
    formula : str, optional
        Terms of the columns of X, such as ``"~ x + (1 | g)"``; those of an array are `x0`, `x1`
        and so on. Without it, each column is a term.
    family : str or Family, optional
        Gaussian by default.
    prior, prior_intercept
        As for `glm`.
    fit_intercept : bool
    offset, exposure : str, optional
        Columns of X, for use with a formula.
    method, seed
        As for `GLM.fit`.

    Attributes
    ----------
    results_ : Results
        Without a formula, its rows are sorted and repeats are merged, so that their order and
        whether they come as weights change nothing.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Compute the posterior; `sample_weight` says how many times each row counts."""
        X, y, weights = self._read(X, y, sample_weight)
        family = families.resolve("gaussian" if self.family is None else self.family)
        if _has_classes(family):
            raise InputError(f"The {family.name} family is for BayesGLMClassifier.")
        try:
            return self._fit(X, y := y.astype(float), weights, family)
        except FitError as error:
            if self.family is not None or "response exactly" not in str(error):
                raise
        # Without any noise, sigma has no posterior.
        self._fit(X, y, weights, families.Gaussian(sigma=(sigma := 1e-6 * y.std())))
        warn(f"X reproduces y exactly, so sigma is fixed at {sigma:.2g}.", DataWarning)
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The posterior mean response and, if asked, the sd of a new response, noise included."""
        new = self._new(X)
        mean, model = self.results_.predict(new).to_numpy(), self.results_.model
        if not return_std:
            return mean
        source = PredictiveModel(model.family, model.layout, self.results_.fit.posterior)
        return mean, np.sqrt(NewRows.of(model, new).compute(source, _variance))


class BayesGLMClassifier(ClassifierMixin, _Estimator):
    """A Bayesian generalized linear model as a scikit-learn classifier.

    The parameters are those of `BayesGLMRegressor`. The default family is binomial for two classes
    and categorical for more.

    Attributes
    ----------
    classes_ : ndarray
        Sorted.
    results_ : Results
        It numbers the classes from 0, in that order or in that of an ordered pandas categorical.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Compute the posterior; `sample_weight` says how many times each row counts."""
        ordered = y.dtype.categories if getattr(getattr(y, "dtype", None), "ordered", 0) else None
        X, y, weights = self._read(X, y, sample_weight)
        multiclass.check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(np.unique(codes if weights is None else codes[weights > 0])) < 2:
            raise DataError("A classifier needs two classes or more, but y has only one class.")
        default = "binomial" if len(self.classes_) == 2 else "categorical"
        family = families.resolve(default if self.family is None else self.family)
        if not (_has_classes(family) or (family.counts_successes and len(self.classes_) == 2)):
            raise InputError(
                f"The {family.name} family cannot tell {len(self.classes_)} classes apart. Leave "
                "out family=, or use BayesGLMRegressor."
            )
        # Scorers expect sorted classes, so any other order is kept apart from them.
        self._numbers = np.arange(len(self.classes_))
        if ordered is not None:
            self._numbers = ordered.get_indexer(self.classes_).argsort().argsort()
        return self._fit(X, self._numbers[codes], weights, family)

    def predict_proba(self, X: Any) -> Array:
        """The probability of each of `classes_`, averaged over the posterior."""
        new = self._new(X)
        found = self.results_.predict(new)
        if found.ndim == 1:
            return np.column_stack([1 - found, found])[:, self._numbers]
        # A class whose rows all had no weight is not in the model.
        found.columns = found.columns.astype(float).astype(int)
        return found.reindex(columns=self._numbers, fill_value=0.0).to_numpy()

    def predict(self, X: Any) -> Array:
        """The most probable class."""
        chances = self.predict_proba(X)
        if len(gaps := np.flatnonzero(np.isnan(chances).any(axis=1))):
            raise DataError(f"Row {gaps[0]} of X has missing values, and so has no class.")
        return self.classes_[chances.argmax(axis=1)]


def _from_formula(*_given: Any, **_options: Any) -> GLM:
    """A formula can read its caller's variables, so the caller must not hold y or the weights."""
    return GLM.from_formula(*_given, **_options)


def _has_classes(family: families.Family) -> bool:
    return family.has_classes or isinstance(family, families.Ordinal)


def _frame(X: Any) -> pd.DataFrame:
    if isinstance(X, pd.DataFrame):
        return X
    if not is_frame(X):
        return pd.DataFrame(validation.check_array(X, dtype=None)).add_prefix("x")
    frame = as_frame(X)
    return pd.DataFrame({name: frame.column(name) for name in frame.names})


def _distinct(X: Any, y: Array, weights: Array) -> tuple[Array, Array]:
    """The distinct rows that count, in an order that their values decide, and their weights."""
    mark = np.random.default_rng(0).uniform(1, 2, X.shape[1])
    keys = X @ mark if sparse.issparse(X) else np.einsum("np,p->n", np.ascontiguousarray(X), mark)
    order = np.lexsort([y, keys])
    order = order[weights[order] > 0]
    later, earlier = order[1:], order[:-1]
    differs = np.ravel((X[later] != X[earlier]).sum(axis=1)) + (y[later] != y[earlier])
    firsts = np.flatnonzero(np.r_[1, differs])
    return order[firsts], np.add.reduceat(weights[order], firsts)


def _variance(predictive: Predictive) -> Array:
    """The variance of the mean, plus the mean of the response's variance."""
    family = predictive.family

    def by_cubature(piece: Predictive) -> Array:
        points, weights = piece.source.cubature
        means = family.mean(eta := piece.at(points))
        return weights @ ((means - weights @ means) ** 2 + family.variance(eta))

    means = family.mean(eta := predictive.sigma_points())
    noise = np.broadcast_to(family.variance(eta), means.shape).mean(axis=0)
    curvature = np.abs(means.mean(axis=0) - family.mean(predictive.center))
    straight = np.abs(noise - family.variance(predictive.center)) <= _STRAIGHT * noise
    found = noise + means.var(axis=0)
    predictive.fill(
        found,
        ~(straight & (curvature <= _STRAIGHT * np.sqrt(found))),
        lambda some: some.in_pieces(len(some.source.cubature[1]), by_cubature),
    )
    return found

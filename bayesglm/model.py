"""The public face of a model: `GLM`, `glm`, and `laplace_approximation` for any log density."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, Self

from bayesglm.analysis.simulation import sample_prior, simulate_prior
from bayesglm.data.formula import caller_scope
from bayesglm.errors import InputError
from bayesglm.families import Family
from bayesglm.fitting.fit import run
from bayesglm.fitting.objective import Function, fit_density
from bayesglm.fitting.priors import PriorChoices
from bayesglm.fitting.source import Source
from bayesglm.fitting.spec import ModelSpec
from bayesglm.inference import plan
from bayesglm.priors.assign import Priors
from bayesglm.priors.base import Prior
from bayesglm.report.objective import ObjectiveResults
from bayesglm.results import Results
from bayesglm.storage.files import read


class GLM(ModelSpec):
    """A Bayesian generalized linear model of arrays. It is immutable; `glm` builds one by formula.

    Parameters
    ----------
    endog : array_like
        The response; two columns are successes and failures.
    exog : array_like, DataFrame or sparse matrix
        The design. No intercept is added: a constant column is taken to be one.
    family, prior, prior_intercept, prior_zero, offset, exposure, freq_weights, var_weights, missing
        As for `glm`.

    Attributes
    ----------
    family : Family
    nobs : int or float
        The number of rows in use, each counted `freq_weights` times.
    updated : bool
        Whether rows were added after the centring and the priors were worked out.
    parameters : tuple of ParameterGroup
        Everything that a fit reports, in order.
    """

    def __init__(
        self,
        endog: Any,
        exog: Any,
        family: str | Family = "gaussian",
        *,
        prior: Priors = None,
        prior_intercept: Prior | None = None,
        prior_zero: Priors = None,
        offset: Any = None,
        exposure: Any = None,
        freq_weights: Any = None,
        var_weights: Any = None,
        missing: str = "drop",
    ) -> None:
        if isinstance(endog, str):
            raise InputError("GLM takes arrays. For a formula, use bg.glm(formula, data).")
        arguments = {"endog": endog, "exog": exog, "offset": offset, "exposure": exposure}
        arguments |= {"freq_weights": freq_weights, "var_weights": var_weights, "missing": missing}
        choices = PriorChoices(prior, prior_intercept, prior_zero=prior_zero)
        self._build(Source.of(arguments, {}), family, choices)

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        family: str | Family = "gaussian",
        *,
        prior: Priors = None,
        prior_intercept: Prior | None = None,
        dispersion_formula: str | None = None,
        prior_dispersion: Priors = None,
        zero_formula: str | None = None,
        prior_zero: Priors = None,
        parameter_formulas: Mapping[str, str] | None = None,
        parameter_priors: Mapping[str, Priors] | None = None,
        offset: Any = None,
        exposure: Any = None,
        freq_weights: Any = None,
        var_weights: Any = None,
        missing: str = "drop",
    ) -> Self:
        """Build a Bayesian generalized linear model from a formula.

        Parameters
        ----------
        formula : str
            Such as ``"y ~ x + C(group)"``.
        data : DataFrame
            Or a polars frame, an Arrow table or a dict of columns. It is never changed. A Dask
            DataFrame stays in its partitions, and the work goes to the active scheduler.
        family : str or Family
            An object from `bayesglm.families`, or its name in snake case.
        prior : Prior or dict, optional
            One prior for every column but the intercept, or priors by term or column name.
            Whatever is left out has a weakly informative default.
        prior_intercept : Prior, optional
        dispersion_formula : str, optional
            Terms for the log of the family's first extra parameter, such as ``"~ x"``.
        prior_dispersion : Prior or dict, optional
            For the columns of `dispersion_formula`, its intercept included.
        zero_formula : str, optional
            Terms for the logit of an extra zero or, in a hurdle family, of any zero. The default
            is ``"~ 1"``.
        prior_zero : Prior or dict, optional
            For the columns of `zero_formula`, its intercept included.
        parameter_formulas, parameter_priors : dict, optional
            The same for any of the family's parameters, by name, as in ``{"df": "~ x"}``.
        offset, exposure : str or array_like, optional
            A column name or a vector, added to the linear predictor; `exposure` is logged first.
        freq_weights, var_weights : str or array_like, optional
            How many times each row counts, and what divides each row's variance.
        missing : {"drop", "raise"}
            What to do with rows that have missing values.

        Returns
        -------
        GLM
        """
        arguments = {"formula": formula, "data": data, "dispersion_formula": dispersion_formula}
        arguments |= {"offset": offset, "exposure": exposure, "missing": missing}
        arguments |= {"freq_weights": freq_weights, "var_weights": var_weights}
        arguments |= {"zero_formula": zero_formula, "parameter_formulas": parameter_formulas}
        choices = PriorChoices(
            prior, prior_intercept, prior_dispersion, prior_zero, parameter_priors
        )
        return cls.__new__(cls)._build(Source.of(arguments, caller_scope(1)), family, choices)

    def fit(
        self,
        method: str = "auto",
        *,
        seed: int = 0,
        draws: int | None = None,
        hessian: str = "full",
        progress: bool | None = None,
        max_seconds: float | None = None,
    ) -> Results:
        """Compute the posterior. The same call gives the same numbers.

        Parameters
        ----------
        method : str
            "auto" takes the cheapest route that is accurate. The others are "conjugate",
            "laplace", "corrected_laplace", "variational", "ep" (expectation propagation),
            "quadrature", "importance", "mcmc", and "mle", which ignores the priors.
        seed : int
        draws : int, optional
            How many draws a sampling route makes.
        hessian : {"full", "diagonal", "block", "kronecker"}
            Which posterior correlations to keep. Any form but "full" gives an unchecked Laplace
            approximation, for models too large for a full Hessian.
        progress : bool, optional
            Whether long work shows a progress bar; by default it does on a terminal.
        max_seconds : float, optional
            After this long, finish the step under way and return the best posterior so far, with
            its verdict. The numbers then depend on the machine's speed.

        Returns
        -------
        Results

        Warns
        -----
        AccuracyWarning
            If the result falls short of the accuracy targets.
        """
        self.require_rows()
        plan.check_options(method, seed, draws, hessian, max_seconds)
        options = {"seed": seed, "draws": draws, "hessian": hessian, "max_seconds": max_seconds}
        found = run(self, method, progress=progress, **options)
        return Results.of(self, found)

    def replace(self, **changes: Any) -> Self:
        """A new model with some of the arguments of `glm`, or of `GLM`, changed."""
        self.require_rows()
        priors = {each.name for each in fields(PriorChoices)}
        known = {"family", *priors, *self._source.accepts}
        if unknown := changes.keys() - known:
            raise InputError(
                f"replace() has no argument {min(unknown)!r}; it takes {', '.join(sorted(known))}."
            )
        family = changes.pop("family", self._given_family)
        choices = replace(self._choices, **{key: changes.pop(key) for key in priors & set(changes)})
        new = type(self).__new__(type(self))
        if not changes:
            return new._build(self._source, family, choices, like=self)
        return new._build(self._source.with_changes(changes, caller_scope(1)), family, choices)

    sample_prior = sample_prior
    simulate = simulate_prior


glm = GLM.from_formula


def load(
    path: str | os.PathLike[str], functions: Mapping[str, Any] | Iterable[Any] | None = None
) -> Results:
    """Open results that `Results.save` wrote.

    Parameters
    ----------
    path : str or path
    functions : dict or list, optional
        Your own functions, modules, families, links and priors that the model uses, since a file
        holds no code for them: a dict by name, or a list of those that go by their own names.

    Returns
    -------
    Results

    Raises
    ------
    InputError
        If the file is damaged, too large or from a newer release, or needs more `functions`.
    """
    found, model = read(path, functions), GLM.__new__(GLM)
    vars(model).update(vars(found.model))
    return Results(model, found.fit, found.notes, found.known)


def laplace_approximation(
    log_density: Function,
    start: Any,
    *,
    gradient: Function | None = None,
    hessian: Function | str | None = None,
    bounds: Any = None,
    names: Sequence[str] | None = None,
    curvature: Function | None = None,
    blocks: Sequence[Any] | None = None,
    prior_precision: Any = 0.0,
    method: str = "auto",
    seed: int = 0,
    draws: int | None = None,
    progress: bool | None = None,
) -> ObjectiveResults:
    """A posterior for any log density, checked and corrected as a GLM's is.

    Parameters
    ----------
    log_density : callable
        Takes a vector of parameters and returns a number: log likelihood plus log prior, or minus
        a loss and its regulariser. Its integral is the evidence.
    start : array_like or dict
        A starting point, or one per row to look for several modes. A dict names the parameters.
    gradient : callable, optional
        Of `log_density`; by default it is found by differences.
    hessian : callable or {"full", "diagonal", "block", "kronecker"}, optional
        The second derivatives of `log_density`, or which correlations to keep. Any form but
        "full" gives an unchecked Laplace approximation.
    bounds : list of (low, high) or dict, optional
        None is an open end. Bounded parameters are transformed, with the Jacobian.
    names : sequence of str, optional
    curvature : callable, optional
        Stands in for minus the Hessian, as a Fisher or Gauss-Newton matrix does. It may return
        just the diagonal or a list of blocks. For "kronecker" it returns a pair (A, B) per layer,
        whose weights are the next len(A) x len(B) parameters, row by row, with curvature
        ``np.kron(A, B)``.
    blocks : list, optional
        For "block": the size of each run of parameters, or lists of names.
    prior_precision : float or array_like
        Adds a Normal prior about zero (weight decay) to the density and all its derivatives.
    method : str
        "auto", "laplace", "corrected_laplace", "variational", "importance" or "mcmc".
    seed, draws, progress
        As for `GLM.fit`.

    Returns
    -------
    ObjectiveResults
        On the original scale.

    Raises
    ------
    FitError
        At a saddle point, a flat direction or a value that is not finite.

    Warns
    -----
    AccuracyWarning
        If the result is unchecked, or falls short of the accuracy targets.
    """
    model = log_density, start, gradient, hessian, bounds, names, curvature, blocks, prior_precision
    found = fit_density(*model, method=method, seed=seed, draws=draws, progress=progress)
    return ObjectiveResults(**vars(found))

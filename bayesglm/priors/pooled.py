"""The priors of curves and group terms, whose coefficients share an unknown scale."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.base import PooledColumns
from bayesglm.errors import PriorError
from bayesglm.priors.assign import Assignment, GivenCorrelations
from bayesglm.priors.autoregressive import Autoregressive
from bayesglm.priors.base import is_unknown
from bayesglm.priors.correlated import Correlated
from bayesglm.priors.correlations import LKJ
from bayesglm.priors.independent import Normal
from bayesglm.priors.kernel import Kernel
from bayesglm.priors.positive import Exponential
from bayesglm.priors.target import CoefficientPrior, Coefficients, Target
from bayesglm.priors.tensor import Anisotropic

# A spline's scale is set by its broadest bend, so fine detail needs several times the usual unit.
_SMOOTH_UNITS = 5.0


def with_pools(
    among: Coefficients, chosen: list[Assignment], unit: Callable[[], float]
) -> list[Assignment]:
    """The user's assignments and the pooled terms' defaults; `unit` is the predictor's scale."""
    given = [each for each in chosen if isinstance(each.prior, GivenCorrelations)]
    chosen = [each for each in chosen if each not in given]
    for term, pool in among.columns.pools.items():
        members = among.in_every_vector(pool.members)
        own = [each for each in chosen if np.isin(each.target.chosen, members).any()]
        joint = pool.kind == "group" or pool.gaps is not None or hasattr(pool.basis, "penalties")
        if joint and any(getattr(each.prior, "bounds", "") for each in own):
            raise PriorError(f"{term}: a group term, series or surface cannot have bounds.")
        if pool.kind == "gp":
            chosen = [each for each in chosen if each not in own]
            chosen.append(_process(term, pool, Target(among, members), own, unit))
            continue
        if hasattr(pool.basis, "penalties"):
            chosen = _in_place(chosen, _surface(term, pool, Target(among, members), own, unit))
            continue
        for each in own:
            if pool.kind == "group" and not (each.prior.elementwise and each.prior.has_evidence):
                raise PriorError(
                    f"{term} needs a proper prior that treats all levels alike, such as "
                    f"Normal(0, HalfNormal(1)), not {each.prior}. For unpooled levels write C(g)."
                )
            members = members[~np.isin(members, each.target.chosen)]
        if len(members):
            chosen.append(Assignment(_default(pool, unit()), Target(among, members), True, term))
    pools = among.columns.pools
    series = {term: [term] for term, pool in pools.items() if pool.gaps is not None}
    for name, terms in (among.columns.blocks | series).items():
        effects = [among.in_every_vector(pools[term].members) for term in terms]
        own = [_margin(term, each, chosen) for term, each in zip(terms, effects, strict=True)]
        target = Target(among, np.concatenate(effects))
        said = next((each for each in given if target.chosen[0] in each.target.chosen), None)
        defaults = (*(each.default for each in own), said is None)
        margins: Any = tuple(each.prior for each in own)
        setting = _correlations(said, max(len(terms), 2))
        prior: CoefficientPrior = Correlated(tuple(terms), margins, setting, defaults)
        if name in series:
            if margins[0].loc != 0:
                raise PriorError(f"{name} has a mean of zero, so its prior cannot be {margins[0]}.")
            rho = setting if isinstance(setting, LKJ) else float(setting[0, 1])
            prior = Autoregressive(name, margins[0], rho, defaults)
        chosen = _in_place(chosen, Assignment(prior, target, all(defaults), name))
    return chosen


def _in_place(chosen: list[Assignment], new: Assignment) -> list[Assignment]:
    """The assignments, with a new one in place of whatever covered its coefficients."""
    rest = (
        replace(each, target=each.target.where(~np.isin(each.target.chosen, new.target.chosen)))
        for each in chosen
    )
    return [*(each for each in rest if len(each.target)), new]


def _margin(term: str, members: Array, chosen: list[Assignment]) -> Assignment:
    own = [each for each in chosen if np.isin(each.target.chosen, members).any()]
    if len(own) > 1 or not isinstance(prior := own[0].prior, Normal) or is_unknown(prior.loc):
        raise PriorError(
            f"{term} needs one Normal prior for the whole term, with a number for its mean, such "
            "as Normal(0, HalfNormal(1)). Independent effects, as in (x || g), can take others."
        )
    return own[0]


def _correlations(said: Assignment | None, size: int) -> Any:
    """Their prior, or the matrix at which they are fixed."""
    if said is None:
        return LKJ()
    assert isinstance(said.prior, GivenCorrelations)
    if isinstance(setting := said.prior.setting, LKJ):
        return setting
    matrix = np.asarray(setting)
    if matrix.dtype.kind in "fiu" and matrix.shape in ((), (size, size)):
        matrix = 1.0 * matrix if matrix.ndim else np.where(np.eye(size), 1.0, matrix)
        usable = np.allclose(matrix, matrix.T) and np.allclose(np.diag(matrix), 1)
        if usable and np.linalg.eigvalsh(matrix)[0] > 1e-10:
            return matrix
    raise PriorError(
        f"{said.term} takes an LKJ prior, a number between -1 and 1, or a positive definite "
        f"{size} x {size} matrix of correlations; not {setting!r}."
    )


def _default(pool: PooledColumns, unit: float) -> CoefficientPrior:
    return Normal(0.0, Exponential(unit / pool.unit * (_SMOOTH_UNITS if pool.kind == "s" else 1)))


def _surface(
    term: str, pool: PooledColumns, target: Target, own: list[Assignment], unit: Callable[[], float]
) -> Assignment:
    prior = own[0].prior if own else Normal(0.0, Exponential(_SMOOTH_UNITS * unit() / pool.unit))
    whole = not own or np.isin(target.chosen, own[0].target.chosen).all()
    if not (whole and isinstance(prior, Normal) and prior.elementwise and prior.loc == 0):
        raise PriorError(
            f"{term} takes one prior such as Normal(0, HalfNormal(1)), whose scale then applies "
            "along each input."
        )
    return Assignment(
        Anisotropic(pool.basis.penalties, pool.inputs, prior.scale), target, not own, term
    )


def _process(
    term: str, pool: PooledColumns, target: Target, own: list[Assignment], unit: Callable[[], float]
) -> Assignment:
    given = own[0] if own else Assignment(Kernel(), target, True)
    if not isinstance(given.prior, Kernel) or len(own) > 1 or len(given.target) != len(target):
        raise PriorError(
            f"The prior of {term} is its kernel. Write {{{term!r}: Kernel(amplitude=..., "
            "length_scale=...)}, each a number, a prior or 'learn'."
        )
    needed = given.prior.amplitude is None and pool.basis.amplitude is None
    prior = given.prior.completed(pool.basis, pool.inputs, unit() / pool.unit if needed else 1.0)
    return replace(given, prior=prior, target=target, term=term)

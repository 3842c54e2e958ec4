"""The entry to inference, and the one place that chooses which steps a model takes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral, Real

import numpy as np

from bayesglm.data.design.threads import single_threaded_blas
from bayesglm.errors import FitError, InputError
from bayesglm.inference import (
    bounded,
    conjugate,
    corrected,
    gaussian_routes,
    importance,
    mcmc,
    ridges,
    tolerances,
)
from bayesglm.inference.ep.conditional import Exact, Propagated, propagates, with_frozen_sites
from bayesglm.inference.ep.prior import NormalPrior
from bayesglm.inference.ep.rows import factor_columns, widest_term
from bayesglm.inference.fit import Fit, Learned
from bayesglm.inference.hurdle import Halves
from bayesglm.inference.hyper import joint
from bayesglm.inference.hyper.conditioning import given
from bayesglm.inference.hyper.dense import NearGaussian, anchored
from bayesglm.inference.hyper.integration import Integral as HyperIntegral
from bayesglm.inference.hyper.learn import learn
from bayesglm.inference.large import structured
from bayesglm.inference.large.row_space import narrowed
from bayesglm.inference.large.scale import learn_scale
from bayesglm.inference.linear_data import reduction_of
from bayesglm.inference.modal import ModalTask, find_modes
from bayesglm.inference.problem import Problem
from bayesglm.inference.proposal import Proposal
from bayesglm.inference.quadrature import route as quadrature
from bayesglm.inference.quadrature.rows import FOR_QUADRATURE, has_many_levels, level_prior
from bayesglm.inference.sampled import Budget
from bayesglm.inference.shrinkage import enumeration, gibbs
from bayesglm.inference.shrinkage.learn import learn_shrinkage
from bayesglm.inference.shrinkage.quadratic import Quadratic
from bayesglm.inference.task import SamplingTask
from bayesglm.posterior.large import MOST_FOR_FULL_MATRIX
from bayesglm.posterior.pinned import Pinned
from bayesglm.priors.joint import JointPrior
from bayesglm.progress import out_of_time, showing, within

METHODS = (
    "auto",
    "conjugate",
    "laplace",
    "corrected_laplace",
    "variational",
    "ep",
    "quadrature",
    "importance",
    "mcmc",
    "mle",
)
HESSIANS = ("full", "diagonal", "block", "kronecker")
_FEWEST_DRAWS, _MOST_DRAWS = 100, 10_000_000
_STOPPED = "The fit stopped at max_seconds, so allow it more time first."
_GAUSSIAN = {
    "laplace": gaussian_routes.laplace,
    "corrected_laplace": gaussian_routes.corrected_laplace,
    "variational": gaussian_routes.variational,
}


def fit(
    problem: Problem,
    method: str = "auto",
    *,
    seed: int = 0,
    draws: int | None = None,
    hessian: str = "full",
    progress: bool | None = None,
    max_seconds: float | None = None,
) -> Fit:
    """Fit a model by the named route, or for "auto" by the cheapest that is accurate."""
    check_options(method, seed, draws, hessian, max_seconds)
    with working(progress), within(max_seconds):
        if method != "mle" and bounded.has_bounds(problem.prior):
            samples = method in ("auto", "importance", "mcmc") and hessian == "full"
            bounded.require_route(problem.prior, samples)
            return first_reliable(_bounded(problem, method, draws, np.random.default_rng(seed)))
        if hessian != "full":
            return structured.fit(problem, hessian)
        if method == "mle":
            _require_room(problem)
            return gaussian_routes.maximum_likelihood(without_prior(problem))
        plan = Plan(problem, method, draws, np.random.default_rng(seed))
        if not plan.is_sparse and (narrow := narrowed(problem)) is not None:
            return narrow.lifted(replace(plan, problem=narrow.problem, narrow=True).fit())
        return plan.fit()


@dataclass(frozen=True, eq=False)
class Plan:
    """The steps that a model takes, cheapest first; `narrow` if it is a wide one's row space."""

    problem: Problem
    method: str
    draws: int | None
    rng: np.random.Generator
    narrow: bool = False

    def fit(self) -> Fit:
        """The first fit that passes its check, with learned hyperparameters at their best."""
        self._require_route()
        if not self.problem.prior.learned:
            return first_reliable(self._steps())
        positions, (theta, doubt, peakless) = np.array(self.problem.prior.learned), self._learned()
        found = first_reliable(
            replace(self, problem=given(self.problem, positions, theta))._steps()
        )
        free = np.delete(np.arange(len(theta)), positions)
        check = replace(found.check, doubtful=tuple(free[list(found.check.doubtful)].tolist()))
        if doubt:
            check = replace(check, passed=False, verdict=doubt, doubtful=())
        posterior = Pinned(found.posterior, positions, theta[positions])
        return replace(found, posterior=posterior, check=check, peakless=peakless)

    @cached_property
    def by_levels(self) -> bool:
        """Whether to start by eliminating a term's levels, and never form a dense Hessian."""
        reduced = reduction_of(self.problem.rows)
        if self.method not in ("auto", "conjugate", "ep") or self.narrow or reduced:
            return False
        columns, size = self.problem.rows.designs[0].columns, self.problem.layout.size
        thin = self.problem.rows.n_rows < tolerances.AMPLE_ROWS_PER_COEFFICIENT * size
        least = tolerances.FEWEST_ELIMINATED_LEVELS
        if self._linear and not self._hypers:
            least = tolerances.FEWEST_ELIMINATED_IF_CONJUGATE
        wide = widest_term(columns) >= least or (thin and columns.pooled("group").any())
        if thin and not self._linear and self.problem.smooth and not self._heavy:
            wide |= factor_columns(columns) >= tolerances.FEWEST_THIN_COLUMNS
        return bool(wide) and propagates(self.problem)

    @cached_property
    def halves(self) -> Halves | None:
        """A hurdle's parts, where each can be propagated and the zeros' has many parameters."""
        problem, place = self.problem, self.problem.layout.places[-1]
        many = self.by_levels and place.stop - place.start >= tolerances.FEWEST_FOR_HALVES
        if self.method not in ("auto", "ep") or self.narrow or (propagates(problem) and not many):
            return None
        found = Halves.of(problem)
        return found if found and all(map(propagates, found.problems)) else None

    @cached_property
    def levels(self) -> NormalPrior | None:
        """The prior of one grouping's effects, where quadrature is to integrate them."""
        if self.method not in ("auto", "quadrature") or self.narrow:
            return None
        if (found := level_prior(self.problem)) is None or self.method == "quadrature":
            return found
        many = has_many_levels(found) and self.problem.rows.n_rows >= tolerances.FEW_ROWS
        return found if many and not self._linear else None

    @property
    def is_sparse(self) -> bool:
        """Whether its first steps work level by level."""
        return self.by_levels or self.halves is not None or self._integrates_first

    def _steps(self) -> Iterator[Fit]:
        problem, method, swept = self.problem, self.method, self.by_levels or self.halves
        if len(problem.prior.local):
            yield from self._shrinking()
            return
        if self._linear and method in ("auto", "conjugate", "ep"):
            if self._hypers or self.by_levels:
                exact = Exact.of(problem, self.by_levels)
                yield HyperIntegral(problem, exact, self.rng).fit("conjugate")
            else:
                yield conjugate.fit(problem)
        elif method == "ep" or swept:
            yield from self._propagated()
        if self.is_sparse:
            yield from self._integrated()
        most = tolerances.MOST_SAMPLED if swept else MOST_FOR_FULL_MATRIX
        if method == "auto" and self.is_sparse and problem.prior.size > most:
            return
        if method not in ("conjugate", "ep", "quadrature"):
            _require_room(problem)
            try:
                yield from self._nested() if self._hypers else self._plain()
            except (FitError, np.linalg.LinAlgError):
                # Sweeps that were passed over are still better than no fit at all.
                if self._quick_to_sample and (self.by_levels or self._may_propagate):
                    yield from self._propagated(hasty=False)
                raise

    def _plain(self) -> Iterator[Fit]:
        problem, method = self.problem, self.method
        if self.narrow and method == "laplace":
            yield structured.unchecked_laplace(problem)
            return
        found = find_modes(problem, self.rng, textbook=method == "laplace")
        # In a few dimensions, weighted draws are as quick as sweeps, and exact.
        many = problem.prior.size > tolerances.MOST_FOR_IMPORTANCE_FIRST
        if len(problem.layout.places) == 1:
            many |= (
                factor_columns(problem.rows.designs[0].columns) >= tolerances.FEWEST_SKEWED_LEVELS
            )
        else:
            many |= found.target.cost > tolerances.COSTLY_DRAW
        many &= problem.rows.n_rows < tolerances.MOST_ROWS_FOR_SWEEPS_FIRST
        between = self._propagated if self._may_propagate and not found.multimodal else tuple
        yield from dense_steps(found, method, self.draws, self.rng, between, first=many)

    def _nested(self) -> Iterator[Fit]:
        problem, method = self.problem, self.method
        integral, dense = anchored(problem, _GAUSSIAN.get(method), self.rng)
        if method in _GAUSSIAN:
            yield integral.fit(method)
            return
        if method == "auto" and not (self._linear or self.by_levels):
            # A node may lie beyond the reach of the rows' stand-in, which the sweeps do without.
            with suppress(FitError):
                if dense.promising(integral.peak[0]):
                    yield integral.fit("corrected_laplace")
            if self._may_propagate:
                yield from self._propagated()
        if not self.is_sparse:
            yield from self._integrated()
        elif problem.prior.size > tolerances.MOST_SAMPLED:
            return
        task, proposal = joint.standardised(integral, dense)
        yield from sampling_steps(task, proposal, method, self.draws, self.rng)

    def _propagated(self, hasty: bool = True) -> Iterator[Fit]:
        try:
            if halves := self.halves:
                parts = (Plan(each, "ep", None, self.rng).fit() for each in halves.problems)
                yield halves.joined(*parts)
                return
            conditional, start = Propagated.of(self.problem), None
            if self._hypers == self.problem.prior.size - conditional.size > 0:
                many = conditional.rows.n_rows >= tolerances.FEWEST_ROWS_TO_FREEZE
                start, frozen = (
                    with_frozen_sites(self.problem, conditional, self.rng) if many else (None, None)
                )
                if frozen is not None:
                    yield frozen.fit("ep")
            integral = HyperIntegral(self.problem, conditional, self.rng, start)
            if not (hasty and self._quick_to_sample and _hopeless(integral)):
                yield integral.fit("ep")
        except (FitError, np.linalg.LinAlgError):
            if self.method == "ep" or self.problem.prior.size > tolerances.MOST_SAMPLED:
                raise

    def _integrated(self) -> Iterator[Fit]:
        try:
            if self.levels is not None:
                yield quadrature.fit(self.problem, self.levels, self.draws, self.rng)
        except (FitError, np.linalg.LinAlgError):
            if self.method == "quadrature" or self.problem.prior.size > tolerances.MOST_SAMPLED:
                raise

    def _shrinking(self) -> Iterator[Fit]:
        model, count = Quadratic.of(self.problem, self.rng), len(self.problem.prior.switches)
        few = self._countable and count <= tolerances.MOST_ENUMERATED_BY_DEFAULT
        if self.method == "conjugate" or (self.method == "auto" and few):
            yield enumeration.fit(model, self.draws, self.rng)
            if self.method == "conjugate" or self.draws:
                return
        yield gibbs.fit(model, self.draws, self.rng)

    def _learned(self) -> Learned:
        problem = self.problem
        if len(problem.prior.local):
            return learn_shrinkage(
                problem, self.rng, lambda each, draws: Plan(each, "auto", draws, self.rng).fit()
            )
        if self.narrow and (found := learn_scale(problem)) is not None:
            return found
        wide = self.by_levels and problem.layout.size > tolerances.FEWEST_ELIMINATED_IF_CONJUGATE
        if self._linear:
            return learn(problem, Exact.of(problem, self.by_levels), wide, self.rng)
        if wide:
            return learn(problem, Propagated.of(problem), wide, self.rng)
        dense = NearGaussian(problem, None, self.rng)
        if max(problem.prior.learned) >= dense.size:
            dense = anchored(problem, None, self.rng)[1]
        return learn(problem, dense, wide, self.rng)

    @property
    def _hypers(self) -> int:
        return self.problem.prior.size - self.problem.layout.size

    @property
    def _linear(self) -> bool:
        return conjugate.is_linear(self.problem)

    @property
    def _countable(self) -> bool:
        prior = self.problem.prior
        return self._linear and len(prior.switches) == self._hypers - len(prior.learned)

    @property
    def _may_propagate(self) -> bool:
        """Whether expectation propagation is still to be tried. One Gaussian hides other modes."""
        tried = self.by_levels or self.narrow or self._heavy or not self.problem.smooth
        return not tried and propagates(self.problem)

    @property
    def _integrates_first(self) -> bool:
        if self.levels is None or self.method == "quadrature":
            return self.levels is not None
        size, n_rows = self.levels.partition.levels.size, self.problem.rows.n_rows
        thin = n_rows < tolerances.AMPLE_ROWS_PER_COEFFICIENT * size
        return size > (tolerances.FEWEST_INTEGRATED_FIRST if thin else tolerances.MOST_SAMPLED)

    @property
    def _quick_to_sample(self) -> bool:
        """Whether a sampler may take over from the integral, and would need only seconds."""
        problem, free = self.problem, self.method == "auto" and not self._linear
        few = problem.rows.n_rows < tolerances.FEW_ROWS and self._hypers > 0
        return free and few and problem.prior.size <= tolerances.MOST_SAMPLED

    @property
    def _heavy(self) -> bool:
        return self.problem.family.heavy_tailed

    def _require_shrinkable(self) -> None:
        size, prior = self.problem.layout.size, self.problem.prior
        rows = min(self.problem.rows.n_rows, size) + size - len(prior.local)
        scanned = size <= tolerances.MOST_SCANNED and rows * size <= tolerances.MOST_SCANNED_ENTRIES
        if size > tolerances.MOST_SHRUNK and not (scanned and self._linear and not prior.learned):
            raise InputError(
                f"ARD, Horseshoe and SpikeSlab take models of up to {tolerances.MOST_SHRUNK:,} "
                f"parameters, and this one has {size:,}. In a linear Gaussian model with nothing "
                f"set to 'learn', the last two take up to {tolerances.MOST_SCANNED:,}, with rows "
                f"times columns up to {tolerances.MOST_SCANNED_ENTRIES:,}. Use fewer columns, "
                "or Normal(0, 'learn')."
            )

    def _require_route(self) -> None:
        """Refuse a route that cannot serve the model, before any work goes into it."""
        prior, method = self.problem.prior, self.method
        spiked = not np.isin(prior.local, prior.learned).all()
        if method == "quadrature" and self.levels is None:
            raise InputError(f"method='quadrature' needs {FOR_QUADRATURE} Use method='auto'.")
        if len(prior.local):
            self._require_shrinkable()
        elif not self.is_sparse:
            _require_room(self.problem)
        if spiked and method not in ("auto", "conjugate", "mcmc"):
            raise InputError(
                f"method={method!r} builds on one bell-shaped peak, but under Horseshoe or "
                "SpikeSlab each coefficient also has a spike at zero. Use method='auto'."
            )
        if method == "conjugate" and not self._linear:
            raise InputError(
                "method='conjugate' needs a Gaussian family with the identity link, one sigma for "
                "all rows, and Normal or flat priors on the coefficients. Use method='auto'."
            )
        most = tolerances.MOST_ENUMERATED
        if (
            method == "conjugate"
            and spiked
            and not (self._countable and len(prior.switches) <= most)
        ):
            raise InputError(
                "method='conjugate' sums over every pattern of a SpikeSlab prior with a fixed "
                f"scale on up to {most} coefficients; Horseshoe has no closed form. "
                "Use method='auto'."
            )
        if method == "ep" and (self.narrow or not (self.halves or propagates(self.problem))):
            raise InputError(f"method='ep' needs {_FOR_LEVELS} Use method='auto'.")


_FOR_LEVELS = (
    "one predictor for the mean, Normal priors on its groups and curves, and at most "
    f"{tolerances.MOST_OUTER} other parameters, with no groups or curves among them."
)


def _hopeless(integral: HyperIntegral) -> bool:
    """Whether the fit is far from passing at the hyperparameters' very peak."""
    errors = integral.conditional.fit(integral.peak[0]).errors
    return bool(errors.max() >= tolerances.HOPELESS_AT_PEAK)


def first_reliable(fits: Iterable[Fit]) -> Fit:
    """The first that passes its check or, when they or the time run out, the least in doubt."""
    failed = []
    try:
        for found in fits:
            if found.check.passed:
                return found
            failed.append(found)
            if out_of_time():
                break
    except (FitError, np.linalg.LinAlgError):
        if not failed:
            raise
    best = min(reversed(failed), key=lambda each: len(each.check.doubtful) or np.inf)
    if not out_of_time() or best.check.verdict.endswith(_STOPPED):
        return best
    verdict = f"{best.check.verdict} {_STOPPED}"
    return replace(best, check=replace(best.check, verdict=verdict))


def _bounded(
    problem: Problem, method: str, draws: int | None, rng: np.random.Generator
) -> Iterator[Fit]:
    def picture(free: Problem) -> tuple[SamplingTask, Proposal]:
        if free.prior.size == free.layout.size:
            return (found := find_modes(free, rng)), gaussian_routes.proposal(found, None)
        return joint.standardised(*anchored(free, None, rng), bounded=True)

    yield from sampling_steps(*bounded.unbounded(problem, picture), method, draws, rng)


def dense_steps(
    found: ModalTask,
    method: str,
    draws: int | None,
    rng: np.random.Generator,
    between: Callable[[], Iterable[Fit]] = tuple,
    first: bool = False,
) -> Iterator[Fit]:
    """The steps for any log density. Those of `between` come before chains, or before any draw."""
    found.modes[0].require_resolution()
    if method in ("laplace", "variational"):
        yield _GAUSSIAN[method](found)
        return
    correction = corrected.correct(found, hasty=method != "corrected_laplace")
    enough = method == "auto" and (out_of_time() or corrected.check(found, correction).passed)
    if method == "corrected_laplace" or enough:
        yield gaussian_routes.with_correction(found, correction, int(rng.integers(2**63)))
        return
    if method == "auto" and first:
        yield from between()
    start = gaussian_routes.proposal(found, correction)
    yield from sampling_steps(found, start, method, draws, rng, tuple if first else between)


def sampling_steps(
    task: SamplingTask,
    proposal: Proposal,
    method: str,
    draws: int | None,
    rng: np.random.Generator,
    between: Callable[[], Iterable[Fit]] = tuple,
) -> Iterator[Fit]:
    """Importance sampling, then Hamiltonian Monte Carlo, from a rough picture of the posterior.

    The steps of `between` come before the chains, or before many costly draws.
    """
    task, proposal = ridges.straightened(task, proposal)
    pilot = importance.adapt(task.target, proposal, rng)
    hopeless = pilot.efficiency < tolerances.LEAST_EFFICIENCY
    hopeless &= pilot.proposal.size > tolerances.MOST_FOR_MIXTURE
    waiting = method == "auto" and not draws and between is not tuple
    if waiting and not hopeless and task.target.cost > tolerances.COSTLY_DRAW:
        brief = Budget(tolerances.BRIEF_DRAWS * task.target.cost)
        found, pilot = importance.fit(task, pilot, brief, rng, hasty=True)
        yield found
        yield from between()
        waiting = False
    if method == "importance" or (method == "auto" and not hopeless):
        hasty = method == "auto" and pilot.efficiency < tolerances.AMPLE_EFFICIENCY
        budget = Budget(tolerances.IMPORTANCE_WORK if hasty else tolerances.MCMC_WORK, draws)
        found, pilot = importance.fit(task, pilot, budget, rng, hasty)
        # Where no route can pass, chains would be no better than nearly even weights.
        as_good = budget.too_few and pilot.efficiency > 0.5
        if found.check.passed or method == "importance" or as_good or out_of_time():
            yield found
            return
    if waiting:
        yield from between()
    yield mcmc.fit(task, pilot, Budget(tolerances.MCMC_WORK, draws), rng)


def _require_room(problem: Problem) -> None:
    """Refuse a full Hessian that is too large to hold."""
    size = problem.layout.size
    if size - problem.layout.designs.count(None) <= MOST_FOR_FULL_MATRIX:
        return
    other = "With a few thousand rows at most, Normal priors allow the exact n x n form."
    if widest_term(problem.rows.designs[0].columns) >= tolerances.FEWEST_ELIMINATED_LEVELS:
        other = f"To work level by level, method='auto' needs {_FOR_LEVELS}"
        other += f" Or else it needs {FOR_QUADRATURE}"
    raise InputError(
        f"A full Hessian of {size:,} parameters takes {size**2 * 8e-9:,.1f} GB, and a fit "
        f"holds several; the limit is {MOST_FOR_FULL_MATRIX:,} coefficients. Use "
        f"fit(hessian='diagonal'), 'block' (by term or class) or 'kronecker' (for softmax). {other}"
    )


def is_automatic(method: str) -> bool:
    """Whether the method that a user asks for leaves the choice of route to the plan."""
    return method == "auto"


def uses_prior(method: str) -> bool:
    """Whether the method that a user asks for gives a posterior."""
    return method != "mle"


def without_prior(problem: Problem) -> Problem:
    """The problem that maximum likelihood solves."""
    size = problem.layout.size
    return replace(
        problem, prior=JointPrior(size, (), has_evidence=False), start=problem.start[:size]
    )


def check_options(
    method: str,
    seed: int,
    draws: int | None,
    hessian: str = "full",
    max_seconds: float | None = None,
) -> None:
    """Refuse an unknown method or form of Hessian, or an unusable number."""
    if not isinstance(hessian, str) or hessian not in HESSIANS:
        raise InputError(f"Unknown hessian {hessian!r}. Choose one of: {', '.join(HESSIANS)}.")
    if not isinstance(method, str) or method not in METHODS:
        raise InputError(f"Unknown method {method!r}. Choose one of: {', '.join(METHODS)}.")
    if hessian != "full" and method not in ("auto", "laplace"):
        raise InputError(
            f"hessian={hessian!r} is a form of Laplace's approximation, so it cannot go with "
            f"method={method!r}. Leave out one of the two."
        )
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed must be a whole number of at least 0, not {seed!r}.")
    if draws is not None and not (
        isinstance(draws, Integral) and _FEWEST_DRAWS <= draws <= _MOST_DRAWS
    ):
        raise InputError(
            f"draws must be a whole number from {_FEWEST_DRAWS} to {_MOST_DRAWS:,}, not {draws!r}."
        )
    if max_seconds is not None and not (isinstance(max_seconds, Real) and max_seconds > 0):
        raise InputError(f"max_seconds must be a positive number or None, not {max_seconds!r}.")


def check_for_density(method: str, curvature: bool) -> None:
    """Refuse a method that needs a likelihood, or a true Hessian where a curvature stands in."""
    by_hessian = method in ("corrected_laplace", "variational")
    if method in ("conjugate", "ep", "quadrature", "mle") or (by_hessian and curvature):
        what = "a given curvature" if by_hessian else "a general log density"
        raise InputError(f"method={method!r} does not apply to {what}. Use method='auto'.")


def density_steps(
    task: SamplingTask,
    proposal: Proposal,
    unchecked: Callable[[], Fit],
    found: ModalTask | None,
    costly: bool,
    method: str,
    draws: int | None,
    rng: np.random.Generator,
) -> Iterator[Fit]:
    """The steps for a log density without rows, with no modes `found` where a curvature stands in.

    It is `costly` if the correction would take too many of its evaluations.
    """
    if method == "laplace" and (found is None or found.multimodal or costly):
        yield unchecked()
    elif found is None or (costly and method not in _GAUSSIAN):
        yield from sampling_steps(task, proposal, method, draws, rng)
    else:
        yield from dense_steps(found, method, draws, rng)


@contextmanager
def working(progress: bool | None) -> Iterator[None]:
    """The conditions for a fit. Routes probe where densities overflow, and check what they find."""
    with np.errstate(all="ignore"), single_threaded_blas(), showing(progress):
        try:
            yield
        except np.linalg.LinAlgError as error:
            raise FitError(
                "The posterior is too lopsided to compute with, as when the terms fit the "
                "response exactly. Use tighter priors, or fix the extra parameter."
            ) from error

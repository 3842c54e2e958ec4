"""Laplace's approximation with higher-order terms, whose size is also its check.

The terms are those of Shun and McCullagh (1995), taken about the variational Gaussian and not the
mode.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
from scipy import sparse

from bayesglm.arrays import Array
from bayesglm.inference.fit import Check, Evidence
from bayesglm.inference.gaussian_fit import GaussianFit, improve
from bayesglm.inference.modal import ModalTask
from bayesglm.inference.newton import Curvature
from bayesglm.inference.task import Reported
from bayesglm.inference.terms import Term
from bayesglm.inference.tolerances import CORRECTION_LIMITS, HEAVY_SHARE, WIDE_SHARE
from bayesglm.posterior.gaussian import Gaussian, Skew

_RESOLUTION = 5
_MOST_STEPS = 12
# A step that gains this little is taken on trust. The second is 0.02 sd for every parameter.
_SETTLED_NATS, _SETTLED_EACH = 0.002, 0.0002
_RANDOM_PAIRS = 64
_PROBED = 6
# Beyond this many reported quantities, a skewness known to be negligible is not computed.
_ALWAYS_SKEWED, _NEGLIGIBLE_SKEWNESS = 64, 0.06


@dataclass(frozen=True, eq=False)
class Correction:
    """The third and fourth derivatives of a log density about its closest Gaussian."""

    target: Term
    fit: GaussianFit
    reported: Reported
    settled: bool

    @classmethod
    def of(
        cls,
        target: Term,
        mean: Array,
        curvature: Curvature,
        reported: Reported,
        hasty: bool = False,
    ) -> Correction | None:
        """Start from a Gaussian; None if it reaches outside the density's domain.

        When `hasty`, give up at once on a posterior that is plainly too skewed.
        """
        found, negligible = None, max(_SETTLED_NATS * len(mean) ** 0.5, _SETTLED_EACH * len(mean))
        first = GaussianFit.at(target, mean, curvature, _RESOLUTION)
        for fit in islice(improve(target, first, _RESOLUTION), _MOST_STEPS):
            found = cls(target, fit, reported, fit.gain < negligible)
            if found.settled:
                break
            suspect = hasty and fit is first and fit.gain > 0.02 * len(mean) ** 0.5
            if suspect and np.abs(found.skewed[1]).max() > 1.6 * CORRECTION_LIMITS["skewness"]:
                break
        return found

    @property
    def mean(self) -> Array:
        """The corrected mean."""
        return self.fit.mean + self.fit.step if self.settled else self.fit.mean

    @property
    def curvature(self) -> Curvature:
        """The precision of the closest Gaussian."""
        return self.fit.next_curvature if self.settled else self.fit.curvature

    @cached_property
    def posterior(self) -> Gaussian:
        """The corrected posterior."""
        covariance = self.curvature.covariance
        widened = covariance + self._widening.T @ self._widening
        combinations, skewness = self.skewed
        for cubic in self.fit.averages.cubics[:1]:
            rows = cubic.outlying(covariance)
            combinations = np.vstack([combinations, rows])
            skewness = np.r_[skewness, self._cubes(rows @ covariance)]
        sd = np.sqrt(np.einsum("rp,rp->r", combinations @ widened, combinations))
        skew = Skew.matching(combinations / sd[:, None], skewness.clip(-2, 2), widened)
        return Gaussian(self.mean, widened, skew)

    @cached_property
    def figures(self) -> dict[str, float]:
        """The sizes of the corrections, at their largest over the reported quantities."""
        combinations, skewness = self.skewed[0], np.abs(self.skewed[1])
        widening = ((self._widening @ combinations.T) ** 2).sum(axis=0)
        if len(combinations) > 3 * _PROBED:
            # Zero skewness proves nothing, so the tails are also probed where the curvature at
            # the mean is least like its average.
            at_mean = np.diag(self.target.evaluate(self.mean, 2)[2])
            uneven = np.argsort(-np.abs(at_mean / np.diag(self.curvature.matrix) - 1))[:_PROBED]
            worst = np.unique([np.argsort(-size)[:_PROBED] for size in (skewness, widening)])
            axes = np.arange(len(self.mean)) == uneven[:, None]
            combinations = np.vstack([combinations[worst], self._unit(axes)])
        return {
            "skewness": float(skewness.max()),
            "kurtosis": self._kurtosis(combinations @ self.curvature.covariance),
            "widening": float(widening.max()),
        }

    @property
    def small(self) -> bool:
        """Whether the corrections are small enough for what they leave out to be negligible."""
        return self.within(1.0)

    def within(self, share: float) -> bool:
        """Whether the corrections have settled, at no more than a share of their limits."""
        if any(rows.widest > self.reported.wide_sd for rows in self.fit.averages.cubics[:1]):
            share = min(share, WIDE_SHARE)
        return (
            self.settled
            and self.curvature.definite
            and self.curvature.well_conditioned
            and np.abs(self.skewed[1]).max() <= share * CORRECTION_LIMITS["skewness"]
            and all(
                self.figures[name] <= share * limit for name, limit in CORRECTION_LIMITS.items()
            )
        )

    @cached_property
    def evidence(self) -> Evidence:
        """The log integral of the density; its error allows for the terms left out."""
        steps, exact = self._pair_steps
        squares = np.einsum("rp,rp->r", steps @ self.curvature.matrix, steps) / 12
        cubic = squares.sum()
        sampling = 0.0 if exact else squares.std() * np.sqrt(len(squares))
        left_out = cubic * (self.figures["skewness"] ** 2 + 4 * self.figures["widening"]) / 2
        left_out += self.figures["kurtosis"] ** 2 / 24
        value = self.fit.bound + self.fit.gain * self.settled + cubic
        return Evidence(float(value), float(np.hypot(sampling, left_out)))

    @cached_property
    def skewed(self) -> tuple[Array, Array]:
        """Combinations with unit variance, and their skewness.

        They are the reported ones, and two that power iteration finds to be more skewed still.
        """
        covariance, reported = self.curvature.covariance, self.reported.combinations
        many = len(reported) > 2 * _ALWAYS_SKEWED
        loadings = (sparse.csr_array(reported) if many else reported) @ covariance
        variances = np.einsum("rp,rp->r", loadings, reported)
        # A combination's skewness is at most the root of twice its widening.
        bounds = np.sqrt(2 * ((self._widening @ reported.T) ** 2).sum(axis=0) / variances)
        order = np.argsort(-bounds)
        chosen = order[: max(_ALWAYS_SKEWED, int((bounds > _NEGLIGIBLE_SKEWNESS).sum()))]
        sd = np.sqrt(variances[chosen, None])
        combinations = reported[chosen] / sd
        found = combinations[:2]
        for _ in range(3):
            steps = found @ covariance
            found = self._unit(self._contract(steps, steps) + 1e-6 * found)
        steps = np.vstack([loadings[chosen] / sd, found @ covariance])
        return np.vstack([combinations, found]), self._cubes(steps)

    def _unit(self, combinations: Array) -> Array:
        return combinations / np.linalg.norm(combinations @ self.curvature.root, axis=1)[:, None]

    def _kurtosis(self, moves: Array) -> float:
        """The largest fourth difference of the log density, out to three of each move."""
        probes = np.multiply.outer([-3.0, -1.5, 1.5, 3.0], moves).reshape(-1, len(self.mean))
        log_densities = self.target.evaluate(np.vstack([self.mean, self.mean + probes]), 0)[0]
        fourth = (
            np.array([1, -4, -4, 1])
            @ (log_densities[1:] - log_densities[0]).reshape(4, -1)
            / 1.5**4
        )
        return float(np.abs(fourth).max()) if np.isfinite(fourth).all() else np.inf

    @property
    def _widening(self) -> Array:
        """W such that the third derivatives add W'W to the covariance."""
        return self._pair_steps[0] / np.sqrt(2)

    @cached_property
    def _pair_steps(self) -> tuple[Array, bool]:
        """S T[a, b, .] over all pairs of whitened axes, or random pairs that stand for them."""
        axes = self.curvature.root.T
        exact = len(axes) * (len(axes) + 1) <= 4 * _RANDOM_PAIRS
        if exact:
            first, second = np.triu_indices(len(axes))
            left = axes[first] * np.where(first == second, 1, np.sqrt(2))[:, None]
            right = axes[second]
        else:
            signs = np.random.default_rng(0).choice([-1.0, 1.0], (2, _RANDOM_PAIRS, len(axes)))
            left, right = signs[0] @ axes / np.sqrt(_RANDOM_PAIRS), signs[1] @ axes
        return self._contract(left, right) @ self.curvature.covariance, exact

    def _contract(self, left: Array, right: Array) -> Array:
        parts = (cubic.contract(left, right) for cubic in self.fit.averages.cubics)
        return sum(parts, np.zeros(left.shape))

    def _cubes(self, steps: Array) -> Array:
        return sum((cubic.cubes(steps) for cubic in self.fit.averages.cubics), np.zeros(len(steps)))


def obstacle(task: ModalTask) -> str:
    """Why no single Gaussian can be trusted here; empty if there is no such reason."""
    if not task.smooth:
        return "the log density has a kink"
    if len(task.modes) > 1:
        return f"the posterior has {len(task.modes)} modes"
    if not task.modes[0].regular:
        return (
            "the posterior has no regular peak, as when it leans on the edge of the link's domain"
        )
    return ""


def correct(task: ModalTask, hasty: bool = False) -> Correction | None:
    """The correction about the heaviest mode."""
    mode = task.modes[0]
    if not mode.regular or not task.smooth:
        return None
    return Correction.of(task.target, mode.theta, mode.last.curvature, task.reported, hasty)


def check(task: ModalTask, correction: Correction | None) -> Check:
    """Whether the corrected posterior is accurate."""
    reason = obstacle(task)
    if correction is None:
        reason = reason or "the posterior lies close to the edge of the link's domain"
    elif not reason and correction.within(HEAVY_SHARE if task.heavy_tailed else 1.0):
        size = correction.figures["skewness"]
        verdict = (
            f"The posterior is close to Gaussian; its skewness, at most {size:.2f}, is allowed for."
        )
        return Check(True, verdict, correction.figures)
    reason = reason or "the posterior is too far from Gaussian"
    return Check(False, f"A Gaussian approximation may be off: {reason}. Use method='auto'.")

"""Take a log density from its starting points through the routes that serve a GLM."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np
from scipy.special import logsumexp, softmax

from bayesglm.arrays import Array
from bayesglm.errors import FitError
from bayesglm.inference import plan
from bayesglm.inference.fit import Check, Fit
from bayesglm.inference.large.structured import ignoring, rough_evidence
from bayesglm.inference.modal import ModalTask
from bayesglm.inference.modes import all_modes
from bayesglm.inference.newton import Curvature
from bayesglm.inference.proposal import Proposal
from bayesglm.inference.task import Reported, SamplingTask
from bayesglm.objective.curvature import Form
from bayesglm.objective.density import Density
from bayesglm.objective.search import approach, full_mode
from bayesglm.posterior.base import Posterior
from bayesglm.posterior.factored import Factored
from bayesglm.posterior.gaussian import Gaussian
from bayesglm.posterior.peaks import Peaks

Outcome = TypeVar("Outcome")

# The correction takes about d^3 evaluations without a gradient, and d^2 with one.
_MOST_CORRECTED = 20
_MOST_CORRECTED_WITH_GRADIENT = 60
_CHECK_IT = "Use method='auto' to check and correct it."


@dataclass(frozen=True, eq=False)
class Found:
    """A fit, the modes behind it with their log masses, heaviest first, and any cautions."""

    fit: Fit
    modes: Array
    log_masses: Array
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Request:
    """What to approximate, and how."""

    density: Density
    starts: Array
    names: Sequence[str]
    method: str
    draws: int | None
    rng: np.random.Generator

    def full(self) -> Found:
        """With the density's own Hessian."""
        found, notes = self._from_each_start(partial(full_mode, names=self.names))
        density, main = max(found, key=lambda each: each[1].log_mass)
        modes = all_modes(main, density, [mode.theta for _, mode in found if mode is not main])
        curvatures = [(mode.theta, mode.last.curvature) for mode in modes]
        log_masses = np.array([mode.log_mass for mode in modes])
        task = self._task(density)
        most = _MOST_CORRECTED_WITH_GRADIENT if density.gradient else _MOST_CORRECTED
        parts = [Gaussian(theta, curvature.covariance) for theta, curvature in curvatures]
        what = f"a mixture of {len(modes)} Gaussians" if len(modes) > 1 else "a Gaussian"
        verdict = f"Unchecked: Laplace's approximation gives {what}. {_CHECK_IT}"
        unchecked = partial(self._unchecked, parts, log_masses, verdict)
        modal = ModalTask(density, task.reported, task.constant, modes=modes)
        fit = self._planned(task, curvatures, unchecked, modal, len(self.names) > most)
        return Found(fit, np.array([mode.theta for mode in modes]), log_masses, notes)

    def in_form(self, form: Form) -> Found:
        """With part of the Hessian, or a curvature in its place."""

        def gaussian(density: Density, start: Array) -> tuple[float, Factored, Density]:
            density, u = approach(density, start, self.names)
            posterior = form.gaussian(density, u)
            return density.value(u) + posterior.log_volume, posterior, density

        found, notes = self._from_each_start(gaussian)
        found.sort(key=lambda each: -each[0])
        kept = found[:1]
        for each in found[1:]:
            gaps = [(each[1].mean - other.mean) ** 2 / other.variances for _, other, _ in kept]
            if all(gap.max() > 0.01 for gap in gaps):
                kept.append(each)
        log_masses, parts = np.array([each[0] for each in kept]), [each[1] for each in kept]
        density, best = kept[0][2], parts[0]
        verdict = f"Unchecked: the given curvature stands in for the Hessian. {_CHECK_IT}"
        if form.name != "full":
            verdict = ignoring(form.ignored, form.name)
        if (density.evaluate(best.mean, 1)[1] ** 2 * best.variances).max() > 0.01:
            verdict = f"The search for the mode did not converge. {verdict}"
        unchecked = partial(self._unchecked, parts, log_masses, verdict)
        if form.name == "full":
            components = [
                (part.mean, Curvature.of(np.linalg.inv(part.covariance))) for part in parts
            ]
            fit = self._planned(self._task(density), components, unchecked, None, True)
        else:
            fit = unchecked()
        return Found(fit, np.array([part.mean for part in parts]), log_masses, notes)

    def highest_point(self, modes: Array) -> Array | None:
        """The maximum on the original scale, where no Jacobian counts; None if there is none."""
        density, bounds = replace(self.density, jacobian=False), self.density.bounds
        if bounds.open:
            return max(modes, key=density.value)
        try:
            found = [approach(density, each, self.names) for each in modes]
        except FitError:
            return None
        density, best = max(found, key=lambda each: density.value(each[1]))
        # A density that is infinite at a bound still rises where floating point ends.
        level = np.abs(density.evaluate(best, 1)[1] * density.axes).max() < 0.01
        return bounds.natural(best) if level and np.abs(best).max() < 600 else None

    def _from_each_start(
        self, search: Callable[[Density, Array], Outcome]
    ) -> tuple[list[Outcome], tuple[str, ...]]:
        found, failures = [], []
        for index, start in enumerate(self.starts):
            try:
                found.append(search(self.density, start))
            except FitError as error:
                failures.append((index, error))
        if not found:
            raise failures[0][1]
        return found, tuple(f"Start {index} is left out. {error}" for index, error in failures)

    def _planned(
        self,
        task: SamplingTask,
        gaussians: Sequence[tuple[Array, Curvature]],
        unchecked: Callable[[], Fit],
        modal: ModalTask | None,
        costly: bool,
    ) -> Fit:
        start, options = Proposal.around(gaussians), (self.method, self.draws, self.rng)
        return plan.first_reliable(
            plan.density_steps(task, start, unchecked, modal, costly, *options)
        )

    def _constant(self) -> float:
        precision = self.density.precision
        return float(np.log(precision[precision > 0] / (2 * np.pi)).sum() / 2)

    def _task(self, density: Density) -> SamplingTask:
        size, constant = len(self.names), self._constant()
        reported = Reported(np.eye(size), np.zeros(size, bool), natural=density.bounds.natural)
        return SamplingTask(density, reported, lambda: constant)

    def _unchecked(self, parts: Sequence[Posterior], log_masses: Array, verdict: str) -> Fit:
        posterior = Peaks(softmax(log_masses), tuple(parts)) if len(parts) > 1 else parts[0]
        evidence = rough_evidence(logsumexp(log_masses) + self._constant())
        return Fit("laplace", posterior, Check(False, verdict), evidence)

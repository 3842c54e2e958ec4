"""Find the hyperparameters' peak, then follow their density out until it has died away."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import NamedTuple, Protocol

import numpy as np

from bayesglm.arrays import Array
from bayesglm.errors import FitError
from bayesglm.inference import importance
from bayesglm.inference.accuracy import Emphasis, normalised, reweighting_error
from bayesglm.inference.hyper.axes import Axes
from bayesglm.inference.hyper.emulator import MOST_EQUATIONS, Emulator
from bayesglm.inference.hyper.nodes import Conditionals
from bayesglm.inference.importance import Weighted
from bayesglm.inference.newton import Curvature
from bayesglm.inference.proposal import Proposal
from bayesglm.inference.task import Reported
from bayesglm.inference.terms import Differentiable
from bayesglm.inference.tolerances import MISSED_NATS, NARROW_LOG_SD, SETTLED_EMULATOR
from bayesglm.linalg.interpolation import squared_distances
from bayesglm.posterior.draws import Draws
from bayesglm.progress import out_of_time, report

_MOST_STEPS = 100
# A density that takes more rounds is far from Gaussian, and one quiet round may then be luck.
_FEW_ROUNDS, _MOST_ROUNDS = 3, 12
# In units of a hyperparameter: a factor of 4.5 on a scale.
_LONGEST_STEP = 1.5
_AXIAL_SDS, _CURVE_SDS = 1.5, 2.5
# The ratio of the falls on either side at a skewness of 0.25, and the steps that are then taken.
_LOPSIDED, _FURTHER = 0.65, 1.7 ** np.arange(1, 5)
# In nats below the peak: how far the tails are followed, and past which a node says nothing of use.
_TAIL_DEPTH, _DEEPEST = 6.0, 25.0
_TAIL_SDS, _MOST_FOLLOWED = 3.0, 3
# Among more than this, only the scales of priors have their ends sought.
_MOST_WITH_ENDS = 6
# Within this many sds of a node, its value and gradient settle the function.
_NEAR = 0.7
# A step that promises fewer nats than this starts within some three sds of the peak.
_NEAR_PEAK = 10.0
# The moments of so many first coefficients are kept, and of as many of the rest.
_WATCHED = 300
# Simpson's rule is good to 0.01 nats over such a step; twice that moves a mean by 0.015 sd.
_SHORT_STEP, _SLIGHT_RISE = 0.35, 0.02


class Slope(NamedTuple):
    """A log density, its gradient, and a rough positive stand-in for minus its Hessian.

    `moments` holds the means and the variances of what was integrated out. A `rough` gradient is
    not quite that of the values.
    """

    value: float
    gradient: Array
    information: Array
    moments: tuple[Array, ...] = ()
    rough: bool = False


class Surrogate(Protocol):
    """A cheap function of many hyperparameters at once, near the log evidence or equal to it."""

    @property
    def exact(self) -> bool:
        """Whether it is the log evidence."""

    @property
    def cost(self) -> float:
        """The work of one evaluation, in units of one row of a simple likelihood."""

    def log_evidence(self, hyper: Array) -> Array:
        """Its value at each row."""


@dataclass(frozen=True, eq=False)
class StandIn:
    """The hyperparameters' log density: their prior, any surrogate, and the emulated remainder."""

    prior: Differentiable
    surrogate: Surrogate | None
    axes: Axes
    emulator: Emulator | None = None

    @property
    def cost(self) -> float:
        nodes = 0 if self.emulator is None else len(self.emulator.nodes)
        return 20 + 3 * nodes + (0 if self.surrogate is None else self.surrogate.cost)

    def evaluate(self, theta: Array, order: int) -> tuple[Array]:
        return (self.at(theta),)

    def at(self, theta: Array) -> Array:
        """The log density at each row."""
        total = self.prior.evaluate(theta, 0)[0] + np.zeros(len(theta))
        if self.surrogate is not None:
            total += self.surrogate.log_evidence(theta)
        if self.emulator is not None:
            total += self.emulator.at(self.axes.at(theta))
        return np.where(total < np.inf, total, -np.inf)


class Sheared(NamedTuple):
    """A stand-in in the coordinates that are sampled, which straighten the ridge of a trade."""

    stand_in: StandIn

    @property
    def cost(self) -> float:
        return self.stand_in.cost

    def evaluate(self, theta: Array, order: int) -> tuple[Array]:
        hyper = (axes := self.stand_in.axes).unsheared(theta)
        return (self.stand_in.at(hyper) + axes.log_jacobian(theta, hyper),)


class Explorer:
    """Evaluates the hyperparameters' log density, and remembers each value.

    Parameters
    ----------
    evidence : callable
        The log evidence given the hyperparameters.
    prior : Differentiable
    units : ndarray
        A typical change in each.
    """

    def __init__(self, evidence: Callable[[Array], Slope], prior: Differentiable, units: Array):
        self._evidence, self._prior, self._units = evidence, prior, units
        self._emphasis = Emphasis(np.empty(0, int), np.empty(0), np.empty(0))
        self._seen: list[tuple[Array, Slope]] = []
        self._shift = np.zeros(len(units))

    def at(self, hyper: Array) -> Slope | None:
        """The log density, or None where no fit can be had; at the start that is an error."""
        try:
            found = self._evidence(hyper)
        except (FitError, np.linalg.LinAlgError):
            if not self._seen:
                raise
            return None
        value, gradient, precision = self._prior.evaluate(hyper, 2)
        information = found.information + np.diag(np.abs(np.diag(precision)) + 0.2 / self._units**2)
        moments = tuple(
            np.r_[each[:_WATCHED], each[_WATCHED :: len(each) // _WATCHED + 1]]
            for each in found.moments
        )
        gradient = found.gradient + gradient + self._shift
        found = Slope(found.value + value, gradient, information, moments, found.rough)
        if not np.isfinite(found.value + found.gradient.sum() + information.sum()):
            return None
        self._seen.append((hyper, found))
        return found

    def conditionals(self) -> Conditionals:
        """The coefficients' moments at the values so far that lie in the bulk or near it."""
        least = max(each.value for _, each in self._seen) - _TAIL_DEPTH - len(self._units)
        near = [(at, each.moments) for at, each in self._seen if each.value >= least]
        return Conditionals(*map(np.array, zip(*near, strict=True)))

    def climb(self, hyper: Array, tolerance: float = 0.2) -> tuple[Array, Curvature]:
        """The peak and a rough curvature there, by BFGS steps from the information."""
        if (here := self.at(hyper)) is None:
            raise FitError("The evidence overflows at the starting values. Use tighter priors.")
        matrix = here.information
        for count in range(_MOST_STEPS):
            report("Finding the hyperparameters", count / 20)
            step = np.linalg.solve(matrix, here.gradient)
            if (step @ here.gradient < tolerance and count) or out_of_time():
                break
            length = np.abs(step / self._units).max()
            step *= min(1, _LONGEST_STEP / (length + 1e-300))
            there = self.at(hyper + step)
            pushed, change = matrix @ step, here.gradient - (there or here).gradient
            if change @ step > 0.1 * pushed @ step > 0:
                matrix = matrix + np.outer(change, change) / (change @ step)
                matrix -= np.outer(pushed, pushed) / (pushed @ step)
            elif there is not None and pushed @ step > 0:
                matrix = matrix - 0.7 * np.outer(pushed, pushed) / (pushed @ step)
            if there is not None and _climbs(here, there, step):
                hyper, here = hyper + step, there
                matrix = here.information if length > 0.5 and step @ change > 20 else matrix
            elif there is None or change @ step < 1.5 * pushed @ step:
                matrix = matrix * 3 * max(1, length / _LONGEST_STEP)
        return hyper, Curvature.of(matrix)

    def measure(self, peak: Array, rough: Curvature, curved: Array) -> Curvature:
        """The curvature about the peak, from the gradients on either side along each axis.

        Any `curved` combinations are the axes, and their long tails are followed. A rough gradient
        is shifted to agree with the values, by Simpson's rule.
        """
        variances, turns = np.linalg.eigh(rough.covariance / self._units / self._units[:, None])
        steps = (turns * np.minimum(_AXIAL_SDS * np.sqrt(variances), _LONGEST_STEP)).T * self._units
        if len(curved):
            steps = curved @ rough.covariance
            steps *= _CURVE_SDS / np.sqrt(np.vecdot(steps, curved))[:, None]
            steps /= (abs(steps / self._units).max(axis=1) / _LONGEST_STEP).clip(min=1)[:, None]
        changes, lacking = steps @ rough.matrix, np.zeros(len(steps))
        middle = next((each for at, each in self._seen if (at == peak).all()), None)
        for axis, (step, change) in enumerate(zip(steps, changes, strict=True)):
            ahead, behind = self.at(peak + step), self.at(peak - step)
            if ahead is not None and behind is not None:
                change[:] = (behind.gradient - ahead.gradient) / 2
                if middle and middle.rough and abs(step / self._units).max() < _SHORT_STEP:
                    rise = (behind.gradient + 4 * middle.gradient + ahead.gradient) @ step / 3
                    lacking[axis] = (ahead.value - behind.value - rise) / 2
                if len(curved):
                    self._follow_ray(peak, step, ahead, behind)
        sd = np.sqrt(np.diag(rough.covariance))
        matrix = np.linalg.lstsq(steps / sd, changes)[0] / sd[:, None]
        found = Curvature.of((matrix + matrix.T) / 2 + np.diag(0.05 / self._units**2))
        if (abs(lacking) > _SLIGHT_RISE).any():
            # A wide one may level off, and its gradient's error then dies away with it.
            narrow = _AXIAL_SDS * np.sqrt(np.diag(found.covariance)) < _SHORT_STEP * self._units
            self._shift_gradients(np.linalg.lstsq(steps / sd * narrow, lacking)[0] / sd)
        return found

    def _shift_gradients(self, shift: Array) -> None:
        self._shift = self._shift + shift
        self._seen = [(at, x._replace(gradient=x.gradient + shift)) for at, x in self._seen]

    def explore(
        self,
        first: StandIn,
        curvature: Curvature,
        reported: Reported,
        rng: np.random.Generator,
        patience: int,
        proposal: Proposal | None,
    ) -> tuple[StandIn, Weighted, float]:
        """Add nodes where the stand-in is least known, until `patience` rounds change little.

        Returns it with a `Sheared` pilot sample, and its last change as a share of the targets.
        The sample starts from a `proposal`, or else from the curvature.
        """
        sds = np.sqrt(np.diag(curvature.covariance))
        exact = first.surrogate is not None and first.surrogate.exact
        if len(first.axes.lone):
            rough = first if exact else self.emulated(first)
            first = replace(first, axes=first.axes.squeezed(rough.at, sds))
        axes, size = first.axes, len(sds)
        centers = axes.sheared(ridge := axes.ridge())
        slopes = (axes.unsheared(centers[0] + 1e-6 * np.eye(size)) - axes.peak) / 1e-6
        bend = Curvature.of(slopes @ curvature.matrix @ slopes.T)
        proposal = proposal or Proposal.around([(each, bend) for each in centers])
        for each in ridge[1:]:
            self.at(each)
        if exact:
            return first, importance.adapt(Sheared(first), proposal, rng), 0.0
        wide = sds > NARROW_LOG_SD * self._units
        pilot = importance.adapt(Sheared(found := self.emulated(first)), proposal, rng)
        errors = [np.inf if wide.any() else 0.0]
        for count in range(_MOST_ROUNDS * patience):
            full = count and len(self._seen) * (size + 1) > MOST_EQUATIONS and not len(axes.curved)
            quiet = max(patience, 2) if count > _FEW_ROUNDS else patience
            if max(errors[-quiet:]) <= SETTLED_EMULATOR or full or out_of_time():
                break
            report("Exploring the hyperparameters", count / _MOST_ROUNDS / patience)
            proposal = importance.with_far_tails(
                Sheared(found), pilot.proposal, reported.with_moments
            )
            wider = [
                replace(component, root=2 * component.root) for component in proposal.components
            ]
            proposal = proposal.joined(wider, 0.5)
            sample = Weighted.draw(Sheared(found), proposal, 1024 * min(size, 2), rng)
            found, error = self._refined(found, sample, reported, wide)
            errors.append(error)
            pilot = importance.adapt(Sheared(found), pilot.proposal, rng)
        if found.emulator is not None and len(axes.curved):
            squeezed = axes.curved[:, axes.lone].any(axis=1)
            reaches = abs(found.emulator.curves.ends).max(axis=0) * ~squeezed
            pilot = importance.leaning(Sheared(found), pilot, axes.curved, reaches, rng)
        return found, pilot, errors[-1]

    def _refined(
        self, before: StandIn, sample: Weighted, reported: Reported, wide: Array
    ) -> tuple[StandIn, float]:
        """With nodes at a few of a sample's points, and how much they changed."""
        hyper, size = before.axes.unsheared(sample.theta), len(wide)
        log_densities, weights = before.at(hyper), sample.tempered(20 * size)
        self._emphasis = Emphasis.of(hyper, weights, reported.with_moments)
        depths = log_densities.max() - log_densities - self._emphasis.at(hyper) - size / 2
        soft = Draws(before.axes.softened(hyper), weights)
        scores = (soft.values - soft.mean) / np.sqrt(np.diag(soft.covariance))
        ends = scores.T[wide & (before.axes.scales | (size <= _MOST_WITH_ENDS))]
        chosen = _least_known(before, hyper, depths, ends)
        truths = [self.at(each) for each in hyper[chosen]]
        for at, truth in zip(chosen, truths, strict=True):
            self._follow(before.axes, hyper[at], truth)
        misses = np.array([at.value if at else np.nan for at in truths]) - log_densities[chosen]
        weight = np.exp(-(depths[chosen] - np.fmax(misses, 0)).clip(min=0) / 2)
        # A point with no fit counts as a miss of one nat.
        missed = (np.nan_to_num(np.abs(misses), nan=1).clip(max=3) * weight).max()

        axes = replace(before.axes, whitening=np.linalg.cholesky(np.linalg.inv(soft.covariance)))
        found = self.emulated(replace(before, axes=axes))
        after = normalised(sample.log_ratios + np.nan_to_num(found.at(hyper) - log_densities))
        moved = reweighting_error(reported.values(hyper), sample.weights, after)
        return found, max(moved, missed / (MISSED_NATS * max(size / 2, 1) ** 0.5))

    def _follow(self, axes: Axes, hyper: Array, here: Slope | None) -> None:
        """Go on outwards from a point in the tail, while the density there is levelling off."""
        top = max(each.value for _, each in self._seen)
        for _ in range(_MOST_FOLLOWED):
            if here is None or not 2 < top - here.value < _TAIL_DEPTH + len(hyper) / 2:
                return
            # Along a ray, this is twice the depth of a Gaussian, and once that of an exponential.
            fall, hyper = here.gradient @ (axes.peak - hyper), hyper + 0.6 * (hyper - axes.peak)
            gaps = axes.at(np.array([at for at, _ in self._seen])) - axes.at(hyper[None])
            if fall > 1.15 * (top - here.value) or np.linalg.norm(gaps, axis=1).min() < 2 * _NEAR:
                return
            here = self.at(hyper)

    def _follow_ray(self, peak: Array, step: Array, ahead: Slope, behind: Slope) -> None:
        """Go on along the side that falls clearly less, since a plateau there may rule an sd."""
        top, here = max(each.value for _, each in self._seen), max(ahead, behind, key=itemgetter(0))
        if top - here.value > _LOPSIDED * (top - min(ahead.value, behind.value)):
            return
        for factor in _FURTHER if here is ahead else -_FURTHER:
            there = self.at(peak + factor * step)
            if there is None or top - there.value > _TAIL_DEPTH:
                return

    def emulated(self, stand_in: StandIn) -> StandIn:
        """With a new emulator of what the rest leaves out at the nodes so far."""
        known, hyper = replace(stand_in, emulator=None), np.array([at for at, _ in self._seen])
        values, gradients = (np.array([each[at] for _, each in self._seen]) for at in range(2))
        stressed, size = values + self._emphasis.at(hyper), hyper.shape[1]
        depths = values.max() - stressed - size / 2
        near = depths < _DEEPEST
        hyper, values, gradients = hyper[near], values[near], gradients[near]
        steps = 1e-4 * np.vstack([np.zeros(size), np.diag(self._units), -np.diag(self._units)])
        here, ahead, behind = np.hsplit(
            known.at((hyper[:, None] + steps).reshape(-1, size)).reshape(len(hyper), -1),
            [1, size + 1],
        )
        gradients = known.axes.gradients(hyper, gradients - (ahead - behind) / (2e-4 * self._units))
        data = values - here[:, 0], gradients, depths[near]
        smooth = 2 * sum(len(each.positions) for each in known.axes.matrices) > size
        found = Emulator.through(known.axes.at(hyper), *data, known.axes.directions, smooth)
        return replace(known, emulator=found)


def _climbs(here: Slope, there: Slope, step: Array) -> bool:
    """Near the peak rough gradients must judge for themselves, as the values would refuse them."""
    near = here.rough and here.gradient @ step < _NEAR_PEAK
    rise = float((here.gradient + there.gradient) @ step) if near else 0.0
    return there.value >= here.value or rise > 0


def _least_known(found: StandIn, hyper: Array, depths: Array, ends: Array) -> list[np.intp]:
    """A few of some points that are far from every node, but lie not many nats deep.

    Among them are both ends of each row of scores in `ends`, where limits and sds are decided.
    """
    assert found.emulator is not None
    size, points = hyper.shape[1], found.emulator.scaled(found.axes.at(hyper))
    worth = np.exp(-depths.clip(min=0) / 2.5)
    squares = squared_distances(points, found.emulator.scaled(found.emulator.nodes)).min(axis=1)
    chosen = []

    def choose(at: np.intp) -> None:
        chosen.append(at)
        np.minimum(squares, ((points - points[at]) ** 2).sum(axis=1), out=squares)

    for scores in (*ends, *-ends):
        # Where the density falls by this much per sd, a Gaussian is that many sds out.
        end = np.argmax(np.where(depths < _TAIL_DEPTH, _TAIL_SDS * scores - depths, -np.inf))
        if squares[end] > _NEAR**2:
            choose(end)
    for _ in range(max(min(size + 1, 12) - len(chosen) // 2, 1)):
        choose(np.argmax(worth * squares.clip(max=6 + size)))
    return chosen

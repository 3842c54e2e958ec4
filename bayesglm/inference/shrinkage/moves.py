"""One sweep of many Markov chains over the coefficients and their scales.

Every move is proposed from the quadratic and corrected by its remainder, so the chains sample
the true posterior however rough the quadratic is.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayesglm.arrays import Array
from bayesglm.inference.shrinkage.conditional import Conditional
from bayesglm.inference.shrinkage.quadratic import Quadratic

_MOST_LEAPS = 12
_CORRELATED = 0.8


class State(NamedTuple):
    """Each chain's parameters, its `Conditional.height`, and the remainder there."""

    theta: Array
    height: Array
    remainder: Array


class Rates(NamedTuple):
    """The shares of moves that were accepted."""

    scan: float
    trajectory: float
    shared: float


@dataclass(frozen=True, eq=False)
class Sweep:
    """The moves, with their tuning.

    Attributes
    ----------
    model : Quadratic
    directions : ndarray
        For each shared hyperparameter, how all parameters move with a typical step in it.
    pairs : ndarray of int
        Rows of two local hyperparameters whose columns could stand in for each other.
    stride : float
        Multiplies `directions`.
    blocks : float
        The number of times that a scan stops to check the remainder.
    step : float
        The length of a leapfrog step.
    """

    model: Quadratic
    directions: Array
    pairs: Array
    stride: float = 1.0
    blocks: float = 2.0
    step: float = 0.5

    @classmethod
    def of(cls, model: Quadratic) -> Sweep:
        """Untuned moves."""
        directions = 0.3 * np.eye(len(model.start))[model.shared]
        return cls(model, directions, _pairs(model))

    def move(self, theta: Array, rng: np.random.Generator) -> tuple[State, Rates]:
        """Advance every chain."""
        model, theta = self.model, theta.copy()
        remainder, scanned = self._scan(theta, rng)
        if model.noisy is not None:
            _draw_sigma(model, theta, rng)
        bells, normals = Conditional.at(model, theta), rng.standard_normal((len(theta), model.size))
        travelled, shared = 1.0, []
        if model.rows is not None:
            normals, remainder, travelled = self._travel(bells, bells.normals(theta, normals), rng)
        state = State(bells.parameters(normals), bells.height, remainder)
        for _ in range(2 if len(self.directions) else 0):
            steps = self.directions[rng.integers(len(self.directions), size=len(theta))]
            steps *= self.stride * rng.normal(rng.choice([-1, 1], (len(theta), 1)), 0.3)
            state, rate = self._offer(state, state.theta + steps, normals, rng)
            shared.append(rate)
        if len(self.pairs):
            chosen = self.pairs[rng.integers(len(self.pairs), size=len(theta))]
            swapped, each = state.theta.copy(), np.arange(len(theta))[:, None]
            swapped[each, chosen] = state.theta[each, chosen[:, ::-1]]
            state = self._offer(state, swapped, normals, rng)[0]
        return state, Rates(scanned, travelled, float(np.mean(shared or [0.35])))

    def tuned(self, rates: Rates) -> Sweep:
        """Change the lengths of the moves so as to approach good acceptance rates."""
        return replace(
            self,
            stride=self.stride * np.exp(rates.shared - 0.35),
            blocks=np.clip(self.blocks * np.exp(0.7 - rates.scan), 1, len(self.model.sparse)),
            step=np.clip(self.step * np.exp(rates.trajectory - 0.8), 0.01, 1.5),
        )

    def aligned(self, theta: Array) -> Sweep:
        """Let each shared hyperparameter take along those that some draws show to follow it."""
        model = self.model
        apart = theta - theta.mean(axis=0)
        apart[:, model.problem.prior.switches] = 0
        own = apart[:, model.shared]
        return replace(self, directions=(own / (own.std(axis=0) + 1e-12)).T @ apart / len(theta))

    def work(self, theta: Array) -> float:
        """The cost of one chain's sweep, in row evaluations."""
        model = self.model
        width = (model.normals(theta)[1] > 0).sum(axis=1).max()
        offers = 2 * bool(len(self.directions)) + bool(len(self.pairs))
        work = model.size * (20 + model.size / 20) + (1 + offers) * width**2 * (1.5 + width / 400)
        if model.rows is not None:
            work += model.steady.cost * (1 + self.blocks + 1.5 * (1 + self._leaps) + offers)
        return float(work + 300)

    @property
    def _leaps(self) -> int:
        return min(int(np.ceil(1.5 / self.step)), _MOST_LEAPS)

    def _scan(self, theta: Array, rng: np.random.Generator) -> tuple[Array, float]:
        """Offer each coefficient a new scale, with that coefficient alone integrated out."""
        model = self.model
        offered, odds, luck = _local_offers(model, theta, rng)
        noise = model.noise_precision(theta) if model.noisy is not None else 0.0
        noisy = model.fixed if model.noisy is None else model.noisy
        own = np.diag(model.fixed)[model.sparse, None] + np.diag(noisy)[model.sparse, None] * noise
        before, after = (
            model.normals(each)[1][:, model.sparse].T ** 2 for each in (theta, offered)
        )
        # The log odds of an offer are gain * pull^2 less the hurdle.
        hurdle = (np.log1p(own * after) - np.log1p(own * before)) / 2 - odds
        before, after = before / (1 + own * before), after / (1 + own * after)
        gain, on = (after - before) / 2, before > 0
        # A coefficient keeps its place within its conditional Normal, or takes a random one.
        stretch = np.sqrt(after / np.where(on, before, np.inf))
        slope = after - before * stretch
        fresh = np.sqrt(after) * rng.standard_normal(after.shape) * ~on

        remainder, rates = model.remainder(theta)[0], []
        count = 1 if model.rows is None else round(self.blocks)
        # Far from its centre the quadratic can be badly wrong, so a few offers barely heed it.
        chance = 0.0 if model.rows is None else min(0.25, count / len(model.sparse) / 3)
        trust = np.where(rng.random(after.shape) < chance, 0.1, 1.0)
        needed = -luck / trust
        for block in np.array_split(rng.permutation(len(model.sparse)), count):
            u, taken = model.padded(theta).T.copy(), np.empty((len(block), len(theta)), bool)
            ratios = np.empty(taken.shape)
            for index, k in enumerate(block):
                at = model.sparse[k]
                pull = own[k] * u[at] - model.fixed[at] @ u
                if model.noisy is not None:
                    pull -= noise * (noisy[at] @ u)
                ratios[index] = gain[k] * pull * pull - hurdle[k]
                taken[index] = ratios[index] > needed[k]
                np.copyto(
                    u[at], slope[k] * pull + stretch[k] * u[at] + fresh[k], where=taken[index]
                )
            trial, local = theta.copy(), model.local[block]
            trial[:, model.sparse[block]] = u[model.sparse[block]].T
            trial[:, local] = np.where(taken.T, offered[:, local], theta[:, local])
            found = model.remainder(trial)[0]
            unheeded = np.where(taken, (1 - trust[block]) * ratios, 0).sum(axis=0)
            accepted = found - remainder + unheeded > -rng.standard_exponential(len(theta))
            theta[accepted], remainder = trial[accepted], np.where(accepted, found, remainder)
            rates.append(accepted.mean())
        return remainder, float(np.mean(rates))

    def _travel(
        self, bells: Conditional, start: Array, rng: np.random.Generator
    ) -> tuple[Array, Array, float]:
        """A Hamiltonian trajectory that follows the Gaussian exactly, kicked by the remainder."""

        def felt(normals: Array) -> tuple[Array, Array]:
            value, gradient = self.model.remainder(bells.parameters(normals), 1)
            return value, bells.pull(gradient)

        def energy(normals: Array, momentum: Array) -> Array:
            return (normals * normals + momentum * momentum).sum(axis=1) / 2

        count = len(start)
        # Now and then a much shorter step frees a chain from a narrow place.
        step = self.step * rng.uniform(0.8, 1.2, (count, 1))
        step *= np.where(rng.random((count, 1)) < 0.06, 0.2, 1.0)
        cos, sin = np.cos(step), np.sin(step)
        normals, momentum = start, rng.standard_normal(start.shape)
        first, force = felt(start)
        level, value, inside = first - energy(start, momentum), first, np.ones(count, bool)
        for _ in range(self._leaps):
            momentum = momentum + step / 2 * force
            normals, momentum = cos * normals + sin * momentum, cos * momentum - sin * normals
            value, force = felt(normals)
            momentum = momentum + step / 2 * force
            inside &= np.isfinite(value)
        change = value - energy(normals, momentum) - level
        accepted = inside & (change > -rng.standard_exponential(count))
        ends = np.where(accepted[:, None], normals, start)
        return ends, np.where(accepted, value, first), float(accepted.mean())

    def _offer(
        self, state: State, hyper: Array, normals: Array, rng: np.random.Generator
    ) -> tuple[State, float]:
        """Offer new hyperparameters, with all the coefficients carried along."""
        bells = Conditional.at(self.model, hyper)
        theta = bells.parameters(normals)
        remainder = self.model.remainder(theta)[0]
        odds = bells.height + remainder - state.height - state.remainder
        accepted = odds > -rng.standard_exponential(len(theta))
        return State(
            np.where(accepted[:, None], theta, state.theta),
            np.where(accepted, bells.height, state.height),
            np.where(accepted, remainder, state.remainder),
        ), float(accepted.mean())


def from_prior(model: Quadratic, theta: Array, rng: np.random.Generator) -> Array:
    """The rows of `theta`, with local hyperparameters drawn from their prior."""
    drawn = theta.copy()
    for part in model.problem.prior.parts:
        if part.columns[0] in model.local:
            noise = part.density.sample((len(theta), len(part.columns)), rng)
            drawn[:, part.columns] = part.loc + part.scale * noise
    return drawn


def _local_offers(model: Quadratic, theta: Array, rng: np.random.Generator) -> tuple[Array, ...]:
    """New local hyperparameters, their prior log odds, and the noise that decides on them."""
    switches, shape = model.problem.prior.switches, theta.shape
    is_switch = np.isin(np.arange(shape[1]), switches)
    nudged = is_switch | (rng.random(shape) < 0.5)
    near = np.where(is_switch, 1 - theta, theta + 1.8 * rng.standard_normal(shape))
    offered = theta.copy()
    offered[:, model.local] = np.where(nudged, near, from_prior(model, theta, rng))[:, model.local]
    odds = nudged * (model.log_priors(offered) - model.log_priors(theta))
    # Logistic noise makes a switch's move a Gibbs draw, which cannot fall into a cycle.
    luck = np.where(is_switch, rng.logistic(size=shape), rng.standard_exponential(shape))
    return offered, odds[:, model.local].T, luck[:, model.local].T


def _draw_sigma(model: Quadratic, theta: Array, rng: np.random.Generator) -> None:
    """Offer sigma from its likelihood given the coefficients, and let its prior decide."""
    padded, trial, at = model.padded(theta), theta.copy(), model.size
    squares = ((padded @ model.noisy) * padded).sum(axis=1)
    trial[:, at] = np.log(squares / rng.chisquare(model.count, len(theta))) / 2
    odds = model.log_priors(trial)[:, at] - model.log_priors(theta)[:, at]
    accepted = odds > -rng.standard_exponential(len(theta))
    theta[accepted, at] = trial[accepted, at]


def _pairs(model: Quadratic) -> Array:
    """Each coefficient's local hyperparameter with that of its closest rival, if it has one."""
    matrix, found = model.matrix(model.start), [np.empty((0, 2), int)]
    for part in model.dependent:
        if part.local is not None:
            block = matrix[np.ix_(part.columns, part.columns)]
            norms = np.sqrt(np.diag(block)) + 1e-150
            overlap = np.abs(block / norms / norms[:, None]) - np.eye(len(block))
            rivals = np.c_[part.local, part.local[overlap.argmax(axis=1)]]
            found.append(rivals[overlap.max(axis=1) > _CORRELATED])
    return np.unique(np.sort(np.vstack(found), axis=1), axis=0)

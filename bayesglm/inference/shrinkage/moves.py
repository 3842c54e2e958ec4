"""One sweep of many Markov chains over the coefficients and their scales.

Every move is proposed from the quadratic and corrected by its remainder, so the chains sample
the true posterior however rough the quadratic is. Scales are updated with their own coefficient
integrated out (Geweke, 1996), which takes two products with the design and no factorisation.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayesglm.arrays import Array
from bayesglm.inference.shrinkage.conditional import ActiveSet, Conditional
from bayesglm.inference.shrinkage.quadratic import Quadratic
from bayesglm.inference.tolerances import MOST_ACTIVE, MOST_FACTORED
from bayesglm.priors.joint import Density

_MOST_LEAPFROG_STEPS = 12
# Two columns with this correlation can stand in for each other; so many are searched for a rival.
_CORRELATED, _MOST_RIVALLED = 0.8, 256
# A scan updates its residuals after this many coefficients, with one matrix product. Timed.
_CHUNK = 32


class State(NamedTuple):
    """Each chain's parameters, its `Conditional.log_density`, and the remainder there."""

    theta: Array
    log_density: Array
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
    active : ActiveSet or None
        None if all coefficients are drawn together.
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
    active: ActiveSet | None = None
    stride: float = 1.0
    blocks: float = 2.0
    step: float = 0.5

    @classmethod
    def of(cls, model: Quadratic) -> Sweep:
        """Untuned moves."""
        directions = 0.3 * (np.arange(len(model.start)) == model.shared[:, None])
        if model.rows is not None or model.size <= MOST_FACTORED:
            return cls(model, directions, _pairs(model, model.is_sparse))
        active = ActiveSet(model.size - len(model.sparse) + 8, *np.zeros((2, model.size)))
        return cls(model, directions[model.has_sigma :], np.empty((0, 2), int), active)

    def move(self, theta: Array, rng: np.random.Generator) -> tuple[State, Rates]:
        """Advance every chain."""
        model, theta = self.model, theta.copy()
        remainder, scanned = self._scan(theta, rng)
        normals = rng.standard_normal((len(theta), model.size))
        given = Conditional.at(model, theta, self.active, normals, keep=True)
        assert given.scores is not None
        normals, trajectories, shared = given.scores, 1.0, []
        if model.rows is not None:
            normals, remainder, trajectories = self._hamiltonian(
                given, given.normals(theta, normals), rng
            )
        state = State(given.parameters(normals), given.log_density, remainder)
        for _ in range(self._shared_steps):
            steps = self.directions[rng.integers(len(self.directions), size=len(theta))]
            steps *= self.stride * rng.normal(rng.choice([-1, 1], (len(theta), 1)), 0.3)
            state, rate = self._propose(state, state.theta + steps, normals, rng)
            shared.append(rate)
        if len(self.pairs):
            chosen = self.pairs[rng.integers(len(self.pairs), size=len(theta))]
            swapped, each = state.theta.copy(), np.arange(len(theta))[:, None]
            swapped[each, chosen] = state.theta[each, chosen[:, ::-1]]
            state = self._propose(state, swapped, normals, rng)[0]
        return state, Rates(scanned, trajectories, float(np.mean(shared or [0.35])))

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
        own = apart[:, model.shared[len(model.shared) - len(self.directions) :]]
        own = own / (own.std(axis=0) + 1e-12) / len(theta)
        directions = own.T @ apart
        if self.active is None:
            return replace(self, directions=directions)
        precisions, scales = model.precisions(theta), model.normals(theta)[1]
        unshrunk = (1 - 1 / (1 + precisions * scales**2)) * model.is_sparse
        share = unshrunk.mean(axis=0)
        # Regressions for so many would be noise. A scale that the data fix offsets the shared one.
        for part in model.dependent:
            if part.local is not None and part.scaling is not None:
                common = directions[:, np.setdiff1d(part.scaling.positions, part.local)].sum(axis=1)
                directions[:, part.local] = -np.outer(common, share[part.columns])
        directions[:, model.problem.prior.switches] = 0
        mean, estimates = model.padded(theta).mean(axis=0), np.zeros(model.size)
        for root, weight in zip(model.roots, model.weights(theta).mean(axis=1), strict=True):
            estimates -= weight * root[:-1] @ (mean @ root)
        estimates = mean[:-1] + estimates / (precisions.mean(axis=0) + 1e-300)
        strong = min(int(np.median((unshrunk > 0.9).sum(axis=1))) + 2, MOST_ACTIVE)
        active = ActiveSet(model.size - len(model.sparse) + strong, estimates, share)
        rivalled = share > max(np.sort(share)[-_MOST_RIVALLED:][0], 0.2)
        return replace(self, directions=directions, pairs=_pairs(model, rivalled), active=active)

    def work(self, theta: Array) -> float:
        """The cost of one chain's sweep, in row evaluations."""
        model = self.model
        width = (model.normals(theta)[1] > 0).sum(axis=1).max()
        width = width if self.active is None else min(width, self.active.width)
        proposals = self._shared_steps + bool(len(self.pairs))
        products = (2 + proposals) * model.roots[-1].size / 75
        work = (20 if self.active is None else 60) * model.size + products
        work += (1 + proposals) * width**2 * (1.5 + width / 400)
        if model.rows is not None:
            work += model.steady.cost * (
                1 + self.blocks + 1.5 * (1 + self._leapfrog_steps) + proposals
            )
        return float(work + 300)

    @property
    def _shared_steps(self) -> int:
        return (2 if self.active is None else 1) * bool(len(self.directions))

    @property
    def _leapfrog_steps(self) -> int:
        return min(int(np.ceil(1.5 / self.step)), _MOST_LEAPFROG_STEPS)

    def _scan(self, theta: Array, rng: np.random.Generator) -> tuple[Array, float]:
        """Propose a new scale for each coefficient, with that one integrated out; then sigma."""
        model, exact = self.model, self.model.rows is None
        own, weights = model.precisions(theta).T[model.sparse], model.weights(theta)
        now = model.normals(theta)[1].T[model.sparse] ** 2
        current, proposed, odds, slack = self._local_proposals(theta, own * now, own, rng)
        trial = theta.copy()
        trial[:, model.local] = proposed.T
        # Arrays with three axes are [as it is, as proposed] x coefficients x chains.
        prior = np.array([now, model.normals(trial)[1].T[model.sparse] ** 2])
        ratio = 1 + own * prior
        variance, u = prior / ratio, model.padded(theta).T.copy()
        # A proposal's log odds are gain * gradient^2 - penalty, by the gradient at zero.
        gain, penalty = (variance[1] - variance[0]) / 2, np.log(ratio[1] / ratio[0]) / 2 - odds
        before, noise = u[model.sparse], rng.standard_normal(own.shape)
        # A coefficient then changes by slope * gradient + shift.
        slope, shift, trust = variance, np.sqrt(variance) * noise - before, np.ones(own.shape)
        count = 1 if exact else min(round(self.blocks), len(own))
        if not exact:
            # To upset the remainder least, it keeps its place within its conditional Normal.
            on = variance[0] > 0
            stretch = np.sqrt(variance / np.where(on, variance[0], np.inf))
            slope = variance - variance[0] * stretch
            shift = np.where(on, (stretch - 1) * before, shift)
            # Far from its centre the quadratic can be badly wrong, so a few moves barely heed it.
            trust[rng.random(own.shape) < min(0.25, count / len(own) / 3)] = 0.1
        needed, base = penalty - slack / trust, own * before

        remainder, rates = model.remainder(theta)[0], []
        gradients, taken = np.empty(own.shape), np.empty(own.shape, bool)
        for block in np.array_split(rng.permutation(len(own)), count):
            moved = u.copy()
            residuals = [root.T @ u for root in model.roots]
            for chunk in np.array_split(block, -(-len(block) // _CHUNK)):
                rows = [root[model.sparse[chunk]] for root in model.roots]
                start = base[chunk] - sum(map(np.multiply, weights, map(np.dot, rows, residuals)))
                grams = np.stack([each @ each.T for each in rows], axis=-1).reshape(len(chunk), -1)
                changes = np.zeros((len(chunk), *weights.shape))
                flat = changes.reshape(-1, len(theta))
                for k, first, gram, change in zip(chunk, start, grams, changes, strict=True):
                    gradient = np.subtract(first, gram.dot(flat), gradients[k])
                    chosen = np.greater(gain[k] * gradient * gradient, needed[k], taken[k])
                    either = slope[:, k] * gradient + shift[:, k]
                    np.multiply(weights, np.where(chosen, either[1], either[0]), change)
                moved[model.sparse[chunk]] += changes[:, 0]
                for each, residual in zip(rows, residuals, strict=True):
                    residual += each.T @ changes[:, 0]
            accepted = np.ones(len(theta), bool)
            if not exact:
                found = model.remainder(moved[:-1].T + model.origin)[0]
                ratios = gain[block] * gradients[block] ** 2 - penalty[block]
                unheeded = np.where(taken[block], (1 - trust[block]) * ratios, 0).sum(axis=0)
                accepted = found - remainder + unheeded > -rng.standard_exponential(len(theta))
                remainder = np.where(accepted, found, remainder)
                taken[block] &= accepted
            np.copyto(u, moved, where=accepted)
            rates.append(accepted.mean())
        theta[:, model.sparse] = u[model.sparse].T
        theta[:, model.local] = np.where(taken, proposed, current).T
        if model.has_sigma:
            _draw_sigma(model, theta, (residuals[1] ** 2).sum(axis=0), rng)
        return remainder, float(np.mean(rates))

    def _local_proposals(
        self, theta: Array, ratios: Array, precisions: Array, rng: np.random.Generator
    ) -> tuple[Array, ...]:
        """Local hyperparameters x chains: as they are, proposed, the log odds, and their slack.

        The odds are those of the prior and the proposal. `ratios` are of the data's `precisions`
        to the prior's.
        """
        model, found = self.model, []
        for part in model.problem.prior.parts:
            if not (own := np.isin(model.local, part.columns)).any():
                continue
            now = theta.T[part.columns]

            def log_prior(values: Array, density: Density = part.density) -> Array:
                return density.evaluate(values.T, 0).value.T

            if part.density.discrete:
                # Logistic slack makes a switch's move a Gibbs draw, which cannot fall into a cycle.
                odds = log_prior(1 - now) - log_prior(now)
                found.append((now, 1 - now, odds, rng.logistic(size=now.shape)))
                continue
            if rng.random() < (0.5 if self.active is None else 0.15):
                new = now + rng.normal(0, 1.8, now.shape)
                odds = log_prior(new) - log_prior(now)
            elif self.active is None:
                new, odds = part.density.sample(now.shape, rng), np.zeros(now.shape)
            else:
                # A mixture of the prior and a logistic around the scale that leaves it unshrunk.
                at = model.sparse[own]
                share = (0.2 + self.active.unshrunk[at, None]).clip(max=0.9)
                wanted = 1 + 0.6 * precisions[own] * self.active.estimates[at, None] ** 2
                center = now + np.log(wanted / (ratios[own] + 1e-300)) / 2
                new, far = part.density.sample(now.shape, rng), rng.random(now.shape) < share
                new[far] = center[far] + rng.logistic(0, 0.5, far.sum())
                before, after = (
                    1 - share + share / 2 / np.cosh(each - center) ** 2 / np.exp(log_prior(each))
                    for each in (now, new)
                )
                odds = np.log(before / after)
            found.append((now, new, odds, rng.standard_exponential(now.shape)))
        return tuple(map(np.vstack, zip(*found, strict=True)))

    def _hamiltonian(
        self, given: Conditional, start: Array, rng: np.random.Generator
    ) -> tuple[Array, Array, float]:
        """Split Hamiltonian Monte Carlo (Shahbaba and others, 2014), exact for the Gaussian."""

        def potential(normals: Array) -> tuple[Array, Array]:
            value, gradient = self.model.remainder(given.parameters(normals), 1)
            return value, given.gradient(gradient)

        def energy(normals: Array, momentum: Array) -> Array:
            return (normals * normals + momentum * momentum).sum(axis=1) / 2

        count = len(start)
        # Now and then a much shorter step frees a chain from a narrow place.
        step = self.step * rng.uniform(0.8, 1.2, (count, 1))
        step *= np.where(rng.random((count, 1)) < 0.06, 0.2, 1.0)
        cos, sin = np.cos(step), np.sin(step)
        normals, momentum = start, rng.standard_normal(start.shape)
        first, force = potential(start)
        level, value, inside = first - energy(start, momentum), first, np.ones(count, bool)
        for _ in range(self._leapfrog_steps):
            momentum = momentum + step / 2 * force
            normals, momentum = cos * normals + sin * momentum, cos * momentum - sin * normals
            value, force = potential(normals)
            momentum = momentum + step / 2 * force
            inside &= np.isfinite(value)
        change = value - energy(normals, momentum) - level
        accepted = inside & (change > -rng.standard_exponential(count))
        ends = np.where(accepted[:, None], normals, start)
        return ends, np.where(accepted, value, first), float(accepted.mean())

    def _propose(
        self, state: State, hyper: Array, normals: Array, rng: np.random.Generator
    ) -> tuple[State, float]:
        """Propose new hyperparameters, with all the coefficients carried along."""
        given = Conditional.at(self.model, hyper, self.active, normals)
        theta = given.parameters(normals)
        remainder = self.model.remainder(theta)[0]
        odds = given.log_density + remainder - state.log_density - state.remainder
        accepted = odds > -rng.standard_exponential(len(theta))
        return State(
            np.where(accepted[:, None], theta, state.theta),
            np.where(accepted, given.log_density, state.log_density),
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


def _draw_sigma(model: Quadratic, theta: Array, squares: Array, rng: np.random.Generator) -> None:
    """Propose sigma from its likelihood given the residual sum of `squares`; its prior decides."""
    odds, new = 0.0, np.log(squares / rng.chisquare(model.count, len(theta))) / 2
    for part in model.problem.prior.parts:
        if part.columns[0] == model.size:
            both = (np.array([new, theta[:, model.size]]) - part.loc) / part.scale
            odds = np.subtract(*part.density.evaluate(both, 0).value)
    np.copyto(theta[:, model.size], new, where=odds > -rng.standard_exponential(len(theta)))


def _pairs(model: Quadratic, among: Array) -> Array:
    """The local hyperparameter of each coefficient in a mask, with that of its closest rival."""
    root = np.hstack(list(map(np.multiply, model.roots, model.weights(model.start[None]) ** 0.5)))
    root /= np.linalg.norm(root, axis=1, keepdims=True) + 1e-150
    found = [np.empty((0, 2), int)]
    for part in model.dependent:
        if part.local is not None and len(own := np.flatnonzero(among[part.columns])):
            overlap = np.abs(root[part.columns[own]] @ root[part.columns].T)
            overlap[np.arange(len(own)), own] = 0
            rivals = np.c_[part.local[own], part.local[overlap.argmax(axis=1)]]
            found.append(rivals[overlap.max(axis=1) > _CORRELATED])
    return np.unique(np.sort(np.vstack(found), axis=1), axis=0)

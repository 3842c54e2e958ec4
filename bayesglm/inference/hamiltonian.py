"""Many Hamiltonian Monte Carlo chains that advance together, one matrix product a step.

The transition is that of Neal (2011), with a random step and trajectory length.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayesglm.arrays import Array
from bayesglm.inference.proposal import Jumps
from bayesglm.inference.terms import Differentiable
from bayesglm.inference.walls import Walls

_DIVERGENT_NATS = 1000.0
_MOST_LEAPS = 256
_LONGEST_STEP = 1.2
# A random walk between walls gets farthest when about half of its hops stay inside.
_STAYING = 0.5


class Chains(NamedTuple):
    """Each chain's position, with the log density and gradient there."""

    theta: Array
    log_density: Array
    gradient: Array

    @classmethod
    def at(cls, target: Differentiable, theta: Array) -> Chains:
        """Chains at the rows of `theta`."""
        return cls(theta, *target.evaluate(theta, 1))

    def moved_to(self, other: Chains, accepted: Array) -> Chains:
        """Take `other`'s state in the accepted chains."""
        return Chains(
            np.where(accepted[:, None], other.theta, self.theta),
            np.where(accepted, other.log_density, self.log_density),
            np.where(accepted[:, None], other.gradient, self.gradient),
        )


class Move(NamedTuple):
    """The outcome of one transition per chain; a share of the trajectories `stayed` inside."""

    chains: Chains
    acceptance: Array
    divergent: Array
    leaps: int
    stayed: float


@dataclass(frozen=True, eq=False)
class Kernel:
    """A transition in coordinates whitened by `root`.

    Attributes
    ----------
    target : Differentiable
    root : ndarray
        A square root of the posterior covariance, as far as that is known.
    step, duration : float
        The typical length of a leapfrog step and of a trajectory.
    jumps : Jumps or None
        Offers each chain a new state, such as one in another mode, after every trajectory.
    walls : Walls or None
        At which trajectories are reflected.
    reach : float or None
        Between curved walls, the share of `duration` after which a trajectory ends and the next
        one starts. Shorter steps would not keep it inside.
    """

    target: Differentiable
    root: Array
    step: float
    duration: float
    jumps: Jumps | None = None
    walls: Walls | None = None
    reach: float | None = None

    def move(self, start: Chains, rng: np.random.Generator) -> Move:
        """One trajectory per chain, or enough short ones to wander about as far."""
        if self.reach is None:
            return self._trajectory(start, self.duration, rng)
        hops = [self._trajectory(start, duration := self.reach * self.duration, rng)]
        while len(hops) < min(self.reach**-2, _MOST_LEAPS * self.step / duration):
            hops.append(self._trajectory(hops[-1].chains, duration, rng))
        _, acceptance, divergent, leaps, stayed = zip(*hops, strict=True)
        return Move(
            hops[-1].chains,
            np.mean(acceptance, axis=0),
            np.mean(divergent, axis=0),
            sum(leaps),
            float(np.mean(stayed)),
        )

    def _trajectory(self, start: Chains, duration: float, rng: np.random.Generator) -> Move:
        """Follow one per chain, and accept or reject its end."""
        count, nominal = len(start.log_density), duration / self.step
        leaps = int(np.clip(nominal * rng.uniform(0.7, 1.3) + rng.random(), 1, _MOST_LEAPS))
        # Now and then a much shorter step frees a chain from a narrow place.
        steps = self.step * rng.uniform(0.8, 1.2, (count, 1))
        steps *= np.where(rng.random((count, 1)) < 0.06, 0.25, 1.0)
        momentum = rng.standard_normal(start.theta.shape)
        level = start.log_density - (momentum**2).sum(axis=1) / 2
        end, lowest = start, start.log_density
        force = start.gradient @ self.root / 2
        for leap in range(leaps):
            momentum += steps * force
            if self.walls:
                theta, momentum = self.walls.drift(end.theta, momentum, steps[:, 0], self.root)
            else:
                theta = end.theta + (steps * momentum) @ self.root.T
            end = Chains.at(self.target, theta)
            lowest = np.minimum(lowest, end.log_density)
            force = end.gradient @ self.root / (2 if leap == leaps - 1 else 1)
        momentum += steps * force
        change = end.log_density - (momentum**2).sum(axis=1) / 2 - level
        inside = np.isfinite(lowest + change)
        acceptance = np.where(inside, np.exp(np.minimum(change, 0)), 0.0)
        chains = start.moved_to(end, rng.random(count) < acceptance)
        # A trajectory that leaves the link's domain is rightly rejected, and biases nothing.
        divergent = inside & (change < -_DIVERGENT_NATS)
        return Move(self._jump(chains, rng), acceptance, divergent, leaps, inside.mean())

    def tuned(self, move: Move, wanted: float, rate: float) -> Kernel:
        """Change the step so as to approach the wanted acceptance, and the reach to stay inside."""
        reach, acceptance, longest = self.reach, move.acceptance.mean(), _LONGEST_STEP
        if reach is not None:
            reach = min(reach * np.exp(rate * (move.stayed - _STAYING)), 1.0)
            acceptance, longest = acceptance / (move.stayed or 1), reach * self.duration
        step = min(self.step * np.exp(rate * (acceptance - wanted)), longest, _LONGEST_STEP)
        return replace(self, step=step, reach=reach)

    def whitened_by(self, theta: Array, independent: float) -> Kernel:
        """Whiten by the covariance of some draws, worth `independent` independent ones."""
        units = np.linalg.norm(self.root, axis=1)
        size = len(units)
        # Scales are learned from far fewer draws than correlations.
        stretch = np.maximum(theta.std(axis=0) / units, 0.1)
        standard = self.root / units[:, None]
        z = np.linalg.solve(standard, ((theta - theta.mean(axis=0)) / units).T)
        trust = independent / (independent + 4 * size)
        if trust < 0.5 and np.abs(np.log(stretch)).max() > 0.7:
            variances = np.maximum(z.var(axis=1), 0.01)
        else:
            variances = np.ones(size)
        spread = trust * z @ z.T / len(theta) + (1 - trust) * np.diag(variances)
        return replace(self, root=self.root @ np.linalg.cholesky(spread))

    def _jump(self, chains: Chains, rng: np.random.Generator) -> Chains:
        if self.jumps is None:
            return chains
        offered = Chains.at(self.target, self.jumps.draw(len(chains.log_density), rng, even=False))
        odds = offered.log_density - self.jumps.log_density(offered.theta)
        odds -= chains.log_density - self.jumps.log_density(chains.theta)
        return chains.moved_to(offered, np.log(rng.random(len(odds))) < odds)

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
    """The outcome of one trajectory per chain."""

    chains: Chains
    acceptance: Array
    divergent: Array
    leaps: int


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
    """

    target: Differentiable
    root: Array
    step: float
    duration: float
    jumps: Jumps | None = None
    walls: Walls | None = None

    def move(self, start: Chains, rng: np.random.Generator) -> Move:
        """Follow one trajectory per chain, and accept or reject its end."""
        count = len(start.log_density)
        leaps = int(
            np.clip(
                self.duration / self.step * rng.uniform(0.7, 1.3) + rng.random(), 1, _MOST_LEAPS
            )
        )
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
        return Move(self._jump(chains, rng), acceptance, divergent, leaps)

    def tuned(self, acceptance: float, wanted: float, rate: float) -> Kernel:
        """Change the step so as to approach the wanted acceptance."""
        return replace(self, step=min(self.step * np.exp(rate * (acceptance - wanted)), 1.2))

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

"""Many short chains, run until they are accurate (Margossian and others 2024)."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from operator import call

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.threads import in_order
from bayesglm.inference.accuracy import monte_carlo_error, nested_rhat
from bayesglm.inference.bridge import bridge_evidence
from bayesglm.inference.fit import Evidence, Fit
from bayesglm.inference.hamiltonian import Chains, Kernel, Move
from bayesglm.inference.importance import Weighted
from bayesglm.inference.sampled import Budget, disagreement, natural, verdict, with_leeway
from bayesglm.inference.task import SamplingTask
from bayesglm.inference.tolerances import MOST_DIVERGENT, MOST_RHAT
from bayesglm.inference.umbrella import Umbrella
from bayesglm.linalg.quadrature import systematic_picks
from bayesglm.posterior.draws import Draws
from bayesglm.progress import out_of_time, report

_SUPERCHAINS, _CHAINS = 16, 64
_FIRST_LENGTH = 64
# Past so many draws, a run goes on by keeping only one of up to so many.
_MOST_DRAWS, _MOST_STRIDE = 2**17, 4
_FAR_APART = 1.5
# Each later attempt warms up for longer and takes shorter steps over a longer trajectory.
_ATTEMPTS = ((1, 0.8, 1.8), (3, 0.9, 2.6), (6, 0.96, 4.0))
# Steps tuned to a funnel's mouth would leave chains stuck in its neck.
_LEAST_FUNNEL_ACCEPTANCE = 0.88
# The cost of a gradient beyond its rows, and per row, in row evaluations.
_OVERHEAD, _GRADIENT_COST = 300, 1.5
_WORTH_TEAMS = 2500
# Below this cost most of a step's time is overhead, which more chains share. Timed.
_WORTH_FORKS, _FORKS = 700, 4
# Chains with a smaller effective share need their length, and gain little from forks.
_MIXING_WELL = 0.15
# The work per chain between two looks at the progress bar and at Ctrl-C.
_STINT_WORK = 3e5


@dataclass(frozen=True, eq=False)
class Run:
    """Chains x draws x parameters, with the state and the costs that they ended on.

    One draw is kept of every `stride` moves. Under an `umbrella`, the draws and densities are its.
    """

    theta: Array
    log_densities: Array
    chains: Chains
    divergences: float
    leaps: int
    stride: int = 1
    umbrella: Umbrella | None = None

    def extended(self, kernel: Kernel, length: int, rng: np.random.Generator) -> Run:
        """The run with `length` more draws per chain, or a few over."""
        # Two teams of chains run a thread each, where that repays the doubled overhead.
        count = 2 if kernel.target.cost > _WORTH_TEAMS else 1
        teams = [
            Chains(*parts) for parts in zip(*(np.split(a, count) for a in self.chains), strict=True)
        ]
        forks, done = len(self.chains.theta) // _CHAINS, self.log_densities.shape[1]
        work, each = forks * kernel.target.cost * kernel.duration / kernel.step, -(-length // forks)
        stint, divergences, leaps = int(np.clip(_STINT_WORK / work, 1, 64)), 0.0, 0
        theta, log_densities = [], []
        for first in range(0, each, stint):
            report("Sampling", (done + first * forks) / (done + length))
            tasks = [
                partial(_advance, kernel, team, min(stint, each - first) * self.stride, own)
                for team, own in zip(teams, rng.spawn(count), strict=True)
            ]
            moves = list(in_order(call, tasks))
            teams = [own[-1].chains for own in moves]
            kept = [[move.chains for move in own[self.stride - 1 :: self.stride]] for own in moves]
            theta.append(np.vstack([np.stack([c.theta for c in own], axis=1) for own in kept]))
            log_densities.append(
                np.vstack([np.stack([c.log_density for c in own], axis=1) for own in kept])
            )
            divergences += sum(float(move.divergent.sum()) for own in moves for move in own)
            leaps += forks * sum(move.leaps for move in moves[0])
            if out_of_time() and done + first + stint >= 4:
                break
        return Run(
            np.hstack([self.theta, np.hstack(theta).reshape(_CHAINS, -1, self.theta.shape[2])]),
            np.hstack([self.log_densities, np.hstack(log_densities).reshape(_CHAINS, -1)]),
            Chains(*map(np.concatenate, zip(*teams, strict=True))),
            self.divergences + divergences,
            self.leaps + leaps,
            self.stride,
            self.umbrella,
        )

    def forked(self, forks: int) -> Run:
        """With each chain going on as several, whose draws all count as that one's."""
        return replace(self, chains=Chains(*(each.repeat(forks, axis=0) for each in self.chains)))

    def thinned(self) -> Run:
        """With every other draw, which makes room for a run of twice the length."""
        theta, log_densities = self.theta[:, 1::2], self.log_densities[:, 1::2]
        return replace(self, theta=theta, log_densities=log_densities, stride=2 * self.stride)

    @classmethod
    def starting_at(cls, chains: Chains, umbrella: Umbrella | None = None) -> Run:
        """A run with no draws yet."""
        return cls(chains.theta[:, None][:, :0], np.empty((_CHAINS, 0)), chains, 0, 0, 1, umbrella)

    @property
    def draws(self) -> Draws:
        """The draws, chain after chain."""
        theta = self.theta.reshape(self.log_densities.size, -1)
        weights = self.umbrella.weights(theta) if self.umbrella else np.ones(len(theta))
        return Draws(theta, weights / weights.sum())

    def figures(self, task: SamplingTask) -> tuple[dict[str, float], Array]:
        """The measurements that decide whether to trust the run, and each quantity's error."""
        draws = self.draws
        values = task.reported.values(draws.values, draws.weights if self.umbrella else None)
        share, error = monte_carlo_error(values, draws.weights, _CHAINS)
        rhat = nested_rhat(values.reshape(*self.log_densities.shape, -1), _SUPERCHAINS).max()
        return {
            "rhat": float(np.nan_to_num(rhat, nan=np.inf)),
            "effective_size": 1 / error**2,
            "divergent_share": self.divergences / self.log_densities.size / self.stride,
            "monte_carlo_error": error,
        }, share / task.reported.slack

    def evidence(self, task: SamplingTask, kernel: Kernel, rng: np.random.Generator) -> Evidence:
        """The log integral of the task's own target."""
        theta, log_densities = self.theta, self.log_densities
        if self.umbrella:
            draws = self.draws
            picks = systematic_picks(draws.weights, log_densities.size, rng)
            picks = np.sort(picks).reshape(log_densities.shape)
            theta = draws.values[picks]
            log_densities = log_densities.take(picks) + np.log(self.umbrella.weights(theta))
        return bridge_evidence(task.target, theta, log_densities, kernel.root, rng)


def fit(task: SamplingTask, pilot: Weighted, budget: Budget, rng: np.random.Generator) -> Fit:
    """Sample by Hamiltonian Monte Carlo, starting from a pilot importance sample."""
    umbrella = Umbrella.of(task, size := pilot.proposal.size)
    target = umbrella or task.target
    starts = pilot.theta[systematic_picks(pilot.tempered(4 * _SUPERCHAINS), _SUPERCHAINS, rng)]
    chains = Chains.at(target, starts.repeat(_CHAINS // _SUPERCHAINS, axis=0))
    root = max(pilot.proposal.components, key=lambda component: component.share).root
    jumps = pilot.proposal if task.multimodal else task.jumps
    kernel = Kernel(
        target, root, size**-0.25, 1.0, jumps, task.walls, 1.0 if task.curved_walls else None
    )
    leap_cost = _GRADIENT_COST * target.cost + _OVERHEAD + size**2 / 30

    asked = max(-(-budget.draws // _CHAINS), 4) if budget.draws else 0
    last_rhat, length = np.inf, min(asked or _FIRST_LENGTH, _FIRST_LENGTH)
    for patience, acceptance, duration in _ATTEMPTS:
        wanted = max(acceptance, _LEAST_FUNNEL_ACCEPTANCE) if task.funnelled else acceptance
        kernel, chains, leaps = _warm_up(
            replace(kernel, duration=duration), chains, patience, wanted, rng
        )
        run = Run.starting_at(chains, umbrella).extended(kernel, length, rng)
        (figures, shares), chains = run.figures(task), run.chains
        spent = (leaps + run.leaps) * _CHAINS * leap_cost
        budget = replace(budget, work=budget.work - spent)
        slow = figures["effective_size"] < run.log_densities.size / 12
        rough = figures["divergent_share"] > MOST_DIVERGENT / 2
        # Chains that a longer warm-up left far apart, and hardly closer, will not come together.
        stuck = figures["rhat"] > max(_FAR_APART, last_rhat**0.5) or out_of_time()
        if not (slow or rough) or stuck or budget.too_few or budget.work < 5 * spent:
            break
        last_rhat = figures["rhat"]

    jump_cost = size**2 * (2 + size / 100) if task.jumps else 0
    draw_cost = leap_cost * run.leaps / length + jump_cost
    most = budget.most_draws(draw_cost, size, _MOST_DRAWS) // _CHAINS
    affordable = (
        most if budget.draws else min(budget.work / draw_cost / _CHAINS, _MOST_STRIDE * most)
    )
    mixing = figures["effective_size"] > _MIXING_WELL * run.log_densities.size
    if mixing and target.cost < _WORTH_FORKS and most >= _FORKS * _FIRST_LENGTH:
        run = run.forked(_FORKS)
    if asked > length and not out_of_time():
        figures, shares = (run := run.extended(kernel, asked - length, rng)).figures(task)
    while shares.max() > 1 or figures["rhat"] > MOST_RHAT:
        length = run.log_densities.shape[1]
        needed = length * min(max(shares.max() ** 2 * 1.05, 1.2), 1e6)
        to_pass = length * with_leeway(task, shares).max() ** 2
        if stuck or out_of_time() or (to_pass > 6 * most and length > 4 * _FIRST_LENGTH):
            break
        if length >= most:
            # A chain that lingers in a tail calls for a longer run, not for more of its draws.
            if to_pass <= length or 2 * run.stride * length > affordable:
                break
            run, length, needed = run.thinned(), length // 2, most
        # One stray chain can inflate `needed` for a while, so a long run at most doubles.
        longest = min(max(4 * _FIRST_LENGTH, 2 * length), most)
        run = run.extended(kernel, int(min(needed, longest)) - length, rng)
        figures, shares = run.figures(task)

    check = verdict(task, run.draws, figures, disagreement(figures), shares, rng)
    seed = rng.integers(2**63)
    find = task.evidence(lambda: run.evidence(task, kernel, np.random.default_rng(seed)))
    work = run.log_densities.size * (target.cost + size**2 / 10)
    return Fit("mcmc", natural(task, run.draws), check, find, work)


def _advance(kernel: Kernel, chains: Chains, length: int, rng: np.random.Generator) -> list[Move]:
    moves = [kernel.move(chains, rng)]
    while len(moves) < length:
        moves.append(kernel.move(moves[-1].chains, rng))
    return moves


def _warm_up(
    kernel: Kernel, chains: Chains, patience: int, acceptance: float, rng: np.random.Generator
) -> tuple[Kernel, Chains, int]:
    """Tune the step and the whitening; also return the number of leapfrog steps taken."""
    leaps, windows = 0, (8 * patience, 12 * patience, 10 * patience)
    for stage, window in enumerate(windows):
        visited, accepted = [], np.zeros(_CHAINS)
        for index in range(window):
            report("Warming up", (sum(windows[:stage]) + index) / sum(windows))
            move = kernel.move(chains, rng)
            chains, leaps = move.chains, leaps + move.leaps
            kernel = kernel.tuned(move, acceptance, 3 / (1 + index / 3) ** 0.7)
            visited.append(chains.theta)
            accepted += move.acceptance / window
            if out_of_time():
                return kernel, chains, leaps
        if stage < len(windows) - 1:
            # A chain that started on a cliff would take far longer than the others to leave it.
            stuck = accepted < min(0.15, accepted.max())
            donors = np.where(
                stuck, rng.choice(np.flatnonzero(~stuck), _CHAINS), np.arange(_CHAINS)
            )
            chains = Chains(*(part[donors] for part in chains))
            recent = np.stack(visited[window // 4 :])[:, ~stuck].reshape(-1, len(kernel.root))
            kernel = kernel.whitened_by(recent, len(recent) / 2)
    return kernel, chains, leaps

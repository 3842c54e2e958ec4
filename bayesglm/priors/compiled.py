"""All the priors of a model, turned into one density over the centred parameter vector."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesglm.arrays import Array, Selection
from bayesglm.priors.assign import Assignment
from bayesglm.priors.base import PositivePrior
from bayesglm.priors.cuts import CutPrior
from bayesglm.priors.densities import StandardDensity
from bayesglm.priors.independent import LocationScale
from bayesglm.priors.joint import JointPrior, PriorPart
from bayesglm.priors.target import Noise
from bayesglm.priors.unknown import Hyper


@dataclass(frozen=True, eq=False)
class ExtraPrior:
    """The prior of a positive parameter whose logarithm is `theta[position]`.

    A `prior` of None is flat in that logarithm, unless the value is `learned`. One that is not for
    positive values is the prior of `theta[position]` itself, such as the logit of a probability.
    """

    name: str
    position: int
    prior: PositivePrior | LocationScale | None
    default: bool = False
    learned: bool = False

    @property
    def law(self) -> tuple[float, float, StandardDensity]:
        """The `loc`, `scale` and density of `theta[position]`."""
        if isinstance(self.prior, LocationScale):
            return self.prior.loc, self.prior.scale, self.prior.density
        assert self.prior is not None
        return self.prior.on_log_scale()


@dataclass(frozen=True, eq=False)
class ModelPrior:
    """A model's priors, both as they were stated and in the form that the routes read."""

    assignments: tuple[Assignment, ...]
    extras: tuple[ExtraPrior, ...]
    joint: JointPrior
    hypers: tuple[Hyper, ...] = ()
    noise: Noise | None = None
    cuts: CutPrior | None = None

    @property
    def start(self) -> Array:
        """Starting values of the prior's own hyperparameters."""
        return np.concatenate([np.empty(0), *(hyper.unknown.start for hyper in self.hypers)])


def compile_prior(
    size: int,
    designs: Sequence[Sequence[Assignment]],
    extras: Sequence[ExtraPrior],
    noise: Noise | None,
    typical: Callable[[], float] = lambda: 1.0,
    cuts: CutPrior | None = None,
) -> ModelPrior:
    """Join the priors of each design's coefficients and of the extra parameters.

    The priors' own hyperparameters follow the `size` parameters of the likelihood. `typical`
    gives a plausible effect on the first design's predictor.
    """
    hypers: list[Hyper] = []
    parts, log_jacobian = cuts.parts() if cuts else ([], 0.0)
    for assignments in designs:
        centred: list[PriorPart] = []
        for each in assignments:
            if (printed := each.prior.part(each.target, noise)) is None:
                continue
            # Centring is a shear, with determinant one; only the prior's own mixing counts.
            if printed.mixing is not None:
                log_jacobian += np.linalg.slogdet(printed.mixing).logabsdet
            own = []
            if each.prior.hierarchical:
                for unknown in each.prior.unknowns(
                    each.target, 1.0 if each.target.among.start else typical()
                ):
                    own.append(Hyper.of(unknown, each.term, size, each.default))
                    size = own[-1].place.stop
            hypers += own
            centred.extend(_centred(each.prior.linked(printed, [h.positions for h in own]), each))
        parts.extend(_merged(centred))
    for extra in extras:
        if extra.prior is not None:
            loc, scale, density = extra.law
            position = np.array([extra.position])
            parts.append(PriorPart(position, None, np.array([loc]), np.array([scale]), density))
    learned = [extra.position for extra in extras if extra.learned]
    for hyper in hypers:
        if hyper.unknown.law is None:
            learned += hyper.positions.tolist()
        else:
            (loc, scale, density), ones = hyper.unknown.law, np.ones(len(hyper.positions))
            parts.append(PriorPart(hyper.positions, None, loc * ones, scale * ones, density))
    everything = tuple(each for assignments in designs for each in assignments)
    has_evidence = all(each.prior.has_evidence for each in everything)
    joint = JointPrior(size, tuple(parts), float(log_jacobian), has_evidence, tuple(learned))
    return ModelPrior(everything, tuple(extras), joint, tuple(hypers), noise, cuts)


def _centred(part: PriorPart, assignment: Assignment) -> Iterator[PriorPart]:
    """A part on printed coefficients as parts on parameters; they differ in the intercept."""
    target, among = assignment.target, assignment.target.among
    intercepts = np.flatnonzero(target.is_intercept)
    row = among.intercept_row(assignment.prior.at_means) if len(intercepts) else np.ones(1)
    used = np.flatnonzero(row)
    if len(used) == 1:
        yield part
        return
    behind = [used + (target.positions[at] - target.columns[at]) for at in intercepts]
    if part.mixing is None:
        for at, columns in zip(intercepts, behind, strict=True):
            yield replace(_some(part, slice(at, at + 1)), columns=columns, mixing=row[None, used])
        if len(intercepts) < len(target):
            yield _some(part, ~target.is_intercept)
        return
    columns = np.union1d(part.columns, behind)
    printed = (part.columns[:, None] == columns).astype(float)
    for at, positions in zip(intercepts, behind, strict=True):
        printed[at, np.searchsorted(columns, positions)] = row[used]
    yield replace(part, columns=columns, mixing=part.mixing @ printed)


def _some(part: PriorPart, keep: Selection) -> PriorPart:
    return replace(part, columns=part.columns[keep], loc=part.loc[keep], scale=part.scale[keep])


def _merged(parts: list[PriorPart]) -> Iterator[PriorPart]:
    """The same prior, with the independent columns that share a density in one part."""
    alike = defaultdict(list)
    for part in parts:
        if part.mixing is None and not part.depends and part.correlation is None:
            alike[part.density, part.scaled_by].append(part)
    for (density, scaled_by), group in alike.items():
        fields = [(part.columns, part.loc, part.scale) for part in group]
        columns, loc, scale = map(np.concatenate, zip(*fields, strict=True))
        order = np.argsort(columns)
        yield PriorPart(columns[order], None, loc[order], scale[order], density, scaled_by)
    yield from (p for p in parts if p.mixing is not None or p.depends or p.correlation is not None)

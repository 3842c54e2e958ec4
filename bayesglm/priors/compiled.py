"""All the priors of a model, turned into one density over the centred parameter vector."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesglm.arrays import Selection
from bayesglm.priors.assign import Assignment
from bayesglm.priors.base import PositivePrior
from bayesglm.priors.joint import JointPrior, PriorPart
from bayesglm.priors.target import Noise


@dataclass(frozen=True, eq=False)
class ExtraPrior:
    """The prior of a positive parameter whose logarithm is `theta[position]`.

    A `prior` of None is flat in that logarithm.
    """

    name: str
    position: int
    prior: PositivePrior | None
    default: bool = False


@dataclass(frozen=True, eq=False)
class ModelPrior:
    """A model's priors, both as they were stated and in the form that the routes read."""

    assignments: tuple[Assignment, ...]
    extras: tuple[ExtraPrior, ...]
    joint: JointPrior


def compile_prior(
    size: int,
    designs: Sequence[Sequence[Assignment]],
    extras: Sequence[ExtraPrior],
    noise: Noise | None,
) -> ModelPrior:
    """Join the priors of each design's coefficients and of the extra parameters."""
    parts: list[PriorPart] = []
    log_jacobian = 0.0
    for assignments in designs:
        centred: list[PriorPart] = []
        for each in assignments:
            if (printed := each.prior.part(each.target, noise)) is None:
                continue
            # Centring is a shear, with determinant one; only the prior's own mixing counts.
            if printed.mixing is not None:
                log_jacobian += np.linalg.slogdet(printed.mixing).logabsdet
            centred.extend(_centred(printed, each))
        parts.extend(_merged(centred))
    for extra in extras:
        if extra.prior is not None:
            loc, scale, density = extra.prior.on_log_scale()
            position = np.array([extra.position])
            parts.append(PriorPart(position, None, np.array([loc]), np.array([scale]), density))
    everything = tuple(each for assignments in designs for each in assignments)
    has_evidence = all(each.prior.has_evidence for each in everything)
    joint = JointPrior(size, tuple(parts), float(log_jacobian), has_evidence)
    return ModelPrior(everything, tuple(extras), joint)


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
        if part.mixing is None:
            alike[part.density, part.scaled_by].append(part)
    for (density, scaled_by), group in alike.items():
        fields = [(part.columns, part.loc, part.scale) for part in group]
        columns, loc, scale = map(np.concatenate, zip(*fields, strict=True))
        order = np.argsort(columns)
        yield PriorPart(columns[order], None, loc[order], scale[order], density, scaled_by)
    yield from (part for part in parts if part.mixing is not None)

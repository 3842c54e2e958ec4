"""What a route hands back: a posterior, the evidence, and how far to trust them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from bayesglm.arrays import Array
from bayesglm.inference.tolerances import PROMPT_EVIDENCE_WORK
from bayesglm.posterior.base import Posterior

ON_THE_EDGE = (
    "the posterior leans on the edge of the link's domain",
    "Use a link without one, such as logit or log, and get_margeff() for differences or ratios.",
)
MAY_BE_OFF = "The results may be off"


@dataclass(frozen=True)
class Evidence:
    """A log marginal likelihood, its standard error, and why to doubt it (empty if no reason)."""

    value: float
    se: float = 0.0
    doubt: str = ""


@dataclass(frozen=True)
class Check:
    """The outcome of a route's own check.

    Attributes
    ----------
    passed : bool
        Whether the posterior is judged to be within the accuracy targets.
    verdict : str
        The finding in one plain sentence; after a failure it also says what to change.
    figures : mapping of str to float
        The measurements behind the finding.
    doubtful : tuple of int
        After a failure, the positions of the parameters at fault; none stands for all.
    """

    passed: bool
    verdict: str
    figures: Mapping[str, float] = field(default_factory=dict)
    doubtful: tuple[int, ...] = ()

    @classmethod
    def failed(
        cls, fault: str, advice: str, figures: Mapping[str, float], at_fault: Array | None = None
    ) -> Check:
        """A failure of all parameters, or of those for which `at_fault` is true."""
        doubtful = () if at_fault is None or at_fault.all() else at_fault.nonzero()[0].tolist()
        return cls(False, f"{MAY_BE_OFF}: {fault}. {advice}", figures, tuple(doubtful))


class Learned(NamedTuple):
    """A parameter vector with the best values of learned hyperparameters, and why to doubt them.

    `peakless` is as in `Fit`.
    """

    theta: Array
    doubt: str = ""
    peakless: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Fit:
    """The outcome of one route.

    Attributes
    ----------
    method : str
        The route's name.
    posterior : Posterior
    check : Check
    find_evidence : callable or Evidence or None
        The evidence, or how to compute it when first asked; None under an improper prior.
    evidence_work : float
        What computing it may cost, in evaluations of one row.
    peakless : tuple of int
        The learned values in which the evidence levels off, by their negative positions.
    """

    method: str
    posterior: Posterior
    check: Check
    find_evidence: Callable[[], Evidence] | Evidence | None
    evidence_work: float = 0.0
    peakless: tuple[int, ...] = ()

    @property
    def evidence_at_hand(self) -> bool:
        """Whether the evidence is known, or takes only a moment."""
        return "evidence" in vars(self) or self.evidence_work <= PROMPT_EVIDENCE_WORK

    @cached_property
    def evidence(self) -> Evidence | None:
        """The evidence; None where the prior is improper or absent."""
        return self.find_evidence() if callable(self.find_evidence) else self.find_evidence

    @property
    def maximum_likelihood(self) -> bool:
        """Whether the distribution is one of sampling error around a point estimate."""
        return self.method == "mle"

    @property
    def conjugate(self) -> bool:
        """Whether the rows enter through their cross-products alone."""
        return self.method == "conjugate"

    @property
    def sampled(self) -> bool:
        """Whether the posterior is held as draws, whose tails are the true ones."""
        return self.method in ("quadrature", "importance", "mcmc")

    @property
    def uncorrected(self) -> bool:
        """Whether a plain Gaussian stands for the posterior, and its evidence is as rough."""
        return self.method in ("laplace", "variational")

    def __reduce__(self) -> tuple[Any, ...]:
        return Fit, (self.method, self.posterior, self.check, self.evidence, 0.0, self.peakless)

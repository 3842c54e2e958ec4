"""Lines that the headers of several reports share."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bayesglm.inference.fit import Evidence, Fit

if TYPE_CHECKING:
    from bayesglm.fitting.spec import ModelSpec


def modelled(model: ModelSpec) -> str:
    """What a model's mean is."""
    response, family = model.response, model.family
    if family.has_classes:
        return f"the probability of each class of {response.name}"
    if response.event is not None:
        return f"the probability that {response.name} is {response.event}"
    if family.counts_successes:
        return f"the probability of success per trial in {response.name}"
    offset = "" if model.rows.observed.offset is None else ", given its offset or exposure"
    return f"the mean of {response.name}{offset}"


def method(fit: Fit) -> str:
    """The route, and what its check found."""
    trust = "reliable" if fit.check.passed else "NOT RELIABLE"
    return f"{fit.method}, {trust}. {fit.check.verdict}"


def evidence(found: Evidence | None, maximised: bool = False) -> str:
    """The log marginal likelihood, with whatever qualifies it."""
    if found is None:
        return "no marginal likelihood, since a prior is flat"
    form = "z.2f" if abs(found.value) < 1e12 else ".3e"
    words = f"log marginal likelihood {found.value:{form}}"
    if maximised:
        words += ", maximised over the learned values"
    if found.se >= 0.005:
        words += f" (standard error {found.se:.2f})"
    return words + (", DOUBTFUL: see the notes" if found.doubt else "")

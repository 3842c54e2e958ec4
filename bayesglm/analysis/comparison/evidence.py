"""Which of some fits' evidences can be compared, and what they rest on."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesglm.arrays import Array
from bayesglm.priors.independent import Flat

if TYPE_CHECKING:
    from bayesglm.fitting.fit import FittedModel


@dataclass(frozen=True, eq=False)
class Evidences:
    """For each fit, its log evidence (NaN if it has none), and why not to use it (or "")."""

    values: Array
    faults: tuple[str, ...]

    @classmethod
    def of(cls, fits: Mapping[Any, FittedModel]) -> Evidences:
        """The evidences of some fits, each judged beside the others."""
        evidences = [results.fit.evidence for results in fits.values()]
        flats = [_flat_priors(results) for results in fits.values()]
        mixed = len({flat for flat, each in zip(flats, evidences, strict=True) if each}) > 1
        faults = []
        for results, evidence, flat in zip(fits.values(), evidences, flats, strict=True):
            if evidence is None:
                faults.append("improper prior")
            elif evidence.doubt or not (results.fit.check.passed and np.isfinite(evidence.value)):
                faults.append("unreliable evidence")
            else:
                faults.append("ZellnerG beside other priors" if mixed and any(flat) else "")
        values = [np.nan if each is None else each.value for each in evidences]
        return cls(np.array(values), tuple(faults))

    @property
    def log_bayes_factors(self) -> Array:
        """Each sound evidence against the highest of them; NaN unless there are two."""
        sound = np.array([not fault for fault in self.faults])
        if sound.sum() < 2:
            return np.full(len(sound), np.nan)
        return np.where(sound, self.values - self.values[sound].max(), np.nan)

    @property
    def probabilities(self) -> Array:
        """The models' probabilities from equal prior odds; all NaN if any evidence is unsound."""
        odds = np.exp(self.log_bayes_factors)
        return odds / odds.sum()


def cautions(results: FittedModel) -> list[str]:
    """What to bear in mind about an evidence that exists."""
    prior = results.model.prior
    if not prior.joint.has_evidence:
        return []
    found = ["maximised"] if prior.joint.learned else []
    if any(each.default for each in prior.assignments) or any(x.default for x in prior.extras):
        found.append("default priors")
    return found


def _flat_priors(results: FittedModel) -> tuple[int, int]:
    """How many coefficients and extra parameters have flat priors, whose constants must cancel."""
    prior = results.model.prior
    coefficients = sum(len(x.target) for x in prior.assignments if isinstance(x.prior, Flat))
    return coefficients, sum(x.prior is None and not x.learned for x in prior.extras)

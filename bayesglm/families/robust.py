"""What the families for data with outliers share."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.rows import Observations
from bayesglm.families.base import Symmetric
from bayesglm.families.moments import Moments, as_given
from bayesglm.priors.base import Prior
from bayesglm.priors.positive import Exponential

# A Normal's sd over its median absolute deviation.
_SD_PER_MAD = 1.482602218505602


@dataclass(frozen=True, kw_only=True)
class RobustFamily(Symmetric):
    """Symmetric noise whose scale, the first extra parameter, is divided by sqrt(var_weights)."""

    takes_var_weights = True

    def moments(self, observed: Observations) -> Moments:
        """The median and the scaled median absolute deviation, or the sd where that is zero."""
        plain, center = super().moments(observed), observed.median(lambda part: as_given(part)[0])
        spread = _SD_PER_MAD * observed.median(lambda part: np.abs(as_given(part)[0] - center))
        return dataclasses.replace(plain, mean=center, sd=spread or plain.sd)

    def default_prior(self, extra_name: str, observed: Observations) -> Prior:
        self.varying_moments(extra_name, observed)
        plain = super().moments(observed)
        return Exponential(scale=plain.sd * math.sqrt(plain.size))

    def guess_extras(self, moments: Moments) -> list[float]:
        return [(moments.sd or abs(moments.mean) or 1.0) * math.sqrt(moments.size)]

    def _scale(self, eta: list[Array], size: Array | None) -> Array:
        scale = self.extra_values(eta)[0] * np.ones(np.shape(eta[0]))
        return scale if size is None else scale / np.sqrt(size)

"""Waiting times with a constant hazard."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayesglm.arrays import Array
from bayesglm.families.gamma import Gamma
from bayesglm.families.moments import Moments


@dataclass(frozen=True, kw_only=True)
class Exponential(Gamma):
    """A positive response with variance ``mu ** 2 / var_weights``: a Gamma of shape one.

    Parameters
    ----------
    link : {"log", "inverse", "negative_inverse", "identity"} or Link
    """

    shape: ClassVar[float] = 1.0  # type: ignore[misc]

    def density(self, y: Array, at: list[Any], size: Array | None) -> Iterator[Any]:
        return super().density(y, [*at, np.zeros(())], size)

    def guess_extras(self, moments: Moments) -> list[float]:
        return []

    def _shape(self, eta: list[Array], size: Array | None) -> Any:
        return 1.0 if size is None else size

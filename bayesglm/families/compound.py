"""What the families with a zero part, censoring or truncation share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from bayesglm.arrays import Array
from bayesglm.data.design.response import RawResponse
from bayesglm.data.design.rows import Observations
from bayesglm.errors import UndefinedError
from bayesglm.families.base import Family
from bayesglm.priors.base import Prior


@dataclass(frozen=True)
class Compound(Family):
    """A family built on a `plain` one, whose defaults it shares. It defines `evaluate` itself."""

    @property
    @abstractmethod
    def plain(self) -> Family:
        """The family that it is built on."""

    def density(self, y: Array, at: list[Array], size: Array | None) -> Iterable[Any]:
        raise self._lacks("density")

    def unit_deviance(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        raise UndefinedError(
            "A response with a zero part, censoring or truncation has no agreed deviance. Use llf, "
            "loo() or resid_quantile."
        )

    @property
    def heavy_tailed(self) -> bool:
        return self.plain.heavy_tailed

    @property
    def plateaus(self) -> Mapping[str, int]:
        return self.plain.plateaus

    @property
    def ratio_name(self) -> str | None:
        return self.plain.ratio_name

    @property
    def location(self) -> str:
        return self.plain.location

    def check_support(self, raw: RawResponse) -> Array:
        return self.plain.check_support(raw)

    def anchor(self, observed: Observations) -> tuple[float, float]:
        return self.plain.anchor(observed)

    def default_prior(self, extra_name: str, observed: Observations) -> Prior:
        return self.plain.default_prior(extra_name, observed)

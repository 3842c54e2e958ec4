"""The log evidence under fixed Gaussian sites, for many values of the hyperparameters at once."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesglm.arrays import Array
from bayesglm.inference.ep.prior import NormalPrior
from bayesglm.inference.ep.rows import Quadratic
from bayesglm.linalg.batched import cholesky_each
from bayesglm.linalg.levels import as_array, eliminate_chains, invert_blocks

_BATCH_VALUES = 2**17
# The relative rounding error of a sum of products. If the levels can fit every row, such sums
# cancel, and a tiny sigma magnifies what is left into false peaks. Diagonals are moved by enough
# to outweigh the errors, which can only lower the evidence.
_ROUNDING = 4 * np.finfo(float).eps


@dataclass(frozen=True, eq=False)
class FixedSites:
    """The integral of a prior times some sites over the coefficients.

    Attributes
    ----------
    prior : NormalPrior
    origin : ndarray
    sites : Quadratic
    steady : ndarray
        The M of -[x, 1]' M [x, 1] / 2 for the part of the core's log prior that never changes.
    squares, count : float
        For a linear Gaussian response, whose sites are exact once they are divided by sigma^2: the
        sum of its squared residuals about the origin, and the number of observations.
    sigma : float or None
        Its noise sd, unless the log of that is the first hyperparameter.
    """

    prior: NormalPrior
    origin: Array
    sites: Quadratic
    steady: Array
    squares: float = 0.0
    count: float = 0.0
    sigma: float | None = 1.0

    @classmethod
    def of(
        cls, prior: NormalPrior, origin: Array, sites: Quadratic, hyper: Array
    ) -> FixedSites | None:
        """None unless the hyperparameters change nothing but the entries of a plain prior."""
        theta = np.r_[origin, hyper]
        at, width = prior.at(theta, origin), len(prior.partition.core)
        core, levels = prior.partition.split(at.vector)
        moving = any(
            part.shifted_by is not None
            or part.scaled_by is not None
            or (part.mixing is not None and part.depends)
            for part in prior.parts
        )
        if moving or len(at.coupling) or levels.any():
            return None
        values, constant = prior.entries(theta)
        steady = at.precision.core - (values @ prior.scatter)[: width**2].reshape(width, width)
        corner = 2 * (constant - at.constant)
        return cls(prior, origin, sites, np.block([[steady, -core[:, None]], [-core, corner]]))

    @property
    def exact(self) -> bool:
        """Whether this is the evidence itself."""
        return self.count > 0

    @property
    def cost(self) -> float:
        """The work of one evaluation, in units of one row of a simple likelihood."""
        (depth, count), width = self.prior.partition.levels.shape, len(self.steady)
        each = 8 + width if self.prior.chained else depth**2 * (2 + depth / 2 + width**2 / 150)
        return 50 + width**2 * (1 + width / 300) + count * each

    def log_evidence(self, hyper: Array) -> Array:
        """At each row of hyperparameters; minus infinity where rounding leaves no answer."""
        step = max(_BATCH_VALUES // (self.steady.size + self.sites.precision.blocks.size), 8)
        found = np.concatenate(
            [self._factored(hyper[at : at + step])[1] for at in range(0, len(hyper), step)]
        )
        return np.where(np.isfinite(found), found, -np.inf)

    def whitening(self, hyper: Array) -> tuple[Array, Array]:
        """For each row of hyperparameters, the L and s that make `core @ L + s` standard Normal."""
        lower = self._factored(hyper)[0]
        return lower[:, :-1, :-1], lower[:, -1, :-1]

    def _factored(self, hyper: Array) -> tuple[Array, Array]:
        prior, width = self.prior, len(self.steady) - 1
        log_sigma = hyper[:, 0].clip(-150, 150) if self.sigma is None else np.log(self.sigma)
        log_sigma = np.broadcast_to(log_sigma, len(hyper))
        factor, blocks = np.exp(-2 * log_sigma), self.sites.precision.blocks
        values, total = prior.entries(
            np.hstack([np.zeros((len(hyper), prior.partition.size)), hyper])
        )
        flat = prior.scatter.T @ values.T
        on_core, own, chain = np.split(flat, [width**2, width**2 + blocks.size])
        own = own.reshape(*blocks.shape, len(hyper)) + blocks[..., None] * factor
        # Inverting a level's block adds errors that grow quickly with its size.
        rounding = _ROUNDING * len(own) ** 4
        np.einsum("aalm->alm", own)[:] *= 1 + rounding
        data, border = self._augmented
        if prior.chained:
            taken, log_determinants = eliminate_chains(own[0, 0].T, chain.T / 2, border[0])
        else:
            variances, log_determinants = invert_blocks(own)
            np.einsum("aalm->alm", variances)[:] *= 1 - rounding
            taken = (variances.reshape(-1, len(hyper)).T @ self._products).reshape(-1, *data.shape)
        matrix = self.steady + factor[:, None, None] * (data - factor[:, None, None] * taken)
        matrix[:, :-1, :-1] += on_core.T.reshape(len(hyper), width, width)
        diagonal = np.einsum("mii->mi", matrix)
        diagonal += _ROUNDING * len(data) * (diagonal + np.outer(factor, np.diag(data)))
        corner = matrix[:, -1, -1].copy()
        # With a huge corner, the factor's last row holds the whitened linear term.
        matrix[:, -1, -1] = 1e280
        lower = cholesky_each(matrix)
        total = total - np.log(np.einsum("mii->mi", lower)[:, :-1]).sum(axis=1)
        total -= (log_determinants.sum(axis=0) + corner - (lower[:, -1, :-1] ** 2).sum(axis=1)) / 2
        return lower, total - self.count * log_sigma

    @cached_property
    def _augmented(self) -> tuple[Array, Array]:
        """The sites' M on the core, and on each level's rows of the border."""
        precision, (core, levels) = (
            self.sites.precision,
            self.prior.partition.split(self.sites.vector),
        )
        data = np.block([[precision.core, -core[:, None]], [-core, self.squares]])
        pairs = zip(precision.border, levels, strict=True)
        border = np.reshape(
            [np.c_[as_array(each), -own] for each, own in pairs], (*levels.shape, len(data))
        )
        return data, border

    @cached_property
    def _products(self) -> Array:
        data, border = self._augmented
        return np.einsum("alp,blq->ablpq", border, border).reshape(-1, data.size)

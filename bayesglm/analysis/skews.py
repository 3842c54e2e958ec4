"""The skewness of each row's predictor over a sampled posterior, without a pass over the draws."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayesglm.analysis.cubic import cubic_form, third_moments, whitened
from bayesglm.arrays import Array
from bayesglm.linalg.matrix import Matrix, Mixed, Sparse
from bayesglm.posterior.base import Posterior
from bayesglm.posterior.draws import Draws
from bayesglm.posterior.pinned import Pinned

# Up to so many columns a cubic form in all is cheap. Past that, only the common ones enter it.
_MOST_IF_ALL, _MOST_COMMON = 32, 48
# Each table of pairs of levels then takes 12 MB; a slope and a second term have 4 hyperparameters.
_MOST_COLUMNS, _MOST_HYPERS = 1200, 4
# A column that has one value in all but this share of the rows is a level's.
_THIN_SHARE = 0.1
# These draws give a skewness to about 0.02, unless they would take over 64 MB.
_DRAWS, _MOST_VALUES = 32_768, 2**23


@dataclass(frozen=True, eq=False)
class Levels:
    """The columns at `thin`, which have their `usual` value in most rows."""

    thin: Array
    usual: Array

    @classmethod
    def of(cls, matrix: Matrix) -> Levels | None:
        """Those of rows like these; None if too many other columns are left."""
        if isinstance(matrix, Mixed):
            thin, usual = matrix.sparse_at, np.zeros(len(matrix.sparse_at))
        else:
            some = matrix.take(slice(0, None, matrix.shape[0] // 1000 + 1)).to_array()
            usual = np.median(some, axis=0)
            rare = (some != usual).mean(axis=0) < _THIN_SHARE * (len(usual) > _MOST_IF_ALL)
            thin, usual = np.flatnonzero(rare), usual[rare]
        return cls(thin, usual) if matrix.shape[1] - len(thin) <= _MOST_COMMON else None

    def departures(self, matrix: Matrix) -> Sparse:
        """The columns less their usual values."""
        if isinstance(matrix, Mixed):
            return matrix.sparse
        values = matrix.to_array().T[self.thin]
        level, row = np.divmod(np.flatnonzero(values != self.usual[:, None]), matrix.shape[0])
        entries = values[level, row] - self.usual[level], (row, level)
        return Sparse(sparse.csr_array(entries, values.shape[::-1]))


@dataclass(frozen=True, eq=False)
class Skews:
    """A predictor as u'z for a whitened core z, plus what z leaves of its levels' coefficients.

    The few third moments that are left out are small, and the skewness need only be near.

    Attributes
    ----------
    loadings : ndarray
        The covariance of z with the coefficients, which turns a row into its u.
    third : ndarray
        The third moments of z, as `third_moments` gives them.
    kurtoses : ndarray
        The excess kurtosis of each z, which a sparse prior makes large.
    widening : ndarray
        The means of z z' h for each standardised hyperparameter h, which gives a row long tails.
    pairs : ndarray
        For two remainders r and s, the means of r^2 s times its number of orders, of r s, and of
        each r s h.
    with_core, with_hypers, fourth : ndarray
        The means of r^2 z and of r h, and the fourth cumulant of r.
    """

    levels: Levels
    loadings: Array
    third: Array
    kurtoses: Array
    widening: Array
    pairs: Array
    with_core: Array
    with_hypers: Array
    fourth: Array

    @classmethod
    def of(cls, posterior: Posterior, matrix: Matrix, rng: np.random.Generator) -> Skews | None:
        """For the first predictor's rows, if the posterior is drawn and few columns are common."""
        drawn = isinstance(posterior.free if isinstance(posterior, Pinned) else posterior, Draws)
        if not (drawn and 0 < matrix.shape[1] <= _MOST_COLUMNS and (levels := Levels.of(matrix))):
            return None
        draws = posterior.sample(count := min(_DRAWS, _MOST_VALUES // len(posterior.mean)), rng)
        own, others = np.hsplit(draws - draws.mean(axis=0), [matrix.shape[1]])
        rest = own[:, levels.thin]
        z = whitened(np.c_[np.delete(own, levels.thin, axis=1), rest @ levels.usual])
        loadings = z.T @ own / count
        rest -= z @ loadings[:, levels.thin]
        squares, hypers = rest * rest, whitened(others[:, -_MOST_HYPERS:])
        pairs = [squares.T @ rest * (3 - 2 * np.eye(len(levels.thin))), rest.T @ rest]
        pairs += [(rest.T * each) @ rest for each in hypers.T]
        means = np.array(pairs) / count, squares.T @ z / count, hypers.T @ rest / count
        fourth = (squares * squares).mean(axis=0) - 3 * squares.mean(axis=0) ** 2
        widening = np.array([(z.T * each) @ z / count for each in hypers.T], np.float32)
        widening = widening.reshape(hypers.shape[1], *z.shape[1:] * 2)
        return cls(
            levels,
            loadings,
            third_moments(z),
            ((z * z) ** 2).mean(axis=0) - 3,
            widening,
            *means,
            fourth,
        )

    def at(self, matrix: Matrix) -> tuple[Array, Array]:
        """Each row's u in units of its sd, and measures of its shape, skewness first."""
        u, (levels, values) = matrix.dot(self.loadings), self.levels.departures(matrix).padded
        paired = np.zeros((len(self.pairs), matrix.shape[0]))
        for level, value in zip(levels, values, strict=True):
            found = (self.pairs[:, level, levels] * values).sum(axis=1)
            found[0] = value * (found[0] + 3 * np.vecdot(self.with_core[level], u.T))
            paired += value * found
        variance = np.einsum("cn,cn->n", u, u) + paired[1] + 1e-100
        units, shapes = u / (sd := np.sqrt(variance)), paired / variance
        shapes[0] /= sd
        single = units.astype(np.float32, order="C")
        found = shapes[:1] + cubic_form(self.third, single)
        if len(self.widening):
            # The variance moves with each h by a share; their squares make a third of the kurtosis.
            shares = shapes[2:] + np.einsum("hin,in->hn", self.widening @ single, single)
            found = np.vstack([found, np.einsum("hn,hn->n", shares, shares)])
        found = np.vstack([found, np.arcsinh(self.kurtoses @ (single * single) ** 2 / 3)])
        if not len(self.levels.thin):
            return units, found
        kurtosis = (self.fourth[levels] * (values * values) ** 2).sum(axis=0) / variance**2
        slopes = (self.with_hypers[:, levels] * values).sum(axis=1) / sd
        return units, np.vstack([found, kurtosis / 3, shapes, slopes])

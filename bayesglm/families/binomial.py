"""Yes-or-no outcomes, singly or counted over a known number of trials."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from bayesglm.arrays import Array, Jet
from bayesglm.data.design.response import RawResponse
from bayesglm.data.design.rows import Observations
from bayesglm.data.formula.spelling import folded
from bayesglm.errors import DataError, DataWarning, warn
from bayesglm.families.base import Family
from bayesglm.families.moments import Moments, as_given
from bayesglm.families.response import Response, coded, counts, require
from bayesglm.links.curves import quiet
from bayesglm.links.power import Log
from bayesglm.links.probability import Logit
from bayesglm.phrases import listing

# That of a float.
_LARGEST_LOG = 700.0
# So many differences from 1, each at least 1e-16, cannot underflow.
_SAFE_RUN = 16


@dataclass(frozen=True)
class Binomial(Family):
    """Successes in independent trials; the mean is the probability per trial.

    The response is 0/1, Boolean, a factor of two levels (the last is the event), or
    ``cbind(successes, failures)``.

    Parameters
    ----------
    link : {"logit", "probit", "cloglog", "loglog", "cauchit", "log"} or Link
    """

    links: ClassVar[tuple[str, ...]] = ("logit", "probit", "cloglog", "loglog", "cauchit", "log")
    support = (0.0, 1.0)
    discrete = True
    written_in = "eta"

    def density(self, y: Array, at: list[Array], size: Array | None) -> Iterator[Any]:
        curve = self.link.log_probability(y, size, at[0])
        yield next(curve)
        yield [next(curve)]
        yield [[next(curve)]]

    def summed(self, y: Array, eta: list[Array], size: Array | None, order: int) -> Jet:
        """`evaluate` for a caller that only sums the values, which may then come as subtotals.

        Samplers spend most of their time here, and the log of a product costs less than many.
        """
        single = type(self) is Binomial and size is None
        if single and order < 2 and eta[0].shape[1:] == y.shape:
            if type(self.link) is Log:
                return _summed_log(y, eta[0], order)
            if type(self.link) is Logit and (top := abs(eta[0]).max(initial=0) + 1) < _LARGEST_LOG:
                return _summed_logit(y, eta[0], order, int(_LARGEST_LOG / top))
        return self.evaluate(y, eta, size, order)

    def constant(self, y: Array, size: Array | None) -> Array:
        if size is None:
            return np.zeros(np.shape(y))
        return -np.log1p(size) - special.betaln(y + 1, size - y + 1)

    @quiet
    def variance(self, eta: list[Array], size: Array | None = None) -> Array:
        return self.mean(eta) * self._complement(eta) / _trials(size)

    @quiet
    def cdf(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        successes, trials, complement = np.floor(y), _trials(size), self._complement(eta)
        within = complement
        if size is not None:
            within = special.betainc(trials - successes, successes + 1, complement)
        below = np.where(successes < 0, 0.0, np.where(successes >= trials, 1.0, within))
        return np.where(np.isnan(complement), np.nan, below)

    def sample(self, eta: list[Array], size: Array | None, rng: np.random.Generator) -> Array:
        mu = self.mean(eta)
        if size is None:
            return np.where(np.isnan(mu), np.nan, rng.random(np.shape(mu)) < mu)
        drawn = rng.binomial(np.asarray(size, np.int64), np.nan_to_num(mu))
        return np.where(np.isnan(mu), np.nan, drawn)

    @quiet
    def unit_deviance(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        trials = _trials(size)
        saturated = special.xlogy(y, y / trials) + special.xlog1py(trials - y, -y / trials)
        return 2 * np.maximum(saturated - next(self.link.log_probability(y, size, eta[0])), 0)

    def on_mean_scale(self, y: Array, size: Array | None) -> Array:
        return y if size is None else y / size

    def read(self, raw: RawResponse, var_weights: Array | None) -> Response:
        self.check_var_weights(var_weights)
        if raw.values.ndim == 2:
            fix = "Write cbind(successes, failures); the failures are the trials less successes."
            successes, failures = counts(raw, fix).T
            trials = successes + failures
            require(trials > 0, raw, "have at least one trial in each row", "Drop those rows.")
            return Response(successes.copy(), trials, name=raw.name)
        if raw.levels is not None:
            return _coded(raw, _two_levels(raw))
        y = np.asarray(raw.values, float)
        if not (binary := (y == 0) | (y == 1)).all():
            require(binary, raw, "be 0 or 1 for the binomial family", _fix_for_numbers(raw))
        return Response(y, event="1", name=raw.name)

    def read_new(self, raw: RawResponse, var_weights: Array | None, like: Response) -> Response:
        if raw.values.ndim == 2 or (raw.levels is None and like.levels is None):
            return self.read(raw, var_weights)
        self.check_var_weights(var_weights)
        return _coded(raw, like.levels or (0, 1))

    def moments(self, observed: Observations) -> Moments:
        moments = Moments.of(observed, self.link, _per_trial)
        if 0 < moments.mean < 1:
            return moments
        # Half an event, or half a failure, keeps the link of the mean finite.
        return dataclasses.replace(moments, mean=abs(moments.mean - 0.5 / max(moments.count, 1)))

    def _complement(self, eta: list[Array]) -> Array:
        return np.exp(next(self.link.log_complement(eta[0])))


def _summed_logit(y: Array, eta: Array, order: int, run: int) -> Jet:
    totals = np.exp(eta)
    totals += 1
    values = -np.log(np.multiply.reduceat(totals, np.arange(0, len(y), run), axis=1))
    values[:, 0] += eta @ y
    return Jet(values, [1 / totals + (y - 1)] if order else [])


@quiet
def _summed_log(y: Array, eta: Array, order: int) -> Jet:
    failures = 1 - np.exp(eta) * (1 - y)
    values = np.log(np.multiply.reduceat(failures, np.arange(0, len(y), _SAFE_RUN), axis=1))
    values[:, 0] += eta @ y
    values[eta.max(axis=1) > 0] = -np.inf
    return Jet(values, [(y - 1) / failures + 1] if order else [])


def _per_trial(observed: Observations) -> tuple[Array, Array | None]:
    """Proportions counted by their trials, so that grouping the trials changes nothing."""
    (y, weights), size = as_given(observed), observed.size
    if size is None:
        return y, weights
    return y / size, size if weights is None else size * weights


def _trials(size: Array | None) -> Array | float:
    return 1.0 if size is None else size


def _two_levels(raw: RawResponse) -> tuple[Any, ...]:
    """A factor's levels with the event last. True or 1 is the event, whatever their order."""
    levels = raw.levels or ()
    if set(levels) <= {0, 1}:
        return (False, True) if isinstance(levels[0], bool | np.bool_) else (0, 1)
    if len(levels) != 2:
        raise DataError(
            f"The binomial family needs a response of two levels, but {raw.name!r} has "
            f"{len(levels):,} ({listing(levels)}). {_fix_for_levels(raw, levels)}"
        )
    first, last = map(str, levels)
    if first < last and first.casefold() > last.casefold():
        warn(
            f"The event of {raw.name!r} is {last!r}, because capitals sort first. To choose it, "
            f"write {_as_event(raw, levels[0])}, or spell both levels in the same case.",
            DataWarning,
        )
    return levels


def _fix_for_levels(raw: RawResponse, levels: tuple[Any, ...]) -> str:
    if len(set(folded(list(map(str, levels))))) == 2:
        return "Some are spellings of the same value: merge them, as with .str.strip().str.lower()."
    # The rarer levels may be typing errors, or stand for missing values.
    counts = np.bincount(raw.values.astype(np.intp), minlength=len(levels))
    event = levels[np.argsort(counts, kind="stable")[-2:].max()]
    return (
        f"Correct any that are mistakes. Otherwise say which is the event, as in "
        f"{_as_event(raw, event)}, or use family='categorical'."
    )


def _as_event(raw: RawResponse, event: Any) -> str:
    name = raw.name if raw.name.isidentifier() or "(" in raw.name else f"`{raw.name}`"
    return f"I({name} == {event if isinstance(event, int | float) else str(event)!r})"


def _coded(raw: RawResponse, levels: tuple[Any, ...]) -> Response:
    """The response as 0 for the first of `levels` and 1 for the second, matched by label."""
    return Response(coded(raw, levels), event=str(levels[1]), levels=levels, name=raw.name)


def _fix_for_numbers(raw: RawResponse) -> str:
    values = np.unique(raw.values)
    if values[0] >= 0 and values[-1] <= 1:
        return "For proportions, give the counts behind them: cbind(successes, failures) ~ ..."
    if len(values) == 2:
        event = int(values[1]) if values[1] % 1 == 0 else float(values[1])
        return f"Say which value is the event, as in {_as_event(raw, event)} ~ ..."
    return "Recode it, or for counts out of a total write cbind(successes, failures) ~ ..."

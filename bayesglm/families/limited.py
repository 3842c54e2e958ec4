"""Censoring, intervals, truncation and delayed entry, around any family with a distribution.

See Klein and Moeschberger (2003), Survival Analysis, section 3.5.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayesglm.arrays import Array, Jet
from bayesglm.data.design.response import LIMITED_FORMS, OPEN_END, RawResponse
from bayesglm.data.design.rows import Observations
from bayesglm.errors import DataError, InputError
from bayesglm.families.base import Family
from bayesglm.families.compound import Compound
from bayesglm.families.extra import Extra
from bayesglm.families.jets import combine, log_difference, of_rows
from bayesglm.families.moments import Recorded
from bayesglm.families.response import Response, require
from bayesglm.links import Link
from bayesglm.links.curves import quiet

# The columns of a response. It lies in (LOW, HIGH], or is VALUE if those are equal, and would not
# have been seen outside (FROM, TO].
VALUE, LOW, HIGH, FROM, TO = range(5)


def for_response(family: Family, raw: RawResponse) -> Family:
    """The family, inside `Limited` if the response is censored or truncated."""
    plain = family.latent
    if raw.form is None:
        return plain
    if plain.has_classes or plain.counts_successes or type(plain).cdf is Family.cdf:
        lacks = "has no cdf()" if type(plain).cdf is Family.cdf else "cannot be used"
        raise InputError(
            f"{raw.form}() needs a family for one column of numbers with a distribution function, "
            f"and the {plain.name} family {lacks}. For times, try family='weibull'."
        )
    return Limited(plain.link, plain, raw.form)


@dataclass(frozen=True)
class Limited(Compound):
    """The likelihood of responses that are seen only in part.

    Means, distribution functions and samples are those of the response itself, had it been seen
    in full.

    Attributes
    ----------
    family : Family
    form : str
        The function on the left of the formula.
    """

    schema = "family.limited"

    link: Link = None  # type: ignore[assignment]
    family: Family = None  # type: ignore[assignment]
    form: str = LIMITED_FORMS[0]

    name = property(lambda self: self.family.name)  # type: ignore[assignment]
    support = property(lambda self: self.family.support)  # type: ignore[assignment]
    discrete = property(lambda self: self.family.discrete)  # type: ignore[assignment]
    smooth = property(lambda self: self.family.smooth)  # type: ignore[assignment]
    mean_uses_extras = property(lambda self: self.family.mean_uses_extras)  # type: ignore[assignment]

    def __post_init__(self) -> None:
        pass

    @property
    def plain(self) -> Family:
        return self.family

    latent = plain

    @cached_property
    def extras(self) -> tuple[Extra, ...]:
        return self.family.extras

    @quiet
    def evaluate(self, y: Array, eta: list[Array], size: Array | None, order: int) -> Jet:
        return self._likelihood(y, eta, size, order, self.family.evaluate)

    @quiet
    def rounded(self, y: Array, eta: list[Array], size: Array | None, width: float) -> Jet:
        def density(y: Array, eta: list[Array], size: Array | None, order: int) -> Jet:
            return self.family.rounded(y, eta, size, width)

        return self._likelihood(y, eta, size, 2, density)

    def constant(self, y: Array, size: Array | None) -> Array:
        with np.errstate(all="ignore"):
            return np.where(is_exact(y), self.family.constant(y[:, VALUE], size), 0.0)

    def mean(self, eta: list[Array]) -> Array:
        return self.family.mean(eta)

    def variance(self, eta: list[Array], size: Array | None = None) -> Array:
        return self.family.variance(eta, size)

    def spread(self, eta: list[Array], size: Array | None = None) -> Array:
        return self.family.spread(eta, size)

    def cdf(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        return self.family.cdf(y, eta, size)

    def sf(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        return self.family.sf(y, eta, size)

    def sample(self, eta: list[Array], size: Array | None, rng: np.random.Generator) -> Array:
        return self.family.sample(eta, size, rng)

    @property
    def predictions(self) -> Mapping[str, Callable[[list[Array]], Array]]:
        return self.family.predictions

    @quiet
    def cdf_step(self, y: Array, eta: list[Array], size: Array | None) -> Array:
        def tail(function: Callable[..., Array], ends: Array, at_infinity: Array) -> Array:
            found = function(np.where(np.isinf(ends), y[:, VALUE], ends), eta, size)
            return np.where(np.isinf(ends), at_infinity, found)

        low = y[:, LOW] - (is_exact(y) & self.discrete)
        low[is_exact(y) & (y[:, LOW] == self.support[0])] = -np.inf
        ends = low, y[:, HIGH], y[:, FROM], y[:, TO]
        below = [tail(self.cdf, each, each > 0) for each in ends]
        if (late := below[2] > 0.999).any():  # differences of these would cancel
            above = (tail(self.sf, each, each < 0) for each in ends)
            below = [np.where(late, -one, other) for one, other in zip(above, below, strict=True)]
        *step, first, last = below
        return ((np.stack(step) - first) / (last - first)).clip(0, 1)

    def on_mean_scale(self, y: Array, size: Array | None) -> Array:
        return y

    def recorded(self, y: Array) -> Array:
        return y[:, VALUE]

    def boundary(self, y: Array, size: Array | None) -> Array:
        side = self.family.boundary(y[:, VALUE], size) * is_exact(y)
        rising = np.sign(self.link.inverse_deriv(self.link(np.float64(0.5))))
        return side + rising * (1.0 * np.isposinf(y[:, HIGH]) - np.isneginf(y[:, LOW]))

    @property
    def separable(self) -> bool:
        return True

    @property
    def extremes(self) -> tuple[str, str]:
        if self.form == "truncated":
            return self.family.extremes
        return (
            "only the lowest values",
            "no events" if self.form == "Surv" else "only censored values",
        )

    def replace(self, **changes: Any) -> Limited:
        family = self.family.replace(**changes)
        return Limited(family.link, family, self.form)

    def read(self, raw: RawResponse, var_weights: Array | None) -> Response:
        self.family.check_var_weights(var_weights)
        y = np.array(raw.values, order="F")
        y[y == OPEN_END], y[y == -OPEN_END] = np.inf, -np.inf
        value, low, high, first, last = y.T
        shown, exact = replace(raw, values=value.copy(), form=None), low == high
        if self.form == "Surv":
            fix = "Correct or drop those rows; for an event at once, use half the shortest time."
            require(value > 0, shown, "have positive times", fix)
            both = replace(raw, values=np.c_[np.nextafter(first, -np.inf), value])
            fix = "Correct or drop those rows: Surv(entry, exit, event) was at risk in between."
            require(first <= value, both, "have each entry before its exit", fix)
        else:
            ends = replace(raw, values=y[:, [LOW, HIGH]])
            require(low <= high, ends, "have the low end first", "Correct those rows.")
            fix = "A truncated response cannot be seen past them; for one that can, use censored()."
            require((first <= value) & (value <= last), shown, "lie within its limits", fix)
        # The lower ends are included, and the distribution function leaves them out.
        for ends_at in low, first:
            ends_at[:] = np.ceil(ends_at) - 1 if self.discrete else np.nextafter(ends_at, -np.inf)
        if exact.any():
            own = replace(shown, values=value[exact], index=raw.index[exact])
            value[exact] = self.family.check_support(own)
        least, most = self.support
        # At the least response, only a count or a family with zeros has any probability.
        has_least = self.discrete or bool(self._has_mass_at_least)
        for ends_at in low, first:
            ends_at[(ends_at < least) | ((ends_at == least) & (not has_least))] = -np.inf
        for ends_at in high, last:
            ends_at[ends_at >= most] = np.inf
        possible = (low < most) & ((high > least) | ((high == least) & has_least))
        needs = f"be censored within the range of the {self.name} family"
        require(possible | exact, shown, needs, "Correct the limits, or choose another family.")
        low[:], high[:] = np.maximum(low, first), np.minimum(high, last)
        low[exact] = high[exact] = value[exact]
        return Response(y, var_weights, name=raw.name)

    def moments(self, observed: Observations) -> Any:
        return self.family.moments(self._seen(observed))

    def anchor(self, observed: Observations) -> tuple[float, float]:
        return self.family.anchor(self._seen(observed))

    def default_prior(self, extra_name: str, observed: Observations) -> Any:
        return self.family.default_prior(extra_name, self._seen(observed))

    def start(self, observed: Observations) -> list[float]:
        return self.family.start(self._seen(observed))

    def remark(self, extra_name: str, median: float, observed: Observations) -> str | None:
        return self.family.remark(extra_name, median, self._seen(observed))

    @cached_property
    def _has_mass_at_least(self) -> bool:
        try:
            self.family.check_support(RawResponse("y", np.array(self.support[:1]), None, [0]))
        except DataError:
            return False
        return True

    def _seen(self, observed: Observations) -> Observations:
        return Recorded.of(observed, VALUE)

    def _likelihood(
        self, y: Array, eta: list[Array], size: Any, order: int, density: Callable[..., Jet]
    ) -> Jet:
        shape, count = np.broadcast_shapes(y.shape[:1], *map(np.shape, eta)), range(len(eta))
        total = Jet(
            np.zeros(shape),
            [np.zeros(shape) for _ in count if order > 0],
            [[np.zeros(shape) for _ in count] for _ in count if order > 1],
        )

        def add(chosen: Array, sign: int, work: Callable[..., Jet], *columns: int) -> None:
            if len(rows := np.flatnonzero(chosen)):
                own = [of_rows(each, rows) for each in eta]
                jet = work(*(y[rows, at] for at in columns), own, of_rows(size, rows), order)

                def place(whole: Array, part: Array) -> None:
                    whole[..., rows] = part if sign > 0 else whole[..., rows] - part

                combine(place, total, jet)

        add(exact := is_exact(y), 1, density, VALUE)
        for chosen, sign, low, high in (~exact, 1, LOW, HIGH), (True, -1, FROM, TO):
            has_low, has_high = (chosen & np.isfinite(y[:, at]) for at in (low, high))
            add(has_low & ~has_high, sign, partial(self.family.log_tail, upper=True), low)
            add(has_high & ~has_low, sign, partial(self.family.log_tail, upper=False), high)
            add(has_low & has_high, sign, self._between, low, high)
        return total._replace(value=np.where(total.value < np.inf, total.value, -np.inf))

    def _between(self, low: Array, high: Array, *row: Any) -> Jet:
        """The log probability of an interval, as a difference of whichever tails are small."""
        below, above = (
            [self.family.log_tail(end, *row, upper) for end in (low, high)]  # type: ignore[call-arg]
            for upper in (False, True)
        )
        lower = below[1].value < above[0].value

        def small(*tails: Jet) -> Jet:
            return combine(lambda one, other: np.where(lower, one, other), *tails)

        return log_difference(small(below[1], above[0]), small(below[0], above[1]))


def is_exact(y: Array) -> Array:
    """Whether each row of a limited response was seen exactly."""
    return y[:, LOW] == y[:, HIGH]

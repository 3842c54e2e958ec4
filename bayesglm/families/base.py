"""What every family shares: the chain rule through the link, extra parameters and defaults."""

from __future__ import annotations

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, ClassVar, Literal, Self

import numpy as np

from bayesglm.arrays import Array, Jet
from bayesglm.data.design.base import Columns
from bayesglm.data.design.response import RawResponse
from bayesglm.data.design.rows import Observations
from bayesglm.errors import DataError, InputError, PriorError, UndefinedError
from bayesglm.families.extra import Extra
from bayesglm.families.jets import by_differences, chained, restricted
from bayesglm.families.moments import Moments, as_given, offset_range
from bayesglm.families.response import Response, counts, require, require_numbers
from bayesglm.families.special import invert
from bayesglm.links import Identity, Link, Log, Logit, resolve
from bayesglm.links.base import snake_case
from bayesglm.links.curves import quiet
from bayesglm.priors.base import Prior

# Nearer to the least float than this, special functions lose their digits.
_LEAST_TAIL = 1e-280


class _LinkField:
    """A dataclass field that takes a link, its name or None, and always holds a link."""

    def __get__(self, family: Family | None, owner: type) -> Link:
        return family and vars(family)["link"]  # type: ignore[return-value]

    def __set__(self, family: Family, link: Any) -> None:
        chosen = family.links[0] if link is None else link
        vars(family)["link"] = resolve(chosen, family.links, family.name)


@dataclass(frozen=True)
class Family(ABC):
    """The distribution of a response given its predictors.

    A new family defines `density`, which is enough to fit it. `variance`, `cdf` and `sample` add
    residuals, predictive intervals and simulation. Each further dataclass field is a positive
    extra parameter, unless the class declares its `extras` itself. Any of them can take a formula.

    Throughout, `eta` lists the predictors: the mean's, then the logarithm of each free extra
    parameter. Rows are on the last axis. `size` is the number of trials or the weight that
    divides the variance, and None stands for one.

    Attributes
    ----------
    link : Link
    name : str
        The class's name in snake case, unless the class sets it.
    links : tuple of str
        The built-in links that suit the family; the first is the default.
    support : tuple of float
        The least and greatest response, on the scale of the mean.
    discrete : bool
        Whether the response is a count.
    takes_var_weights : bool
        Whether `density` makes use of `size` as a weight that divides the variance.
    written_in : {"mean", "log_mean", "eta"}
        The form in which `density` takes the mean.
    smooth : bool
        Whether the log density has no kink.
    mean_uses_extras : bool
        Whether `mean` depends on more than the link and the first predictor.
    """

    link: _LinkField = _LinkField()

    name: ClassVar[str]
    links: ClassVar[tuple[str, ...]] = ("identity",)
    support: ClassVar[tuple[float, float]] = (-math.inf, math.inf)
    discrete: ClassVar[bool] = False
    takes_var_weights: ClassVar[bool] = False
    written_in: ClassVar[Literal["mean", "log_mean", "eta"]] = "mean"
    smooth: ClassVar[bool] = True
    mean_uses_extras: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", snake_case(cls.__name__))

    def __post_init__(self) -> None:
        for extra in self.extras:  # checked, and with numbers as floats
            if extra.value is not None:
                object.__setattr__(self, extra.name, extra.value)

    @abstractmethod
    def density(self, y: Array, at: list[Array], size: Array | None) -> Iterable[Any]:
        """Each row's log density less `constant`, then its gradient, then its Hessian.

        Parameters
        ----------
        y : ndarray
        at : list of ndarray
            The mean, in the form that `written_in` names, then the log of every extra parameter.
        size : ndarray or None

        Returns
        -------
        value, gradient, hessian
            The gradient is a list, and the Hessian a list of lists, in the order of `at`. Yield
            the three in turn and only those needed are computed. A NaN value means zero density.
            Derivatives in fixed extra parameters at the end of `at` may be left out.
        """

    def constant(self, y: Array, size: Array | None) -> Array:
        """The part of each row's log density that `density` leaves out."""
        return np.zeros(np.shape(y))

    def evaluate(self, y: Array, eta: list[Array], size: Array | None, order: int) -> Jet:
        """Each row's log density less `constant`, and its derivatives in `eta` up to `order`."""
        return self._jet(self.density, y, eta, size, order)

    def inverse_link(self, eta: Array) -> Array:
        """The first predictor on the scale of the response."""
        return self.link.inverse(eta)

    @property
    def predictor_domain(self) -> tuple[float, float]:
        """The values of the first predictor that keep the mean inside the support."""
        if self.has_classes or self.mean_uses_extras:
            return -np.inf, np.inf
        with np.errstate(all="ignore"):
            low, high = np.sort(self.link(np.array(self.support, float)))
        return (low, high) if low < high else (-np.inf, np.inf)

    @property
    def has_edge(self) -> bool:
        """Whether the `predictor_domain` has an end."""
        return bool(np.isfinite(self.predictor_domain).any())

    @property
    def zero_part(self) -> Family | None:
        """The family of whether a response is zero, if the last predictor alone decides that."""
        return None

    @property
    def wide_sd(self) -> float:
        """The first predictor's sd past which a mean magnifies small errors in its tails."""
        # Where corrected Gaussians began to miss, in 474 small fits. A single probability did not.
        return 1.1 if self.has_classes else 0.6 if self.link.name == "log" else math.inf

    def rounded(self, y: Array, eta: list[Array], size: Array | None, width: float) -> Jet:
        """`evaluate` to second order, with any kink rounded off over `width` units of noise."""
        return self.evaluate(y, eta, size, 2)

    def log_density(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        """Each row's log density, with all constants."""
        return self.evaluate(y, eta, size, 0).value + self.constant(y, size)

    @quiet
    def mean(self, eta: list[Array]) -> Array:
        """The mean, per trial; NaN outside the link's domain."""
        mu, (low, high) = self.link.inverse(eta[0]), self.support
        outside = (mu < low) | (mu > high)
        return np.where(outside, np.nan, mu) if np.any(outside) else mu

    def variance(self, eta: list[Array], size: Array | None = None) -> Array:
        """The variance of the response, on the scale of the mean."""
        raise self._lacks("variance")

    def spread(self, eta: list[Array], size: Array | None = None) -> Array:
        """The sd of the response or, where that may be infinite, a width that stands for it."""
        return np.sqrt(self.variance(eta, size))

    def cdf(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        """The probability of a response of at most `y`."""
        raise self._lacks("cdf")

    def sf(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        """The probability of a response above `y`. Define it to keep the digits of a far tail."""
        return 1 - self.cdf(y, eta, size)

    @quiet
    def isf(self, above: Array | float, eta: list[Array], size: Array | None = None) -> Array:
        """The least response that is exceeded with a probability of at most `above`."""
        return invert(lambda y: self.sf(y, eta, size) - above, self.support, self.discrete)

    def median(self, eta: list[Array]) -> Array:
        """The median of a response of weight one."""
        return self.isf(0.5, eta)

    @property
    def predictions(self) -> Mapping[str, Callable[[list[Array]], Array]]:
        """What `which=` can ask for besides the mean, each as a function of the predictors."""
        return {} if self.discrete else {"median": self.median}

    @quiet
    def log_tail(
        self, y: Array, eta: list[Array], size: Array | None, order: int, upper: bool
    ) -> Jet:
        """The log of `sf` if `upper`, or else of `cdf`, with derivatives in `eta` up to `order`."""
        tail, unit = self.sf if upper else self.cdf, np.ones(())
        if order:
            unit = self.spread(eta, size) / np.abs(self.link.inverse_deriv(eta[0]))
            unit = np.fmin(unit, 1.0) if type(self.link) is Log else unit
        units = [unit] + [1.0] * (len(eta) - 1)
        far = np.asarray((near := tail(y, eta, size)) < _LEAST_TAIL)

        def own(values: Any) -> Any:
            return None if values is None else np.broadcast_to(values, far.shape)[far]

        def logarithm(at: list[Array]) -> Array:
            found = np.asarray(np.log(near if at is eta else tail(y, at, size)))
            if far.any():
                found[far] = self._log_far_tail(own(y), list(map(own, at)), own(size), upper)
            return found

        return by_differences(logarithm, eta, units, order)

    def cdf_step(self, y: Array, eta: list[Array], size: Array | None) -> Array:
        """The distribution function just below each response, and at it."""
        top, lowest = self.cdf(y, eta, size), self.support[0]
        bottom = self.cdf(np.maximum(y - 1, lowest), eta, size) if self.discrete else top
        return np.stack([np.where(y > lowest, bottom, 0), top])

    def sample(self, eta: list[Array], size: Array | None, rng: np.random.Generator) -> Array:
        """A random response for each element of the predictors; NaN where the mean is."""
        raise self._lacks("sample")

    @quiet
    def unit_deviance(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        """Twice the log density that each row loses against a mean equal to its response.

        As is customary, the built-in families with a dispersion multiply this by it.
        """
        low, high = self.support
        inside = np.clip(self.on_mean_scale(y, size), low + 1e-100, np.nextafter(high, low))
        best = self.evaluate(y, [self.link(inside), *eta[1:]], size, 0).value
        loss = best - self.evaluate(y, eta, size, 0).value
        return np.where(np.isfinite(best), 2 * np.maximum(loss, 0), np.nan)

    def on_mean_scale(self, y: Array, size: Array | None) -> Array:
        """The response in the units of `mean`."""
        return y

    def recorded(self, y: Array) -> Array:
        """One number for each row of the response, even if it is censored."""
        return y

    @property
    def latent(self) -> Family:
        """The family of the response when it is seen in full: itself, unless it is censored."""
        return self

    @property
    def limited(self) -> bool:
        """Whether the response is censored or truncated."""
        return self.latent is not self

    @property
    def separable(self) -> bool:
        """Whether there are responses that an infinite predictor would fit perfectly."""
        ends = np.array([end for end in self.support if math.isfinite(end)])
        return self.has_classes or bool(self.boundary(ends, None).any())

    @property
    def extremes(self) -> tuple[str, str]:
        """Words for rows whose `boundary` is always -1, and always +1."""
        return "no events" if self.discrete else "only zeros", "only events"

    @quiet
    def boundary(self, y: Array, size: Array | None) -> Array:
        """-1 or +1 for a row whose likelihood keeps rising as eta falls or grows; else 0."""
        side = np.zeros(np.shape(y))
        for end in filter(math.isfinite, self.support):
            if np.isinf(limit := self.link(np.float64(end))):
                side[self.on_mean_scale(y, size) == end] = np.sign(limit)
        return side

    @property
    def heavy_tailed(self) -> bool:
        """Whether it can give up on outlying rows, so that the posterior may have several modes."""
        return self.link.heavy_tailed

    @property
    def linear_gaussian(self) -> bool:
        """Whether the response is the first predictor plus Normal noise."""
        return False

    @property
    def known_sigma(self) -> float | None:
        """The fixed noise sd of a linear Gaussian family."""
        return None

    @property
    def known_noise(self) -> float | None:
        """The noise sd of a row of weight one, where sigma is fixed."""
        return next((extra.fixed for extra in self.extras if extra.name == "sigma"), None)

    @property
    def ratio_name(self) -> str | None:
        """What the exponential of a coefficient is, if anything."""
        return {Logit: "odds ratio", Log: "ratio"}.get(type(self.link))

    @property
    def location(self) -> str:
        """What the link's inverse gives, in words."""
        return "the mean"

    @property
    def mean_labels(self) -> tuple[str, ...]:
        """A label for each of the mean's predictors."""
        return ("",)

    @property
    def has_classes(self) -> bool:
        """Whether the mean has a leading class axis, as it has even for two classes."""
        return self.by_class or bool(self.cut_names)

    @property
    def by_class(self) -> bool:
        """Whether the classes have coefficients of their own."""
        return self.mean_labels != ("",)

    @property
    def cut_names(self) -> tuple[str, ...]:
        """The names of the cuts between ordered classes, which take the intercept's place."""
        return ()

    @property
    def counts_successes(self) -> bool:
        """Whether the response is the number of successes in one or more trials."""
        return self.discrete and self.support[1] == 1 and not self.has_classes

    @cached_property
    def extras(self) -> tuple[Extra, ...]:
        """The parameters other than the mean."""
        _, *others = dataclasses.fields(self)
        return tuple(Extra(field.name, getattr(self, field.name)) for field in others)

    @cached_property
    def free_extras(self) -> tuple[Extra, ...]:
        """The extra parameters that are not fixed to a number."""
        return tuple(extra for extra in self.extras if extra.fixed is None)

    @property
    def plateaus(self) -> Mapping[str, int]:
        """The extra parameters in which the likelihood levels off: -1 towards zero, 1 away."""
        return {}

    @property
    def plateau_sides(self) -> tuple[int, ...]:
        """The same for each predictor, with 0 for one that has no plateau."""
        extras = (self.plateaus.get(extra.name, 0) for extra in self.free_extras)
        return *(0 for _ in self.mean_labels), *extras

    def extra_values(self, eta: list[Array]) -> list[Array]:
        """Every extra parameter, fixed or free, on its natural scale."""
        predictors = self._with_fixed(eta)[len(self.mean_labels) :]
        return [extra.natural(t) for extra, t in zip(self.extras, predictors, strict=True)]

    def replace(self, **changes: Any) -> Self:
        """A copy with another link or other extra parameters."""
        return dataclasses.replace(self, **changes)

    def bound_to(self, response: Response) -> Family:
        """The family with whatever it has to learn from the response, such as its classes."""
        return self

    def fitted_to(self, columns: Columns) -> Family:
        """The family with whatever it has to know of the mean's design."""
        return self

    def tuned_to(self, observed: Observations) -> Family:
        """The family, with the same predictors on whichever scales suit these rows."""
        return self

    def require_estimate(self, observed: Observations) -> None:  # noqa: B027
        """Refuse rows from which maximum likelihood cannot estimate the extra parameters."""

    def read(self, raw: RawResponse, var_weights: Array | None) -> Response:
        """Check a response against the support, and code it."""
        self.check_var_weights(var_weights)
        require_numbers(raw, self.name)
        return Response(self.check_support(raw), var_weights, name=raw.name)

    def read_new(self, raw: RawResponse, var_weights: Array | None, like: Response) -> Response:
        """Read the response of new data, coded as that of the training data was."""
        return self.read(raw, var_weights)

    def check_support(self, raw: RawResponse) -> Array:
        """The values of a numeric response, refused unless the family can produce them."""
        fix = "Correct those rows, or choose another family."
        y, (low, high) = counts(raw, fix) if self.discrete else raw.values, self.support
        inside = (low <= y) & (y <= high) if self.discrete else (low < y) & (y < high)
        require(inside, raw, f"lie between {low:g} and {high:g} for the {self.name} family", fix)
        return np.asarray(y, float)

    def check_var_weights(self, var_weights: Array | None) -> None:
        """Refuse weights that define no likelihood."""
        if var_weights is not None and not self.takes_var_weights:
            raise InputError(
                f"var_weights define no likelihood for the {self.name} family. Use "
                "cbind(successes, failures) for trials, exposure= for rates, or freq_weights= "
                "for repeated rows."
            )
        if var_weights is not None and not (var_weights > 0).all():
            raise DataError("var_weights must be positive. Drop the rows that should not count.")

    def moments(self, observed: Observations) -> Moments:
        """Summaries of the response, for defaults."""
        moments = Moments.of(observed, self.link, as_given)
        if self.discrete and moments.mean == 0:  # half an event keeps the log of the mean finite
            return dataclasses.replace(moments, mean=0.5 / moments.count)
        return moments

    @quiet
    def anchor(self, observed: Observations) -> tuple[float, float]:
        """The centre and unit, on the scale of eta, of the coefficients' default priors."""
        moments = self.moments(observed)
        sd = moments.sd
        if noise := self.known_noise:
            # Rows that happen to agree say nothing finer than their own errors do.
            total, count = np.sum(observed.each_part(_inverse_sizes), axis=0)
            sd = max(sd, noise * math.sqrt(total / count))
        center, unit = self.link.anchor(moments.mean, sd, moments.offset)
        if not (math.isfinite(center) and 0 < unit < math.inf):
            raise PriorError(
                f"The response (mean {moments.mean:.4g}, spread {moments.sd:.4g}) gives the "
                f"default priors no scale under the {self.link.name} link. Pass explicit priors: "
                "prior= and prior_intercept=."
            )
        return center, unit

    def default_prior(self, extra_name: str, observed: Observations) -> Prior:
        """The prior of an extra parameter that was left out."""
        raise PriorError(
            f"The {self.name} family has no default prior for {extra_name}. Pass a number or a "
            f"prior as {type(self).__name__}({extra_name}=...)."
        )

    def varying_moments(self, extra_name: str, observed: Observations) -> Moments:
        """`moments`, for the default prior of a dispersion, which a constant response lacks."""
        moments = self.moments(observed)
        if moments.sd == 0:
            raise PriorError(
                f"The response is always {moments.mean:g}, so it has no spread from which to "
                f"learn {extra_name}. Pass a number or an explicit prior as "
                f"{type(self).__name__}({extra_name}=...)."
            )
        return moments

    @quiet
    def start(self, observed: Observations) -> list[float]:
        """A constant for each predictor at which every row has positive likelihood."""
        moments = self.moments(observed)
        guesses = zip(self.extras, self.guess_extras(moments), strict=True)
        free = [float(extra.unconstrained(x)) for extra, x in guesses if extra.fixed is None]
        ends = offset_range(observed)
        low, high = self.support
        # Where the response's own mean is out of the link's reach, try ever vaguer ones.
        for mean in moments.mean, abs(moments.mean) + moments.sd, 0.5:
            for shift in moments.offset, *ends:
                eta = self.link(np.float64(mean)) - shift
                mu = self.link.inverse(eta + ends)
                if np.isfinite(eta) and ((low < mu) & (mu < high)).all():
                    return [float(eta), *free]
        return [0.0, *free]

    def guess_extras(self, moments: Moments) -> list[float]:
        """A rough value for every extra parameter, for a fit to start from."""
        return [float(extra.natural(0.0)) for extra in self.extras]

    def remark(self, extra_name: str, median: float, observed: Observations) -> str | None:
        """A note for the user on an extra parameter's posterior median, if it calls for one."""
        return None

    @quiet
    def _jet(
        self, density: Callable[..., Any], y: Array, eta: list[Array], size: Any, order: int
    ) -> Jet:
        """Carry a function with the form of `density` through the link and the fixed extras."""
        at = self._with_fixed(eta)
        if self._needs_chain_rule:
            curve = (self.link.mean if self.written_in == "mean" else self.link.log_mean)(at[0])
            terms = chained(iter(density(y, [next(curve), *at[1:]], size)), curve)
        else:
            terms = iter(density(y, at, size))
        value, *derivatives = islice(terms, order + 1)
        if math.isnan(np.asarray(value).max(initial=0)):
            value = np.fmax(value, -np.inf)
        jet = Jet(value, *derivatives)
        return jet if len(at) == len(eta) or order == 0 else restricted(jet, self._free_places)

    def _log_far_tail(self, y: Array, eta: list[Array], size: Array | None, upper: bool) -> Array:
        """A tail too small for a float, over which the density falls all but geometrically.

        As with Mills' ratio for a Normal tail, the error in the logarithm is below 0.001.
        """
        (low, high), sign = self.support, 1 if upper else -1
        if self.discrete:
            y, step = np.floor(y) + upper, np.ones(())
        else:
            step = 0.01 * np.fmin(self.spread(eta, size), np.minimum(y - low, high - y))
        here, beyond = (self.log_density(at, eta, size) for at in (y, y + sign * step))
        fall = np.where(y + sign * step < low, np.inf, here - beyond)
        return np.fmax(here - np.log(-np.expm1(-fall) if self.discrete else fall / step), -np.inf)

    @cached_property
    def _needs_chain_rule(self) -> bool:
        direct = {"mean": Identity, "log_mean": Log, "eta": type(self.link)}
        return type(self.link) is not direct[self.written_in]

    @cached_property
    def _free_places(self) -> list[int]:
        free = [True] * len(self.mean_labels) + [extra.fixed is None for extra in self.extras]
        return [place for place, is_free in enumerate(free) if is_free]

    def _with_fixed(self, eta: list[Array]) -> list[Array]:
        """The predictors, with those of the fixed extra parameters put in their places."""
        at = list(eta)
        for place, extra in enumerate(self.extras, len(self.mean_labels)):
            if extra.fixed is not None:
                at.insert(place, extra.unconstrained(extra.fixed))
        return at

    def _lacks(self, method: str) -> UndefinedError:
        return UndefinedError(f"This needs {type(self).__name__}.{method}(); define it there.")


@dataclass(frozen=True)
class Symmetric(Family):
    """A family whose density is the same on either side of its mean."""

    @quiet
    def sf(self, y: Array, eta: list[Array], size: Array | None = None) -> Array:
        return self.cdf(2 * self.mean(eta) - y, eta, size)

    def median(self, eta: list[Array]) -> Array:
        return self.mean(eta)


def _inverse_sizes(part: Observations) -> tuple[float, float]:
    """The total of one over the size, and the number of rows, both counted by frequency."""
    counts = np.ones(np.shape(as_given(part)[0])) if part.frequency is None else part.frequency
    return (counts if part.size is None else counts / part.size).sum(), counts.sum()

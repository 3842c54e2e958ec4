"""A program written against release 0.1.0 keeps working.

`released.json` holds what `interface()` gave in that release, less some undocumented fields. It is
never rewritten.
"""

import inspect
import json
from dataclasses import KW_ONLY, dataclass, fields, is_dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, special, stats

import bayesglm as bg
from bayesglm.priors.densities import StandardDensity
from bayesglm.priors.independent import LocationScale

RECORD = Path(__file__).with_name("released.json")
# Of these classes and their subclasses, the manual teaches only some members.
TAUGHT = {
    bg.families.Family: "density variance cdf sample default_prior guess_extras rounded constant "
    "log_density mean replace name links support discrete takes_var_weights written_in smooth "
    "heavy_tailed link",
    bg.links.Link: "__call__ inverse inverse_deriv inverse_deriv2 name heavy_tailed symmetric",
    bg.priors.PositivePrior: "on_log_scale cdf quantile log_density",
    bg.priors.Prior: "density part",
    StandardDensity: "_value _slope _curvature sample smooth heavy_tailed tail_index "
    "exponential_tail",
    bg.GLM: "from_formula fit replace prior_summary sample_prior simulate family nobs updated "
    "parameters",
    BaseException: "",
}


def signature(function):
    """Each argument's name, kind and default."""
    found = inspect.signature(function).parameters.values()
    return [
        [each.name, each.kind.name, None if each.default is each.empty else repr(each.default)]
        for each in found
    ]


def members(label, kind, instance=None):
    names = {name for name in dir(instance or kind) if not name.startswith("_")} - {"of"}
    for base, taught in TAUGHT.items():
        if issubclass(kind, base):
            names = {name for name in taught.split() if hasattr(instance or kind, name)}
            break
    for name in sorted(
        names | {each.name for each in (fields(kind) if is_dataclass(kind) else ())}
    ):
        member = getattr(kind, name, None)
        is_method = inspect.isfunction(member) or inspect.ismethod(member)
        yield (
            f"{label}.{name}",
            signature(member)[inspect.isfunction(member) :] if is_method else None,
        )


def returned_objects():
    data = bg.datasets.load("stackloss")
    results = bg.glm("STACKLOSS ~ AIRFLOW", data).fit()
    objective = bg.laplace_approximation(lambda x: -x @ x / 2, np.ones(1))
    found = [results.model, results, results.summary(), results.diagnostics, results.loo()]
    found += [results.get_prediction(), results.get_margeff(), results.check(), objective]
    return [*found, results.prior_sensitivity(), bg.average({"a": results, "b": results})]


@cache
def interface():
    """Every public name, with its arguments if it can be called."""
    found = {}
    exported = {"LocationScale": LocationScale, "StandardDensity": StandardDensity}
    for module in bg, bg.datasets, bg.families, bg.links, bg.priors:
        exported |= {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
    for name, value in exported.items():
        is_class = inspect.isclass(value)
        is_error = is_class and issubclass(value, BaseException)
        found[name] = signature(value) if inspect.isroutine(value) or is_class > is_error else None
        if is_error:
            found |= {f"{name} is {base.__name__}": None for base in value.__mro__[1:-2]}
        elif is_class and value not in (bg.GLM, bg.Results):
            found.update(members(name, value))
    for each in returned_objects():
        found.update(members(type(each).__name__, type(each), each))
    return found


def test_every_name_is_still_there():
    assert json.loads(RECORD.read_text()).keys() - interface().keys() == set()


def test_every_call_still_binds_alike():
    """Arguments may be added, if they are optional and take no earlier argument's position."""
    broken = []
    for name, before in json.loads(RECORD.read_text()).items():
        if before is None:
            continue
        now = interface().get(name) or []
        places = {each[0]: at for at, each in enumerate(now)}
        for at, (argument, kind, default) in enumerate(before):
            _, new_kind, new_default = now[places[argument]] if argument in places else [None] * 3
            moved = kind.startswith("POSITIONAL") and places.get(argument) != at
            widened = (kind, new_kind) == ("KEYWORD_ONLY", "POSITIONAL_OR_KEYWORD")
            if moved or (new_kind != kind and not widened) or default not in (None, new_default):
                broken.append(f"{name}: {argument} changed")
        known = {each[0] for each in before}
        broken += [
            f"{name}: {argument} is required"
            for argument, kind, default in now
            if argument not in known and default is None and not kind.startswith("VAR")
        ]
    assert broken == []


@dataclass(frozen=True, kw_only=True)
class LogisticNoise(bg.families.Family):
    scale: bg.families.Hyperparameter = None

    def density(self, y, at, size):
        mu, log_scale = at
        scale = np.exp(log_scale)
        z = (y - mu) / scale
        yield -2 * np.logaddexp(z / 2, -z / 2) - log_scale
        score = np.tanh(z / 2)
        yield [score / scale, z * score - 1]
        curvature = (1 - score**2) / 2
        cross = -(score + z * curvature) / scale
        yield [[-curvature / scale**2, cross], [cross, z * cross * scale]]


class Softplus(bg.links.Link):
    def __call__(self, mu):
        return mu + np.log(-np.expm1(-mu))

    def inverse(self, eta):
        return np.logaddexp(0, eta)

    def inverse_deriv(self, eta):
        return special.expit(eta)

    def inverse_deriv2(self, eta):
        return special.expit(eta) * special.expit(-eta)


@dataclass(frozen=True)
class LogisticDensity(StandardDensity):
    exponential_tail = 1.0

    def _value(self, z):
        return -2 * np.logaddexp(z / 2, -z / 2)

    def _slope(self, z):
        return -np.tanh(z / 2)

    def _curvature(self, z):
        return (np.tanh(z / 2) ** 2 - 1) / 2

    def sample(self, shape, rng):
        return rng.logistic(size=shape)


@dataclass(frozen=True, eq=False)
class LogisticPrior(LocationScale):
    loc: float = 0.0
    scale: float = 1.0
    _: KW_ONLY
    autoscale: bool = False
    centered: bool = False

    density = LogisticDensity()


Y = np.array([0, 1, 3, 2, 0, 4, 1, 2, 2, 1, 5, 0])
NORMAL = bg.priors.Normal(0, 2), stats.norm(0, 2)
SUBCLASSED = {
    "family": (LogisticNoise(scale=0.8), lambda a: stats.logistic.logpdf(Y, a, 0.8), *NORMAL),
    "link": (
        bg.families.Poisson(Softplus()),
        lambda a: stats.poisson.logpmf(Y, np.logaddexp(0, a)),
        *NORMAL,
    ),
    "prior": (
        "poisson",
        lambda a: stats.poisson.logpmf(Y, np.exp(a)),
        LogisticPrior(-1, 0.3),
        stats.logistic(-1, 0.3),
    ),
}


@pytest.mark.parametrize("what", SUBCLASSED)
def test_a_subclass_as_the_manual_teaches_it_agrees_with_quadrature(what):
    family, log_likelihood, prior, law = SUBCLASSED[what]
    results = bg.glm("y ~ 1", {"y": Y}, family, prior_intercept=prior).fit()
    a = np.linspace(-4, 7, 2001)
    joint = np.exp(log_likelihood(a[:, None]).sum(axis=1)) * law.pdf(a)
    mass, first, second = (integrate.simpson(joint * a**power, x=a) for power in range(3))
    mean = first / mass
    sd = np.sqrt(second / mass - mean**2)
    assert results.params.iloc[0] == pytest.approx(mean, abs=0.05 * sd)
    assert results.bse.iloc[0] == pytest.approx(sd, rel=0.05)
    assert results.log_marginal_likelihood == pytest.approx(np.log(mass), abs=0.1)


def test_an_own_family_with_a_free_parameter_agrees_with_scipy():
    y = np.random.default_rng(0).logistic(1, 2, 200)
    results = bg.glm("y ~ 1", {"y": y}, LogisticNoise(scale=bg.priors.Exponential(5))).fit("mle")
    found = results.params.iloc[0], results.hyperparameters["scale"]
    assert found == pytest.approx(stats.logistic.fit(y), rel=1e-4)

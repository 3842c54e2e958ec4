"""Thin levels, groups and varying slopes, beside the point estimates in common use for them.

Each job takes a `scale`, which multiplies its simulated rows and its many levels.
"""

import re
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

import bayesglm as bg
from benchmarks import peers
from benchmarks.measure import Contest, to_summary

GROUP_TERM = re.compile(r" \+ \([^()]* \| (\w+)\)")
R_FAMILIES = {
    "hurdle_poisson": "truncated_poisson",
    "zero_inflated_poisson": "poisson",
    "gamma": 'Gamma("log")',
    "zero_inflated_negative_binomial": "nbinom2",
}
MIXED = ("lme4", "glmmTMB", "GPBoost")


@dataclass(frozen=True)
class Job:
    """A model, the peers that fit it, and the slope on which their answers are compared."""

    about: str
    formula: str
    data: pd.DataFrame
    family: str
    peers: tuple[str, ...]
    compared: str = "x0"
    zero_formula: str | None = None

    def ours(self):
        model = bg.glm(self.formula, self.data, self.family, zero_formula=self.zero_formula)
        return to_summary(model, self.compared)

    def by(self, peer):
        formula, data, family = self.formula, self.data, self.family
        if peer == "GPBoost":
            plain, groups = GROUP_TERM.sub("", formula), GROUP_TERM.findall(formula)
            return peers.by_gpboost(plain, groups, data, family)[self.compared]
        if peer not in peers.IN_R:
            return getattr(peers, f"by_{peer}")(formula, data, family)[self.compared]
        family = R_FAMILIES.get(family, family)
        call, table = f"glmer({formula}, d, {family})", "fixef(m)"
        if peer == "glmmTMB":
            call = f"glmmTMB({formula}, d, {family}, {self.zero_formula or '~ 0'})"
            table = "fixef(m)$cond"
        elif peer == "mgcv":
            formula = GROUP_TERM.sub(r' + s(\1, bs = "re")', formula)
            formula = re.sub(r"period=\d+", 'bs = "cc"', formula)
            call, table = f"bam({formula}, {family}, d, discrete = TRUE)", "coef(m)"
        elif family == "gaussian":
            call = f"lmer({formula}, d)"
        return peers.by_r(peer, call, f'{table}["{self.compared}"]', data)


def contest(make, scale=1.0):
    job = make(scale)
    ways = {"bayesglm": job.ours} | {peer: partial(job.by, peer) for peer in job.peers}
    return Contest(ways, 0.5, f"{job.about}; {len(job.data):,} rows")


def alone(make, scale=1.0):
    job = make(scale)
    return f"{job.about}; {len(job.data):,} rows", job.ours


class Table:
    """A simulated frame, built a few columns at a time, with its linear predictor `eta`."""

    def __init__(self, n_rows, intercept, numbers, scale):
        self.rng, self.scale = np.random.default_rng(0), scale
        x = self.rng.standard_normal((max(round(n_rows * scale), 200), numbers))
        self.data, self.eta = pd.DataFrame(x).add_prefix("x"), intercept + x.sum(axis=1) / 5

    def factor(self, name, count, sd, uneven=0.0, slope_sd=0.0):
        """Every level gets a row; the rest go by shares whose logs have the sd `uneven`."""
        count = count if count <= 50 else max(round(count * self.scale), 20)
        shares = np.exp(uneven * self.rng.standard_normal(count))
        sizes = 1 + self.rng.multinomial(len(self.data) - count, shares / shares.sum())
        codes = self.rng.permutation(np.arange(count).repeat(sizes))
        return self.coded(name, codes, sd, slope_sd)

    def coded(self, name, codes, sd, slope_sd=0.0):
        """Add the levels' effects, and with `slope_sd` their slopes on x0, correlated at 0.6."""
        self.data[name] = pd.Categorical(codes).rename_categories(f"{name}{{}}".format)
        shared, own = self.rng.standard_normal((2, codes.max() + 1))[:, codes]
        self.eta += sd * shared + slope_sd * (0.6 * shared + 0.8 * own) * self.data["x0"].to_numpy()
        return self

    def levels(self, name):
        return f"{self.data[name].nunique():,}"

    def job(self, about, family, peers, terms=None):
        """Draw the response. Without `terms`, each column is a plain one."""
        draw = {
            "gaussian": self.rng.normal,
            "binomial": lambda eta: self.rng.binomial(1, expit(eta)),
            "poisson": lambda eta: self.rng.poisson(np.exp(eta)),
            "gamma": lambda eta: self.rng.gamma(0.8, np.exp(eta) / 0.8),
        }[family]
        formula = f"y ~ {terms or ' + '.join(self.data)}"
        return Job(about, formula, self.data.assign(y=draw(self.eta)), family, peers)


def pricing(scale, intercept=-3.6, uneven=0.5, events="rare"):
    table = Table(1_000_000, intercept, 5, scale).factor("area", 1000, 0.3, uneven)
    table.factor("make", 50, 0.3).factor("month", 12, 0.3)
    about = f"Poisson, {events} events, factors of {table.levels('area')}, 50 and 12 levels"
    return table.job(about, "poisson", ("glum",))


def scorecard(scale):
    table = Table(20_000, -3.6, 1, scale)
    for index in range(25):
        table.factor(f"q{index}_", 10, 0.2, 0.9)
    return table.job("logistic, rare events, 25 factors of 10 levels", "binomial", ("glum",))


def loans(scale):
    table = Table(10_000, -3.2, 3, scale).factor("grade", 35, 0.7, 1.0)
    table.factor("state", 50, 0.2, 1.2).factor("tenure", 12, 0.1, 0.6)
    about = "logistic, uneven factors of 35, 50 and 12 levels"
    return table.job(about, "binomial", ("glum", "statsmodels"))


def weekdays(scale):
    table = Table(200, -2.0, 2, scale).factor("day", 7, 0.1)
    return table.job("logistic, one factor of 7 levels", "binomial", ("glum", "statsmodels"))


def schools(scale):
    table = Table(30_000, 0.0, 2, scale).factor("g", 2400, 0.5, 0.7)
    about = f"Gaussian, {table.levels('g')} groups"
    return table.job(about, "gaussian", MIXED, "x0 + x1 + (1 | g)")


def lecturers(scale):
    data = peers.r_data("lme4", "InstEval").astype({"s": "category", "d": "category"})
    data = data[: round(len(data) * scale)].rename(columns={"s": "student", "d": "lecturer"})
    about = f"Gaussian, {data.student.nunique():,} by {data.lecturer.nunique():,} crossed groups"
    formula = "y ~ service + studage + (1 | student) + (1 | lecturer)"
    return Job(f"{about} (`InstEval`)", formula, data, "gaussian", ("lme4", "GPBoost"), "service")


def customers(scale):
    table = Table(500_000, -1.0, 2, scale).factor("g", 100_000, 0.8, 0.7)
    about = f"logistic, {table.levels('g')} groups"
    return table.job(about, "binomial", ("lme4", "GPBoost"), "x0 + x1 + (1 | g)")


def patients(scale):
    table = Table(2100, -2.5, 3, scale)
    table.coded("g", np.arange(len(table.data)) // 7, 4.0)
    about = f"logistic, {table.levels('g')} groups with an sd of 4"
    return table.job(about, "binomial", MIXED, "x0 + x1 + x2 + (1 | g)")


def households(scale):
    table = Table(2200, -0.3, 4, scale)
    homes = np.arange(len(table.data)) * 3 // 4
    table.coded("home", homes, 2.0).coded("town", homes // 10, 1.0)
    about = f"logistic, {table.levels('home')} groups nested in {table.levels('town')}"
    return table.job(about, "binomial", MIXED, "x0 + x1 + x2 + x3 + (1 | home) + (1 | town)")


def aggression(scale):
    data = peers.r_data("lme4", "VerbAgg").astype({"id": "category"})
    data = data.assign(y=1 * (data["r2"] == "Y"))
    formula = "y ~ Anger + Gender + btype + situ + (1 | id) + (1 | item)"
    about = "logistic, 316 by 24 crossed groups (`VerbAgg`)"
    return Job(about, formula, data, "binomial", MIXED, "Anger")


def ticks(scale):
    data = peers.r_data("lme4", "grouseticks")
    data = data.astype(dict.fromkeys(["YEAR", "BROOD", "INDEX", "LOCATION"], "category"))
    data = data.assign(height=data["cHEIGHT"] / data["cHEIGHT"].std())
    formula = "TICKS ~ YEAR + height + (1 | BROOD) + (1 | INDEX) + (1 | LOCATION)"
    about = "Poisson, three group terms (`grouseticks`)"
    return Job(about, formula, data, "poisson", MIXED, "height")


def claims(scale):
    table = Table(68_000, -2.6, 1, scale).factor("body", 13, 0.2, 2.0).factor("area", 6, 0.1, 0.5)
    table.factor("g", 300, 0.25, 0.7).data["age"] = table.rng.integers(18, 86, len(table.eta))
    table.eta += 6 / (table.data["age"].to_numpy() - 11)
    about = f"Poisson, a smooth, thin levels and {table.levels('g')} groups"
    return table.job(about, "poisson", ("mgcv",), "x0 + body + area + s(age, k=20) + (1 | g)")


def hourly(scale):
    table = Table(2 * 365 * 24, 1.5, 3, scale)
    hour, day = table.rng.integers([[24], [365]], size=(2, len(table.eta)))
    table.data["hour"], table.data["day"] = hour, day
    table.eta += 0.8 * np.exp(np.cos(2 * np.pi * hour / 24)) + 0.3 * np.sin(2 * np.pi * day / 365)
    table.eta -= (table.data["x1"] ** 2 * expit(table.data["x2"])).to_numpy() / 4
    terms = "x0 + s(hour, period=24, k=12) + s(day, period=365, k=20) + te(x1, x2, k=5)"
    return table.job("Poisson, two cyclic smooths and a surface", "poisson", ("mgcv",), terms)


def amounts(scale):
    table = Table(5000, 7.5, 1, scale).factor("body", 13, 0.15, 2.0).factor("area", 6, 0.1, 0.5)
    about = f"Gamma, thin levels and {table.factor('g', 300, 0.1, 0.7).levels('g')} groups"
    return table.job(about, "gamma", ("glmmTMB", "GPBoost"), "x0 + body + area + (1 | g)")


def salamanders(scale):
    data = peers.r_data("glmmTMB", "Salamanders")
    about = "zero-inflated negative binomial, 23 groups (`Salamanders`)"
    formula, family = "count ~ spp + mined + cover + (1 | site)", "zero_inflated_negative_binomial"
    return Job(about, formula, data, family, ("glmmTMB",), "cover", "~ mined")


def visits(scale):
    table = Table(20_000, 0.5, 2, scale).factor("g", 2000, 0.6, 0.7)
    rng, codes, rate = table.rng, table.data["g"].cat.codes, np.exp(table.eta)
    counts = stats.poisson.isf(rng.random(len(rate)) * -np.expm1(-rate), rate)
    none = rng.random(len(rate)) < expit(rng.normal(0, 0.7, codes.max() + 1)[codes])
    about = f"hurdle Poisson, {table.levels('g')} groups in both parts"
    data, terms = table.data.assign(y=counts * ~none), "~ x0 + x1 + (1 | g)"
    return Job(about, f"y {terms}", data, "hurdle_poisson", ("glmmTMB",), zero_formula=terms)


def sightings(scale):
    table = Table(20_000, 0.5, 2, scale).factor("g", 2000, 0.6, 0.7)
    rng, codes = table.rng, table.data["g"].cat.codes
    none = rng.random(len(codes)) < expit(rng.normal(-1, 0.7, codes.max() + 1)[codes])
    about = f"zero-inflated Poisson, {table.levels('g')} groups in both parts"
    data, terms = table.data.assign(y=rng.poisson(np.exp(table.eta)) * ~none), "~ x0 + x1 + (1 | g)"
    return Job(about, f"y {terms}", data, "zero_inflated_poisson", ("glmmTMB",), zero_formula=terms)


def sleep(scale):
    data = bg.datasets.load("sleepstudy").astype({"Subject": "category"})
    about, formula = "Gaussian, 18 slopes (`sleepstudy`)", "Reaction ~ Days + (Days | Subject)"
    return Job(about, formula, data, "gaussian", ("lme4", "glmmTMB"), "Days")


def districts(scale):
    table = Table(2000, -0.5, 4, scale).factor("g", 60, 0.6, 0.7, slope_sd=0.35)
    about = f"logistic, {table.levels('g')} slopes"
    return table.job(about, "binomial", ("lme4", "glmmTMB"), "x0 + x1 + x2 + x3 + (x0 | g)")


def panel(scale):
    table = Table(100_000, 0.0, 2, scale).factor("g", 10_000, 0.5, 0.5, slope_sd=0.2)
    about = f"Gaussian, {table.levels('g')} slopes"
    return table.job(about, "gaussian", ("lme4",), "x0 + x1 + (x0 | g)")


def _contests(*jobs):
    return {job.__name__: partial(contest, job) for job in jobs}


THIN = _contests(weekdays, loans, scorecard, pricing)
THIN["frequent"] = partial(contest, partial(pricing, intercept=0.0, uneven=0.0, events="frequent"))
GROUPS = _contests(schools, lecturers, patients, households, aggression, customers, ticks)
GROUPS |= _contests(claims, hourly, amounts, salamanders, visits, sightings)
GROUPS |= _contests(sleep, districts, panel)

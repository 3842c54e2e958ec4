"""Changes to a case that must change no conclusion, each with the way back for its answer.

A change returns None where the manual promises nothing: a prior that the user writes in a column's
units, for one, does not follow that column into others.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import bayesglm as bg
from benchmarks.awkward import Case, pick

LOCATIONS = ["mean", "lower", "median", "upper"]
# The response, and the limits on it.
AMOUNTS = "y", "low", "high"
MOST_REPEATED = 20_000
CONTAINERS = {
    "Arrow-backed pandas": lambda data: pa.table(data).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_pandas,
    "Dask": lambda data: dd.from_pandas(data, npartitions=3, sort=False),
}


@dataclass(frozen=True)
class Answer:
    """A fit's figures. Rows of `table` are parameters, "linear k" and "mean k" for new rows."""

    table: pd.DataFrame
    evidence: float

    def mapped(self, pattern, times=1.0, plus=0.0):
        """With the rows whose names match on another scale, or left out if `times` is NaN."""
        table, chosen = self.table.copy(), [bool(re.search(pattern, at)) for at in self.table.index]
        table.loc[chosen] *= times
        table.loc[chosen, LOCATIONS] += plus
        return replace(self, table=table)

    def without(self, pattern):
        """Less the rows whose names match."""
        return self.mapped(pattern, np.nan)


@dataclass(frozen=True)
class Variant:
    """A case, the rows to predict, and what turns its answer into that of the original."""

    case: Case
    new: pd.DataFrame
    undo: Callable = lambda answer: answer
    container: Callable = lambda data: data

    def model(self):
        """The model, from the data in their container."""
        return replace(self.case, data=self.container(self.case.data)).model()

    def with_rows(self, data, **changes):
        """With other training rows."""
        return replace(self, case=replace(self.case, data=data, **changes))

    def with_columns(self, change, columns, undo):
        """With these columns changed, in the new rows too."""
        data, new = (
            each.assign(**{name: change(each[name]) for name in columns if name in each})
            for each in (self.case.data, self.new)
        )
        return replace(self.with_rows(data), new=new, undo=lambda found: self.undo(undo(found)))


def shuffle_rows(variant, rng):
    return variant.with_rows(variant.case.data.sample(frac=1, random_state=rng))


def repeat_rows(variant, rng):
    data, arguments = variant.case.data, dict(variant.case.arguments)
    if not arguments.pop("freq_weights", None) or data["freq_weights"].sum() > MOST_REPEATED:
        return None
    repeated = data.iloc[np.arange(len(data)).repeat(data["freq_weights"])]
    # A class that the table lists is one of the model's, even with no weight.
    if arguments["family"].has_classes and repeated["y"].nunique() < data["y"].nunique():
        return None
    return variant.with_rows(repeated.assign(freq_weights=1), arguments=arguments)


def rename_levels(variant, rng):
    """A plain factor keeps its order, which decides its reference; groups take any."""
    case = variant.case
    columns = ["g", "h", *["y"] * (case.arguments["family"].name == "categorical")]
    names = {}
    for column in filter(case.data.__contains__, columns):
        levels = sorted({*case.data[column], *variant.new[column]})
        is_group = column == "h" and re.search(r"\|[^)]*\bh\)", case.formula)
        ranks = rng.permutation(len(levels)) if is_group else range(len(levels))
        names |= {old: f"é{rank:02} [{old}]: 5%" for rank, old in zip(ranks, levels, strict=True)}

    def undo(answer):
        index = answer.table.index.str.replace(r"é\d\d \[(\w+)\]: 5%", r"\1", regex=True)
        return replace(answer, table=answer.table.set_axis(index))

    return variant.with_columns(lambda column: column.map(names), columns, undo)


def change_units(variant, rng):
    case, prior = variant.case, variant.case.arguments["prior"]
    name, factor = _varying(case, rng), 10.0 ** pick(rng, -6, -2, 3, 7) * 1.609
    follows = getattr(prior, "autoscale", False) and not getattr(prior, "loc", 0)
    if not name or not (prior is None or follows):
        return None

    def undo(answer):
        answer = answer.mapped(rf"^(\w+:|g\[.*\]:)?{name}(:v)?$|\(0 \+ {name} \|", factor)
        answer = answer.mapped(rf"I\({name} \*\* 2\)", factor**2)
        return answer.mapped(rf"length_scale\[gp\({name}", 1 / factor)

    return variant.with_columns(lambda column: column * factor, [name], undo)


def change_origin(variant, rng):
    case, name = variant.case, _varying(variant.case, rng)
    # Groups' intercepts are those at zero, and a user's priors are on the columns as written.
    tied = f"({name} |" in case.formula or (name == "u" and case.arguments["prior"] is not None)
    if not name or tied or not _has_free_intercept(case):
        return None
    shift = pick(rng, -2.5, 2000) * np.median(np.diff(np.unique(case.data[name]))) * len(case.data)
    moved = r"Intercept$|^cut" + r"|^(\w+:)?(u|v|g\[T\.\w\])$" * (name == "u")
    moved += "|^linear " * (case.arguments["family"].name == "ordinal")  # the cuts take the shift
    if rng.random() < 0.5:  # the other half of the cases compare their intercepts
        return None
    return variant.with_columns(
        lambda column: column + shift, [name], lambda answer: answer.without(moved)
    )


def change_calendar(variant, rng):
    """Months become years at steps of five."""
    if "ar1(t" not in variant.case.formula:
        return None
    return variant.with_columns(lambda t: 1990 + 5 * t, ["t"], lambda at: at.without(r"^ar1"))


def change_response_units(variant, rng):
    case, factor = variant.case, 10.0 ** pick(rng, -5, -1, 2, 6) * 2.54
    family, data = case.arguments["family"], case.data
    if family.discrete or family.name == "beta" or not _has_default_priors(case):
        return None
    logged = family.link.name == "log"
    if (logged and not _has_free_intercept(case)) or getattr(family, "power", None) == "learn":
        return None
    stretch = 1.0 if logged else float(family.link(np.array(factor)) / family.link(np.array(1.0)))
    jacobian = (data["exact"] * data.get("freq_weights", 1)).sum() * np.log(factor)
    in_units = family.support[0] < 0  # the noise is measured as the response is

    def undo(answer):
        unmoved = r"mean |sigma|scale(?!\()|shape|df|disp|zero|corr|rho|length|prior_scale\[zero"
        answer = answer.mapped(rf"^(?!{unmoved})", 1 / stretch)
        answer = answer.mapped(r"^Intercept|^linear ", plus=-np.log(factor) * logged)
        answer = answer.mapped(r"^mean " + r"|^(sigma|scale)$" * in_units, 1 / factor)
        answer = answer.mapped(r"^(sigma|scale):Intercept", plus=-np.log(factor) * in_units)
        answer = answer.without(r"^dispersion(:Intercept)?$")
        return replace(answer, evidence=answer.evidence + jacobian)

    variant = variant.with_columns(lambda column: column * stretch, ["offset"], lambda same: same)
    return variant.with_columns(lambda column: column * factor, AMOUNTS, undo)


def change_response_origin(variant, rng):
    case, family = variant.case, variant.case.arguments["family"]
    if family.link.name != "identity" or family.support[0] > -np.inf or "Surv" in case.formula:
        return None
    if not _has_free_intercept(case):
        return None
    shift = pick(rng, -3, 300) * np.median(abs(case.data["y"]))

    def undo(answer):
        return answer.mapped(r"^Intercept|^linear |^mean ", plus=-shift)

    return variant.with_columns(lambda column: column + shift, AMOUNTS, undo)


def change_container(variant, rng):
    return replace(variant, container=CONTAINERS[pick(rng, *CONTAINERS)])


CHANGES = (
    *(change_units, change_origin, change_calendar, change_response_units, change_response_origin),
    *(rename_levels, repeat_rows, shuffle_rows, change_container),
)


def changed(variant, changes, number):
    """The variant after those changes that apply. Each is the same alone as among others."""
    for change in changes:
        rng = np.random.default_rng([number, CHANGES.index(change)])
        variant = change(variant, rng) or variant
    return variant


def _varying(case, rng):
    """A number in the model that is not constant, since a constant's prior comes from its size."""
    data = case.data[case.data["freq_weights"] > 0] if "freq_weights" in case.data else case.data
    name = "u" if re.search(r"\bu\b", case.formula) and rng.random() < 0.8 else "x0"
    return name if data[name].nunique() > 1 else None


def _has_free_intercept(case):
    """Whether there is an intercept, with its default prior."""
    joint = isinstance(case.arguments["prior"], bg.priors.NormalInverseGamma)
    return not joint and "~ 0 +" not in case.formula


def _has_default_priors(case):
    family = case.arguments["family"]
    extras = ("sigma", "scale", "dispersion")
    return case.arguments["prior"] is None and all(getattr(family, x, None) is None for x in extras)

"""Some effects with their uncertainty, as numbers and as a report."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import groupby, product
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesglm.analysis.checks.sensitivity import PRUNED
from bayesglm.analysis.effects.cubature import ENOUGH_DRAWS, describe, streamed_draws
from bayesglm.analysis.effects.question import Answer, Effect, pairs_of
from bayesglm.analysis.effects.scenario import require_room
from bayesglm.analysis.effects.variables import shown
from bayesglm.analysis.parameters import COLUMNS
from bayesglm.arguments import check_alpha, check_draws, display_names, generator
from bayesglm.arrays import Array
from bayesglm.errors import AccuracyWarning, InputError, warn
from bayesglm.fitting.fit import FittedModel
from bayesglm.inference.tolerances import MOST_KURTOSIS
from bayesglm.linalg.quadrature import systematic_picks
from bayesglm.phrases import listing
from bayesglm.posterior.draws import OUTSIDE
from bayesglm.report.content import modelled
from bayesglm.report.formats import Section
from bayesglm.report.plots.intervals import Panel, marks_of, plot_intervals
from bayesglm.report.summary import Summary
from bayesglm.text import percent, probability, to_spread

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_TITLES = {
    "slope": "Slopes, per unit",
    "mean": "Means",
    "difference": "Differences",
    "ratio": "Ratios",
}


@dataclass(frozen=True, eq=False, repr=False)
class Effects:
    """Mean responses or effects on them. It prints as text and shows as HTML in a notebook.

    Attributes
    ----------
    notes : tuple of str
        Reference levels, variables left out, and cautions.
    """

    title: str
    facts: tuple[tuple[str, tuple[str, ...]], ...]
    effects: tuple[Effect, ...]
    keys: pd.DataFrame
    subgroups: pd.DataFrame
    weights: Array
    notes: tuple[str, ...]
    has_moments: bool
    maximum_likelihood: bool
    caption: str = ""
    between_subgroups: bool = False

    @classmethod
    def of(
        cls, results: FittedModel, title: str, found: Answer, keys: Mapping[str, str]
    ) -> Effects:
        """Describe some effects of a fit, and warn of any that have no value.

        `keys` names the levels of the index that hold the effects' "kind" and "label".
        """
        model, (effects, weights, question, notes) = results.model, found
        scenario, estimand = question.scenario, question.scenario.estimand
        notes = [*scenario.notes, *notes]
        doubt = "" if results.fit.check.passed else "NOT RELIABLE."
        if doubt:
            notes.insert(0, f"{doubt} {results.fit.check.verdict}")
        has_moments = np.isfinite(model.family.support).all() or not (
            np.isnan(results.estimates.sd[results.estimates.coefficients]).any()
        )
        null = [x.label for x in effects if x.kind != "mean" and _is_null(x.kind, x.values)]
        if null:
            notes.append(f"The effect is exactly zero for {listing(dict.fromkeys(null))}.")
        if not has_moments:
            notes.append("Some coefficients have no posterior sd. Use the medians and the limits.")
        elif rough := _far_tails(effects, weights):
            notes.append(rough)
        if draws := streamed_draws(results):
            notes.append(f"The figures come from {draws:,} random draws of the posterior.")
            if draws < ENOUGH_DRAWS:
                error = draws**-0.5
                notes[-1] += (
                    f" Their own error is about {error:.2f} sd in a mean, "
                    f"and {2.7 * error:.2f} in a 95% limit."
                )
        what = modelled(model)
        if estimand.inverse:
            what = f"the mean of {estimand.inverse.name}, back from {model.response.name}"
        held = ", ".join(f"{name} = {shown(value)}" for name, value in question.at.items())
        facts = {
            "Effect on" if any(x.kind != "mean" for x in effects) else "Average of": what,
            "Averaged over": scenario.description,
            "By": ", ".join(map(str, scenario.subgroups)),
            "Held at": held,
            "Groups": estimand.note,
        }
        if any((~np.isfinite(each.values) @ weights > OUTSIDE).any() for each in effects):
            notes.append(
                f"Some effects are NaN: in some rows the {model.family.link.name} link may give "
                "no finite mean. Keep nearer to the data, or use narrower priors or another link."
            )
            warn(notes[-1], AccuracyWarning)
        table = pd.DataFrame([x[:2] for x in effects], columns=["kind", "label"])
        over = scenario.description + (facts["By"] and f", for each {facts['By']}")
        caption = doubt, f"Averaged over {over}.", held and f"Held at {held}."
        return cls(
            title,
            tuple((topic, (line,)) for topic, line in facts.items() if line),
            tuple(effects),
            table[list(keys)].set_axis(list(keys.values()), axis=1),
            scenario.subgroups,
            weights,
            tuple(notes),
            bool(has_moments),
            results.fit.maximum_likelihood,
            " ".join(filter(None, (*caption, estimand.note))),
        )

    @property
    def index(self) -> pd.Index:
        """The labels of the table's rows: each effect in each subgroup."""
        own, within = np.divmod(
            np.arange(len(self.keys) * len(self.subgroups)), len(self.subgroups)
        )
        levels = [column.iloc[own] for _, column in self.keys.items()]
        levels += [column.iloc[within] for _, column in self.subgroups.items()]
        if len(levels) == 1:
            return pd.Index(levels[0].rename(None) if self.keys.shape[1] else levels[0])
        return pd.MultiIndex.from_arrays(levels) if levels else pd.Index(["mean"])

    @property
    def margeff(self) -> pd.Series:
        """The effects' posterior means, or their estimates under `method="mle"`."""
        return self.summary_frame()["mean"]

    @property
    def margeff_se(self) -> pd.Series:
        """The effects' posterior sds, or their standard errors under `method="mle"`."""
        return self.summary_frame()["sd"]

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """The `lower` and `upper` limits of each effect, with `alpha / 2` in each tail."""
        return self._frame(alpha)[["lower", "upper"]]

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The `mean`, `sd`, `median`, `lower`, `upper` and `prob_positive` of each effect.

        For a ratio, `prob_positive` is the probability that it is above one. A mean and an sd that
        rest on a far tail come with an `AccuracyWarning`.
        """
        frame = self._frame(alpha)
        if self.has_moments and (rough := _far_tails(self.effects, self.weights)):
            warn(rough, AccuracyWarning)
        return frame

    def _frame(self, alpha: float) -> pd.DataFrame:
        check_alpha(alpha)
        found = np.array(
            [
                describe(values, self.weights, alpha, x.kind == "ratio")
                for x in self.effects
                for values in x.values
            ]
        )
        if not self.has_moments:
            found[:, :2] = np.nan
        return pd.DataFrame(found, self.index, COLUMNS)

    def sample(self, draws: int = 4000, seed: int | np.random.Generator = 0) -> pd.DataFrame:
        """Joint draws: one row per draw, one column per row of `summary_frame`.

        They are picked from the posterior's points, of which there are a few thousand.
        """
        check_draws(draws, len(self.keys) * len(self.subgroups))
        picks = systematic_picks(self.weights, draws, generator(seed))
        values = np.concatenate([each.values[:, picks] for each in self.effects])
        return pd.DataFrame(values.T, columns=self.index)

    def differences(self, pairs: str = "reference") -> Effects:
        """How each effect differs between the subgroups of `by`, from their joint draws.

        Ratios are compared by their ratio.

        Parameters
        ----------
        pairs : {"reference", "all"}
            Compare each subgroup with the first, or with every earlier one.
        """
        names, count = self._subgroup_names, len(self.subgroups)
        if count < 2 or self.between_subgroups:
            raise InputError("There are no subgroups to compare. Ask for some with by=.")
        require_room(len(self.effects) * (count - 1) * (count if pairs == "all" else 2) // 2)
        later, earlier = np.transpose(pairs_of(count, pairs))
        with np.errstate(all="ignore"):
            effects = tuple(
                x._replace(
                    values=(np.divide if x.kind == "ratio" else np.subtract)(
                        x.values[later], x.values[earlier]
                    )
                )
                for x in self.effects
            )
        compared = [f"{names[a]} vs {names[b]}" for a, b in zip(later, earlier, strict=True)]
        outdated = _far_tails(self.effects, self.weights)
        notes = [note for note in self.notes if note != outdated]
        if self.has_moments and (rough := _far_tails(effects, self.weights)):
            notes.append(rough)
        return replace(
            self,
            notes=tuple(notes),
            title=f"{self.title}: differences between subgroups",
            effects=effects,
            subgroups=pd.DataFrame({dict(self.facts)["By"][0]: compared}),
            between_subgroups=True,
        )

    def summary(self, alpha: float = 0.05, labels: Mapping[str, str] | None = None) -> Summary:
        """A report to print or export, with readable `labels` for some effects or subgroups."""
        frame, (names, subgroups) = self._frame(alpha), self._names(labels)
        limits = percent(alpha / 2), percent(1 - alpha / 2)
        headings = dict(zip(COLUMNS, ("mean", "sd", "median", *limits, "P(>0)"), strict=True))
        notes = self.notes
        if self.maximum_likelihood:
            headings = {"mean": "estimate", "sd": "std err", "lower": limits[0], "upper": limits[1]}
        elif any(each.kind == "ratio" for each in self.effects):
            notes += ("For a ratio, the last column is the probability that it is above 1.",)
        elif not any(map(self._is_signed, self.effects)):
            del headings["prob_positive"]
        rows, records = [], iter(frame.to_dict("records"))
        for each, name in zip(self.effects, names, strict=True):
            for values, subgroup, row in zip(each.values, subgroups, records, strict=False):
                numbers = [row[column] for column in headings if column != "prob_positive"]
                spread = (row["upper"] - row["lower"]) / 4
                cells = to_spread(
                    numbers, min(spread, row["lower"]) if each.kind == "ratio" else spread
                )
                if "prob_positive" in headings:
                    signed = self._is_signed(each) and not _is_null(each.kind, values)
                    cells.append(probability(row["prob_positive"]) if signed else "")
                kind = each.kind if self.keys.shape[1] > 1 else ""
                whole = " ".join(filter(None, (kind, name, subgroup))) or "mean"
                title, own = self._place(each, name, subgroup)
                rows.append((list(_TITLES).index(each.kind), title, whole, (own, *cells)))
        order = sorted(range(len(rows)), key=lambda at: rows[at][0])
        sections = tuple(
            Section(title, tuple(rows[at][-1] for at in members))
            for title, members in groupby(order, key=lambda at: rows[at][1])
        )
        table = frame[list(headings)].set_axis([row[2] for row in rows]).iloc[order]
        return Summary(self.title, self.facts, table, tuple(headings.values()), sections, notes)

    def plot(
        self,
        *,
        alpha: float = 0.05,
        labels: Mapping[str, str] | None = None,
        ax: Axes | None = None,
        fig: Figure | None = None,
    ) -> Figure:
        """Plot each median with its 50% interval and a wider one, in a panel for each section.

        Parameters
        ----------
        alpha : float
            The probability outside the wider interval.
        labels : dict, optional
            Readable names for some effects or subgroups.
        ax : Axes, optional
        fig : Figure, optional
            Where to draw; `ax` holds one section.
        """
        wide, narrow = self._frame(alpha), self._frame(0.5)
        limits = np.array([wide.lower, narrow.lower, wide["median"], narrow.upper, wide.upper])
        (names, subgroups), sections = self._names(labels), defaultdict(list)
        for at, ((each, name), subgroup) in enumerate(
            product(zip(self.effects, names, strict=True), subgroups)
        ):
            title, own = self._place(each, name, subgroup)
            null = float(each.kind == "ratio") if self._is_signed(each) else None
            sections[title, null].append((own, at))
        panels = [
            Panel(title, [own for own, _ in rows], limits[:, [at for _, at in rows]], null)
            for (title, null), rows in sections.items()
        ]
        topic, (what,) = self.facts[0]
        marks = marks_of(alpha, self.maximum_likelihood)
        return plot_intervals(
            panels, [f"{self.title}.", f"{topic} {what}.", marks, self.caption], ax, fig
        )

    def _place(self, effect: Effect, name: str, subgroup: str) -> tuple[str, str]:
        """The title of a row's section, and its name there."""
        title = _TITLES[effect.kind]
        if self.between_subgroups:
            title = f"{'Ratios' if effect.kind == 'ratio' else 'Differences'} of {title.lower()}"
        if not self.subgroups.shape[1]:
            return title, name or "overall"
        return f"{title}: {name}" if name else title, subgroup

    def _is_signed(self, effect: Effect) -> bool:
        return effect.kind != "mean" or self.between_subgroups

    def _names(self, labels: Mapping[str, str] | None) -> tuple[list[str], list[str]]:
        names = display_names(labels, [*(x.label for x in self.effects), *self._subgroup_names])
        return names[: len(self.effects)], names[len(self.effects) :]

    @property
    def _subgroup_names(self) -> list[str]:
        rows = self.subgroups.astype(object).to_numpy()
        return [", ".join(map(shown, row)) for row in rows]

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()


def _far_tails(effects: Iterable[Effect], weights: Array) -> str:
    """A caution about the effects whose moments a few draws decide, if there are any."""
    rough = [f"{x.kind} {x.label}".strip() for x in effects if _has_far_tail(x.values, weights)]
    if not rough:
        return ""
    return (
        f"The mean and the sd for {listing(dict.fromkeys(rough))} rest on a far tail, and are "
        "rough. Use the median and the limits."
    )


@np.errstate(all="ignore")
def _has_far_tail(values: Array, weights: Array) -> bool:
    squares = (values - (values @ weights)[:, None]) ** 2
    return bool((squares**2 @ weights > MOST_KURTOSIS * (squares @ weights) ** 2).any())


def _is_null(kind: str, values: Array) -> bool:
    return bool((abs(values - (kind == "ratio")) < PRUNED).all())

"""From terms to columns. patsy decides which contrasts a term needs, and their order and names."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import patsy
from patsy.contrasts import code_contrast_matrix
from patsy.redundancy import pick_contrasts_for_term

from bayesglm.arrays import Array
from bayesglm.data.design.base import Columns
from bayesglm.data.design.parts import Contrasts, Indicators, Numbers, Part
from bayesglm.data.design.products import Product, ProductDesign
from bayesglm.data.formula.curves import BASES
from bayesglm.data.formula.expression import Expression
from bayesglm.data.formula.factors import Learned, Values
from bayesglm.data.formula.limits import (
    MAX_COLUMNS,
    MAX_CONTRAST_LEVELS,
    MAX_CORRELATED,
    MAX_EFFECTS,
    MAX_FACTORS_IN_TERM,
    MAX_PLAIN_LEVELS,
)
from bayesglm.data.formula.parser import Term
from bayesglm.data.formula.pooled import Pooled
from bayesglm.data.formula.pools import Curve, Effect, Groups
from bayesglm.data.formula.series import Series
from bayesglm.errors import DataError, FormulaError
from bayesglm.phrases import brief, listing

# Indicators are kept sparse from this many columns, once they would fill this many cells.
_SPARSE_COLUMNS = 30
_SPARSE_CELLS = 100_000


@dataclass(frozen=True, eq=False)
class Piece:
    """How one factor enters a product.

    `contrast` is None for numbers, the column of each level (-1 for none) for indicators, and
    otherwise a matrix with one row per level.
    """

    schema = "formula.contrast"

    expression: Expression
    suffixes: tuple[str, ...]
    contrast: Array | None = None

    @property
    def is_indicators(self) -> bool:
        """Whether each row has a single one, or none."""
        return self.contrast is not None and self.contrast.ndim == 1

    def pick(self, column: int) -> Any:
        """One of its columns: a value for each level or, for numbers, the column's position."""
        if self.contrast is None:
            return column
        return 1.0 * (self.contrast == column) if self.is_indicators else self.contrast[:, column]

    def part(self, values: Values) -> Part:
        """The piece, for rows with these values."""
        if isinstance(values, Numbers):
            return values
        assert self.contrast is not None
        if self.is_indicators:
            return Indicators(values, self.contrast, len(self.suffixes))
        return Contrasts(values, self.contrast)


@dataclass(frozen=True, eq=False)
class Coding:
    """The recipe for a design. `sparse` is fixed with it, since sparse columns are not centred."""

    schema = "formula.side"

    columns: Columns
    products: tuple[tuple[Piece, ...], ...]
    sparse: tuple[bool, ...]
    variables: Mapping[str, tuple[Any, ...]]
    curves: tuple[Curve, ...] = ()
    groups: tuple[Groups, ...] = ()
    sparse_groups: bool = False

    def design(self, values: Mapping[Expression, Values], n_rows: int) -> ProductDesign:
        """The design of rows whose factors have these values."""
        products = (
            Product(tuple(piece.part(values[piece.expression]) for piece in pieces), is_sparse)
            for pieces, is_sparse in zip(self.products, self.sparse, strict=True)
        )
        curves = (curve.product(values) for curve in self.curves)
        groups = [each.products(values, self.sparse_groups) for each in self.groups]
        seen, spare = ([pair[at] for pair in groups] for at in range(2))
        return ProductDesign(self.columns, n_rows, (*products, *curves, *seen, *spare))

    def with_levels(self, learned: Mapping[Expression, Learned]) -> Coding:
        """The same coding, with the group terms' levels that occur in other rows."""
        if not self.groups:
            return self
        groups = tuple(each.with_levels(learned) for each in self.groups)
        names = self.columns.names[: self.columns.terms[groups[0].name].start]
        n_rows = len(learned[groups[0].by[0]].values)  # type: ignore[arg-type]
        return replace(self, columns=replace(self.columns, names=names))._ending(groups, n_rows)

    def _ending(self, groups: tuple[Groups, ...], n_rows: int) -> Coding:
        """With these terms' columns after the others."""
        before = self.columns
        names, places, pools = list(before.names), dict(before.terms), dict(before.pools)
        for each in groups:
            places[each.name] = slice(len(names), len(names) + len(each.levels))
            names += each.names
        for each in groups:
            pools[each.name] = each.pool(places[each.name].start, len(names))
            names.append(f"{each.name}.new")
        if len(set(names)) < len(names):
            repeated = listing([name for name, count in Counter(names).items() if count > 1])
            raise DataError(f"Several columns would be named {repeated}. Rename the levels.")
        thin = _is_sparse(sum(len(each.levels) for each in groups), n_rows)
        columns = Columns(tuple(names), places, before.intercept, pools)
        return replace(self, columns=columns, groups=groups, sparse_groups=thin)


def learn_coding(
    terms: Sequence[Term],
    pooled: Sequence[Pooled],
    learned: Mapping[Expression, Learned],
    n_rows: int,
    frequency: Array | None,
) -> Coding:
    """Choose the columns of each term."""
    plan = _plan(terms, learned)
    curves = tuple(Curve.learn(term, learned, frequency) for term in pooled if term.kind in BASES)
    groups = tuple(_groups([term for term in pooled if term.kind == "group"], learned, frequency))
    groups += tuple(Series.of(term, learned) for term in pooled if term.kind == "ar1")
    added = {each.name: each.names for each in curves}
    widths = {name: len(own) for name, own in added.items()}
    _check_size(plan, learned, widths | {each.name: len(each.levels) for each in groups})
    names: list[str] = []
    places, variables, products, counts = {}, {}, [], []
    for term, subterms in plan.items():
        start = len(names)
        for subterm in subterms:
            pieces = tuple(_piece(learned[factor], full) for factor, full in subterm.items())
            names += _column_names(pieces)
            products.append(pieces)
            counts.append(math.prod(len(piece.suffixes) for piece in pieces if piece.is_indicators))
        places[_name(term)] = slice(start, len(names))
        variables[_name(term)] = tuple(dict.fromkeys(c for part in term for c in part.columns))
    # Once one factor is sparse, another costs little more, so a third of the columns will do.
    share = 3 if _is_sparse(max(counts, default=0), n_rows) else 1
    sparse = [_is_sparse(share * count, n_rows) for count in counts]
    for name, own in added.items():
        places[name] = slice(len(names), len(names) + len(own))
        names += own
    variables |= {term.name: term.columns for term in pooled if term.kind != "group"}
    for each in groups:
        variables[each.name] = tuple(
            dict.fromkeys(c for part in (*each.slope, *each.by) for c in part.columns)
        )
    pools = {curve.name: curve.pool(places[curve.name].start) for curve in curves}
    columns = Columns(tuple(names), places, 0 if () in plan else None, pools)
    return Coding(columns, tuple(products), tuple(sparse), variables, curves)._ending(
        groups, n_rows
    )


def _groups(
    terms: Sequence[Pooled], learned: Mapping[Expression, Learned], frequency: Array | None
) -> Iterator[Groups]:
    """The effects of one grouping are coded together, as the terms of a formula are."""
    effects = {}
    for term in terms:
        fellows = [each for each in terms if set(each.by) == set(term.by)]
        if sum(set(each.inputs) == set(term.inputs) for each in fellows) > 1:
            raise FormulaError(
                f"The formula has {term.name} twice. Put correlated effects in one bracket, as in "
                "(x + z | g), and start any other bracket with 0, as in (x | g) + (0 + z | g)."
            )
        subterms = _plan([each.inputs for each in fellows], learned)[term.inputs]
        effects[term] = list(itertools.islice(_effects(subterms, learned), MAX_EFFECTS + 1))
    for term, own in effects.items():
        together = sum(len(effects[each]) for each in terms if each.block == term.block)
        together *= term.block is not None
        if together > MAX_CORRELATED or len(own) > MAX_EFFECTS:
            raise FormulaError(
                f"{brief(term.block or term.name)} has too many effects per level; the limit is "
                f"{MAX_CORRELATED} correlated ones, or {MAX_EFFECTS} from one term with ||. For a "
                "factor f with many levels, write (1 | g) + (1 | g:f)."
            )
        yield from Groups.learn(term, own, together > 1, learned, frequency)


def _effects(
    subterms: list[dict[Expression, bool]], learned: Mapping[Expression, Learned]
) -> Iterator[Effect]:
    for subterm in subterms:
        pieces = {factor: _piece(learned[factor], full) for factor, full in subterm.items()}
        numbers = itertools.product(*(range(len(p.suffixes)) for p in reversed(pieces.values())))
        for name, chosen in zip(_column_names(list(pieces.values())), numbers, strict=True):
            picks = zip(pieces.items(), chosen[::-1], strict=True)
            yield Effect(name, {factor: piece.pick(at) for (factor, piece), at in picks})


def _is_sparse(width: int, n_rows: int) -> bool:
    return width >= _SPARSE_COLUMNS and width * n_rows >= _SPARSE_CELLS


def _plan(
    terms: Sequence[Term], learned: Mapping[Expression, Learned]
) -> dict[Term, list[dict[Expression, bool]]]:
    """For each term in column order, its products: their factors, and which have full rank."""
    numeric = {factor for factor, found in learned.items() if found.factor.levels is None}
    groups: dict[frozenset[Expression], list[Term]] = {frozenset(): []}
    for term in terms:
        if sum(factor not in numeric for factor in term) > MAX_FACTORS_IN_TERM:
            raise FormulaError(
                f"The term {_name(term)!r} crosses more than the limit of {MAX_FACTORS_IN_TERM} "
                "categorical factors."
            )
        groups.setdefault(frozenset(numeric.intersection(term)), []).append(term)
    plan = {}
    for group in groups.values():
        spanned: set[Any] = set()
        for term in sorted(group, key=len):
            plan[term] = [
                {part: ranks.get(part, True) for part in term if part in ranks or part in numeric}
                for ranks in pick_contrasts_for_term(patsy.Term(term), numeric, spanned)
            ]
    return plan


def _check_size(
    plan: Mapping[Term, list[dict[Expression, bool]]],
    learned: Mapping[Expression, Learned],
    pooled: Mapping[str, int],
) -> None:
    def width(expression: Expression, full: bool) -> int:
        factor = learned[expression].factor
        return factor.width if factor.levels is None else len(factor.levels) - (not full)

    widths = dict(pooled) | {
        _name(term): sum(math.prod(map(width, subterm, subterm.values())) for subterm in subterms)
        for term, subterms in plan.items()
    }
    widest = max(widths, key=widths.__getitem__, default="")
    most, total = widths.get(widest, 0), sum(widths.values())
    if widest not in pooled and most > MAX_PLAIN_LEVELS:
        raise FormulaError(
            f"{brief(widest)!r} would have {most:,} columns; the limit is {MAX_PLAIN_LEVELS:,}. If "
            "it is an identifier, leave it out or pool it, as in (1 | g); otherwise merge levels."
        )
    # The slopes of a group term share its levels.
    rest = total - most * max(list(pooled.values()).count(most), 1)
    if rest > MAX_COLUMNS:
        raise FormulaError(
            f"The design would have {rest:,} columns beside the {most:,} of {brief(widest)!r}; "
            f"the limit is {MAX_COLUMNS:,}. Drop terms or merge levels."
        )


def _piece(learned: Learned, full: bool) -> Piece:
    factor, _, contrast = learned
    if factor.levels is None:
        numbered = tuple(f"[{at}]" for at in range(factor.width))
        return Piece(factor.expression, numbered if factor.width > 1 else ("",))
    if contrast is None or contrast is patsy.Treatment or type(contrast) is patsy.Treatment:
        reference = getattr(contrast, "reference", None)
        return _treatment(factor.expression, factor.levels, reference, full)
    if len(factor.levels) > MAX_CONTRAST_LEVELS:
        raise FormulaError(
            f"{factor.name!r} has {len(factor.levels):,} levels; the limit for a contrast other "
            f"than Treatment is {MAX_CONTRAST_LEVELS:,}."
        )
    try:
        with np.errstate(all="ignore"):
            coded = code_contrast_matrix(full, factor.levels, contrast)
        matrix = np.array(coded.matrix, dtype=np.float64)
        if len(matrix) != len(factor.levels) or not np.isfinite(matrix).all():
            raise ValueError("it needs one row of finite numbers per level")
    except Exception as error:
        raise FormulaError(
            f"The contrast of {factor.name!r} does not suit its levels, {listing(factor.levels)}: "
            f"{error}."
        ) from error
    return Piece(factor.expression, tuple(coded.column_suffixes), matrix)


def _treatment(
    expression: Expression, levels: tuple[Any, ...], reference: Any, full: bool
) -> Piece:
    """patsy's Treatment, without its matrix of levels by levels."""
    labels = [level if isinstance(level, str) else repr(level) for level in levels]
    columns = np.arange(len(levels), dtype=np.int32)
    if full:
        return Piece(expression, tuple(f"[{label}]" for label in labels), columns)
    if reference is None:
        omitted = 0
    elif np.ndim(reference) == 0 and reference in levels:
        omitted = levels.index(reference)
    elif isinstance(reference, int) and -len(levels) <= reference < len(levels):
        omitted = reference % len(levels)
    else:
        raise FormulaError(
            f"The reference {reference!r} of {expression.name!r} is not among its levels, "
            f"{listing(levels)}."
        )
    columns[omitted:] -= 1
    columns[omitted] = -1
    del labels[omitted]
    return Piece(expression, tuple(f"[T.{label}]" for label in labels), columns)


def _column_names(pieces: Sequence[Piece]) -> list[str]:
    names = [""]
    for piece in pieces:
        own = [piece.expression.name + suffix for suffix in piece.suffixes]
        names = [f"{earlier}:{name}" if earlier else name for name in own for earlier in names]
    return names if pieces else ["Intercept"]


def _name(term: Term) -> str:
    return ":".join(factor.name for factor in term) or "Intercept"

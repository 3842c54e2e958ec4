"""The columns that a formula would have if the numbers in its products and powers were centred.

Where the lower terms are there too, each is a combination of the columns as written.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, reduce
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from bayesglm.arrays import Array
from bayesglm.data.design.recombined import unit_inverse
from bayesglm.data.formula import powers
from bayesglm.data.formula.coding import Coding, Piece
from bayesglm.data.formula.factors import Factor
from bayesglm.data.formula.powers import Monomial, Polynomial

# A sparse matrix as its rows, columns and values.
_Entries: TypeAlias = tuple[Array, Array, Array]
_ONE: _Entries = np.zeros(1, int), np.zeros(1, int), np.ones(1)


class _Block(NamedTuple):
    """The columns of some categorical pieces, each times one polynomial, with an axis per piece."""

    pieces: dict[str, Piece]
    polynomial: Polynomial
    columns: Array


def centred_columns(
    coding: Coding, factors: Sequence[Factor], origins_of: Callable[[list[Factor]], list[float]]
) -> sparse.csc_array | None:
    """The matrix T for which X T holds the centred columns; None where that is X itself."""
    by_code = {factor.expression.code: factor for factor in factors}
    if all(len(each) < 2 and all(p.expression.is_column for p in each) for each in coding.products):
        return None
    numbers: dict[str, Factor] = {}
    blocks = sorted(_blocks(coding, by_code, numbers), key=lambda b: len(_top(b)))
    span = _Span(blocks)
    moved = {at: span.shiftable(block, numbers) for at, block in enumerate(span.blocks)}
    compound = [at for at, b in enumerate(span.blocks) if len(b.pieces) + len(_top(b)) > 1]
    if not (active := sorted({number for at in compound for number in moved[at]})):
        return None
    origins = dict(zip(active, origins_of([numbers[each] for each in active]), strict=True))
    written, change = [], []
    for at, block in enumerate(span.blocks):
        top, own = _top(block), block.polynomial
        new = powers.shifted(own, {each: origins[each] for each in moved[at] if each in origins})
        for lower in (own.keys() | new.keys()) - {top}:
            rows, columns, values = span.entries(block, lower)
            written.append((rows, columns, values * own.get(lower, 0)))
            change.append((rows, columns, values * (new.get(lower, 0) - own.get(lower, 0))))
    if not any(values.any() for _, _, values in change):
        return None
    width = len(coding.columns.names)
    same = sparse.eye_array(width, format="csc")
    return same + unit_inverse(same + _matrix(written, width)) @ _matrix(change, width)


def _top(block: _Block) -> Monomial:
    return powers.leading(block.polynomial)


def _matrix(parts: list[_Entries], width: int) -> sparse.csc_array:
    rows, columns, values = map(np.concatenate, zip(*parts, strict=True))
    return sparse.csc_array((values, (rows, columns)), (width, width))


def _blocks(
    coding: Coding, factors: dict[str, Factor], numbers: dict[str, Factor]
) -> Iterator[_Block]:
    """The design's products, cut into blocks. `numbers` gains the way to read each number."""
    start, read = 0, cache(lambda code: powers.polynomials(factors[code]))
    for product in coding.products:
        shape = [len(piece.suffixes) for piece in product]
        columns = start + np.arange(np.prod(shape, dtype=int)).reshape(shape, order="F")
        start += columns.size
        codes = [piece.expression.code for piece in product]
        numeric = [at for at, piece in enumerate(product) if piece.contrast is None]
        others = sorted(set(range(len(product))).difference(numeric), key=codes.__getitem__)
        for index in np.ndindex(*(shape[at] for at in numeric)):
            polynomial: Polynomial = {(): 1.0}
            for at, column in zip(numeric, index, strict=True):
                own, parent = read(codes[at])[column], factors[codes[at]]
                polynomial = powers.times(polynomial, own)
                for code in powers.leading(own):
                    if code in factors and factors[code].levels is None:
                        numbers[code] = factors[code]
                    elif not (code in factors or code.startswith(powers.BASIS)) and (
                        not parent.learned or "(" not in code[2:]  # no transform to replay
                    ):
                        inner = replace(parent.expression, code=code)
                        numbers[code] = Factor(inner, (), None)
            pieces = {codes[at]: product[at] for at in others}
            yield _Block(pieces, polynomial, columns.transpose(numeric + others)[index])


class _Span:
    """Finds lower terms among the blocks. One whose own lower terms are absent stands apart."""

    def __init__(self, blocks: Sequence[_Block]) -> None:
        self.blocks: list[_Block] = []
        self._owners: dict[tuple[Monomial, frozenset[str]], _Block] = {}
        self._reduced = {
            code: piece for b in blocks for code, piece in b.pieces.items() if not _is_full(piece)
        }
        for block in blocks:
            if block.polynomial and self._holds(block, block.polynomial):
                self.blocks.append(block)
                for subset in _subsets(block):
                    self._owners.setdefault((_top(block), subset), block)
        # The numbers that no term ties to their origin.
        self._free: dict[str, bool] = defaultdict(lambda: True)
        for block in self.blocks:
            for number in _top(block):
                self._free[number] &= self._allows(block, [number])

    def shiftable(self, block: _Block, known: dict[str, Factor]) -> list[str]:
        """The numbers of a block that can be centred without leaving the design's span."""
        each = [x for x in dict.fromkeys(_top(block)) if x in known and self._allows(block, [x])]
        return each if self._allows(block, each) else [x for x in each if self._free[x]]

    def entries(self, block: _Block, monomial: Monomial) -> _Entries:
        """A block's pieces times a monomial, as a combination of others' leading terms."""
        found = []
        for subset in _subsets(block):
            owner, total = self._owners[monomial, subset], _ONE
            for code in sorted(owner.pieces | block.pieces):
                source, target = owner.pieces.get(code), block.pieces.get(code)
                step = _conversion(source, target, self._reduced.get(code), code in subset)
                rows, columns, values = total
                total = (
                    np.add.outer(rows * _width(source), step[0]).ravel(),
                    np.add.outer(columns * _width(target), step[1]).ravel(),
                    np.outer(values, step[2]).ravel(),
                )
            rows, columns = np.ravel(owner.columns)[total[0]], np.ravel(block.columns)[total[1]]
            found.append((rows, columns, total[2] / owner.polynomial[monomial]))
        rows, columns, values = map(np.concatenate, zip(*found, strict=True))
        return rows, columns, values

    def _allows(self, block: _Block, numbers: list[str]) -> bool:
        return self._holds(block, powers.shifted(block.polynomial, dict.fromkeys(numbers, 1.0)))

    def _holds(self, block: _Block, polynomial: Polynomial) -> bool:
        lower = polynomial.keys() - {_top(block)}
        return all(key in self._owners for key in itertools.product(lower, _subsets(block)))


def _subsets(block: _Block) -> list[frozenset[str]]:
    """The interactions that a block spans: a piece with a column per level spans a constant too."""
    options = [[{code}, set()][: 1 + _is_full(piece)] for code, piece in block.pieces.items()]
    return [reduce(frozenset.union, each, frozenset()) for each in itertools.product(*options)]


def _width(piece: Piece | None) -> int:
    return 1 if piece is None else len(piece.suffixes)


def _is_full(piece: Piece) -> bool:
    return piece.contrast is not None and len(piece.suffixes) >= len(piece.contrast)


def _conversion(
    source: Piece | None, target: Piece | None, reduced: Piece | None, varies: bool
) -> _Entries:
    """The constant or varying share of one coding of a factor, in the columns of another.

    None is the constant coding. What varies is the span of the `reduced` coding.
    """
    given = [each for each in (source, target) if each is not None]
    if not any(map(_is_full, given)):
        every = np.arange(_width(source))
        return every, every, np.ones(len(every))
    count = len(given[0].contrast)  # type: ignore[arg-type]
    if not all(each.is_indicators for each in [*given, reduced or given[0]]):
        rest = np.eye(count)[:, 1:] if reduced is None else _values(reduced, count)
        basis = np.c_[np.ones(count), rest]
        kept = (np.arange(basis.shape[1]) > 0) == varies
        share = basis[:, kept] @ (np.linalg.pinv(basis) @ _values(target, count))[kept]
        matrix = np.linalg.pinv(_values(source, count)) @ share
        rows, columns = np.nonzero(np.abs(matrix) > 1e-12)
        return rows, columns, matrix[rows, columns]
    # Among indicators, the reference level's is the constant less all the others'.
    reference = 0 if reduced is None else int(np.argmin(reduced.contrast))  # type: ignore[arg-type]
    if not varies:
        rows = np.arange(_width(source))
        return rows, np.full(len(rows), reference if target else 0), np.ones(len(rows))
    others = np.delete(np.arange(count), reference)
    rows, columns = (each.contrast[others] for each in given)  # type: ignore[index]
    ones = np.ones(len(others))
    if not _is_full(given[1]):
        return rows, columns, ones
    return np.r_[rows, rows], np.r_[columns, 0 * others + reference], np.r_[ones, -ones]


def _values(piece: Piece | None, count: int) -> Array:
    """A coding's columns, with a row for each level."""
    if piece is None or piece.contrast is None:
        return np.ones((count, 1))
    if piece.is_indicators:
        return (piece.contrast[:, None] == np.arange(_width(piece))).astype(float)
    return piece.contrast

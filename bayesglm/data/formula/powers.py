"""A numeric factor's columns as polynomials in the numbers that they multiply."""

from __future__ import annotations

import ast
from collections import Counter, defaultdict
from numbers import Real
from typing import TypeAlias

from bayesglm.data.formula.expression import evaluate_constant
from bayesglm.data.formula.factors import Factor

# Numbers by their code, sorted, and repeated for a power. The longest monomial of a polynomial
# here is a multiple of all its others.
Monomial: TypeAlias = tuple[str, ...]
Polynomial: TypeAlias = dict[Monomial, float]

# Marks a column of a basis, which has an origin of its own and is never shifted.
BASIS = "#"
_MOST_DEGREE = 20


def times(left: Polynomial, right: Polynomial) -> Polynomial:
    """The product of two polynomials."""
    product: Polynomial = defaultdict(float)
    for first, a in left.items():
        for second, b in right.items():
            product[tuple(sorted(first + second))] += a * b
    return {monomial: c for monomial, c in product.items() if c}


def leading(polynomial: Polynomial) -> Monomial:
    """The monomial of highest degree."""
    return max(polynomial, key=len, default=())


def shifted(polynomial: Polynomial, origins: dict[str, float]) -> Polynomial:
    """The polynomial with some numbers measured from new origins, in place of any that it had."""
    powers = Counter(number for number in leading(polynomial) if number in origins)
    found = {
        tuple(number for number in monomial if number not in powers): c
        for monomial, c in polynomial.items()
        if powers <= Counter(monomial)
    }
    for number in powers.elements():
        found = times(found, {(number,): 1.0, (): -origins[number]})
    return found


def polynomials(factor: Factor) -> list[Polynomial]:
    """One for each column of a numeric factor."""
    node = ast.parse(factor.expression.code, mode="eval").body
    match node:
        case ast.Call(ast.Name("poly"), [base, *_]) if not getattr(factor.learned[-1], "norms", 1):
            return [_power(_read(base, factor), k + 1) for k in range(factor.width)]
    if factor.width > 1:
        return [{(f"{BASIS}{at} {factor.expression.code}",): 1.0} for at in range(factor.width)]
    return [_read(node, factor)]


def _read(node: ast.expr, factor: Factor) -> Polynomial:
    code = ast.unparse(node)
    if "Q(" not in code and "_stored(" not in code:
        value = evaluate_constant(code, factor.expression.captured)
        return {(): float(value)} if isinstance(value, Real) else {(BASIS + code,): 1.0}
    found = _arithmetic(node, factor)
    # 1 - x is a number of its own: if it has two values, it starts where x ends.
    if not found or (len(leading(found)) == 1 and found[leading(found)] < 0):
        return {(code,): 1.0}
    return found


def _arithmetic(node: ast.expr, factor: Factor) -> Polynomial | None:
    match node:
        case ast.Call(ast.Name("I" | "_counted" | "_defined"), [inner]):
            return _read(inner, factor)
        case ast.UnaryOp(ast.USub(), inner):
            return times(_read(inner, factor), {(): -1.0})
        case ast.Call(ast.Attribute(attr="square"), [inner]):
            return _power(_read(inner, factor), 2)
        case ast.Call(ast.Name("pow") | ast.Attribute(attr="power" | "pow"), [base, exponent]):
            return _arithmetic(ast.BinOp(base, ast.Pow(), exponent), factor)
        case ast.BinOp(a, ast.Add() | ast.Sub() | ast.Mult() | ast.Div() | ast.Pow() as op, b):
            return _combined(_read(a, factor), op, _read(b, factor))
    return None


def _combined(left: Polynomial, op: ast.operator, right: Polynomial) -> Polynomial | None:
    constant = None if leading(right) else right.get(())
    match op:
        case ast.Mult():
            return times(left, right)
        case ast.Div() if constant:
            return times(left, {(): 1 / constant})
        case ast.Pow() if constant in range(1, _MOST_DEGREE + 1):
            return _power(left, int(constant or 0))
        case ast.Add() | ast.Sub() if not (leading(left) and leading(right)):
            sign = 1 if isinstance(op, ast.Add) else -1
            total = {each: left.get(each, 0) + sign * right.get(each, 0) for each in left | right}
            return {monomial: c for monomial, c in total.items() if c}
    return None


def _power(base: Polynomial, exponent: int) -> Polynomial:
    return base if exponent == 1 else times(base, _power(base, exponent - 1))

"""From the user's data to designs: reading columns, formulas, coding and what they learn."""

from bayesglm.design.response import RawResponse
from bayesglm.formula.array_reader import read_arrays
from bayesglm.formula.formula_reader import read_formula
from bayesglm.formula.scope import caller_scope
from bayesglm.formula.table import Reader, Table

__all__ = ["RawResponse", "Reader", "Table", "caller_scope", "read_arrays", "read_formula"]

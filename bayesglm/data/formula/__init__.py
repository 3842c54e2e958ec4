"""From the user's data to designs: reading columns, formulas, coding and what they learn."""

from bayesglm.data.design.response import RawResponse
from bayesglm.data.formula.array_reader import read_arrays
from bayesglm.data.formula.formula_reader import read_formula
from bayesglm.data.formula.scope import caller_scope
from bayesglm.data.formula.table import Reader, Table

__all__ = ["RawResponse", "Reader", "Table", "caller_scope", "read_arrays", "read_formula"]

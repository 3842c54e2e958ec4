"""From the user's data to designs: reading columns, formulas, coding and what they learn."""

from bayesglm.data.design.base import Columns, PooledColumns
from bayesglm.data.design.parts import Numbers
from bayesglm.data.design.response import RawResponse
from bayesglm.data.formula.array_reader import ArrayReader, read_arrays
from bayesglm.data.formula.bases import Cyclic
from bayesglm.data.formula.coding import Coding, Piece
from bayesglm.data.formula.complete import Argument
from bayesglm.data.formula.curves import BASES
from bayesglm.data.formula.expression import Expression, Grouping, Times
from bayesglm.data.formula.factors import Factor
from bayesglm.data.formula.formula_reader import FormulaReader, read_formula
from bayesglm.data.formula.functions import Relevel
from bayesglm.data.formula.kinds import Kind
from bayesglm.data.formula.pools import Curve, Groups
from bayesglm.data.formula.scope import Contrast, caller_scope
from bayesglm.data.formula.series import Series
from bayesglm.data.formula.splines import BSpline, CubicSpline, Knots, NaturalSpline, Tensor
from bayesglm.data.formula.table import Reader, Table
from bayesglm.data.formula.transforms import PatsyTransform, Polynomial, Standardize
from bayesglm.data.formula.variables import Labels

__all__ = ["RawResponse", "Reader", "Table", "caller_scope", "read_arrays", "read_formula"]

# What a saved file may hold of a formula and its rows. Each declares its `schema`.
SAVED = (
    Columns, PooledColumns,
    Numbers,
    ArrayReader,
    Cyclic, *BASES.values(),
    Coding, Piece,
    Argument,
    Expression, Grouping, Times,
    Factor,
    FormulaReader,
    Relevel,
    Kind,
    Curve, Groups, Series,
    Contrast,
    BSpline, CubicSpline, Knots, NaturalSpline, Tensor,
    PatsyTransform, Polynomial, Standardize,
    Labels,
)  # fmt: skip

"""Join the one or two factors of a left-hand side into a response."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayesglm.data.design.parts import Numbers
from bayesglm.data.design.response import RawResponse
from bayesglm.data.formula.factors import Factor, Values
from bayesglm.errors import DataError


def join_response(
    factors: Sequence[Factor], values: Sequence[Values], index: pd.Index
) -> RawResponse:
    """One column of numbers or codes, or the two columns of successes and failures."""
    name = " + ".join(_plain_name(factor) for factor in factors)
    if len(values) == 1 and not isinstance(values[0], Numbers):
        return RawResponse(name, values[0], factors[0].levels, index)
    numeric = all(factor.levels in (None, (False, True)) for factor in factors)
    if not numeric or sum(factor.width for factor in factors) > 2:
        raise DataError(
            f"The response {name!r} must be one column, or two numeric columns of successes and "
            "failures."
        )
    columns = [(part if isinstance(part, Numbers) else Numbers(part)).floats() for part in values]
    joined = columns[0].T if len(columns) == 1 else np.column_stack(columns)
    return RawResponse(name, joined, None, index)


def _plain_name(factor: Factor) -> str:
    return str(factor.expression.columns[0]) if factor.expression.is_column else factor.name

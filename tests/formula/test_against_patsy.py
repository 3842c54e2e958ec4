"""Random formulas on random frames give patsy's matrix for the cleaned frame, or our own error."""

import warnings

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose

import bayesglm as bg
from bayesglm.errors import DataWarning, InputError

# Each factor, with the columns that it reads.
FACTORS = {
    "x": "x",
    "z": "z",
    "k": "k",
    "g": "g",
    "h": "h",
    "b": "b",
    "C(k)": "k",
    "np.log(x)": "x",
    "I(x**2 - z)": "xz",
    "I(z>0)": "z",
    "I(k*k/2)": "k",
    "np.where(b, x, -z)": "bxz",
    "center(z)": "z",
    "standardize(x, ddof=1)": "x",
    "bs(x, df=4)": "x",
    "bs(z, knots=[0], degree=1, include_intercept=True)": "z",
    "cr(z, df=3)": "z",
    "cr(x, df=2, constraints='center')": "x",
    "cc(x, df=3)": "x",
    "te(cr(x, df=3), cc(z, df=3), constraints='center')": "xz",
    "C(g, Sum)": "g",
    "C(g, Treatment('b'))": "g",
    "C(h, Treatment(reference=-1))": "h",
    "C(k, Poly)": "k",
    "C(g, Helmert)": "g",
    "C(k, Diff)": "k",
    "C(h, [[1], [3]])": "h",
    "C(g, levels=['c', 'a', 'b', 'd'])": "g",
    "I(g == 'a')": "g",
    "g.str.upper()": "g",
    "x.clip(2, 4)": "x",
}
DTYPES = {
    "x": ["float64", "Float64", "double[pyarrow]", object],
    "z": ["float64", "Float64", object],
    "k": ["Int8", "Int64", "int32[pyarrow]", "float32", object],
    "g": ["string", "string[pyarrow]", "category", object],
    "h": ["string", "category", object],
    "b": ["boolean", "bool[pyarrow]", object],
}


def random_frames(rng):
    """A frame of plain dtypes, and the same with other dtypes, gaps and row labels."""
    n = rng.integers(25, 50)
    plain = pd.DataFrame(
        {
            "y": rng.normal(size=n),
            "x": rng.uniform(1, 5, n),
            "z": rng.normal(size=n),
            "k": rng.permutation(np.resize([1, 20, 100], n)),
            "g": rng.permutation(np.resize(["a", "b", "c"], n)),
            "h": rng.permutation(np.resize(["NA", "on"], n)),
            "b": rng.random(n) < 0.5,
        }
    )
    messy = plain.copy()
    for name, dtypes in DTYPES.items():
        gaps = rng.random(n) < rng.choice([0, 0.06])
        messy[name] = plain[name].astype(object).mask(gaps, None)
        messy[name] = messy[name].astype(dtypes[rng.integers(len(dtypes))])
    labels = [np.arange(n), rng.permutation(n), rng.integers(0, 5, n), [plain.g, plain.k]]
    return plain, messy.set_axis(labels[rng.integers(4)])


def random_terms(rng, pool, depth):
    if depth == 0:
        return str(rng.choice(pool))
    left, right = (random_terms(rng, pool, rng.integers(depth)) for _ in range(2))
    shape = rng.choice(["{} + {}", "{}+{}", "{} * {}", "{}:{}", "({}) / ({})", "({}):({})"])
    return shape.format(left, right)


@pytest.mark.parametrize("seed", range(80))
def test_random_formulas_give_patsys_matrix(seed, matrix):
    rng = np.random.default_rng(seed)
    plain, messy = random_frames(rng)
    pool = rng.choice(list(FACTORS), 4, replace=False)
    terms = random_terms(rng, pool, 3)
    shape = ["{0}", "0 + {0}", "{0} - 1", "{0} + ({1} + {2} + {3})**2 - {1}:{2}", "-1 + {0} + 1"]
    terms = rng.choice(shape).format(terms, *pool)
    written = {term.name() for term in patsy.ModelDesc.from_formula(terms).rhs_termlist}
    used = {
        column
        for factor in pool
        if any(f":{patsy.EvalFactor(factor).name()}:" in f":{name}:" for name in written)
        for column in FACTORS[factor]
    }
    complete = messy[list(used)].notna().all(axis=1).to_numpy()
    expected = patsy.dmatrix(terms, plain[complete])

    model = bg.glm(f"y ~ {terms}", messy)
    assert list(matrix(model)) == expected.design_info.column_names
    assert dict(model.reader.columns[0].terms) == dict(expected.design_info.term_name_slices)
    assert model.table.index.equals(messy.index[complete])
    assert_allclose(matrix(model), expected, rtol=1e-9, atol=1e-9)

    alone = rng.integers(complete.sum())
    row = plain[complete].iloc[[alone]].drop(columns="y")
    assert_allclose(matrix(model.reader.read(row)), expected[[alone]], rtol=1e-9, atol=1e-9)
    assert_allclose(matrix(model.reader.read(messy)), expected, rtol=1e-9, atol=1e-9)


def test_mistyped_formulas_and_odd_columns_raise_only_our_errors():
    rng = np.random.default_rng(0)
    slips = [*"()[]+-*/:^~|.,'\"`=#$%!01 ", "", "**", "y", "log", "C(", "1e999", "None", " if "]
    odd = [None, np.inf, "1,5", "text", 1j, pd.Timestamp(0), pd.NaT, (1, 2), [1], {}, b"a", 10**400]
    outcomes = set()
    for attempt in range(600):
        if attempt % 20 == 0:
            plain, messy = random_frames(rng)
            spoiled = plain.astype(object)
            column = rng.integers(plain.shape[1])
            spoiled.iat[0, column] = odd[rng.integers(len(odd))]
        formula = "y ~ " + random_terms(rng, list(FACTORS), 1)
        for _ in range(rng.integers(3)):
            at = rng.integers(len(formula))
            formula = formula[:at] + rng.choice(slips) + formula[at + rng.integers(2) :]
        training, new = (messy, spoiled) if attempt % 2 else (spoiled, messy)
        try:
            with warnings.catch_warnings(action="ignore", category=DataWarning):
                rows, _ = bg.glm(formula, training).new_rows(new)
            block = rows.take(slice(0, rows.n_rows)).matrices[0]
            assert np.isfinite(block.to_array()).all(), formula
            outcomes.add("read")
        except InputError as error:
            outcomes.add(type(error).__name__)
    assert outcomes >= {"read", "FormulaError", "DataError"}

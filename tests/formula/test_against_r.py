"""Text that R also reads has R's meaning, or draws a message that says what to write."""

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose

import bayesglm as bg
from bayesglm.data.formula.expression import evaluate_constant
from bayesglm.errors import DataWarning, FormulaError

SMALL = pd.DataFrame(
    {
        "y": np.arange(8.0),
        "x": [1, 2, 4, 7, 11, 16, 22, 29],
        "z": [5, 3, 9, 1, 8, 2, 7, 4],
        "k": [0, 1, 2, 3] * 2,
        "b": [True, False] * 4,
        "g": list("abcabcab"),
    }
)
# From R 4.2.2: colSums(model.matrix(~ term, SMALL)[, -1] * 1:8).
FROM_R = [
    ("pmin(x, z, 6)", [137]),
    ("pmax(x, z, k * 3)", [611]),
    ("scale(x, FALSE)", [36.5797005]),
    ("scale(x, 3, 2)", [237]),
    ("scale(x, center=1)", [36.1597333]),
    ("scale(x, 0, 1)", [582]),
    ("scale(x, scale=2)", [84]),
    ("scale(x, scale=F)", [168]),
    ("ns(x, knots=c(2, 5) * 2)", [3.88443775, 14.8264946, 4.93757785]),
    ("ns(x, knots=c(2, 5) + c(1, 6))", [4.19556814, 14.7956701, 4.66278341]),
    ("ns(x, knots=2^c(2, 3))", [3.66920468, 14.924988, 5.61261004]),
    ("ns(x, knots=-c(-4, -9))", [3.76718332, 14.8882572, 5.26985712]),
    ("ns(x, knots=c(c(3, 5), 12))", [7.88613796, 5.11804603, 10.4348367, 6.69211205]),
    ("ns(x, 3, Boundary.knots=range(x) + c(-1, 1))", [4.98406904, 14.8690782, 2.31751396]),
    ("ns(x, 3, Boundary.knots=range(z))", [-81.6239833, 22.2832742, 90.970471]),
    ("bs(x, None, c(5), 2, FALSE, c(0, 30))", [11.544, 10.8912, 12.0848]),
    ("poly(x, 2, raw=T)", [582, 12510]),
    ("poly(x, degree=2)", [6.28724198, -1.38580563]),
    ("I(x / sum(x, z))", [4.44274809]),
    ("I(x - mean(x, na.rm=TRUE))", [168]),
    ("round(x / 7, digits=1)", [82.8]),
    ("ifelse(no=z, yes=x, test=b)", [276]),
    ("log(x, 2)", [130.606447]),
    ("relevel(factor(k), ref=2)", [6, 10, 12]),
    ('relevel(factor(k), "2")', [6, 8, 12]),
    ("relevel(factor(g), 3)", [12, 15]),
    ('relevel(factor(b), "TRUE")', [20]),
]


@pytest.mark.parametrize(("term", "sums"), FROM_R)
def test_a_term_gives_rs_columns(term, sums, matrix):
    found = matrix(bg.glm(f"y ~ {term}", SMALL)).drop(columns="Intercept")
    assert_allclose(np.arange(1, 9) @ found.to_numpy(), sums, rtol=1e-8)


@pytest.mark.parametrize(
    "term",
    [
        "scale(x)",
        "scale(x, center=False, rescale=True)",
        "standardize(x, center=False)",
        "bs(x, knots=[3] * 2 + [9])",
        "te(cr(x, df=3), z)",
        "I(sum([x, z]))",
        "C(k, levels=range(4))",
    ],
)
def test_pythons_spellings_keep_patsys_meaning(term, matrix):
    assert_allclose(matrix(bg.glm(f"y ~ {term}", SMALL)), patsy.dmatrix(term, SMALL), atol=1e-12)


@pytest.mark.parametrize(
    ("term", "reference"),
    [
        ("relevel(factor(k + 2000), 2002)", "2002"),
        ("relevel(k, 2)", "2"),
        ("relevel(b, True)", "True"),
    ],
)
def test_a_reference_that_r_would_refuse_is_a_level(term, reference, matrix):
    assert matrix(bg.glm(f"y ~ 0 + {term}", SMALL)).columns[0] == f"{term}[{reference}]"


def test_a_position_counts_unused_categories(matrix):
    data = SMALL.assign(g=pd.Categorical(SMALL.g, ["unused", "c", "b", "a"]))
    assert matrix(bg.glm("y ~ 0 + relevel(g, 3)", data)).columns[0].endswith("[b]")


@pytest.mark.filterwarnings("ignore:Passing more than 2 positional")
def test_the_code_in_an_older_file_keeps_its_meaning():
    assert evaluate_constant("c(1, 2) * 2", {}) == [1, 2, 1, 2]
    assert evaluate_constant("pmin(np.array([3.0]), 2, np.array([1.0]))", {}) == [2]


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("t2(x, z)", r"te\(x, z\)"),
        ("te(x, z, bs='cc')", "period="),
        ("s(g, bs='re')", r"\(1 \| g\)"),
        ("poly(x, z, degree=2)", r"poly\(x, 2\) \* poly\(z, 2\)"),
        ("sqrt(x, t)", "one argument"),
        ("scale(x, TRUE, 0)", "scale not 0"),
        ("pmin(x, z, na.rm=TRUE)", "incomplete rows"),
        ("factor(k, labels=c('a', 'b', 'c'))", "g.map"),
        ("factor(k, c(1, 2, 3), c('a', 'b', 'c'))", "g.map"),
        ("factor(k, ordered=TRUE)", r"C\(g, Poly\)"),
        ("C(g, sum)", r"C\(g, Sum\)"),
        ("C(g, contr.helmert)", r"C\(g, Helmert\)"),
        ("C(g, Poly, 1)", "must be a list"),
        ("relevel(g, 4)", "not among its levels"),
        ("as.numeric(g)", "astype"),
        ("cut(x, 3)", "pd.cut"),
        ("I(k %in% c(1, 2))", "isin"),
        ("g + k %in% g", "a / b"),
        ("I(k %% 2)", "x % 2"),
        ("I(k %/% 2)", "x // 2"),
        ("I(x > 1 && z > 0)", "write & and |"),
        ("I(!event)", "write ~"),
        ("ns(x, knots=1:3)", r"c\(1, 2, 3\)"),
        ("I(x * T)", "no column 'T'"),
    ],
)
def test_what_r_would_read_otherwise_is_refused(data, terms, message):
    with pytest.raises(FormulaError, match=message):
        bg.glm(f"y ~ {terms}", data)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("cc(count, df=3)", "lower_bound=0"),
        ("cc(k / 4, df=2)", "upper_bound=1"),
        ("x + (g - 1)", "intercept stays"),
        ("(0 + g) * x", "intercept stays"),
    ],
)
def test_what_may_be_misread_draws_a_warning(data, terms, message):
    with pytest.warns(DataWarning, match=message):
        bg.glm(f"y ~ {terms}", data)


@pytest.mark.parametrize(
    "terms",
    [
        "cc(k, df=2, lower_bound=1, upper_bound=4)",
        "s(x, by=k, k=4)",
        "s(x, by=C(k / 2), k=4)",
        "(event || g)",
        "(1 | g) + (0 + event | g)",
        "(g - 1)",
    ],
)
def test_what_is_plain_draws_none(data, terms):
    assert bg.glm(f"y ~ {terms}", data).nobs == 80


@pytest.mark.parametrize("name", ["x-z", "x/z", "x:z", "x * z", "x+z", "log(x)"])
def test_a_column_named_like_an_expression(data, name, matrix):
    data[name] = data.t
    with pytest.warns(DataWarning, match="backticks"):
        bg.glm(f"y ~ {name}", data)
    assert_allclose(matrix(bg.glm(f"y ~ 0 + `{name}`", data)).squeeze(), data.t)

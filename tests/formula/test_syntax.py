"""What formulas mean where patsy is no guide, and how they are refused."""

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose

import bayesglm as bg
from bayesglm.data.formula import read_formula
from bayesglm.errors import DataError, DataWarning, FormulaError

# R's `women`: average heights and weights, from The World Almanac and Book of Facts (1975).
WOMEN = {
    "height": range(58, 73),
    "weight": [115, 117, 120, 123, 126, 129, 132, 135, 139, 142, 146, 150, 154, 159, 164],
}


def test_poly_is_the_orthonormalised_powers(data, matrix):
    q, r = np.linalg.qr(np.vander(data.x - data.x.mean(), 5, increasing=True))
    expected = (q * np.sign(np.diag(r)))[:, 1:]
    assert_allclose(matrix(bg.glm("y ~ 0 + poly(x, 4)", data)), expected, atol=1e-12)
    far = data.assign(x=data.x + 1e6)
    assert_allclose(matrix(bg.glm("y ~ 0 + poly(x, 4)", far)), expected, atol=1e-8)


def test_poly_predicts_like_raw_powers(data):
    new = {"x": [-1, 2, 7]}
    terms = "poly(x, 3)", "poly(x, degree=3, raw=TRUE)", "x + I(x^2) + I(x^3)"
    first, *others = (bg.glm(f"y ~ {term}", data).fit("mle").predict(new) for term in terms)
    assert_allclose(others, [first, first], rtol=1e-7)


def test_ns_gives_the_coefficients_of_rs_example():
    res = bg.glm("weight ~ ns(height, df = 5)", WOMEN).fit("mle")
    assert_allclose(res.params, [114.7447, 15.9474, 25.1695, 33.2582, 50.7894, 45.0363], atol=1e-4)


def test_ns_spans_the_natural_splines_inside_and_beyond_its_knots(data):
    new = {"x": np.linspace(-1, 5, 25)}
    terms = "ns(x, knots=c(1.5, 2), Boundary.knots=c(1, 3))", "0 + cr(x, knots=[1.5, 2], {})"
    formulas = (f"y ~ {term}".format("lower_bound=1, upper_bound=3") for term in terms)
    assert_allclose(*(bg.glm(formula, data).fit("mle").predict(new) for formula in formulas))


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        ("(x + z + t)^2 - x:z", ["Intercept", "x", "z", "t", "x:t", "z:t"]),
        ("x + -1", ["x"]),
        ("x +\n z", ["Intercept", "x", "z"]),
        ("x + `x` + Q('x')", ["Intercept", "x"]),
        ("offset(t)", ["Intercept"]),
        ("I(x^2)", ["Intercept", "I(x ^ 2)"]),
    ],
)
def test_column_names(data, matrix, terms, names):
    assert list(matrix(bg.glm(f"y ~ {terms}", data))) == names


def test_offsets_add_up(data):
    model = bg.glm("count ~ offset(x) + offset(-z)", data, "poisson", offset="k", exposure="t")
    assert_allclose(model.table.offset, data.x - data.z + data.k + np.log(data.t))


def test_times_can_be_computed_with(data, matrix):
    data["day"] = pd.date_range("2024-01-20", periods=len(data))
    start = pd.Timestamp("2024-01-20")  # noqa: F841
    model = bg.glm("y ~ 0 + I((day - start).dt.days) + day.dt.month", data)
    assert_allclose(matrix(model.reader.read(data[12:13])), [[12, 2]])


def test_a_name_bound_in_a_term_is_not_a_column(data, matrix):
    data["z"] = np.nan
    model = bg.glm("y ~ 0 + x.map(lambda z: z + 1) + I([2 * z for z in t])", data)
    assert_allclose(matrix(model).T, [data.x + 1, 2 * data.t])


def test_a_users_function_wins_but_a_star_import_does_not(data, matrix):
    scope = {"scale": lambda x: x / 10, "poly": np.poly, "C": 3, "bs": patsy.bs}
    _, table = read_formula("y ~ scale(x) + poly(z, 2) + C(g) + bs(t, df=3)", data, scope=scope)
    assert_allclose(matrix(table)["scale(x)"], data.x / 10)
    assert matrix(table).shape[1] == 9


def test_a_users_stateful_transform_remembers(data, matrix):
    class Share:
        def memorize_chunk(self, x):
            self.total = x.sum()

        def memorize_finish(self):
            pass

        def transform(self, x):
            return x / self.total

    scope = {"share": patsy.stateful_transform(Share)}
    reader, _ = read_formula("y ~ 0 + share(x)", data, scope=scope)
    assert_allclose(matrix(reader.read({"x": 3})), [[3 / data.x.sum()]])


@pytest.mark.parametrize("term", ["I(k == '1')", "I(g == 'A')"])
def test_a_comparison_that_never_holds_draws_a_warning(data, term):
    with pytest.warns(DataWarning, match="is False in every row"):
        bg.glm(f"(y ~ x + {term})", data)


def test_an_identifier_draws_a_warning(data):
    with pytest.warns(DataWarning, match="'name' has 80 distinct values in 80 rows"):
        bg.glm("y ~ x + name", data.assign(name=[f"p{row}" for row in data.index]))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("x + z", "has no response"),
        ("y ~", "lacks a term"),
        ("y ~ x +", "lacks a term"),
        ("y ~ x ~ z", "only one '~'"),
        ("y ~ 0", "no terms"),
        ("y ~ (x", r"lacks a closing '\)'"),
        ("y ~ x)", "closes no bracket"),
        ("y ~ Q('x)", "never closed"),
        ("y ~ data$x", "not formula syntax"),
        ("y ~ my x", "backticks"),
        ("y ~ 2 * x", r"I\(2 \* x\)"),
        ("y ~ 1/x", r"I\(1 / x\)"),
        ("y ~ -x", r"I\(-x\)"),
        ("y ~ X", "no column 'X'.*'x'"),
        ("y ~ . - idd", "no column 'idd'"),
        ("y ~ lgo(x)", r"lgo\(\), which is not defined.*'log'"),
        ("y ~ log(g)", r"'log\(g\)' cannot be computed"),
        ("y ~ x.sort_values()", "order of the rows"),
        ("y ~ I(x > 2 and event)", "use &"),
        ("y ~ x.mean()", "a value for each row"),
        ("y ~ x.fillna(0)", "never see a missing value"),
        ("y ~ I(x > 2 & event)", "brackets"),
        ("y ~ x:offset(t)", "interaction"),
        ("y ~ I(x + offset(t))", "term of its own"),
        ("y ~ x - offset(t)", "sign inside"),
        ("y ~ offset(g)", "one number"),
        ("y ~ C(g, Treatment('q'))", "'q'.*'a', 'b', 'c'"),
        ("y ~ C(g, [[1], [2]])", "one row of finite numbers per level"),
        ("y ~ poly(k, 3)", "3 distinct values"),
        ("y ~ bs(x)", "df= or knots="),
        ("y ~ bs(x, dof=4)", "the function got an unexpected keyword argument 'dof'"),
        ("y - x ~ z", r"I\(y - x\)"),
        ("y + x + z ~ t", "3 parts"),
        pytest.param("y ~ " + "(" * 31 + "x" + ")" * 31, "limit of 30", id="nesting"),
        pytest.param("y ~ I(" + "x + " * 151 + "x)", "limit of 150", id="operators"),
        pytest.param("y ~ " + "x + " * 50_000 + "x", "limit is 200,000", id="length"),
        pytest.param(
            "y ~ " + "*".join(f"I(x + {at})" for at in range(40)), "5,000 terms", id="terms"
        ),
        pytest.param(
            "y ~ " + ":".join(f"I(x > {at})" for at in range(9)), "limit of 8", id="crossing"
        ),
    ],
)
def test_a_faulty_formula_is_explained(data, formula, message):
    with pytest.raises(FormulaError, match=message):
        bg.glm(formula, data)


def test_formulas_at_the_limits_work(data, matrix):
    formula = "y ~ 0 + " + "(" * 29 + "I(" + "x + " * 150 + "x)" + ")" * 29
    assert_allclose(matrix(bg.glm(formula, data)).squeeze(), 151 * data.x)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exposure": "z"}, r"exposure \(column 'z'\) must be positive"),
        ({"var_weights": np.zeros(80)}, "var_weights must be positive"),
        ({"freq_weights": "z"}, "must not be negative"),
        ({"freq_weights": np.zeros(80)}, "zero in every row"),
        ({"offset": [1, 2]}, "each of the 80 rows"),
        ({"offset": "g"}, "'g' must hold numbers"),
        ({"offset": "tt"}, "no column 'tt'.*'t'"),
    ],
)
def test_a_faulty_vector_is_explained(data, options, message):
    with pytest.raises(DataError, match=message):
        read_formula("count ~ x", data, **options)

import csv
import io
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesglm as bg
from bayesglm.text import columns, to_spread, wrap

AWKWARD = {"Intercept": "=SUM(A1)", "x": r"<b>a|b</b> $5 & 10% _c_ {\d}", "z": "[two]\nlines"}


def flowing(summary):
    return " ".join(summary.as_text().split())


def test_the_header_says_what_was_modelled_on_which_rows(data):
    answers = data.assign(answer=np.where(data.event, "yes", "no"))
    answers.loc[["r0", "r1"], "x"] = np.nan
    answers.loc[["r1"], "z"] = np.nan
    results = bg.glm("answer ~ x + z", answers, "binomial").fit()
    text = flowing(results.summary())
    assert "binomial family, logit link" in text
    assert "the probability that answer is yes" in text
    assert "18 used, 2 dropped (missing: x 2, z 1)" in text
    assert f"{results.method}, reliable" in text
    assert f"log marginal likelihood {results.log_marginal_likelihood:.2f}" in text
    assert all(line in text for line in results.model.prior_lines())


@pytest.mark.parametrize("unit", [1e-120, 1e-9, 1, 1e7, 1e120])
def test_text_fits_80_columns_and_keeps_names_and_digits(data, unit):
    names = ["household_income_" * 7, "年間の世帯収入" * 7]
    frame = pd.DataFrame({"y": data.y * unit, names[0]: data.x * 1e5, names[1]: data.z * 1e-4})
    results = bg.GLM(frame.y, frame[names].assign(const=1.0)).fit()
    summary = results.summary(alpha=0.001)
    text = summary.as_text()
    assert max(map(columns, text.splitlines())) <= 80
    assert all(name in "".join(text.split()) for name in names)
    printed = np.array([row[1:6] for part in summary.sections for row in part.rows], dtype=float)
    exact = results.summary_frame(0.001).iloc[:, :5].to_numpy()
    assert (abs(printed - exact) <= 0.03 * exact[:, 1:2]).all()


@pytest.mark.parametrize(
    ("values", "spread", "expected"),
    [
        ([2.8261, -0.001], 1.26, ["2.83", "0.00"]),
        ([1234.567], 0.004, ["1234.5670"]),
        ([123456.7], 900, ["123457"]),
        ([1.2341e-9, 2e-11], 2.5e-11, ["1.234e-09", "2.0e-11"]),
        ([np.nan, np.inf, 1], np.nan, ["NaN", "inf", "1.0000"]),
    ],
)
def test_digits_follow_the_spread(values, spread, expected):
    assert to_spread(values, spread) == expected


def test_wrapping_loses_nothing():
    text = "a " + "b" * 25 + " C(group)[T.one]:C(other)[T.two] end"
    lines = wrap(text, 20, first="- ", rest="  ")
    assert max(map(len, lines)) <= 20
    assert "".join(lines).replace(" ", "") == "-" + text.replace(" ", "")


def test_ratios_are_medians_and_leave_the_dispersion_alone(data):
    results = bg.glm("amount ~ x", data, "gamma").fit()
    frame, summary = results.summary_frame(), results.summary(exp=True)
    shown = ["median", "lower", "upper"]
    assert_allclose(summary.table.loc["x", shown], np.exp(frame.loc["x", shown]))
    assert_allclose(summary.table.loc["shape", shown], frame.loc["shape", shown])
    titles = [section.title for section in summary.sections]
    assert titles == ["Ratios", "Other parameters (not exponentiated)"]


def test_a_dispersion_formula_has_its_own_group(data):
    results = bg.glm("y ~ x", data, dispersion_formula="~ z").fit()
    assert list(results.params.index) == ["Intercept", "x", "sigma:Intercept", "sigma:z"]
    assert [len(section.rows) for section in results.summary().sections] == [2, 2]
    summary = results.summary(exp=True)
    assert "log(sigma) ~ z" in flowing(summary)
    assert (
        summary.table.loc["sigma:z", "median"] == results.summary_frame().loc["sigma:z", "median"]
    )


def test_maximum_likelihood_is_worded_as_such(data):
    text = flowing(bg.glm("count ~ x", data, "poisson").fit("mle").summary())
    assert "estimate std err 2.5% 97.5%" in text
    assert "posterior" not in text
    assert "marginal likelihood" not in text


def test_names_stay_text_in_html(linear):
    summary = linear.summary(labels=AWKWARD)
    tree = ElementTree.fromstring(summary._repr_html_().replace("<br>", "<br/>"))
    assert AWKWARD["x"] in [cell.text for cell in tree.iter("td")]
    assert tree.find(".//b") is None


def test_names_stay_text_in_latex(linear):
    latex = linear.summary(labels=AWKWARD).as_latex()
    assert r"\$5 \& 10\% \_c\_ \{\textbackslash{}d\}" in latex
    assert "\n{[}two{]}" in latex
    assert not re.search(r"(?<!\\)[%_#~]", latex)


def test_names_stay_text_in_markdown(linear):
    markdown = linear.summary(labels=AWKWARD).as_markdown()
    table = [line for line in markdown.splitlines() if line.startswith("|")]
    assert [len(re.findall(r"(?<!\\)\|", line)) for line in table] == [8] * 6
    assert not re.search(r"<b>|\$|(?<!\\)_", markdown)


def test_csv_has_full_precision_and_no_formula(linear):
    rows = list(csv.reader(io.StringIO(linear.summary(labels=AWKWARD).as_csv())))
    assert rows[0] == ["parameter", *linear.summary_frame().columns]
    assert [row[0] for row in rows[1:3]] == ["'=SUM(A1)", AWKWARD["x"]]
    assert [float(row[1]) for row in rows[1:4]] == linear.params.tolist()


@pytest.mark.parametrize(
    ("name", "form", "written"),
    [
        ("m^2/s^2", "markdown", r"m\^2/s\^2"),
        ("1--5...", "markdown", r"1-\-5.\.\."),
        ("@smith's", "markdown", r"\@smith\'s"),
        ("a:b:c", "markdown", r"a\:b:c"),
        ("http://a", "markdown", r"http\://a"),
        ("a  b", "markdown", "a &nbsp;b"),
        ("a  b", "html", "a &nbsp;b"),
        ("5'',,--", "latex", "5'{}',{},-{}-"),
        *(("a\u202eb", form, r"a\u202eb") for form in ("text", "html", "csv")),
    ],
)
def test_no_format_reads_a_name_as_markup(linear, name, form, written):
    assert written in getattr(linear.summary(labels={"x": name}), f"as_{form}")()

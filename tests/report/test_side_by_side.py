"""Several models in one table."""

import io
from functools import cache

import pandas as pd
import pytest

import bayesglm as bg

DATA = bg.datasets.load("warpbreaks")


@cache
def fit(formula, family="gamma", method="auto", rows=54):
    return bg.glm(formula, DATA[:rows], family).fit(method)


def test_the_numbers_are_those_of_each_fit():
    fits = {"a": fit("breaks ~ tension"), "b": fit("breaks ~ wool + tension")}
    report, compared = bg.table(fits), bg.compare(fits)
    for name, each in fits.items():
        own = report.table[name]
        assert own.estimate[each.params.index].tolist() == each.params.tolist()
        assert own.upper[each.params.index].tolist() == each.conf_int().upper.tolist()
        assert own.estimate["Rows"] == 54
        assert own.estimate["Log evidence"] == each.log_marginal_likelihood
        assert own.estimate["LOO elpd"] == compared.elpd[name]
        assert own.sd["Gap to the best elpd"] == compared.diff_se[name]
    written = pd.read_csv(io.StringIO(report.as_csv()), index_col=0)
    assert written["b estimate"].tolist() == pytest.approx(report.table["b"].estimate.tolist())


def test_models_of_other_rows_are_shown_but_not_ranked():
    fits = {"all": fit("breaks ~ wool"), "some": fit("breaks ~ wool", rows=40)}
    report = bg.table(fits | {"ml": fit("breaks ~ wool", method="mle")}, uncertainty="sd")
    assert "Gap to the best elpd" not in report.table.index
    assert any("do not rank" in note for note in report.notes)
    assert report.table["ml"].estimate.isna()["Log evidence"]


def test_many_models_fit_the_page_and_names_stay_text():
    fits = {f"=<b>&_{at}": fit("breaks ~ wool") for at in range(7)}
    report = bg.table(fits, exp=True, loo=False, labels={"Intercept": "Base"})
    assert max(map(len, report.as_text().splitlines())) <= 80
    assert all(report.as_text().count(name) >= 2 for name in [*fits, "Base"])
    assert report.as_latex().count("Base") > 1
    assert r"\&\_0" in report.as_latex()
    assert "<b>" not in report.as_html() + report.as_markdown()
    assert ",=" not in report.as_csv()


def test_three_models_share_a_latex_table():
    report = bg.table(dict.fromkeys("abc", fit("breaks ~ wool + tension")), loo=False)
    assert report.as_latex().count("Intercept") == 1


def test_the_sds_of_two_groupings_have_labels_of_their_own():
    results = fit("breaks ~ (1 | wool) + (1 | tension)")
    numbers = bg.table({"a": results}, loo=False).table["a"]
    assert numbers.index.is_unique
    for term in ("(1 | wool)", "(1 | tension)"):
        assert numbers.estimate[term] == results.summary_frame()["mean"][f"prior_scale[{term}]"]

"""Files as people save them, read by pandas: the clean result, or a message naming the cause."""

import io

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesglm as bg
from bayesglm.errors import DataWarning, InputError

FORMULA = "y ~ x + g"


@pytest.fixture
def sheet(data):
    return data[["y", "x", "g"]].round(3)


def fit(text, **options):
    frame = pd.read_csv(io.BytesIO(text.encode()), **options)
    return bg.glm(FORMULA, frame).fit("mle").params


def plain(sheet):
    return sheet.to_csv(index=False)


def semicolons(sheet):
    return sheet.to_csv(index=False, sep=";", decimal=",")


def titled(sheet):
    return "Trial results,,\n,,\n" + plain(sheet)


def spaced(sheet):
    return plain(sheet).replace(",", ", ")


def with_cell(text):
    return lambda sheet: plain(sheet) + f"1.5,{text},a\n"


@pytest.mark.parametrize(
    ("save", "options"),
    [
        (lambda sheet: "\ufeff" + plain(sheet).replace("\n", "\r\n"), {}),
        (lambda sheet: plain(sheet).replace("\n", "\n,,\n"), {}),
        (lambda sheet: plain(sheet).replace("\n", ",,\n") + "\n\n", {}),
        (lambda sheet: sheet.to_csv(quoting=1), {}),
        (semicolons, {"sep": ";", "decimal": ","}),
        (titled, {"skiprows": 2}),
        (spaced, {"skipinitialspace": True}),
        (with_cell("#N/A"), {}),
        (with_cell("-"), {"na_values": "-"}),
        (plain, {"dtype_backend": "pyarrow"}),
    ],
)
def test_the_clean_result(sheet, save, options):
    assert_allclose(fit(save(sheet), **options), fit(plain(sheet)))


@pytest.mark.parametrize(
    ("save", "options", "cause"),
    [
        (semicolons, {}, "sep=';'"),
        (lambda sheet: sheet.to_csv(index=False, sep="\t"), {}, r"sep='\\t'"),
        (semicolons, {"sep": ";"}, r"'y' holds numbers as text, such as '\d,\d+'.*decimal="),
        (titled, {}, "title above its header.*skiprows="),
        (lambda sheet: "Trial results\n" + plain(sheet), {}, "skiprows="),
        (lambda sheet: sheet.to_csv(index=False, header=False), {}, "no column 'y'.*header"),
        (spaced, {}, "' x'.*stray spaces"),
        (with_cell("-"), {}, "'x' holds numbers mixed with text: '-'.*na_values="),
        (with_cell(" "), {}, "'x' holds numbers mixed with text: ' '"),
        (with_cell("#DIV/0!"), {}, "#DIV/0!"),
        (with_cell("<0.5"), {}, "'<0.5'"),
        (lambda sheet: plain(sheet) + "Total,160.2,\n", {}, "'y' .*mixed with text: 'Total'"),
        (lambda sheet: plain(sheet) * 2, {}, "mixed with text: 'y'"),
    ],
)
def test_the_message_names_the_cause(sheet, save, options, cause):
    with pytest.raises(InputError, match=cause):
        fit(save(sheet), **options)


@pytest.mark.parametrize(("cell", "cause"), [("a ", "'a', 'a '"), (" ", "blank level")])
def test_stray_spaces_in_a_level_are_reported(sheet, cell, cause):
    with pytest.warns(DataWarning, match=cause):
        fit(plain(sheet) + f"1.5,2.5,{cell}\n")

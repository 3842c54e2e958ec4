import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_array_equal

from bayesglm.data.design.response import RawResponse
from bayesglm.errors import DataError, InputError
from bayesglm.families import Binomial, Gamma, Gaussian, Poisson, resolve


def raw(values, levels=None):
    values = np.array(values, float if levels is None else int)
    return RawResponse("y", values, levels, pd.RangeIndex(100, 100 + len(values)))


@pytest.mark.parametrize(
    ("values", "levels", "y", "event"),
    [
        ([0, 1, 1], None, [0, 1, 1], "1"),
        ([1, 1, 1], None, [1, 1, 1], "1"),
        ([0, 1, 1], (False, True), [0, 1, 1], "True"),
        ([0, 1, 1], (True, False), [1, 0, 0], "True"),
        ([0, 1, 1], (1, 0), [1, 0, 0], "1"),
        ([0, 0, 0], (1,), [1, 1, 1], "1"),
        ([0, 1, 1], ("no", "yes"), [0, 1, 1], "yes"),
        ([0, 1, 1], ("treated", "control"), [0, 1, 1], "control"),
    ],
)
def test_the_event_is_true_or_one_or_the_last_level(values, levels, y, event):
    response = Binomial().read(raw(values, levels), None)
    assert_array_equal(response.y, y)
    assert (response.event, response.size) == (event, None)


def test_two_columns_are_successes_and_failures():
    response = Binomial().read(raw([[1, 3], [0, 2]]), None)
    assert_array_equal([response.y, response.size], [[1, 0], [4, 2]])


@pytest.mark.parametrize(
    ("family", "response", "message"),
    [
        (Binomial, raw([1, 2, 1]), r"row 101 \(2\).*I\(y == 2\)"),
        (Binomial, raw([-1, 1]), r"row 100 \(-1\).*I\(y == 1\)"),
        (Binomial, raw([0.25, 1, 0.5]), r"rows 100 \(0.25\), 102 \(0.5\).*proportions.*cbind"),
        (Binomial, raw(range(10)), r"106 \(6\) and 3 more.*cbind"),
        (Binomial, raw([[1, 3], [5, -2]]), r"row 101 \(5, -2\).*trials less successes"),
        (Binomial, raw([[1, 3], [0, 0]]), r"one trial.*row 101.*Drop"),
        (Binomial, raw([0, 1, 2], ("a", "b", "c")), r"has 3 \('a', 'b', 'c'\).*I\(y == 'c'\)"),
        (Binomial, raw([0, 0], ("no",)), r"has 1 \('no'\)"),
        (Poisson, raw([1, 2.5]), r"row 101 \(2.5\).*exposure="),
        (Poisson, raw([1e9 + 0.5]), r"row 100 \(1000000000.5\)"),
        (Poisson, raw([[1, 3]]), r"two columns.*binomial"),
        (Gamma, raw([1, 0]), r"positive.*row 101 \(0\)"),
        (Gaussian, raw([0, 1], ("no", "yes")), r"categories \('no', 'yes'\).*binomial"),
        (Gaussian, raw([0, 1, 2], ("a", "b", "c")), "Convert it to numbers"),
    ],
)
def test_a_response_that_does_not_suit_names_rows_and_fix(family, response, message):
    with pytest.raises(DataError, match=f"'y'.*{message}"):
        family().read(response, None)


def test_rounding_error_in_counts_is_forgiven():
    assert_array_equal(Poisson().read(raw([0.07 * 100, 0.3 - 0.1 * 3]), None).y, [7, 0])


def test_booleans_are_numbers_to_a_gaussian():
    y = Gaussian().read(raw([1, 0], (False, True)), None).y
    assert_array_equal(y, [1.0, 0.0], strict=True)


@pytest.mark.parametrize("family", [Binomial(), Poisson()])
def test_discrete_families_refuse_var_weights(family):
    with pytest.raises(InputError, match=r"cbind.*exposure.*freq_weights"):
        family.read(raw([0, 1]), np.ones(2))


@pytest.mark.parametrize("family", [Gaussian(), Gamma()])
def test_var_weights_are_the_size(family):
    assert_array_equal(family.read(raw([1, 2]), np.array([3.0, 4])).size, [3, 4])
    with pytest.raises(DataError, match="var_weights must be positive"):
        family.read(raw([1, 2]), np.array([3.0, 0]))


@pytest.mark.parametrize(
    ("training", "new", "y"),
    [
        (raw([0, 1], ("no", "yes")), raw([0, 1], ("yes", "no")), [1, 0]),
        (raw([0, 1], ("no", "yes")), raw([0, 0], ("yes",)), [1, 1]),
        (raw([0, 1], (False, True)), raw([1, 0]), [1, 0]),
        (raw([0, 1]), raw([1, 0], (False, True)), [1, 0]),
        (raw([0, 1], (1, 2)), raw([2, 1]), [1, 0]),
        (raw([[1, 2]]), raw([1, 0]), [1, 0]),
    ],
)
def test_new_responses_are_matched_by_label(training, new, y):
    like = Binomial().read(training, None)
    assert_array_equal(Binomial().read_new(new, None, like).y, y)


def test_an_unseen_label_in_new_data_is_refused():
    like = Binomial().read(raw([0, 1], ("no", "yes")), None)
    with pytest.raises(DataError, match=r"'maybe' in row 101.*'no', 'yes'"):
        Binomial().read_new(raw([1, 0], ("maybe", "no")), None, like)


@pytest.mark.parametrize(
    ("family", "sides"),
    [
        *[(Binomial(link), [-1, 0, 1]) for link in Binomial.links if link != "log"],
        (Binomial("log"), [-1, 0, 0]),
        (Poisson(), [-1, 0, 0]),
        (Poisson("identity"), [0, 0, 0]),
        (Gaussian(), [0, 0, 0]),
    ],
)
def test_boundary_marks_rows_that_pull_eta_without_end(family, sides):
    assert_array_equal(family.boundary(np.array([0.0, 1, 3]), np.full(3, 3.0)), sides)


@pytest.mark.parametrize(
    ("family", "message"),
    [
        ("logistic", r"Unknown family 'logistic'.*'binomial'"),
        (Poisson, r"family=Poisson\(\)"),
        (sm.families.Poisson(), r"statsmodels.*bg\.families"),
        (None, "Unknown family"),
    ],
)
def test_an_unknown_family_is_refused(family, message):
    with pytest.raises(InputError, match=message):
        resolve(family)

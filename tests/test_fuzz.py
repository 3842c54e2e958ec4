"""A seeded slice of `benchmarks.fuzz`, and the caps that it runs under."""

import sys
from collections import Counter

import pytest

if sys.platform != "linux":
    pytest.skip("only Linux enforces the cap on memory", allow_module_level=True)

from benchmarks import capped, fuzz


@pytest.mark.parametrize(
    ("work", "cases", "accepted"), [(fuzz.try_formula, 200, "fitted"), (fuzz.try_file, 150, "used")]
)
def test_only_the_librarys_own_errors_come_out(work, cases, accepted):
    outcomes = list(capped.capped(work, range(cases), seconds=30))
    assert [each for each in outcomes if each.kind in fuzz.FAULTS] == []
    kinds = Counter(each.kind for each in outcomes)
    assert kinds.total() == cases
    assert {"refused", accepted} <= set(kinds)


def test_each_way_of_going_wrong_is_told_from_a_refusal():
    programs = {
        "1 / 0": "failed",
        "import bayesglm; raise bayesglm.InputError": "refused",
        "bytearray(2**32)": "failed",
        "while True: pass": "out of time",
        "import os; os._exit(3)": "failed",
    }
    outcomes = capped.capped(exec, programs, seconds=0.5)
    assert {each.number: each.kind for each in outcomes} == programs

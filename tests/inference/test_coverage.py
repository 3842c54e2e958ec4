"""A small, seeded slice of the coverage study."""

import pandas as pd
import pytest

from benchmarks.coverage import trial
from benchmarks.simulated import RECIPES

SMALL = {"rows": (10, 200), "columns": (2, 5)}


def test_intervals_cover_at_their_nominal_rate():
    per_family = -(-160 // len(RECIPES))
    cases = [(name, index) for name in RECIPES for index in range(per_family)]
    trials = pd.DataFrame(trial(case, long_draws=0, **SMALL) for case in cases)
    assert trials["reliable"].all()
    for level in 50, 95:
        cover = trials[f"cover{level}"]
        assert cover.mean() == pytest.approx(level / 100, abs=3 * cover.sem())


@pytest.mark.parametrize("name", RECIPES)
def test_a_reliable_fit_agrees_with_a_long_run(name):
    found = trial((name, 0), seed=1, long_draws=2**15, **SMALL)
    assert found["reliable"]
    assert not found["outside"]

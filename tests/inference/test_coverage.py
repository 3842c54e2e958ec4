"""With parameters drawn from the prior, intervals hold the true values at their nominal rate."""

import warnings
import zlib

import numpy as np
import pandas as pd
import pytest

import bayesglm as bg
from tests.inference.simulated import RECIPES, problem


def trial(name, index):
    rng = np.random.default_rng([0, zlib.crc32(name.encode()), index])
    model, truth = problem(name, rng)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bg.BayesGLMWarning)
        results = model.fit(progress=False)
    found = {"reliable": results.diagnostics.reliable}
    for level in 0.5, 0.95:
        limits = results.summary_frame(alpha=1 - level).loc[truth.index]
        found[level] = truth.between(limits["lower"], limits["upper"]).mean()
    return found


def test_intervals_cover_at_their_nominal_rate():
    trials = pd.DataFrame(trial(name, index) for name in RECIPES for index in range(10))
    assert trials["reliable"].all()
    for level in 0.5, 0.95:
        assert trials[level].mean() == pytest.approx(level, abs=3 * trials[level].sem())

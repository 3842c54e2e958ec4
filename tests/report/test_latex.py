"""Compile the LaTeX of reports, where pdflatex is installed."""

import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import bayesglm as bg

pytestmark = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")

AWKWARD = [
    "a_b % c & d #1",
    "[low] {x} $5",
    "*x < 2 > y | ~z^2 \\input",
    'café Größe niño "q"',
    "dose μg ≥ 5 β Δ",
    "Łódź Gdańsk żółć ę þ",
    "年龄 возраст",
    "a very long name " * 9,
    "unbroken_" * 12,
]


def fit(names):
    rng = np.random.default_rng(0)
    exog = pd.DataFrame(rng.normal(size=(400, len(names))), columns=names)
    return bg.GLM(rng.normal(size=400), exog, bg.families.Gaussian(sigma=1.0)).fit()


def compiled(folder, *summaries):
    """The log of a run that succeeded."""
    body = "\n\n".join(summary.as_latex() for summary in summaries)
    source = f"\\documentclass{{article}}\n\\begin{{document}}\n{body}\\end{{document}}\n"
    (folder / "report.tex").write_text(source, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "report.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1500:]
    return done.stdout


def test_awkward_names_compile_and_stay_within_the_margins(tmp_path):
    results = fit(AWKWARD)
    log = compiled(tmp_path, results.summary(), results.get_margeff().summary())
    assert "Overfull" not in log


def test_hundreds_of_rows_run_on_over_pages(tmp_path):
    log = compiled(tmp_path, fit([f"x_{at}" for at in range(200)]).summary())
    assert "Overfull" not in log
    assert int(re.search(r"\((\d+) pages?", log)[1]) >= 5


def test_ratios_notes_and_contrasts_compile(tmp_path):
    results = bg.glm(
        "HG ~ NV + I(PI / 1e6) + EH", bg.datasets.load("endometrial"), "binomial"
    ).fit()
    log = compiled(tmp_path, results.summary(exp=True), results.contrast("NV").summary())
    assert "Overfull" not in log

"""Files that a release wrote answer as they did, and still update, refit and save."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import bayesglm as bg
from tests.storage.frozen_models import OWN, VALUES, answers, exog, rows, unused_tags
from tests.storage.saved_models import FIXTURES

FILES = sorted(FIXTURES.glob("*/every-tag/*.bglm"))
WHOLE = [path for path in FILES if ".rowless" not in path.name]
pytestmark = pytest.mark.filterwarnings(
    "ignore::bayesglm.AccuracyWarning", "ignore:Passing more than 2 positional:DeprecationWarning"
)


def each_of(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda p: f"{p.parts[-3]}/{p.stem}")


def recorded(path):
    return json.loads(path.with_suffix(".json").read_text())


def assert_answers(found, expected, where="the results"):
    """Later releases may answer more, but no less."""
    if isinstance(expected, dict):
        for name, each in expected.items():
            assert name in found, f"{where} have no {name}"
            assert_answers(found[name], each, name)
    elif np.asarray(expected).dtype.kind == "f" and np.size(expected):
        np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-10, err_msg=where)
    else:
        np.testing.assert_equal(found, expected, err_msg=where)


def test_the_files_of_format_1_hold_every_tag():
    tags = set()
    for path in FIXTURES.glob("format-1/every-tag/*.bglm"):
        with zipfile.ZipFile(path) as members:
            document = json.loads(members.read("results.json"))
        assert document["format"] == 1
        tags |= {record["class"] for record in document["records"] if "class" in record}
    assert tags == set(json.loads((FIXTURES / "format-1" / "fields.json").read_text()))
    assert len(tags) == 142


@pytest.mark.parametrize("folder", list(FIXTURES.glob("format-2/every-tag")))
def test_the_files_of_format_2_hold_every_tag(folder):
    assert unused_tags(folder) == set()
    assert repr(bg.load(folder / "values.bglm", OWN).model.family.link.values) == repr(VALUES)


@each_of(FILES)
def test_a_file_answers_as_recorded_and_saves_again(path, tmp_path):
    loaded = bg.load(path, OWN)
    assert_answers(answers(loaded), recorded(path))
    loaded.save(tmp_path / "again")
    again = bg.load(tmp_path / "again", OWN)
    assert_answers(answers(again), recorded(path))
    assert str(again.summary()) == str(loaded.summary())


@each_of([path for path in WHOLE if path.stem not in ("peaks", "carried")])
def test_a_refit_has_the_priors_of_the_file(path):
    loaded = bg.load(path, OWN)
    if loaded.method == "mcmc" or path.stem in ("spike", "trials"):
        again = loaded.model.fit("mcmc", draws=128)  # too short for its numbers to be compared
        assert list(again.summary_frame().index) == list(loaded.summary_frame().index)
    else:
        again = loaded.model.fit("auto" if loaded.method == "conjugate" else loaded.method)
        assert (abs(again.params - loaded.params) <= 0.1 * loaded.bse).all()
    pd.testing.assert_frame_equal(again.prior_summary(), loaded.prior_summary())


@each_of(FILES)
def test_an_update_has_the_priors_of_the_file(path):
    loaded, more, options = bg.load(path, OWN), rows().iloc[4:8], {}
    if path.stem == "stacked":
        more = more.assign(x=1)
    if not loaded.model.reader.formula:
        more = np.ones(4), sparse.csr_array(exog(4, len(loaded.params)))
        options = {"offset": 1.5} if path.stem == "array" else {}
    if loaded.method == "mcmc" or path.stem in ("spike", "bounded"):
        options = {"method": "mcmc", "draws": 128}
    elif loaded.method not in ("conjugate", "mle"):
        options = {"method": "laplace", "refit": path in WHOLE}
    if path.stem in ("slopes.rowless", "correlated.rowless", "levels.rowless"):
        with pytest.raises(bg.UndefinedError, match="remove_data=True"):
            loaded.update(more)
        return
    updated = loaded.update(more, **options)
    assert updated.nobs == loaded.nobs + (more["w"].sum() if "conjugate" in path.stem else 4)
    pd.testing.assert_frame_equal(updated.prior_summary(), loaded.prior_summary())
    if path not in WHOLE and loaded.method == "conjugate":
        whole = bg.load(str(path).replace(".rowless", ""), OWN).update(more)
        np.testing.assert_allclose(updated.params, whole.params, rtol=1e-4, atol=1e-8)


def test_trials_of_new_rows_in_a_file_of_format_1_without_rows():
    folder, new = FIXTURES / "format-1/every-tag", {"x": [0.5], "year": [3000]}
    whole, rowless = (bg.load(folder / name) for name in ("total.bglm", "total.rowless.bglm"))
    found, expected = (each.get_prediction(new).summary_frame() for each in (rowless, whole))
    pd.testing.assert_frame_equal(found, expected)

"""The schema: all that results can hold has a name in it, and files of every format open."""

import importlib
import inspect
import json
import pkgutil
import re
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest

import bayesglm as bg
from bayesglm.data.formula import Reader
from bayesglm.data.formula.bases import CurveBasis
from bayesglm.inference.fit import Check
from bayesglm.posterior.base import Posterior
from bayesglm.posterior.pruned import Pruned
from bayesglm.posterior.sketch import Sketch
from bayesglm.priors.assign import GivenCorrelations
from bayesglm.priors.base import Prior
from bayesglm.storage import schema
from bayesglm.storage.plain import FORMS
from tests.storage import frozen_models
from tests.storage.saved_models import FIXTURES, fitted, numbers
from tests.storage.test_frozen import assert_answers, recorded

MANUAL = Path(__file__).parents[2] / "docs" / "saving.md"


def document_of(path):
    with zipfile.ZipFile(path) as members:
        return json.loads(members.read("results.json"))


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*/*.bglm")), ids=lambda path: path.name)
def test_kept_files_give_their_numbers(path):
    expected = json.loads((path.parent / "expected.json").read_text())[path.name.split(".")[0]]
    found = numbers(bg.load(path))
    for name in "names", "notes":
        assert found[name] == expected[name]
    for name in "summary", "evidence", "predictions":
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-7, atol=1e-10)


def test_every_class_that_results_can_hold_is_listed():
    held = bg.families.Family, bg.links.Link, Prior, Posterior, CurveBasis, Reader
    names = [each.name for each in pkgutil.walk_packages(bg.__path__, "bayesglm.")]
    # An objective's posterior belongs to no Results, and partitions are never saved.
    unsaved = "bayesglm.objective", "bayesglm.data.partitioned", "bayesglm.analysis"
    modules = [importlib.import_module(name) for name in names if not name.startswith(unsaved)]
    classes = {
        kind
        for module in modules
        for _, kind in inspect.getmembers(module, inspect.isclass)
        if kind.__module__ == module.__name__
    }
    concrete = {
        kind
        for kind in classes
        if issubclass(kind, (*held, Check))
        if not inspect.isabstract(kind) and not kind.__subclasses__()
    }
    declared = {kind for kind in classes if isinstance(vars(kind).get("schema"), str)}
    # These last only while a prediction is made, or while a model is built.
    assert (concrete | declared) - set(schema.NAMES) == {Sketch, Pruned, GivenCorrelations}
    assert not schema.KINDS.keys() & {*FORMS, "array", "library", "supplied", "member", "own"}


def test_an_absent_field_takes_its_default():
    @dataclass(frozen=True)
    class Grown:
        old: int
        plain: float = 2.0
        made: dict = field(default_factory=dict)

    assert schema.build(Grown, {"old": 1}) == Grown(1)
    with pytest.raises(ValueError, match="'old' is absent"):
        schema.build(Grown, {"plain": 1.0})
    with pytest.raises(bg.InputError, match=r"'newer'.*Upgrade"):
        schema.build(Grown, {"old": 1, "newer": 2})


@pytest.mark.parametrize("remove_data", [False, True])
def test_the_manual_describes_every_section(remove_data, tmp_path):
    fitted("splines").save(tmp_path / "saved", remove_data=remove_data)
    document = document_of(tmp_path / "saved")
    described = set(re.findall(r"`(\w+)`", MANUAL.read_text().partition("## The format")[2]))
    sections = [each for each in document.values() if isinstance(each, dict) and "is" not in each]
    assert {*document, *(key for each in sections for key in each)} - described == set()
    assert document["format"] == 2
    assert document["family"]["is"] == "family.gaussian"
    assert document["priors"]["coefficients"][0][0]["prior"]["is"] == "prior.normal"


def test_the_manual_describes_every_record():
    described = set(re.findall(r"`([\w.]+)`", MANUAL.read_text().partition("### Records")[2]))
    public = *bg.families.__all__, *bg.links.__all__, *bg.priors.__all__
    private = {name for name, kind in schema.KINDS.items() if kind.__name__ not in public}
    assert {*private, *FORMS} - described == set()


@pytest.mark.filterwarnings("ignore::bayesglm.BayesGLMWarning")
def test_the_script_freezes_the_present_format(tmp_path):
    models = {name: frozen_models.MODELS[name] for name in ("terms", "own", "array")}
    frozen_models.freeze(tmp_path, models)
    assert len(paths := list(tmp_path.glob("*.bglm"))) == 5
    for name, fit in models.items():
        expected = frozen_models.answers(fit())
        assert_answers(recorded(tmp_path / f"{name}.bglm"), expected)
    assert {document_of(path)["format"] for path in paths} == {2}

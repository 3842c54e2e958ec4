"""Files of every format go on opening."""

import importlib
import inspect
import json
import pkgutil

import numpy as np
import pytest

import bayesglm as bg
from bayesglm.data.design.base import Design
from bayesglm.data.formula import Reader
from bayesglm.inference.fit import Check
from bayesglm.posterior.base import Posterior
from bayesglm.priors.base import Prior
from bayesglm.priors.densities import StandardDensity
from bayesglm.storage import formats
from bayesglm.storage.classes import CLASSES
from tests.storage.saved_models import FIXTURES, fitted, numbers


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*/*.bglm")), ids=lambda path: path.name)
def test_kept_files_give_their_numbers(path):
    expected = json.loads((path.parent / "expected.json").read_text())[path.name.split(".")[0]]
    found = numbers(bg.load(path))
    for name in "names", "notes":
        assert found[name] == expected[name]
    for name in "summary", "evidence", "predictions":
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-7, atol=1e-10)


def test_every_format_has_files_and_a_migration():
    assert set(formats.MIGRATIONS) == set(range(1, formats.FORMAT))
    for number in range(1, formats.FORMAT + 1):
        assert list(FIXTURES.glob(f"format-{number}/*.bglm"))


def test_migrations_run_in_order(tmp_path, monkeypatch):
    fitted("zellner").save(tmp_path / "old")

    def noting(text):
        def migrate(document):
            document["records"][-1]["fields"]["notes"]["tuple"].append(text)
            return document

        return migrate

    first = formats.FORMAT
    monkeypatch.setattr(formats, "FORMAT", first + 2)
    monkeypatch.setattr(formats, "MIGRATIONS", {first: noting("a"), first + 1: noting("b")})
    assert bg.load(tmp_path / "old").notes[-2:] == ("a", "b")


def test_every_class_that_results_can_hold_is_listed():
    held = bg.families.Family, bg.links.Link, Prior, StandardDensity, Posterior, Design, Reader
    names = [each.name for each in pkgutil.walk_packages(bg.__path__, "bayesglm.")]
    # An objective's posterior belongs to no Results, and partitions are never saved.
    unsaved = "bayesglm.objective", "bayesglm.data.partitioned"
    modules = [importlib.import_module(name) for name in names if not name.startswith(unsaved)]
    concrete = {
        kind
        for module in modules
        for _, kind in inspect.getmembers(module, inspect.isclass)
        if issubclass(kind, (*held, Check)) and kind.__module__ == module.__name__
        if not inspect.isabstract(kind) and not kind.__subclasses__()
    }
    assert concrete - set(CLASSES.values()) == set()

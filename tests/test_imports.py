"""Imports point one way, the numerical core stays apart, and `import bayesglm` stays light."""

import ast
import subprocess
import sys
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import bayesglm as bg
from bayesglm.inference.plan import METHODS

PACKAGE = Path(bg.__file__).parent

# From the bottom up. A module is in the layer with the longest name that matches its own.
LAYERS = [
    "errors phrases arrays caching progress text version",
    "arguments",
    "linalg",
    "data.design datasets",
    "data.formula links",
    "priors",
    "families",
    "posterior data",
    "inference",
    "objective",
    "fitting",
    "analysis",
    "report",
    "storage",
    "results",
    "model",
    "sklearn",
    "__init__",
]
HEIGHTS = {name: height for height, names in enumerate(LAYERS) for name in names.split()}

MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts): path
    for path in sorted(PACKAGE.rglob("*.py"))
}
CORE = [module for module in MODULES if module.startswith(("inference.", "posterior."))]


@cache
def tree_of(module):
    return ast.parse(MODULES[module].read_text(encoding="utf-8"))


def imports(node):
    """The full names that code imports, for annotations and inside functions too."""
    for child in ast.walk(node):
        if isinstance(child, ast.Import):
            yield from (alias.name for alias in child.names)
        elif isinstance(child, ast.ImportFrom):
            assert child.level == 0, "Use absolute imports."
            yield from (f"{child.module}.{alias.name}" for alias in child.names)


def own_imports(node):
    return [
        name.removeprefix("bayesglm.") for name in imports(node) if name.startswith("bayesglm.")
    ]


def owner(name, candidates):
    """The longest of the candidates that is `name` or holds it."""
    while name and name not in candidates:
        name = name.rpartition(".")[0]
    return name


def test_every_module_has_a_layer():
    assert [module for module in MODULES if not owner(module, HEIGHTS)] == []


def test_imports_between_layers_point_down():
    upward = [
        f"{module} imports {name}"
        for module in MODULES
        for name in own_imports(tree_of(module))
        if (target := owner(name, HEIGHTS) or "__init__") != (source := owner(module, HEIGHTS))
        and HEIGHTS[target] >= HEIGHTS[source]
    ]
    assert upward == []


def test_modules_form_no_cycle():
    known = {module.removesuffix(".__init__"): module for module in MODULES}
    graph = {
        short: {owner(name, known) for name in own_imports(tree_of(module))} - {short}
        for short, module in known.items()
    }
    order = TopologicalSorter(graph).static_order()  # a cycle raises, and is named
    assert set(order) >= set(known)


def test_no_import_of_the_library_is_put_off():
    """Only the package's own front page is lazy, which keeps `import bayesglm` quick."""
    late = [
        f"{module} imports {name}"
        for module in MODULES.keys() - {"__init__"}
        for node in tree_of(module).body
        if not isinstance(node, ast.Import | ast.ImportFrom)
        for name in own_imports(node)
    ]
    assert late == []


def compares_a_method(tree):
    """Whether a method's name is an operand or a pattern, or one of the values that one holds."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Compare | ast.MatchValue):
            texts = {each.value for each in ast.walk(node) if isinstance(each, ast.Constant)}
            if texts & set(METHODS):
                return True
    return False


def test_few_files_compare_a_methods_name():
    outside = [module for module in MODULES if not module.startswith("storage.")]
    found = [module for module in outside if compares_a_method(tree_of(module))]
    assert len(found) <= 3, found


def test_the_results_module_keeps_its_released_names():
    from bayesglm.results import Diagnostics, Prediction, Results, Summary

    res = bg.glm("y ~ 1", {"y": [1.0, 2.0, 4.0]}).fit()
    found = res, res.summary(), res.diagnostics, res.get_prediction()
    assert tuple(map(type, found)) == (Results, Summary, Diagnostics, Prediction)


def test_the_core_knows_no_frames_formulas_plots_or_families():
    barred = {"pandas", "patsy", "matplotlib"}
    barred |= {f"bayesglm.{name}" for name in ("data.formula", "families", "links", "report")}
    found = [
        f"{module} imports {name}"
        for module in CORE
        for name in imports(tree_of(module))
        if owner(name, barred)
    ]
    assert found == []


def test_the_core_never_asks_which_family_or_prior_it_has():
    found = [
        f"{module} imports {name}"
        for module in CORE
        for name in imports(tree_of(module))
        if name.startswith("bayesglm.priors.") and name.rpartition(".")[2] in bg.priors.__all__
    ]
    questions = "family.name", "family.link", "family.__class__"
    found += [
        f"{module} reads {question}"
        for module in CORE
        for question in questions
        if question in MODULES[module].read_text(encoding="utf-8")
    ]
    assert found == []


def test_importing_the_library_loads_nothing_slow():
    slow = {"matplotlib", "tqdm", "dask", "arviz", "xarray"}
    slow |= {"scipy.stats", "scipy.optimize", "scipy.interpolate"}
    command = [sys.executable, "-c", "import sys, bayesglm; bayesglm.glm; print(*sys.modules)"]
    loaded = subprocess.check_output(command, cwd=PACKAGE.parent, text=True).split()
    assert "bayesglm.results" in loaded
    assert slow.isdisjoint(loaded), slow.intersection(loaded)

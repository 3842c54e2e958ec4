"""Imports point one way, the numerical core stays apart, and `import bayesglm` stays light."""

import ast
import subprocess
import sys
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import bayesglm as bg

PACKAGE = Path(bg.__file__).parent

# From the bottom up. A module is in the layer with the longest name that matches its own.
LAYERS = [
    "errors phrases arrays progress text version",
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


def imports(node, *, late=True, for_types=False):
    """The full names that code imports; `late` ones are inside functions."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Import):
            yield from (alias.name for alias in child.names)
        elif isinstance(child, ast.ImportFrom):
            assert child.level == 0, "Use absolute imports."
            yield from (f"{child.module}.{alias.name}" for alias in child.names)
        elif not (
            isinstance(child, ast.expr)
            or (isinstance(child, ast.FunctionDef) and not late)
            or (is_for_types(child) and not for_types)
        ):
            yield from imports(child, late=late, for_types=for_types)


def is_for_types(node):
    return isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"


def own_imports(module):
    """What a module imports from the library at run time."""
    names = imports(tree_of(module))
    return [name.removeprefix("bayesglm.") for name in names if name.startswith("bayesglm.")]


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
        for name in own_imports(module)
        if (target := owner(name, HEIGHTS) or "__init__") != (source := owner(module, HEIGHTS))
        and HEIGHTS[target] >= HEIGHTS[source]
    ]
    assert upward == []


def test_modules_form_no_cycle():
    known = {module.removesuffix(".__init__"): module for module in MODULES}
    graph = {
        short: {owner(name, known) for name in own_imports(module)} - {short}
        for short, module in known.items()
    }
    order = TopologicalSorter(graph).static_order()  # a cycle raises, and is named
    assert set(order) >= set(known)


def test_the_core_knows_no_frames_formulas_plots_or_families():
    barred = {"pandas", "patsy", "matplotlib"}
    barred |= {f"bayesglm.{name}" for name in ("data.formula", "families", "links", "report")}
    found = [
        f"{module} imports {name}"
        for module in CORE
        for name in imports(tree_of(module), for_types=True)
        if owner(name, barred)
    ]
    assert found == []


def test_the_core_never_asks_which_family_or_prior_it_has():
    found = [
        f"{module} imports {name}"
        for module in CORE
        for name in imports(tree_of(module), for_types=True)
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

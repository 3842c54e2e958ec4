"""Run the Python blocks of the README and of each page of the manual.

A `text` block straight after a Python block is what that block prints, and must be up to date.
To rewrite those blocks, the pictures in docs/img and the notebook from the code, run

    python tests/test_docs.py [PAGE ...]
"""

import contextlib
import io
import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import nbclient
import nbformat
import pytest

import bayesglm as bg
from bayesglm.inference import tolerances

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(
    r"^(?P<indent> *)```python\b[^\n]*\n(?P<code>.*?)^(?P=indent)```"
    r"(?:\n+```text\n(?P<output>.*?)^```)?",
    re.MULTILINE | re.DOTALL,
)
PICTURE = re.compile(r"!\[[^\]]*\]\(([^)]+)\)")
NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e[+-]\d+)?")
# Rounding can send a sampler on for one more batch, so what it says of its effort is not compared.
EFFORT = re.compile(r"\d+ draws leave a Monte Carlo error of \S+ sd| \(standard error 0\.0[0-2]\)")
# Notes list names by the size of a figure, and near ties can swap.
NAMES = re.compile(r"(?:[^\s,]+, )*[^\s,]+ and [^\s,]+")
PAGES = [
    page.relative_to(ROOT).as_posix()
    for page in [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/**/*.md"))]
    if BLOCK.search(page.read_text(encoding="utf-8"))
]
NOTEBOOK = ROOT / "docs/walkthrough-separation.ipynb"


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def code_of(block):
    return re.sub(f"^{block['indent']}", "", block["code"], flags=re.MULTILINE)


def run(text, name):
    """Run a page's code, and return the page with what it really prints."""
    namespace = {"__name__": "__main__"}

    def refreshed(block):
        # The padding gives a traceback the page's line numbers.
        code = "\n" * text.count("\n", 0, block.start("code")) + code_of(block)
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(code, ROOT / name, "exec"), namespace)
        if block["output"] is None:
            return block[0]
        output = "".join(line.rstrip() + "\n" for line in printed.getvalue().splitlines())
        return text[block.start() : block.start("output")] + output + "```"

    plt.switch_backend("Agg")
    try:
        return BLOCK.sub(refreshed, text)
    finally:
        plt.close("all")


def agree(shown, real):
    """Whether two texts differ by no more than another machine's Monte Carlo error."""
    (words, numbers), (real_words, real_numbers) = map(substance, (shown, real))
    return words == real_words and all(map(close, numbers, real_numbers))


def substance(text):
    """The words and the numbers, without what may differ between machines."""
    text = " ".join(re.sub(r"(?<=\d),(?=\d)|<(?=0\.001)|>(?=0\.999)", "", text).split())
    text = EFFORT.sub("", text)
    text = NAMES.sub(lambda names: " ".join(sorted(re.split(", | and ", names[0]))), text)
    return NUMBER.sub("#", text), NUMBER.findall(text)


def close(old, new):
    decimals = len(old.partition(".")[2])
    digit = 10.0**-decimals if decimals else 0
    noise = max(1.5 * digit, min(20 * digit, 0.02))
    return float(old) == pytest.approx(float(new), rel=0.05, abs=noise)


def notebook_of(text):
    """A page as a notebook, without outputs. Its figures show in place and write no files."""
    cells, start = [], 0
    for block in BLOCK.finditer(text):
        code = re.sub(r"^(.*)\.savefig\(.*\)$", r"figure = \1", code_of(block), flags=re.MULTILINE)
        cells += [("markdown", text[start : block.start()]), ("code", code)]
        start = block.end()
    cells.append(("markdown", text[start:]))
    made = [
        getattr(nbformat.v4, f"new_{kind}_cell")(source, id=f"cell-{at}")
        for at, (kind, raw) in enumerate(cells)
        if (source := PICTURE.sub("", raw).strip())
    ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook = nbformat.v4.new_notebook(cells=made, metadata={"kernelspec": kernel})
    return nbformat.writes(notebook) + "\n"


def rewrite(page):
    """Replace a page's outputs, pictures and notebook by what its code makes."""
    path = ROOT / page
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        text = run(read(page), page)
        for link in PICTURE.findall(text):
            if Path(Path(link).name).exists():
                shutil.copyfile(Path(link).name, path.parent / link)
    path.write_text(text, encoding="utf-8")
    if path.with_suffix(".ipynb") == NOTEBOOK:
        NOTEBOOK.write_text(notebook_of(text), encoding="utf-8")


def test_python_blocks_share_a_namespace_and_refresh_their_output():
    page = "```sh\nls\n```\n- item\n\n    ```python\n    a = 2\n    ```\n"
    page += "```python\nprint('a is', a)\n```\n\n```text\n{}\n```\nEnd.\n"
    assert run(page.format("stale"), "page.md") == page.format("a is 2")


def test_a_changed_word_or_number_is_stale():
    assert agree("mean  2.51", "mean 2.50")
    assert not agree("mean 2.51", "mean 2.91")
    assert not agree("mean 2.51", "median 2.51")
    assert not agree("rate 0.00327", "rate 0.00654")
    assert not agree("rests on NV and EH", "rests on NV and PI")


def test_a_sampler_may_differ_in_its_effort_but_not_in_its_verdict():
    line = "importance, {}. {} draws leave a Monte Carlo error of {}sd. Mean {}".format
    shown = line("reliable", "8,167", "0.003 ", 2.51)
    assert agree(shown, line("reliable", "16,321", "0.002\n   ", 2.51))
    assert not agree(shown, line("unreliable", "8,167", "0.003 ", 2.51))
    assert not agree(shown, line("reliable", "8,167", "0.003 ", 2.91))
    assert agree("NV, EH and PI: >0.999", "EH, NV and PI: 0.999")


@pytest.mark.parametrize("page", PAGES)
def test_page_runs_and_shows_what_it_prints(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shown = read(page)
    real = run(shown, page)
    assert agree(shown, real) or shown == real, f"Run: python tests/test_docs.py {page}"
    for link in PICTURE.findall(shown):
        assert ((ROOT / page).parent / link).exists()


@pytest.mark.parametrize("page", [page for page in PAGES if "walkthrough" in page])
def test_a_walkthrough_is_under_25_lines(page):
    lines = "".join(map(code_of, BLOCK.finditer(read(page)))).splitlines()
    assert len(list(filter(None, lines))) < 25


@pytest.mark.parametrize(
    ("module", "page"),
    [(bg, "models"), (bg.datasets, "models"), (bg.priors, "priors")]
    + [(module, "families") for module in (bg.families, bg.links)],
)
def test_the_reference_lists_every_public_name(module, page):
    listed = set(re.findall(r"\w+", read(f"docs/api/{page}.md")))
    with_own_page = {"Results", "families", "links", "priors", *dir(bg.errors)}
    assert set(module.__all__) - with_own_page <= listed


def test_the_stated_limits_of_the_checks_are_those_in_force():
    stated = re.findall(r"^\| `(\w+)` \|.*\| ([\d.]+) \|$", read("docs/methods.md"), re.MULTILINE)
    assert {name: float(limit) for name, limit in stated} == tolerances.CORRECTION_LIMITS | {
        "left_over": tolerances.LEFT_OVER,
        "contrast": tolerances.CONTRAST,
        "residual": tolerances.UNSETTLED_SITES,
        "outside": tolerances.OUTSIDE,
        "misfit": tolerances.MISFIT,
        "level_error": tolerances.LEVEL_MISFIT,
        "rules_error": tolerances.UNSETTLED_RULES,
        "emulator_error": round(tolerances.UNSETTLED_EMULATOR * tolerances.MEAN_TARGET, 9),
    }


def test_the_readme_links_to_every_page():
    pages = {page.name for page in ROOT.glob("docs/*.md")}
    assert pages == set(re.findall(r"docs/([\w-]+\.md)", read("README.md")))


def test_the_notebook_is_its_page_and_runs(tmp_path):
    stored = read(NOTEBOOK)
    page = read(NOTEBOOK.with_suffix(".md"))
    assert json.loads(stored)["cells"] == json.loads(notebook_of(page))["cells"]
    done = nbclient.execute(nbformat.reads(stored, as_version=4), cwd=tmp_path)
    outputs = [output for cell in done.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in each.get("data", ()) for each in outputs) == page.count("savefig")
    assert "Odds" in "".join(each.get("text", "") for each in outputs).title()


if __name__ == "__main__":
    for each in sys.argv[1:] or PAGES:
        rewrite(each)

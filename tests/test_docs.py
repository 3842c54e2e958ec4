"""Run the Python blocks of the README and of each page of the manual."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^( *)```python\b[^\n]*\n(.*?)^\1```", re.MULTILINE | re.DOTALL)


def blocks(text):
    """Each block's code, padded so that a traceback gives its line number in the page."""
    for match in BLOCK.finditer(text):
        indent, code = match.groups()
        padding = "\n" * text.count("\n", 0, match.start(2))
        yield padding + re.sub(f"^{indent}", "", code, flags=re.MULTILINE)


PAGES = {
    page.relative_to(ROOT).as_posix(): code
    for page in [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/**/*.md"))]
    if (code := list(blocks(page.read_text(encoding="utf-8"))))
}


def test_only_python_blocks_are_found():
    text = "```sh\nls\n```\n```python\na = 1\n```\n- item\n\n    ```python\n    b = 2\n    ```\n"
    assert list(blocks(text)) == ["\n" * 4 + "a = 1\n", "\n" * 9 + "b = 2\n"]


@pytest.mark.parametrize("page", PAGES)
def test_page_runs(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("Agg")
    request.addfinalizer(lambda: plt.close("all"))
    namespace = {"__name__": "__main__"}
    for code in PAGES[page]:
        exec(compile(code, ROOT / page, "exec"), namespace)

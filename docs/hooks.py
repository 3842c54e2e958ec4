"""MkDocs hooks: the README as the home page, and mathematics that needs no script or network."""

import html
import re
from pathlib import Path

from latex2mathml.converter import convert
from mkdocs.structure.files import File

README = Path(__file__).resolve().parents[1] / "README.md"
MATHEMATICS = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)
CELL = re.compile(r"<td\b.*?</td>", re.DOTALL)


def on_files(files, config):
    home = README.read_text(encoding="utf-8").replace("](docs/", "](")
    files.append(File.generated(config, "index.md", content=home))


def on_page_content(content, **_):
    content = MATHEMATICS.sub(as_mathml, content)
    # GitHub needs a bar in a table's code to be escaped; MkDocs would show the backslash.
    return CELL.sub(lambda cell: cell[0].replace(r"\|", "|"), content)


def as_mathml(found):
    return convert(html.unescape(found[2]), display="block" if found[1] == "div" else "inline")

"""Write a summary as text, HTML, Markdown or CSV. The user's names stay text in each."""

from __future__ import annotations

import html
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import pandas as pd

from bayesglm.text import WIDTH, bullets, columns, left, one_line, wrap

_NARROWEST_NAMES = 16
# What CommonMark, GitHub or Pandoc would read as more than text.
_MARKUP = re.compile(
    r"""[\\`*_\[\]|#^@{}'"]     # emphasis, links, tables, superscripts, citations, curly quotes
    | (?<=-)- | (?<=\.)\.       # dashes and ellipses
    | :(?=[\w+-]+:|//)          # emoji and addresses
    | (?<=www)\.
    | ^[-+](?=\ ) | (?<=^\d)[.)](?=\ )  # lists""",
    re.VERBOSE,
)
_WORDS = "learned", "pruned"


class Section(NamedTuple):
    """Rows of a printed table under one title, which may be empty: a name, then its cells."""

    title: str
    rows: tuple[tuple[str, ...], ...]


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """What every format writes. `Summary` is its public face, and describes the fields."""

    title: str
    facts: tuple[tuple[str, tuple[str, ...]], ...]
    table: pd.DataFrame
    headings: tuple[str, ...]
    sections: tuple[Section, ...]
    notes: tuple[str, ...]
    by_model: bool = False


def panels(summary: Report, width: Callable[[str], float], room: float) -> Iterator[Report]:
    """A table of models in parts whose columns fit in `room`; any other table whole."""
    if not summary.by_model:
        yield summary
        return
    cells = (row[1:] for section in summary.sections for row in section.rows)
    widths = [max(map(width, column)) for column in zip(summary.headings, *cells, strict=True)]
    first = 0
    for stop in range(1, len(widths) + 1):
        if stop == len(widths) or sum(widths[first : stop + 1]) > room:
            sections = tuple(
                Section(title, tuple((name, *row[first:stop]) for name, *row in rows))
                for title, rows in summary.sections
            )
            yield replace(summary, headings=summary.headings[first:stop], sections=sections)
            first = stop


def as_text(summary: Report) -> str:
    """Plain text of at most 80 columns."""
    lines = [*wrap(one_line(summary.title), WIDTH), "=" * WIDTH]
    indent = max(len(topic) for topic, _ in summary.facts) + 2
    for topic, entries in summary.facts:
        hanging = " " * (indent + 2 * (len(entries) > 1))
        for at, entry in enumerate(entries):
            first = ("" if at else topic).ljust(indent)
            lines += wrap(one_line(entry), WIDTH, first=first, rest=hanging)
    for panel in panels(
        summary, lambda cell: columns(one_line(cell)) + 2, WIDTH - _NARROWEST_NAMES
    ):
        lines += ["-" * WIDTH, *_text_table(panel)]
    return "\n".join([*lines, "=" * WIDTH, *bullets(summary.notes)])


def _text_table(summary: Report) -> list[str]:
    rows = [row for section in summary.sections for row in section.rows]
    cells = list(zip(*(row[1:] for row in rows), strict=True))
    align = _centred if summary.by_model else _on_point
    table = [align(head, each) for head, each in zip(summary.headings, cells, strict=True)]
    if sum(_widths(table)) > WIDTH - _NARROWEST_NAMES:
        table = [[head, *each] for head, each in zip(summary.headings, cells, strict=True)]
    widths = _widths(table)
    indent = "  " if any(section.title for section in summary.sections) else ""
    longest = max(columns(one_line(row[0])) for row in rows) + len(indent)
    spare = max(WIDTH - sum(widths) - max(longest, _NARROWEST_NAMES), 0)
    widths = [width + min(spare // len(widths), 4) for width in widths]
    room = WIDTH - sum(widths)
    numbers = (
        "".join(
            " " * (width - columns(cell)) + cell for cell, width in zip(line, widths, strict=True)
        )
        for line in zip(*table, strict=True)
    )
    lines = [(" " * room + next(numbers)).rstrip(), "-" * WIDTH]
    for section in summary.sections:
        lines += wrap(one_line(section.title), WIDTH) if section.title else []
        for row in section.rows:
            name = indent + one_line(row[0])
            if columns(name) > room:
                # A name is never cut: a long one stands above its numbers.
                lines += wrap(one_line(row[0]), WIDTH, first=indent, rest=indent + "  ")
                name = ""
            lines.append((left(name, room) + next(numbers)).rstrip())
    return lines


def _widths(table: list[list[str]]) -> list[int]:
    return [max(map(columns, column)) + 2 for column in table]


def _centred(heading: str, cells: Sequence[str]) -> list[str]:
    column = [one_line(heading), *cells]
    width = max(map(columns, column))
    return [left(cell, (width + columns(cell)) // 2) for cell in column]


def _on_point(heading: str, cells: Sequence[str]) -> list[str]:
    """A column padded so that, set to the right, its decimal points line up under its heading."""
    tails = [len(cell) - cell.index(".") if "." in cell else 0 for cell in cells]
    longest = max(tails)
    tails = [longest if cell in _WORDS else tail for cell, tail in zip(cells, tails, strict=True)]
    padded = [cell + " " * (longest - tail) for cell, tail in zip(cells, tails, strict=True)]
    return [heading + " " * max(longest - max(len(heading) - 2, 3), 0), *padded]


def as_html(summary: Report) -> str:
    """A fragment of HTML."""

    def tag(name: str, text: str, side: str = "", attributes: str = "") -> str:
        style = f' style="text-align: {side}"' if side else ""
        return f"<{name}{attributes}{style}>{_html(text)}</{name}>"

    # Notebooks would otherwise read dollar signs in names as mathematics.
    lines = ['<div class="bayesglm-summary tex2jax_ignore mathjax_ignore">']
    lines += [f"<p>{tag('strong', summary.title)}</p>", "<table>"]
    for topic, entries in summary.facts:
        value = f'<td style="text-align: left">{"<br>".join(map(_html, entries))}</td>'
        lines.append(f"<tr>{tag('th', topic, 'left; vertical-align: top')}{value}</tr>")
    side = "center" if summary.by_model else "right"
    heads = "".join(tag("th", head, side) for head in summary.headings)
    lines += ["</table>", "<table>", f"<thead><tr><th></th>{heads}</tr></thead>", "<tbody>"]
    span = f' colspan="{len(summary.headings) + 1}"'
    for section in summary.sections:
        if section.title:
            lines.append(f"<tr>{tag('th', section.title, 'left', span)}</tr>")
        for name, *cells in section.rows:
            numbers = "".join(tag("td", cell, side) for cell in cells)
            lines.append(f"<tr>{tag('td', name, 'left')}{numbers}</tr>")
    lines += ["</tbody>", "</table>"]
    if summary.notes:
        lines += ["<ul>", *(tag("li", note) for note in summary.notes), "</ul>"]
    return "\n".join([*lines, "</div>"])


def _html(text: str) -> str:
    return _spaced(html.escape(one_line(text)))


def _spaced(markup: str) -> str:
    """Browsers fold runs of spaces, which would make two names look alike."""
    return re.sub("(?<= ) ", "&nbsp;", markup)


def as_markdown(summary: Report) -> str:
    """Markdown with a pipe table."""
    lines = [f"**{_markdown(summary.title)}**", ""]
    for topic, entries in summary.facts:
        lines.append(f"- **{topic}:** {'; '.join(map(_markdown, entries))}")
    count = len(summary.headings)
    table = [
        ["", *map(_markdown, summary.headings)],
        [":--", *[":-:" if summary.by_model else "--:"] * count],
    ]
    for section in summary.sections:
        if section.title:
            table.append([f"**{_markdown(section.title)}**", *[""] * count])
        table += [list(map(_markdown, row)) for row in section.rows]
    lines += ["", *(f"| {' | '.join(row)} |" for row in table)]
    if summary.notes:
        lines += ["", *(f"- {_markdown(note)}" for note in summary.notes)]
    return "\n".join(lines) + "\n"


def _markdown(text: str) -> str:
    escaped = _spaced(_MARKUP.sub(r"\\\g<0>", html.escape(one_line(text), quote=False)))
    # Not every dialect lets a backslash escape these two. A tilde between spaces is safe.
    return re.sub("(?<! )~|~(?! )", "&#126;", escaped.replace("$", "&#36;"))


def as_csv(summary: Report) -> str:
    """The table at full precision."""
    table = summary.table.rename(index=_inert).rename_axis("parameter")
    if summary.by_model:
        table.columns = [_inert(" ".join(pair)) for pair in table.columns]
        return table.to_csv(lineterminator="\n")
    titles = [_inert(section.title) for section in summary.sections for _ in section.rows]
    return (table.assign(group=titles) if any(titles) else table).to_csv(lineterminator="\n")


def _inert(text: str) -> str:
    """Text that a spreadsheet does not take for a formula."""
    text = one_line(text)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text

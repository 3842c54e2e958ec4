"""Write a summary as LaTeX that needs no packages, and fits the page of a plain article."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator

from bayesglm.report.formats import Report, panels
from bayesglm.text import one_line

_GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi mathit{o} pi rho "
    "varsigma sigma tau upsilon varphi chi psi omega"
)
_MATH = {chr(0x3B1 + at): "\\" + name for at, name in enumerate(_GREEK.split())} | {
    "Γ": r"\Gamma", "Δ": r"\Delta", "Θ": r"\Theta", "Λ": r"\Lambda", "Ξ": r"\Xi", "Π": r"\Pi",
    "Σ": r"\Sigma", "Φ": r"\Phi", "Ψ": r"\Psi", "Ω": r"\Omega", "≤": r"\leq", "≥": r"\geq",
    "≠": r"\neq", "≈": r"\approx", "∞": r"\infty", "\N{MINUS SIGN}": "-", "~": r"\sim",
    **{chr(0x2080 + digit): f"_{digit}" for digit in range(10)},
}  # fmt: skip
_ESCAPES = {
    **{character: "\\" + character for character in "#$%&_{}"},
    **{character: rf"\ensuremath{{{name}}}" for character, name in _MATH.items()},
    # Braces keep these from joining a ligature, or the command before them.
    **{character: "{" + character + "}" for character in "[]*`"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
}
# Beyond ASCII, pdfLaTeX's default fonts have these characters, and these accents.
_NATIVE = set("ßæÆœŒøØłŁ¡¿£€¥§°±²³µ·\xd7\u0131\u2013\u2014\u2018\u2019“”…")
_ACCENTS = dict(zip(map(chr, [*range(0x300, 0x305), 0x306, 0x307, 0x308, 0x30A, 0x30B, 0x30C,
                              0x323, 0x327]), "`'^~=u.\"rHvdc", strict=True))  # fmt: skip
# In ems of the small font: an article's line, the gap between columns, and a typical character.
_LINE, _GAP, _LETTER = 37.0, 0.9, 0.55
_NARROWEST_NAMES = 6.0
_LINES_PER_TABLE = 36
_LONG_WORD = 12


def as_latex(summary: Report) -> str:
    """A fragment of LaTeX, in which a long table comes in parts that each fit a page."""
    lines = [rf"\noindent\textbf{{{_text(summary.title)}}}\par\nobreak", r"\begingroup\small"]
    lines += [r"\setlength{\tabcolsep}{0.45em}", r"\noindent\begin{tabular}{@{}ll@{}}"]
    indent = _LETTER * max(len(topic) for topic, _ in summary.facts) + 2 * _GAP
    for topic, entries in summary.facts:
        for at, entry in enumerate(entries):
            lines.append(rf"{'' if at else _text(topic)} & {_beside(entry, indent)[0]} \\")
    lines.append(r"\end{tabular}")
    gap, side = r"\nobreak\medskip", "c" if summary.by_model else "r"
    for panel in panels(summary, lambda cell: _width(cell) + _GAP, _LINE - 1.5 * _NARROWEST_NAMES):
        headings = " & ".join(["", *map(_text, panel.headings)]) + r" \\"
        opening = rf"\noindent\begin{{tabular}}{{@{{}}l{side * len(panel.headings)}@{{}}}}"
        for part in _parts(panel):
            lines += ["", gap, opening, r"\hline", headings, r"\hline"]
            lines += [*part, r"\hline", r"\end{tabular}"]
            gap = r"\medskip"
    if summary.notes:
        items = (rf"\item {_text(note)}" for note in summary.notes)
        lines += ["", r"\begin{itemize}\raggedright", *items, r"\end{itemize}"]
    return "\n".join([*lines, r"\par\endgroup"]) + "\n"


def _parts(summary: Report) -> Iterator[list[str]]:
    """The table's rows, a page at a time, since a tabular cannot break."""
    cells = (row[1:] for section in summary.sections for row in section.rows)
    columns = zip(summary.headings, *cells, strict=True)
    numbers = sum(max(map(_width, column)) + _GAP for column in columns)
    part: list[str] = []
    used = 0
    for section in summary.sections:
        title = rf"\emph{{{_beside(section.title, 0)[0]}}}"
        for at, (name, *values) in enumerate(section.rows):
            text, height = _beside(name, min(numbers, _LINE - _NARROWEST_NAMES))
            if part and name and used + height > _LINES_PER_TABLE:
                yield part
                part, used = [], 0
            if section.title and not (at and part):
                part.append(rf"\multicolumn{{{len(values) + 1}}}{{@{{}}l@{{}}}}{{{title}}} \\")
                used += 1
            part.append(" & ".join([text, *map(_number, values)]) + r" \\")
            used += height
    yield part


def _width(cell: str) -> float:
    """At least a printed number's width, in ems."""
    signs = sum(map(cell.count, "-<>%P"))
    narrow = sum(map(cell.count, "[],. "))
    return 0.5 * len(cell) + 0.3 * signs - 0.2 * narrow + 0.7 * bool(re.search(r"\de", cell))


def _beside(text: str, taken: float) -> tuple[str, int]:
    """Text for what is left of a line after `taken` ems, and about how many lines it needs."""
    width = sum(map(_letters, text)) * _LETTER / (_LINE - taken)
    if width <= 1:
        return _text(text), 1
    box = rf"\parbox[t]{{\dimexpr\linewidth-{taken:.1f}em}}"
    return rf"{box}{{\raggedright {_text(text)}\strut}}", int(1.2 * width) + 1


def _letters(character: str) -> float:
    """How many typical characters one is as wide as."""
    if r"\else" in _character(character):
        return 8
    return 1.5 if character.isupper() or character in "mw%&<>=+~#@" else 1


def _text(text: str) -> str:
    def word(letters: str) -> str:
        # A long word may break after its punctuation, and anywhere rather than overflow.
        pieces = list(map(_character, letters))
        if len(letters) > _LONG_WORD:
            for at, letter in enumerate(letters[:-1]):
                if letter in "_:,)]/":
                    pieces[at] += r"\allowbreak{}"
                elif letters[max(at - _LONG_WORD, 0) : at + 1].isalnum() and at >= _LONG_WORD:
                    pieces[at] += r"\-"
        return "".join(pieces)

    words = unicodedata.normalize("NFC", one_line(text)).split(" ")
    return re.sub(r"(?<!\\)([-',])(?=\1)", r"\1{}", " ".join(map(word, words)))


def _character(character: str) -> str:
    if character.isascii() or character in _NATIVE or character in _ESCAPES:
        return _ESCAPES.get(character, character)
    base, *marks = list(unicodedata.normalize("NFD", character))
    if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        dotless = r"\i" if base == "i" and marks[0] < "\u0320" else base
        return rf"\{_ACCENTS[marks[0]]}{{{dotless}}}"
    # XeLaTeX and LuaLaTeX take any character. pdfLaTeX would stop, so it gets a stand-in.
    plain = base if base.isascii() and base.isalpha() else rf"[U+{ord(character):04X}]\allowbreak"
    return rf"\ifdefined\Umathcode {character}\else{{{plain}}}\fi{{}}"


def _number(cell: str) -> str:
    if not re.search(r"\d|inf", cell):
        return _text(cell)
    power = re.sub(r"e([+-]\d+)", lambda found: rf"{{\times}}10^{{{int(found[1])}}}", cell)
    power = re.sub(r",(?=\d)", "{,}", power)
    return "$" + re.sub("([<>])", r"{\1}", power).replace("inf", r"\infty") + "$"

"""Plain text for every layer: lines by the columns that they take, numbers by their uncertainty."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

WIDTH = 80

# A line may end after a space, or inside a long name after one of its separators.
_PIECES = re.compile(r"[^:_,(]*[:_,(]+|[^:_,(]+")
_MAX_CHARACTERS = 12
_MAX_DECIMALS = 6


def one_line(text: str) -> str:
    """The text with control characters, line breaks included, written as escapes."""
    if text.isprintable():
        return text
    kinds = ("Cc", "Cs", "Zl", "Zp")
    # An override of the writing direction would reverse the numbers that follow a name.
    turns = ("LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI")
    return "".join(
        ascii(c)[1:-1]
        if unicodedata.category(c) in kinds or unicodedata.bidirectional(c) in turns
        else c
        for c in text
    )


def columns(text: str) -> int:
    """How many columns the text takes: two for a wide character, none for an accent."""
    if text.isascii():
        return len(text)
    spacing = (c for c in text if not unicodedata.combining(c))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in spacing)


def left(text: str, width: int) -> str:
    """The text, padded on its right."""
    return text + " " * (width - columns(text))


def wrap(text: str, width: int, *, first: str = "", rest: str = "") -> list[str]:
    """Lines of at most `width` columns that start with `first`, then `rest`. Nothing is cut."""
    room = width - max(columns(first), columns(rest))
    lines = [""]
    for word in text.split(" "):
        for position, piece in enumerate(_pieces(word, room)):
            joined = lines[-1] + (" " if lines[-1] and position == 0 else "") + piece
            if columns(joined) <= room:
                lines[-1] = joined
            else:
                lines.append(piece)
    return [((rest if at else first) + line).rstrip() for at, line in enumerate(lines)]


def bullets(notes: Iterable[str]) -> list[str]:
    """Notes as a list, in lines that fit a terminal."""
    return [line for note in notes for line in wrap(one_line(note), WIDTH, first="- ", rest="  ")]


def _pieces(word: str, room: int) -> list[str]:
    if columns(word) <= room:
        return [word]
    parts = _PIECES.findall(word)
    return [piece for part in parts for piece in ([part] if columns(part) <= room else part)]


def to_spread(values: Sequence[float], spread: float) -> list[str]:
    """Values in one notation, rounded to where `spread` has two or three digits."""
    finite = [abs(value) for value in values if math.isfinite(value)]
    if not (math.isfinite(spread) and spread > 1e-300):
        spread = 0.01 * max(finite, default=0.0) or 1.0
    place = math.floor(math.log10(spread / 2)) - 1
    fixed = [_fixed(value, max(-place, 0)) for value in values]
    if -_MAX_DECIMALS <= place < 5 and max(map(len, fixed)) <= _MAX_CHARACTERS:
        return fixed
    return [_scientific(value, place) for value in values]


def probability(value: float) -> str:
    """A probability to three decimals, never rounded to 0 or 1."""
    if math.isnan(value):
        return ""
    return "<0.001" if value < 0.001 else ">0.999" if value > 0.999 else f"{value:.3f}"


def percent(fraction: float) -> str:
    """A fraction as a percentage, without needless zeros."""
    return f"{100 * fraction:.8g}%"


def _fixed(value: float, decimals: int) -> str:
    return "NaN" if math.isnan(value) else f"{value:z.{decimals}f}"


def _scientific(value: float, place: int) -> str:
    if value == 0 or not math.isfinite(value):
        return _fixed(value, 0)
    exponent = math.floor(math.log10(abs(value)))
    most = _MAX_CHARACTERS - len("-1.e+00") - (abs(exponent) >= 99)
    return f"{value:.{min(max(exponent - place, 1), most)}e}"

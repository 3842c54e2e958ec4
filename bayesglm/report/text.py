"""Measure, pad and wrap text by the columns that it takes on a terminal."""

import re
import unicodedata

WIDTH = 80

# A line may end after a space, or inside a long name after one of its separators.
_PIECES = re.compile(r"[^:_,(]*[:_,(]+|[^:_,(]+")


def one_line(text: str) -> str:
    """The text with control characters, line breaks included, written as escapes."""
    if text.isprintable():
        return text
    kinds = ("Cc", "Cs", "Zl", "Zp")
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in kinds else c for c in text)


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


def _pieces(word: str, room: int) -> list[str]:
    if columns(word) <= room:
        return [word]
    parts = _PIECES.findall(word)
    return [piece for part in parts for piece in ([part] if columns(part) <= room else part)]

"""Text that reads the same although its characters differ."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from bayesglm.phrases import brief

_INVISIBLE = re.compile(
    "[\u00ad\u034f\u061c\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff]"
)
# Typographic dashes and quotes, then the Cyrillic and Greek twins of Latin letters.
_TWINS = {
    "-": "\u2010\u2012\u2013\u2014\u2212",
    "'": "\u2018\u2019\u02bc",
    '"': "\u201c\u201d",
    "A": "\u0410\u0430\u0391",
    "B": "\u0412\u0432\u0392",
    "C": "\u0421\u0441",
    "E": "\u0415\u0435\u0395",
    "H": "\u041d\u043d\u0397",
    "K": "\u041a\u043a\u039a",
    "M": "\u041c\u043c\u039c",
    "O": "\u041e\u043e\u039f\u03bf",
    "P": "\u0420\u0440\u03a1",
    "T": "\u0422\u0442\u03a4",
    "X": "\u0425\u0445\u03a7",
}


def folded(texts: list[str]) -> list[str]:
    """Each text without its case, stray spaces, invisible characters and choice of Unicode form.

    All are folded as one string, because there may be a million.
    """
    whole = "\0".join(texts)
    if whole.count("\0") >= len(texts):
        return folded([text.replace("\0", "") for text in texts]) if texts else []
    if not whole.isascii():
        whole = unicodedata.normalize("NFKD", _INVISIBLE.sub("", whole))
        for plain, twins in _TWINS.items():
            for twin in twins:
                whole = whole.replace(twin, plain)
    whole = " ".join(whole.casefold().split())
    return whole.replace(" \0", "\0").replace("\0 ", "\0").split("\0")


def spelled_out(values: Iterable[Any]) -> list[str]:
    """Values that look alike, with the characters that tell them apart escaped."""
    values = list(values)
    visible = len({str(value).strip().casefold() for value in values}) == 1
    return [brief((repr if visible else ascii)(value)) for value in values]

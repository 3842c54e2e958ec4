"""Phrases shared by the errors of this package."""

import difflib
import re
from collections.abc import Collection, Hashable, Iterable
from typing import Any

import pandas as pd

from bayesglm.arrays import Array
from bayesglm.data.formula.spelling import folded, spelled_out
from bayesglm.phrases import brief, listing


def which_rows(index: pd.Index, wrong: Array) -> str:
    """Name the rows that a Boolean mask marks."""
    labels = index[wrong]
    more = f" and {len(labels) - 5:,} more" if len(labels) > 5 else ""
    return f"row{'s' * (len(labels) > 1)} {listing(labels[:5].tolist())}{more}"


def nearest(name: str, known: Iterable[Any]) -> list[Any]:
    """The known names most like `name`, whatever their case, spaces and Unicode forms."""
    names = list(known)
    wanted, *keys = folded([name, *map(str, names)])
    by_key = dict(zip(keys, names, strict=True))
    return [by_key[match] for match in difflib.get_close_matches(wanted, by_key)]


def no_column(name: Hashable, columns: Collection[Hashable], new: bool = False) -> str:
    """Say that a column is absent, with the likely cause. `new` data often have one column."""
    message = f"The data have no column {brief(repr(name))}."
    texts = [str(column) for column in columns]
    for mark in ";\t|,":
        joined = [
            text
            for text in texts
            if mark in text and str(name) in re.split(rf"\W*\{mark}\W*", text.strip('"'))
        ]
        if joined and len(texts) <= 2:
            return (
                f"{message} The header {brief(repr(joined[0]))} looks like several names in one: "
                f"read the file with sep={mark!r}."
            )
    if close := nearest(str(name), columns):
        message += f" The nearest names are {listing(close)}."
        wanted, found = str(name), str(close[0])
        if found != found.strip():
            message += " Remove stray spaces with data.columns = data.columns.str.strip()."
        elif wanted.casefold() != found.casefold() and len(set(folded([wanted, found]))) == 1:
            message += f" {' and '.join(spelled_out([wanted, found]))} only look alike."
        return message
    message += f" The columns are {listing(columns)}." if texts else ""
    # A title leaves one name, alone or followed by those that pandas makes up.
    lone = not new and any(not text.isidentifier() or text.istitle() for text in texts)
    unnamed = [text.startswith("Unnamed: ") for text in texts[1:]]
    if (2 * sum(unnamed) > len(unnamed)) if unnamed else lone:
        message += " If the file has a title above its header, read it with skiprows=."
    elif any(re.fullmatch(r"-?\d+\.\d+", text) for text in texts):
        message += " If the file has no header, read it with header=None and names=."
    return message

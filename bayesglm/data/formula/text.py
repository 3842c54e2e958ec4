"""Recognise text that was not meant as the levels of a factor."""

import re
from collections.abc import Hashable, Sequence
from typing import Any

import pandas as pd

from bayesglm.data.formula.spelling import folded, spelled_out
from bayesglm.data.formula.variables import Labels, Variable
from bayesglm.errors import DataError, DataWarning, warn
from bayesglm.phrases import brief, listing

_SIGN = r"[-+\u2212(<>]?\s?"
_CURRENCY = r"[$\u20ac\u00a3\u00a5]"
_NUMBER = re.compile(
    rf"{_SIGN}({_CURRENCY}\s?)?-?[.,]?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?(%|{_CURRENCY})?\)?"
)
_TIME = re.compile(
    r"(\d{1,4}([-/.])(\d{1,2}|[A-Za-z]{3})\2\d{1,4}|\d{1,2}:\d\d)([ T:][\d:.+\-Z APM]*)?"
)
_MONTH = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|"
    "nov(ember)?|dec(ember)?"
)
_GAP = r"[-/.,'\s]*"
_PART = rf"(\d{{1,4}}(st|nd|rd|th)?(?!\d){_GAP})"
# Dates that are also fair names of levels: "3 Jan 2024", "March 2024", "2024-03", "2024Q1".
_CALENDAR = re.compile(
    rf"([a-z]{{3,9}},?\s)?({_PART}+({_MONTH}){_GAP}{_PART}*|({_MONTH}){_GAP}{_PART}+)(:\d\d.*)?"
    r"|(19|20)\d\d([-/](0[1-9]|1[0-2])|[-\s]?q[1-4]|-w\d\d|\u5e74.*\u6708.*|-\d\d-\d\d[ t]\d\d:.*)"
    r"|(q[1-4][-\s]?|(0?[1-9]|1[0-2])[-/])(19|20)\d\d",
    re.IGNORECASE,
)
_LOOKED_AT = 200


def refuse_misread(name: Hashable, variable: Variable) -> None:
    """Raise if a column holds times, or text that is mostly numbers or times."""
    if isinstance(variable, Labels) and variable.encoded:
        _warn_of_encoding(name, variable)
    if not isinstance(variable, Labels) or variable.kind not in ("text", "time"):
        return
    values = variable.levels[variable.used()[:_LOOKED_AT]].tolist()
    as_factor = "To use each value as a level, wrap the column in C()."
    if variable.kind == "time" and values:
        raise DataError(
            f"{name!r} holds dates or times, such as {values[0]}. Convert them to a number, such "
            f"as days since a start. {as_factor}"
        )
    times = [value for value in values if _matches(_TIME, value)]
    if 2 * len(times) > len(values):
        raise DataError(
            f"{name!r} holds dates or times as text, such as {times[0]!r}. Parse them with "
            f"pandas.to_datetime and convert them to a number. {as_factor}"
        )
    numbers = [value for value in values if _matches(_NUMBER, value)]
    if 2 * len(numbers) <= len(values):
        dates = [value for value in values if _matches(_CALENDAR, value)]
        if 2 * len(dates) > len(values):
            warn(
                f"{name!r} holds dates as text, such as {dates[0]!r}, and each becomes a level, in "
                "alphabetical order. For a trend, parse them with pandas.to_datetime and convert "
                "them to a number. To keep the levels, wrap the column in C().",
                DataWarning,
            )
        return
    if marked := [value for value in numbers if not _is_plain_number(value)]:
        raise DataError(
            f"{name!r} holds numbers as text, such as {brief(repr(marked[0]))}. Convert them to "
            f"numbers; pandas.read_csv takes decimal= and thousands=. {as_factor}"
        )
    if strays := [value for value in variable.levels if not _is_plain_number(value)]:
        raise DataError(
            f"{name!r} holds numbers mixed with text: {listing(strays, 3)}. Correct those cells, "
            f"or mark them as missing with na_values= in pandas.read_csv. {as_factor}"
        )
    raise DataError(
        f"{name!r} holds numbers as text, such as {brief(repr(numbers[0]))}. Convert them with "
        f"pandas.to_numeric. {as_factor}"
    )


def warn_of_lookalikes(name: str, levels: Sequence[Any]) -> None:
    """Warn of levels that are blank, or that read the same."""
    texts = [level for level in levels if isinstance(level, str)]
    keys = folded(texts)
    distinct = set(keys)
    if "" in distinct:
        blank = [text for text, key in zip(texts, keys, strict=True) if not key]
        warn(
            f"{name!r} has a blank level, {listing(blank)}, which is kept as a level. If it means "
            "missing, replace it with None.",
            DataWarning,
        )
    if len(distinct) == len(keys):
        return
    every = pd.Series(texts, keys, dtype=object).drop("", errors="ignore")
    alike = every[every.index.duplicated(keep=False)]
    sets = [alike[key].tolist()[:4] for key in alike.index.unique()[:4]]
    if not sets:
        return
    shown = ", ".join(text for each in sets for text in spelled_out(each))
    if more := len(alike) - sum(map(len, sets)):
        shown += f" and {more:,} more"
    how, cure = "case or outer spaces", ".str.strip().str.lower()"
    if any(len({text.strip().casefold() for text in each}) > 1 for each in sets):
        how = "case, spaces, or Unicode characters that are invisible or look alike"
        cure = ".str.normalize('NFKC') or .replace()"
    warn(
        f"{name!r} has levels that differ only by {how}: {shown}. They are kept apart; merge them "
        f"with {cure} if they are the same.",
        DataWarning,
    )


def _warn_of_encoding(name: Hashable, labels: Labels) -> None:
    """With two levels, the order decides the event or the sign of an effect."""
    if len(labels.levels) == 2 and labels.kind in ("text", "category"):
        first, last = labels.levels if labels.kind == "category" else labels.levels[::-1]
        warn(
            f"{name!r} is an unordered Arrow dictionary, whose order may be an accident. {first!r} "
            f"is taken as the reference, and in a response {last!r} is the event. To choose, "
            f"write C({name}, levels=[...]).",
            DataWarning,
        )


def _matches(pattern: re.Pattern[str], value: Any) -> bool:
    text = str(value).strip()
    return len(text) < 50 and pattern.fullmatch(text) is not None


def _is_plain_number(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError, OverflowError):
        return False
    return True

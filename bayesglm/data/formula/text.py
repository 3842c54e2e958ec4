"""Recognise text that was not meant as the levels of a factor."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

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
_LOOKED_AT = 200


def refuse_misread(name: Hashable, variable: Variable) -> None:
    """Raise if a column holds times, or text that is mostly numbers or times."""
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
    """Warn of levels that are blank, or that differ only by case or outer spaces."""
    spellings = defaultdict(list)
    for level in levels:
        if isinstance(level, str):
            spellings[level.strip().casefold()].append(level)
    if blank := spellings.pop("", None):
        warn(
            f"{name!r} has a blank level, {listing(blank)}, which is kept as a level. If it means "
            "missing, replace it with None.",
            DataWarning,
        )
    if alike := [level for group in spellings.values() if len(group) > 1 for level in group]:
        warn(
            f"{name!r} has levels that differ only by case or outer spaces: {listing(alike)}. "
            "They are kept apart; merge them with .str.strip().str.lower() if they are the same.",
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

"""Names and values as messages show them."""

from collections.abc import Collection
from itertools import islice
from typing import Any


def brief(text: str, width: int = 80) -> str:
    """`text`, cut to fit in a message."""
    return text if len(text) <= width else text[: width - 3] + "..."


def listing(values: Collection[Any], most: int = 8) -> str:
    """The first few values in quotes, and how many more there are."""
    shown = ", ".join(brief(repr(value)) for value in islice(values, most)) or "none"
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"

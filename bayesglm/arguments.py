"""Checks on the arguments that several public functions share."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from numbers import Integral, Real

import numpy as np

from bayesglm.errors import InputError

# The most numbers that a table of random draws may hold: 4 GB.
MAX_DRAWN_VALUES = 500_000_000


def check_probability(name: str, value: float, example: str) -> None:
    """Refuse anything but a number strictly between 0 and 1."""
    if not (isinstance(value, Real) and 0 < value < 1):
        raise InputError(f"{name} must be between 0 and 1, such as {example}; got {value!r}.")


def check_alpha(alpha: float) -> None:
    """Refuse an impossible probability outside an interval."""
    check_probability("alpha", alpha, "0.05 for a 95% interval")


def check_choice(name: str, value: str, choices: Sequence[str]) -> None:
    """Refuse a value that is not among the choices."""
    if value not in choices:
        raise InputError(f"{name} must be {' or '.join(map(repr, choices))}; got {value!r}.")


def check_draws(draws: int, values_each: int) -> None:
    """Refuse a number of draws that is not a positive integer, or is too many to hold."""
    if isinstance(draws, bool) or not isinstance(draws, Integral) or draws < 1:
        raise InputError(f"draws must be a positive whole number; got {draws!r}.")
    if int(draws) * values_each > MAX_DRAWN_VALUES:
        raise InputError(
            f"{draws:,} draws of {values_each:,} values each are more than the limit of "
            f"{MAX_DRAWN_VALUES:,} numbers. Ask for fewer at a time, with a new seed each time."
        )


def generator(seed: int | np.random.Generator) -> np.random.Generator:
    """The random generator for a seed."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"seed must be a whole number from 0 up, or a numpy Generator; got {seed!r}."
        ) from error


def positions_of(chosen: str | Iterable[str], known: Sequence[str]) -> list[int]:
    """Where each chosen name stands among the known parameter names."""
    places = {name: position for position, name in enumerate(known)}
    names = (
        list(chosen) if isinstance(chosen, Iterable) and not isinstance(chosen, str) else [chosen]
    )
    if not names:
        raise InputError("No parameter is named. Name at least one.")
    for name in names:
        if name not in places:
            shown = known if len(known) <= 12 else get_close_matches(str(name), known, 8, 0.0)
            raise InputError(
                f"There is no parameter named {name!r}. "
                f"The {'names' if shown is known else 'nearest names'} are {', '.join(shown)}."
            )
    return [places[name] for name in names]


def display_names(labels: Mapping[str, str] | None, known: Sequence[str]) -> list[str]:
    """The known names, each replaced by its label if it has one."""
    if labels is None:
        return list(known)
    if not isinstance(labels, Mapping):
        raise InputError(
            f"labels must be a dict from parameter names to labels; got {type(labels).__name__}."
        )
    if labels:
        positions_of(labels, known)
    return [str(labels.get(name, name)) for name in known]

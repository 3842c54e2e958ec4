"""Print numbers to the digits that their uncertainty supports."""

import math
from collections.abc import Sequence

_MAX_CHARACTERS = 12
_MAX_DECIMALS = 6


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

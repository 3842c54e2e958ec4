"""Links between a response's mean and the linear predictor eta."""

from bayesglm.errors import InputError
from bayesglm.links.base import Link
from bayesglm.links.power import Identity, Inverse, InverseSquared, Log, NegativeInverse, Sqrt
from bayesglm.links.probability import Cauchit, CLogLog, Logit, LogLog, ProbabilityLink, Probit
from bayesglm.links.softmax import Softmax

__all__ = [
    "CLogLog",
    "Cauchit",
    "Identity",
    "Inverse",
    "InverseSquared",
    "Link",
    "Log",
    "LogLog",
    "Logit",
    "NegativeInverse",
    "ProbabilityLink",
    "Probit",
    "Softmax",
    "Sqrt",
]

_POWERS = Identity(), Inverse(), NegativeInverse(), InverseSquared(), Sqrt()
_PROBABILITIES = Logit(), Probit(), Cauchit(), CLogLog(), LogLog()
_BUILT_IN = {link.name: link for link in (*_POWERS, Log(), *_PROBABILITIES, Softmax())}


def resolve(link: Link | str, allowed: tuple[str, ...], family: str) -> Link:
    """The link that an argument stands for: one of those `allowed`, or the user's own."""
    if isinstance(link, Link) and link not in _BUILT_IN.values():
        return link
    name = link.name if isinstance(link, Link) else link
    if isinstance(name, str) and name in allowed:
        return _BUILT_IN[name]
    raise InputError(
        f"The {family} family has no link {name!r}. Choose from {', '.join(map(repr, allowed))}, "
        "or pass an instance of your own subclass of bg.links.Link."
    )

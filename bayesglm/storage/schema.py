"""The kinds of record that a file may hold, each under a name that never changes.

A public family, link or prior goes by its public name. Any other dataclass declares a `schema`,
and is listed in the `SAVED` of its package. A field that is added later needs a default, which is
what it means in older files.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from typing import Any, TypeVar

from bayesglm import families, links, posterior, priors
from bayesglm.data import formula
from bayesglm.errors import InputError
from bayesglm.families.limited import Limited
from bayesglm.inference.carry import CarriedCheck
from bayesglm.inference.fit import Check, Evidence
from bayesglm.inference.linear_data import LinearData
from bayesglm.links.base import snake_case

Record = TypeVar("Record")

KINDS: dict[str, type] = {
    f"{prefix}.{snake_case(name)}": kind
    for prefix, package, base in [
        ("family", families, families.Family),
        ("link", links, links.Link),
        ("prior", priors, priors.Prior),
    ]
    for name in package.__all__
    if isinstance(kind := getattr(package, name), type) and issubclass(kind, base)
}
KINDS |= {vars(kind)["schema"]: kind for kind in (*formula.SAVED, *priors.SAVED, *posterior.SAVED)}
KINDS |= {"check": Check, "check.carried": CarriedCheck, "evidence": Evidence}
KINDS |= {"least_squares": LinearData, Limited.schema: Limited}
NAMES = {kind: name for name, kind in KINDS.items()}


def kind_of(name: str) -> type:
    """The class of a record."""
    if name not in KINDS:
        raise _unknown(f"a {name!r:.60}")
    return KINDS[name]


def fields_of(record: Any, *but: str) -> dict[str, Any]:
    """The fields of a dataclass or a named tuple."""
    return {name: getattr(record, name) for name in _names(type(record)) if name not in but}


def build(kind: type[Record], given: Mapping[str, Any], /, **more: Any) -> Record:
    """The inverse of `fields_of`. It runs none of the class's code."""
    state = _defaults(kind) | dict(given) | more
    if extra := state.keys() - set(_names(kind)):
        raise _unknown(f"the field {min(extra)!r:.60}")
    if absent := set(_names(kind)) - state.keys():
        raise ValueError(f"the field {min(absent)!r} is absent")
    if any(isinstance(each, range) for each in state.values()):  # it could fill the memory
        raise ValueError("a range stands in place of values")
    if issubclass(kind, tuple):
        return kind(**state)  # type: ignore[return-value]
    record = object.__new__(kind)
    vars(record).update(state)
    return record


def _names(kind: Any) -> tuple[str, ...]:
    return tuple(each.name for each in fields(kind)) if is_dataclass(kind) else kind._fields


def _defaults(kind: Any) -> dict[str, Any]:
    if not is_dataclass(kind):
        return kind._field_defaults
    return {
        each.name: each.default if each.default_factory is MISSING else each.default_factory()
        for each in fields(kind)
        if each.default is not MISSING or each.default_factory is not MISSING
    }


def _unknown(what: str) -> InputError:
    return InputError(f"The file holds {what}, which this release does not know. Upgrade bayesglm.")

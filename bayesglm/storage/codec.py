"""Results to a list of JSON records and a list of arrays, and back."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.arrays import Array
from bayesglm.data.design.parts import Numbers
from bayesglm.data.formula.expression import Expression
from bayesglm.data.formula.functions import CONTRASTS
from bayesglm.data.formula.scope import Module
from bayesglm.errors import InputError
from bayesglm.fitting.source import Source
from bayesglm.inference.fit import Fit
from bayesglm.results import Results
from bayesglm.storage.archive import ARRAY_KINDS
from bayesglm.storage.classes import CLASSES, TAGS, defaults, field_names
from bayesglm.storage.plain import FORMS
from bayesglm.storage.source import SavedSource
from bayesglm.storage.syntax import UFUNCS, check_code

# What a formula may take from its scope without the user having to supply it again.
_LIBRARY: dict[str, Any] = {name: Module(name) for name in ("numpy", "pandas", "math", "patsy")}
_LIBRARY |= UFUNCS | CONTRASTS


class Encoder:
    """Gathers `records`, each after those that it refers to, `arrays`, and the names it `needs`."""

    def __init__(self) -> None:
        self.records: list[Any] = []
        self.arrays: list[Array] = []
        self.needs: set[str] = set()
        # Each value is held beside its reference, so that its id is not reused.
        self._seen: dict[int, tuple[Any, Any]] = {}

    def encode(self, value: Any) -> Any:
        """JSON for a value. An object that is met twice is stored once."""
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if kind is list:
            return [self.encode(each) for each in value]
        if id(value) in self._seen:
            return self._seen[id(value)][1]
        if isinstance(value, np.ndarray) and value.dtype.kind in ARRAY_KINDS:
            self.arrays.append(value)
            return self._remember(value, {"array": len(self.arrays) - 1})
        if kind in TAGS or kind is Source:
            return self._record(value, self._listed(_settled(value)))
        if kind is Module or isinstance(value, type | np.ufunc):
            return self._named(getattr(value, "__name__", None) or value.name, value)
        for tag, form in FORMS.items():
            if isinstance(value, form.kind):
                found = {tag: [self.encode(part) for part in form.parts(value)]}
                return self._record(value, found) if isinstance(value, pd.Index) else found
        return self._record(value, self._own(value))

    def _listed(self, value: Any) -> Any:
        kind: type = type(value)
        state = {name: getattr(value, name) for name in field_names(kind)}
        if not isinstance(value, Expression):
            return {"class": TAGS[kind], "fields": self._each(state)}
        captured = {
            name: self._named(name, each)
            if callable(each) or isinstance(each, Module)
            else self.encode(each)
            for name, each in state.pop("captured").items()
        }
        own = [name for name, each in captured.items() if each == {"supplied": name}]
        check_code(value, own)
        fields = self._each(state) | {"captured": {"dict": [[*captured], [*captured.values()]]}}
        return {"class": TAGS[kind], "fields": fields}

    def _own(self, value: Any) -> Any:
        """An instance of the user's class, such as a family, as its attributes."""
        kind = type(value)
        if kind.__module__.split(".")[0] in ("bayesglm", "builtins") or not hasattr(
            value, "__dict__"
        ):
            raise InputError(
                f"These results hold a {kind.__name__}, which cannot be saved. Labels, levels and "
                "the attributes of your own classes must be text, numbers, dates or arrays."
            )
        self.needs.add(kind.__name__)
        state = {
            name: each
            for name, each in vars(value).items()
            if not isinstance(getattr(kind, name, None), cached_property)
        }
        return {"own": kind.__name__, "fields": self._each(state)}

    def _named(self, name: str, value: Any) -> Any:
        for key, each in _LIBRARY.items():
            if each is value or (isinstance(value, Module) and value == each):
                return {"library": key}
        self.needs.add(name)
        return {"supplied": name}

    def _each(self, state: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self.encode(each) for name, each in state.items()}

    def _record(self, value: Any, record: Any) -> Any:
        self.records.append(record)
        return self._remember(value, {"ref": len(self.records) - 1})

    def _remember(self, value: Any, reference: Any) -> Any:
        self._seen[id(value)] = value, reference
        return reference


def _settled(value: Any) -> Any:
    """The value with its deferred work done, and with no hold on data that are not in use."""
    if isinstance(value, Results) and callable(value.notes):
        return replace(value, notes=value.notes())
    if isinstance(value, Fit):
        return replace(value, find_evidence=value.evidence)
    if isinstance(value, Numbers):
        return Numbers(value.stored())
    if isinstance(value, Source):
        return SavedSource.like(value)
    return value


class Decoder:
    """Builds listed classes and the user's own from their fields, calling none of their code."""

    def __init__(self, array: Callable[[int], Array], supplied: Mapping[str, Any]) -> None:
        self._array = array
        self._supplied = supplied
        self._built: list[Any] = []

    def decode_all(self, records: Sequence[Any]) -> Any:
        """The last of the records."""
        for record in records:
            self._built.append(self._decode(record))
        return self._built[-1]

    def _decode(self, node: Any) -> Any:
        match node:
            case list():
                return [self._decode(each) for each in node]
            case {"ref": at}:
                return self._built[at]
            case {"array": at}:
                return self._array(at)
            case {"library": name}:
                return _LIBRARY[name]
            case {"supplied": name}:
                found = self._supplied[name]
                return Module(found.__name__) if isinstance(found, ModuleType) else found
            case {"class": tag, "fields": fields}:
                return self._listed(tag, fields)
            case {"own": name, "fields": fields}:
                given = self._supplied[name]
                return self._filled(given if isinstance(given, type) else type(given), fields)
            case dict():
                ((tag, parts),) = node.items()
                return FORMS[tag].build(*map(self._decode, parts))
        return node

    def _listed(self, tag: str, fields: Mapping[str, Any]) -> Any:
        if tag not in CLASSES:
            raise InputError(
                f"The file holds a {tag!r:.60}, which this release does not know. Upgrade bayesglm."
            )
        kind = CLASSES[tag]
        absent = {name: each for name, each in defaults(kind).items() if name not in fields}
        if {*fields, *absent} != set(field_names(kind)):
            raise ValueError(f"the fields of a {tag} are wrong")
        if issubclass(kind, tuple):
            return kind(**{name: self._decode(each) for name, each in fields.items()})
        value = self._filled(kind, fields)
        vars(value).update(absent)
        if isinstance(value, Expression):
            pairs = dict(zip(*fields["captured"]["dict"], strict=True))
            if type(value.captured) is not dict:
                raise ValueError("a term is malformed")
            check_code(value, [name for name in pairs if pairs[name] == {"supplied": name}])
        return value

    def _filled(self, kind: type, fields: Mapping[str, Any]) -> Any:
        value: Any = object.__new__(kind)
        vars(value).update({name: self._decode(each) for name, each in fields.items()})
        return value

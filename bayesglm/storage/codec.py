"""Values to JSON and a list of arrays, and back. An object's key "is" says what it stands for."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from enum import Enum
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from bayesglm.arrays import Array
from bayesglm.data.design.parts import Numbers
from bayesglm.data.formula.expression import Expression
from bayesglm.data.formula.functions import CONTRASTS
from bayesglm.data.formula.scope import Module
from bayesglm.errors import InputError
from bayesglm.storage.archive import ARRAY_KINDS
from bayesglm.storage.plain import FORMS
from bayesglm.storage.schema import NAMES, build, fields_of, kind_of
from bayesglm.storage.syntax import UFUNCS, check_code

# What a formula may take from its scope without the user having to supply it again.
LIBRARY: dict[str, Any] = {name: Module(name) for name in ("numpy", "pandas", "math", "patsy")}
LIBRARY |= UFUNCS | CONTRASTS


class Encoder:
    """Gathers the `arrays` that the JSON refers to, and the user's code that it `needs`."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self.needs: dict[str, Any] = {}
        # Each value is held beside its JSON, so that its id is not reused.
        self._seen: dict[int, tuple[Any, Any]] = {}

    def encode(self, value: Any) -> Any:
        """JSON for a value. An array that is met twice is stored once."""
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if id(value) not in self._seen:
            self._seen[id(value)] = value, self._composite(value)
        return self._seen[id(value)][1]

    def _composite(self, value: Any) -> Any:
        kind = type(value)
        if kind is Numbers:  # it may be a view of more rows than are in use
            return {"is": NAMES[kind], "values": self.encode(value.stored())}
        if isinstance(value, Expression):
            return self._expression(value)
        if kind in NAMES:
            return {"is": NAMES[kind], **self._each(fields_of(value))}
        if isinstance(value, tuple):
            return [self.encode(each) for each in value]
        if kind is dict and all(type(key) is str and key != "is" for key in value):
            return self._each(value)
        if isinstance(value, np.ndarray) and value.dtype.kind in ARRAY_KINDS:
            self.arrays.append(value)
            return {"is": "array", "number": len(self.arrays) - 1}
        if kind is Module or isinstance(value, type | np.ufunc):
            return self._named(getattr(value, "__name__", None) or value.name, value)
        if isinstance(value, Enum):
            return {"is": "member", "class": self._need(kind.__name__, kind), "name": value.name}
        for name, form in FORMS.items():
            if isinstance(value, form.kind):
                parts = (tuple(each) if type(each) is list else each for each in form.parts(value))
                return {"is": name, "parts": [self.encode(each) for each in parts]}
        return self._own(value)

    def _expression(self, value: Expression) -> Any:
        captured = {
            name: self._named(name, each)
            if callable(each) or isinstance(each, Module)
            else self.encode(each)
            for name, each in value.captured.items()
        }
        check_code(value, self.needs)
        fields = self._each(fields_of(value, "captured"))
        return {"is": NAMES[type(value)], **fields, "captured": captured}

    def _own(self, value: Any) -> Any:
        """An instance of the user's class, such as a family, as its attributes."""
        kind = type(value)
        is_ours = kind.__module__.split(".")[0] in ("bayesglm", "builtins")
        if is_ours or not hasattr(value, "__dict__"):
            raise unsavable(f"a {kind.__name__}")
        state = {
            name: each
            for name, each in vars(value).items()
            if not isinstance(getattr(kind, name, None), cached_property)
        }
        name = self._need(kind.__name__, kind)
        return {"is": "own", "class": name, "attributes": self.encode(state)}

    def _named(self, name: str, value: Any) -> Any:
        for key, each in LIBRARY.items():
            if each is value or (isinstance(value, Module) and value == each):
                return {"is": "library", "name": key}
        return {"is": "supplied", "name": self._need(name, value)}

    def _need(self, name: str, value: Any) -> str:
        self.needs[name] = value
        return name

    def _each(self, state: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self.encode(each) for name, each in state.items()}


def unsavable(what: str) -> InputError:
    """Say that a file cannot hold something."""
    return InputError(
        f"These results hold {what}, which cannot be saved. Labels, levels and the attributes of "
        "your own classes must be text, numbers, dates or arrays."
    )


class Decoder:
    """Builds the schema's classes and the user's own from their fields, running no constructor."""

    def __init__(self, array: Callable[[int], Array], supplied: Mapping[str, Any]) -> None:
        self.array = array
        self.supplied = {
            name: Module(each.__name__) if isinstance(each, ModuleType) else each
            for name, each in supplied.items()
        }

    def decode(self, node: Any) -> Any:
        """The value that some JSON stands for."""
        match node:
            case list():
                return tuple(map(self.decode, node))
            case {"is": "array", "number": at}:
                return self.array(at)
            case {"is": "library", "name": name}:
                return LIBRARY[name]
            case {"is": "supplied", "name": name}:
                return self.supplied[name]
            case {"is": "member", "class": kind, "name": name}:
                return self._class(kind).__members__[name]
            case {"is": "own", "class": name, "attributes": attributes}:
                return self.own(name, self.decode(attributes))
            case {"is": name, "parts": list(parts)} if name in FORMS:
                return FORMS[name].build(*map(self.decode, parts))
            case {"is": name, **fields}:
                return self.record(kind_of(name), self.decode(fields))
            case dict():
                return {name: self.decode(each) for name, each in node.items()}
        return node

    def record(self, kind: type, fields: Mapping[str, Any]) -> Any:
        """An instance of one of the library's classes. Any code in it is checked here."""
        value: Any = build(kind, fields)
        if isinstance(value, Expression):
            if type(value.captured) is not dict:
                raise ValueError("a term is malformed")
            check_code(value, self.supplied)
        return value

    def own(self, name: str, attributes: Mapping[str, Any]) -> Any:
        """An instance of a class that the user supplied."""
        value = object.__new__(self._class(name))
        vars(value).update(attributes)
        return value

    def _class(self, name: str) -> Any:
        given = self.supplied[name]
        return given if isinstance(given, type) else type(given)

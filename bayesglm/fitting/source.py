"""What a model was built from, kept so that a changed model can be built from it again."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from bayesglm.data.formula import Reader, Table, read_arrays, read_formula
from bayesglm.data.formula.frames import is_partitioned
from bayesglm.data.formula.sides import DISPERSION
from bayesglm.data.partitioned.table import PartitionedTable, read_partitioned
from bayesglm.errors import InputError

ROW_OPTIONS = "offset", "exposure", "freq_weights", "var_weights", "missing"
_SIDES = "dispersion_formula", "zero_formula", "parameter_formulas"
_FORMULA_ARGUMENTS = "formula", "data", *_SIDES, *ROW_OPTIONS
_ARRAY_ARGUMENTS = "endog", "exog", *ROW_OPTIONS
_BULK = "data", "endog", "exog"


@dataclass(frozen=True, eq=False)
class Source:
    """The arguments that decide a model's rows and columns, and the names that a formula sees.

    If it is `from_file`, its formulas' text is never run.
    """

    arguments: Mapping[str, Any]
    scope: Mapping[str, Any] = field(default_factory=dict)
    from_file: bool = False

    @classmethod
    def of(cls, arguments: Mapping[str, Any], scope: Mapping[str, Any]) -> Source:
        """Hold on to the arguments as they are now, and to no more of the scope than they name."""
        text = " ".join(str(arguments.get(name)) for name in ("formula", *_SIDES))
        named = {name: scope[name] for name in re.findall(r"\w+", text) if name in scope}
        held = {
            name: value.copy(deep=False) if _is_editable(value) else value
            for name, value in arguments.items()
        }
        if isinstance(formulas := held.get("parameter_formulas"), Mapping):
            held["parameter_formulas"] = dict(formulas)
        return cls(held, named)

    @classmethod
    def loaded(cls, named: Mapping[str, Any], has_formula: bool) -> Source:
        """The inverse of `named`. Data and vectors have to be passed again."""
        accepted = _FORMULA_ARGUMENTS if has_formula else _ARRAY_ARGUMENTS
        kept = (name for name in accepted if name not in _BULK and named.get(name) is not True)
        return cls({name: named.get(name) for name in kept}, from_file=True)

    def named(self) -> dict[str, Any]:
        """The arguments that were given as text, and True for each that was a vector."""
        given = {name: self.arguments.get(name, True) for name in self.accepts}
        return {
            name: value if isinstance(value, str) or name in _SIDES else True
            for name, value in given.items()
            if value is not None and name not in _BULK
        }

    @property
    def accepts(self) -> tuple[str, ...]:
        """The names of the arguments."""
        return _FORMULA_ARGUMENTS if "formula" in self.arguments else _ARRAY_ARGUMENTS

    def read(self) -> tuple[Reader, Table | PartitionedTable]:
        """Read the data."""
        if absent := [name for name in self.accepts if name not in self.arguments]:
            raise InputError(
                "A model that was updated, pickled or saved keeps only the rows and columns that "
                f"it uses. To change those, pass {' and '.join(f'{n}=' for n in absent)} as well."
            )
        if is_partitioned(self.arguments.get("data")):
            return read_partitioned(**self._with_sides(), scope=self.scope)
        if lazy := [name for name, value in self.arguments.items() if is_partitioned(value)]:
            raise InputError(
                f"{lazy[0]} is a Dask collection. Put every column in one Dask DataFrame and use "
                "bg.glm(formula, data), or call .compute() first."
            )
        if "formula" in self.arguments:
            return read_formula(**self._with_sides(), scope=self.scope)
        return read_arrays(**self.arguments)

    def _with_sides(self) -> dict[str, Any]:
        """The arguments, with the formulas of the family's parameters gathered in `sides`."""
        rest = dict(self.arguments)
        return {"sides": by_parameter(_SIDES, *map(rest.pop, _SIDES)), **rest}

    def with_changes(self, changes: Mapping[str, Any], scope: Mapping[str, Any]) -> Source:
        """The source with some arguments replaced."""
        for name, text in self.arguments.items() if self.from_file else ():
            if "formula" in name and text is not None and name not in changes:
                raise InputError(
                    "A loaded model does not run the text of a formula from its file. To read "
                    f"other rows or columns, pass {name}= and data= as well."
                )
        return Source.of({**self.arguments, **changes}, {**self.scope, **scope})

    def without_rows(self) -> Source:
        """The source less the user's data, for a model whose rows are no longer just those."""
        kept = {name: value for name, value in self.arguments.items() if name not in _BULK}
        return replace(self, arguments=kept)

    def __reduce__(self) -> tuple[Any, ...]:
        # The user's whole table, and whatever else was in scope, do not belong in a pickle.
        return Source, (self.without_rows().arguments, {}, self.from_file)


def by_parameter(
    arguments: Sequence[str], dispersion: Any, zero: Any, named: Any
) -> dict[str, Any]:
    """Join three `arguments` for a family's parameters: two for one each, and a dict for any."""
    if not isinstance(named, Mapping | None) or not all(type(key) is str for key in named or ()):
        raise InputError(f"{arguments[2]} must be a dict by parameter, as in {{'shape': ...}}.")
    found = {DISPERSION: dispersion, "zero": zero}
    for name, value in (named or {}).items():
        if found.get(name) is not None:
            other = arguments[name == "zero"]
            raise InputError(f"{name} is in both {other} and {arguments[2]}. Keep one.")
        found[name] = value
    return {name: value for name, value in found.items() if value is not None}


def _is_editable(value: Any) -> bool:
    return isinstance(value, pd.DataFrame) or (is_partitioned(value) and hasattr(value, "columns"))

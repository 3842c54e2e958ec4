"""The arguments of a loaded model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from bayesglm.errors import InputError
from bayesglm.fitting.source import Source


class SavedSource(Source):
    """Names and options alone. Its formulas' text came from a file, and so is never run."""

    @classmethod
    def like(cls, source: Source) -> SavedSource:
        """The source less its data, vectors and scope."""
        given = source.without_rows().arguments.items()
        return cls({name: each for name, each in given if each is None or isinstance(each, str)})

    def with_changes(self, changes: Mapping[str, Any], scope: Mapping[str, Any]) -> Source:
        for name in "formula", "dispersion_formula":
            if self.arguments.get(name) is not None and name not in changes:
                raise InputError(
                    "A loaded model does not run the text of a formula from its file. To read "
                    f"other rows or columns, pass {name}= and data= as well."
                )
        return super().with_changes(changes, scope)

    def without_rows(self) -> Source:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return SavedSource, (self.arguments,)

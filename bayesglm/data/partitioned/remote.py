"""What stands where a model in memory has a value for each row."""

from __future__ import annotations

from typing import Any, NoReturn

from bayesglm.data.design.absent import Absent
from bayesglm.errors import UndefinedError


def refuse(*_: Any, **__: Any) -> NoReturn:
    """Say that the rows are not at hand."""
    raise UndefinedError(
        "This needs every row in memory, and the model's rows are in a Dask DataFrame. Estimates, "
        "the evidence, predict(), get_prediction() and log_predictive_density() work as they are. "
        "For the rest, fit a sample, such as data.sample(frac=0.01).compute()."
    )


class Remote(Absent):
    """A vector that exists, but in the partitions."""

    refuse = staticmethod(refuse)

    @classmethod
    def like(cls, vector: Any) -> Any:
        """None stays None."""
        return None if vector is None else cls()

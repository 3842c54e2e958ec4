"""What stands where a model in memory has a value for each row."""

from __future__ import annotations

from typing import Any, NoReturn

from bayesglm.errors import UndefinedError


def refuse(*_: Any, **__: Any) -> NoReturn:
    """Say that the rows are not at hand."""
    raise UndefinedError(
        "This needs every row in memory, and the model's rows are in a Dask DataFrame. Estimates, "
        "the evidence, predict(), get_prediction() and log_predictive_density() work as they are. "
        "For the rest, fit a sample, such as data.sample(frac=0.01).compute()."
    )


class Remote:
    """A vector that exists, but in the partitions. Any use of it is refused."""

    __array__ = __array_ufunc__ = __array_function__ = __len__ = __iter__ = __getitem__ = refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __neg__ = refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __matmul__ = refuse
    __truediv__ = __rtruediv__ = __mod__ = __pow__ = refuse
    __hash__ = object.__hash__

    @classmethod
    def like(cls, vector: Any) -> Any:
        """None stays None."""
        return None if vector is None else cls()

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        refuse()

"""What stands for a vector whose values are elsewhere, or gone."""

from abc import ABC, abstractmethod
from typing import Any, NoReturn


class Absent(ABC):
    """Any use of the values says why they are not here."""

    @staticmethod
    @abstractmethod
    def refuse(*_: Any, **__: Any) -> NoReturn:
        """Raise an error that gives the reason."""

    def _used(self, *_: Any, **__: Any) -> NoReturn:
        self.refuse()

    __array__ = __array_ufunc__ = __array_function__ = __len__ = __iter__ = __getitem__ = _used
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __neg__ = _used
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __matmul__ = _used
    __truediv__ = __rtruediv__ = __mod__ = __pow__ = _used
    __hash__ = object.__hash__

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):  # Python and NumPy probe for their protocols
            raise AttributeError(name)
        self.refuse()

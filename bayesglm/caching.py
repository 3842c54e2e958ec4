"""A cached property for objects that each belong to one thread, such as a block of rows."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property
from typing import Any, TypeVar

Value = TypeVar("Value")


class unlocked_property(cached_property[Value]):
    """Without the lock that Python 3.11 shares among all instances, where threads would queue."""

    def __init__(self, func: Callable[[Any], Value]) -> None:
        super().__init__(func)
        self.lock = nullcontext()

"""Small public data sets that ship with the library."""

import difflib
import tomllib
from functools import cache
from importlib import resources
from typing import Any

import pandas as pd

from bayesglm.errors import InputError

__all__ = ["catalog", "load"]


def load(name: str) -> pd.DataFrame:
    """Read one of the bundled data sets.

    Parameters
    ----------
    name : str
        A name from `catalog`, such as "spector".

    Returns
    -------
    DataFrame
        A fresh copy on every call.
    """
    names = list(_entries())
    if not isinstance(name, str) or name not in names:
        nearest = difflib.get_close_matches(str(name).lower(), names, n=1)
        hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
        raise InputError(f"No data set is called {name!r}.{hint} There are: {', '.join(names)}.")
    with (resources.files(__name__) / f"{name}.csv").open("rb") as file:
        return pd.read_csv(file)


def catalog() -> pd.DataFrame:
    """Describe the bundled data sets.

    Returns
    -------
    DataFrame
        One row per name, with its `title`, number of `rows`, what it `suits`, a `formula` and
        `family` to start from, the meaning of its `variables`, its `source` and its `terms` of use.
    """
    return pd.DataFrame.from_dict(_entries(), orient="index").rename_axis("name")


@cache
def _entries() -> dict[str, Any]:
    return tomllib.loads((resources.files(__name__) / "catalog.toml").read_text(encoding="utf-8"))

"""Save and load results. The rest of the package is imported only when one of them is called."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayesglm.errors import InputError

if TYPE_CHECKING:
    from bayesglm.results import Results


def save(results: Results, path: str | os.PathLike[str], *, remove_data: bool = False) -> None:
    """Write the results to one file, which `bayesglm.load` opens in this and every later release.

    Parameters
    ----------
    path : str or path
        A file that is there already is replaced, once the new one is complete.
    remove_data : bool
        Store no rows. Summaries, draws and predictions for new rows still work.
    """
    from bayesglm import __version__
    from bayesglm.data.partitioned.table import PartitionedTable
    from bayesglm.storage import archive, codec, formats, rowless

    if isinstance(results.model.table, PartitionedTable) and not remove_data:
        raise InputError("The rows of a Dask DataFrame cannot be saved. Pass remove_data=True.")
    target = Path(path).expanduser().resolve()
    if target.is_dir() or not target.parent.is_dir():
        raise InputError(f"Cannot save to {str(path)!r}: name a file in a folder that exists.")
    encoder = codec.Encoder()
    encoder.encode(rowless.without_rows(results) if remove_data else results)
    document = {"format": formats.FORMAT, "bayesglm": __version__, "needs": sorted(encoder.needs)}
    archive.write(target, document | {"records": encoder.records}, encoder.arrays)


def load(
    path: str | os.PathLike[str], functions: Mapping[str, Any] | Iterable[Any] | None = None
) -> Results:
    """Open results that `Results.save` wrote.

    Parameters
    ----------
    path : str or path
    functions : dict or list, optional
        Your own functions, modules, families, links and priors that the model uses, since a file
        holds no code for them: a dict by name, or a list of those that go by their own names.

    Returns
    -------
    Results

    Raises
    ------
    InputError
        If the file is damaged, too large or from a newer release, or needs more `functions`.
    """
    from zipfile import ZipFile

    from bayesglm.results import Results
    from bayesglm.storage import archive, codec, formats

    supplied = _by_name(functions)
    with Path(path).expanduser().open("rb") as file:
        try:
            with ZipFile(file) as members:
                size = os.fstat(file.fileno()).st_size
                document = formats.migrated(archive.read_document(members, size))
                _require(document["needs"], supplied)
                decoder = codec.Decoder(cache(partial(archive.read_array, members)), supplied)
                found = decoder.decode_all(document["records"])
            return Results(found.model, found.fit, found.notes, found.known)
        except InputError:
            raise
        except Exception as error:  # damage can surface in zipfile, json, NumPy or pandas
            raise InputError(
                f"{str(path)!r} is cut short, damaged or not a file that save() wrote "
                f"({error!s:.200}). Copy or save it again."
            ) from error


def _by_name(functions: Any) -> dict[str, Any]:
    if isinstance(functions, Mapping):
        named = dict(functions)
    elif functions is None or isinstance(functions, list | tuple | set):
        named = {getattr(each, "__name__", type(each).__name__): each for each in functions or ()}
    else:
        raise InputError("functions must be a dict or a list, as in functions={'name': function}.")
    # A stateful transform's function brings the class that holds what it learned.
    kinds = (getattr(each, "__patsy_stateful_transform__", None) for each in named.values())
    return {kind.__name__: kind for kind in kinds if isinstance(kind, type)} | named


def _require(needs: list[str], supplied: Mapping[str, Any]) -> None:
    if absent := [name for name in needs if name not in supplied]:
        entries = ", ".join(f"{name!r}: {name}" for name in absent)
        raise InputError(
            f"The model uses your own {', '.join(absent)}, and a file holds no code. Pass "
            f"functions={{{entries}}} to load()."
        )

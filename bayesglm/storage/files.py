"""Save a fitted model, and read one back."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from bayesglm.data.partitioned.table import PartitionedTable
from bayesglm.errors import InputError
from bayesglm.fitting.fit import FittedModel
from bayesglm.storage import archive, format1
from bayesglm.storage.codec import Decoder, Encoder, unsavable
from bayesglm.storage.document import describe, restore
from bayesglm.version import __version__

FORMAT = 2


def save(results: FittedModel, path: str | os.PathLike[str], *, remove_data: bool = False) -> None:
    """Write the results to one file, which `bayesglm.load` opens in this and every later release.

    Parameters
    ----------
    path : str or path
        A file that is there already is replaced, once the new one is complete, and keeps its
        permissions. A symbolic link is followed.
    remove_data : bool
        Store no rows. Summaries, draws and predictions for new rows still work.
    """
    if isinstance(results.model.table, PartitionedTable) and not remove_data:
        raise InputError("The rows of a Dask DataFrame cannot be saved. Pass remove_data=True.")
    target = Path(os.path.realpath(Path(path).expanduser()))
    if (os.path.lexists(target) and not target.is_file()) or not target.parent.is_dir():
        raise InputError(f"Cannot save to {str(path)!r}: name a file in a folder that exists.")
    encoder = Encoder()
    sections = encoder.encode(describe(results, remove_data))
    try:  # now is the time to learn that a value would not come back
        Decoder(encoder.arrays.__getitem__, encoder.needs).decode(sections)
    except Exception as error:
        raise unsavable(f"a value that would not load ({error!s:.200})") from error
    header = {"format": FORMAT, "bayesglm": __version__, "needs": sorted(encoder.needs)}
    archive.write(target, header | sections, encoder.arrays)


def read(path: str | os.PathLike[str], functions: Any) -> FittedModel:
    """The fitted model in a file; `functions` holds the user's code, as for `bayesglm.load`."""
    supplied = _by_name(functions)
    with Path(path).expanduser().open("rb") as file:
        try:
            with ZipFile(file) as members:
                document = archive.read_document(members, os.fstat(file.fileno()).st_size)
                _check_header(document, supplied)
                decoder = Decoder(cache(partial(archive.read_array, members)), supplied)
                if document["format"] == 1:
                    return format1.read(document, decoder)
                sections = decoder.decode(document)
                archive.require_unedited(members)
                return restore(sections)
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


def _check_header(document: Mapping[str, Any], supplied: Mapping[str, Any]) -> None:
    if document["format"] > FORMAT:
        raise InputError(
            f"The file has format {document['format']}, from bayesglm {document.get('bayesglm')}; "
            f"this release reads formats up to {FORMAT}. Upgrade bayesglm."
        )
    if absent := [name for name in document["needs"] if name not in supplied]:
        entries = ", ".join(f"{name!r}: {name}" for name in absent)
        raise InputError(
            f"The model uses your own {', '.join(absent)}, and a file holds no code. Pass "
            f"functions={{{entries}}} to load()."
        )

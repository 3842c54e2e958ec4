"""The format's number, and the steps that bring an older file up to it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from bayesglm.errors import InputError

FORMAT = 1
# MIGRATIONS[n] turns a document of format n into one of format n + 1.
MIGRATIONS: dict[int, Callable[[dict[str, Any]], dict[str, Any]]] = {}


def migrated(document: dict[str, Any]) -> dict[str, Any]:
    """The document in the present format."""
    if document["format"] > FORMAT:
        raise InputError(
            f"The file has format {document['format']}, from bayesglm {document.get('bayesglm')}; "
            f"this release reads formats up to {FORMAT}. Upgrade bayesglm."
        )
    for number in range(document["format"], FORMAT):
        document = MIGRATIONS[number](document)
    return document

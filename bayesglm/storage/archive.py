"""The container: an uncompressed ZIP of a JSON document, numbered .npy arrays and checksums."""

from __future__ import annotations

import json
import math
import os
import shutil
import uuid
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import ZIP_STORED, ZipFile, ZipInfo

from numpy.lib import format as npy

from bayesglm.arrays import Array
from bayesglm.errors import InputError

ARRAY_KINDS = "biufcmMU"
MAX_FILE_BYTES = 16 * 2**30
MAX_JSON_BYTES = 256 * 2**20
_DOCUMENT, _CHECKSUMS = "results.json", "checksums.txt"


def write(path: Path, document: Any, arrays: Sequence[Array]) -> None:
    """Replace the file at `path` in one step, or leave it as it was."""
    text = json.dumps(document, allow_nan=False, separators=(",", ":")).encode()
    _require_within_limits(len(text), len(text) + sum(each.nbytes + 512 for each in arrays))
    draft = path.with_name(f".{uuid.uuid4().hex}.partial")
    replacing = path.exists()
    try:
        with open(draft, "xb", opener=partial(os.open, mode=0o600 if replacing else 0o666)) as file:
            if replacing:
                _copy_access(path, draft)
            with ZipFile(file, "w") as archive:
                archive.writestr(ZipInfo(_DOCUMENT), text)
                for at, array in enumerate(arrays):
                    with archive.open(ZipInfo(f"{at}.npy"), "w", force_zip64=True) as member:
                        npy.write_array(member, array, version=(1, 0), allow_pickle=False)
                archive.writestr(ZipInfo(_CHECKSUMS), _checksums(archive))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _copy_access(old: Path, new: Path) -> None:
    """Give a new file the owner, group, mode and access lists of the one that it replaces."""
    before = old.stat()
    if (before.st_uid, before.st_gid) != (new.stat().st_uid, new.stat().st_gid):
        with suppress(OSError):  # a member may set the group; only an administrator the owner
            os.chown(new, -1, before.st_gid)
            os.chown(new, before.st_uid, -1)
    with suppress(OSError):  # some file systems have no permissions
        shutil.copystat(old, new)
        if new.stat().st_gid != before.st_gid:  # those rights were meant for another group
            new.chmod(before.st_mode & 0o707)


def read_document(archive: ZipFile, file_bytes: int) -> Any:
    """The JSON, once it is plain that the members hold no more than the file does."""
    members = archive.infolist()
    if any(each.compress_type != ZIP_STORED for each in members):
        raise ValueError("it has compressed members, which save() never writes")
    if sum(each.file_size for each in members) > file_bytes:
        raise ValueError("its members claim more bytes than it has")
    _require_within_limits(archive.getinfo(_DOCUMENT).file_size, file_bytes)
    return json.loads(archive.read(_DOCUMENT))


def read_array(archive: ZipFile, at: int) -> Array:
    """One array. Nothing is allocated until its header agrees with its size."""
    info = archive.getinfo(f"{at}.npy")
    with archive.open(info) as member:
        npy.read_magic(member)
        shape, _, dtype = npy.read_array_header_1_0(member)
        if dtype.kind not in ARRAY_KINDS or not dtype.itemsize:
            raise ValueError(f"array {at} has the type {dtype}")
        if math.prod(shape) * dtype.itemsize != info.file_size - member.tell():
            raise ValueError(f"array {at} claims the shape {shape}, which is not its size")
        member.seek(0)
        return npy.read_array(member, allow_pickle=False)


def require_unedited(archive: ZipFile) -> None:
    """ZIP's own checksums show damage, but packing edited members again renews them."""
    if archive.read(_CHECKSUMS) != _checksums(archive):
        raise ValueError("it was edited after it was saved")


def _checksums(archive: ZipFile) -> bytes:
    members = (each for each in archive.infolist() if each.filename != _CHECKSUMS)
    return "".join(sorted(f"{each.filename} {each.CRC:08x}\n" for each in members)).encode()


def _require_within_limits(json_bytes: int, file_bytes: int) -> None:
    for what, size, limit in [
        ("labels and settings", json_bytes, MAX_JSON_BYTES),
        ("contents", file_bytes, MAX_FILE_BYTES),
    ]:
        if size > limit:
            raise InputError(
                f"The file's {what} take {size:,} bytes; the limit is {limit:,}. Save the results "
                "with remove_data=True."
            )

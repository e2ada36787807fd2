"""Keeps the members of an archive inside the directory that vendir unpacks it into.

vendir does not check their names. Go's own readers do when asked to, and vendir then either fails,
or takes the archive for a plain file. That second case is turned into a refusal here.
"""

import contextlib
import itertools
import posixpath
import tarfile
import zipfile
import zlib
from pathlib import Path

from .results import DeliveryError

STRICT_ARCHIVES = {"GODEBUG": "tarinsecurepath=0,zipinsecurepath=0"}


def check_unpacked(directory: Path) -> None:
    """Refuse a download that was left packed because of a member's name."""
    entries = list(itertools.islice(directory.iterdir(), 2)) if directory.is_dir() else []
    if len(entries) == 1 and entries[0].is_file():
        for name in _deciding_names(entries[0]):
            if posixpath.normpath(name).partition("/")[0] in ("", ".."):
                raise DeliveryError(f"Invalid path: {name} (a member of the archive)")


def _deciding_names(file: Path) -> list[str]:
    with contextlib.suppress(zipfile.BadZipFile, ValueError), zipfile.ZipFile(file) as zipped:
        return zipped.namelist()
    for mode in ("r:gz", "r:"):
        unreadable = (tarfile.TarError, EOFError, zlib.error)
        with contextlib.suppress(*unreadable), tarfile.open(file, mode) as tar:
            return [member.name for member in itertools.islice(tar, 1)]
    return []

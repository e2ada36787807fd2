"""Trees of files that a tenant controls: walking, writing and removing them without leaving them.

Nothing here follows a link out of a tree, or gives up on one that is deeper than Python's stack.
"""

import logging
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from .results import DeliveryError

log = logging.getLogger("kubeloop.delivery")


def remove_tree(path: Path) -> None:
    """Remove it if it exists, however deep it is, and even if parts of it are read-only."""
    try:
        try:
            os.rmdir(path)
        except NotADirectoryError:
            os.unlink(path)
        except FileNotFoundError:
            pass
        except OSError:
            _remove_full(path)
    except OSError as error:
        log.warning("cannot remove %s: %s", path, error)


def _remove_full(directory: Path) -> None:
    try:
        shutil.rmtree(directory)
    except (OSError, RecursionError):
        _flatten(directory)
        shutil.rmtree(directory)


def _flatten(top: Path) -> None:
    """Make every directory under `top` a writable child of it."""
    pending = [top]
    while pending:
        for path in list(pending.pop().iterdir()):
            if path.is_dir() and not path.is_symlink():
                path.chmod(0o700)
                pending.append(path.rename(top / os.urandom(8).hex()))


def walk(top: Path) -> Iterator[os.DirEntry[str]]:
    """All under `top`, following no link. os.walk would recurse, and skip what it cannot read."""
    pending = [str(top)] if top.is_dir() else []
    while pending:
        with os.scandir(pending.pop()) as entries:
            for entry in entries:
                yield entry
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)


def inside(base: Path, path: str) -> Path:
    """Join `path` to `base`, even if it begins with a slash. It may not leave, by any link."""
    relative = os.path.normpath(f"./{path}")
    if relative == ".":
        return base
    if "\0" in path or relative.partition("/")[0] == ".." or _leaves_by_link(base, relative):
        raise DeliveryError(f"Invalid path: {path}")
    return base / relative


def _leaves_by_link(base: Path, relative: str) -> bool:
    if "/" not in relative and not os.path.islink(f"{base}/{relative}"):
        return False  # the usual case, which is worth not resolving
    return not Path(os.path.realpath(base / relative)).is_relative_to(os.path.realpath(base))


def write_file(base: Path, path: str, content: bytes) -> Path:
    """Write a file at `path` inside `base`, in place of any that is there."""
    file = inside(base, path)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.unlink(missing_ok=True)
        file.write_bytes(content)
    except OSError as error:
        raise DeliveryError(f"Writing file '{path}': {error.strerror}") from error
    return file


def check_links(base: Path) -> None:
    """Refuse a tree with a symbolic link that dangles or leads out of it."""
    for link in (Path(entry) for entry in walk(base) if entry.is_symlink()):
        if not os.path.exists(link) or not link.resolve().is_relative_to(base):
            raise DeliveryError(
                f"Invalid symlink: {link.relative_to(base)} does not lead to a file of its source"
            )

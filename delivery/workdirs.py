"""Work directories, and paths that stay inside them.

Each `WorkDirs` has one private root, which it holds a lock on. The kernel frees that lock when the
process dies, and so the next one to start can tell which roots to sweep away.
"""

import contextlib
import fcntl
import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from .results import DeliveryError

log = logging.getLogger("kubeloop.delivery")

_PREFIX = "kubeloop-work-"


class WorkDirs:
    """Hands out directories under `parent`, which the sidecar must see at the same path.

    Without a `parent` it uses the system's temporary directory. Raises DeliveryError.
    """

    def __init__(self, parent: str | os.PathLike[str] | None = None) -> None:
        folder = Path(parent or tempfile.gettempdir()).resolve()
        try:
            folder.mkdir(parents=True, exist_ok=True)
            _sweep(folder)
            self.root, lock = _claim(folder)
        except OSError as error:
            raise DeliveryError(
                f"Cannot make work directories in {folder}: {error.strerror}. "
                "Set KAPPCTRL_MEM_TMP_DIR to a writable directory."
            ) from error
        self._cleanup = contextlib.ExitStack()
        self._cleanup.callback(os.close, lock)
        self._cleanup.callback(remove_tree, self.root)

    @contextlib.contextmanager
    def new(self) -> Iterator[Path]:
        """An empty directory, which is removed when the block ends."""
        with self.reserve() as directory:
            directory.mkdir(mode=0o700)
            yield directory

    @contextlib.contextmanager
    def reserve(self) -> Iterator[Path]:
        """An unused path. Whatever is there when the block ends is removed."""
        path = self.root / os.urandom(8).hex()
        try:
            yield path
        finally:
            remove_tree(path)

    def close(self) -> None:
        self._cleanup.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _claim(parent: Path) -> tuple[Path, int]:
    while True:  # another process's sweep can take a root in the moment before it is locked
        root = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
        with contextlib.suppress(FileNotFoundError, BlockingIOError):
            lock = _lock(root)
            if root.exists():
                return root, lock
            os.close(lock)


def _sweep(parent: Path) -> None:
    for root in parent.glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):  # in use, or just removed
            if root.lstat().st_uid == os.getuid():
                lock = _lock(root)
                remove_tree(root)
                os.close(lock)


def _lock(directory: Path) -> int:
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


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

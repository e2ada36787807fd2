"""Work directories, which outlive neither their use nor, for long, a process that was killed.

Each `WorkDirs` has one private root, which it holds a lock on. The kernel frees that lock when the
process dies, and so the next one to start can tell which roots to sweep away.
"""

import contextlib
import fcntl
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from .results import DeliveryError
from .trees import remove_tree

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

"""How every program ends: 0 if done or stopped cleanly, 1 if it failed, 2 for bad usage.

A foreseeable failure is its message on stderr. Anything else is a bug, and keeps its traceback.
"""

import importlib.metadata
import os
import sys
from collections.abc import Callable

from ..machinery import KubeloopError

OK, FAILED, BAD_USAGE = 0, 1, 2


class UsageError(KubeloopError):
    """The command line is wrong in a way that no single flag shows. Exit code 2."""


def version() -> str:
    try:
        return importlib.metadata.version("kubeloop")
    except importlib.metadata.PackageNotFoundError:  # on the path, but not installed
        return "unknown"


def say(line: str) -> None:
    """Tell the person at the terminal. stdout is kept for what a script would read."""
    print(line, file=sys.stderr, flush=True)


def run(
    program: str, body: Callable[[], int | None], *, report: Callable[[str], None] = say
) -> int:
    """Call a program's `body`, and return the exit code for its result or its failure."""
    try:
        code = body()
        sys.stdout.flush()  # here, where a failure can still be reported
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would complain at its own last flush.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except (KubeloopError, OSError) as error:
        report(f"{program}: {error}")
        return BAD_USAGE if isinstance(error, UsageError) else FAILED
    except KeyboardInterrupt:
        report(f"{program}: interrupted")
        return FAILED
    return OK if code is None else code

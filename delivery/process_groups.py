"""A child and all that it starts, which end together.

On Linux the kernel also kills them when this process dies, even by kill -9, unless that happens in
the instant after the child's start.
"""

import contextlib
import fcntl
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import IO


class ProcessGroup:
    """A child in a session of its own, so it has no terminal to ask for a password on."""

    def __init__(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        *,
        directory: str | None = None,
        stdin: IO[bytes] | int = subprocess.DEVNULL,
        output: int | None = None,
    ) -> None:
        theirs, self._lifeline = os.pipe()
        try:
            self.process = subprocess.Popen(
                argv,
                env=env,
                cwd=directory,
                stdin=stdin,
                stdout=output,
                stderr=output,
                bufsize=0,
                pass_fds=[theirs],
                start_new_session=True,
            )
            _kill_when_closed(theirs, self.process.pid)
        except BaseException:
            os.close(self._lifeline)
            raise
        finally:
            os.close(theirs)

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def close(self) -> None:
        """Kill what is left of the group, and reap it."""
        if self.process.returncode is None:  # once it is reaped, its id may be another's
            self.kill()
        os.close(self._lifeline)
        with self.process:
            pass
        # As a container's first process, this one inherits the orphans.
        with contextlib.suppress(ChildProcessError):
            while True:
                os.waitpid(-self.process.pid, 0)


def _kill_when_closed(read_end: int, group: int) -> None:
    """Have the kernel send SIGKILL to `group` when the pipe's other end closes.

    That is signal-driven I/O with another signal. Unlike the parent-death signal it reaches
    grandchildren, and needs no code to run between fork and exec.
    """
    if sys.platform == "linux":
        fcntl.fcntl(read_end, fcntl.F_SETOWN, -group)
        fcntl.fcntl(read_end, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(read_end, fcntl.F_SETFL, os.O_ASYNC)

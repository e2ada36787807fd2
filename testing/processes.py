"""Child processes and a temporary folder that cannot outlive this process.

The children share a process group of their own. So Ctrl-C reaches only their owner, who can
still use them while it shuts down, and one signal ends them all, grandchildren included.
"""

import contextlib
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from .errors import ControlPlaneError

LOOPBACK = "127.0.0.1"
_QUOTED_LINES = 15
_QUOTED_WIDTH = 400


@dataclass(frozen=True)
class Child:
    """One run of a program, and the part of its log file that this run wrote."""

    name: str
    process: subprocess.Popen[bytes]
    log_file: Path
    log_start: int

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    @property
    def ending(self) -> str:
        status = self.process.returncode
        return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def log(self) -> str:
        with self.log_file.open("rb") as file:
            file.seek(self.log_start)
            return file.read().decode(errors="replace")

    def failure(self, what: str) -> ControlPlaneError:
        """An error that says what happened and quotes the end of the log."""
        lines = [line for line in self.log().splitlines() if line.strip()]
        if not lines:
            return ControlPlaneError(f"{self.name} {what}, and logged nothing.")
        quote = "".join(f"\n    {line[:_QUOTED_WIDTH]}" for line in lines[-_QUOTED_LINES:])
        return ControlPlaneError(f"{self.name} {what}. Its log ends:{quote}")


class Workspace:
    """A private folder and the programs that run in it. `close()` removes both."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.gettempdir(), f"kubeloop-{secrets.token_hex(8)}")
        self._children: list[Child] = []
        # The janitor comes first, so that there is never anything that it does not cover.
        script = Path(__file__).with_name("janitor.py")
        self._janitor = subprocess.Popen(
            [sys.executable, "-I", "-S", script, str(os.getpid()), self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        try:
            self.folder.mkdir(mode=0o700)
        except BaseException:
            self.close()
            raise

    def spawn(
        self,
        program: Path,
        arguments: Sequence[str],
        *,
        environment: Mapping[str, str] | None = None,
    ) -> Child:
        """Start a program, with its output appended to `<folder>/<program>.log`."""
        log_file = self.folder / f"{program.name}.log"
        with log_file.open("ab") as log:
            start = log.tell()
            try:
                process = subprocess.Popen(
                    [program, *arguments],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    env=environment,
                    process_group=self._janitor.pid,
                )
            except OSError as error:
                raise ControlPlaneError(
                    f"Cannot run {program}: {error.strerror}. "
                    "Replace it with a build for this system."
                ) from error
        child = Child(program.name, process, log_file, start)
        self._children.append(child)
        return child

    def close(self) -> None:
        assert self._janitor.stdin is not None
        if self._janitor.stdin.closed:
            return
        try:
            for child in reversed(self._children):
                child.kill()
            shutil.rmtree(self.folder, ignore_errors=True)
            # The janitor is not yet reaped, so the group's id cannot have been reused.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._janitor.pid, signal.SIGKILL)
        finally:
            # If Ctrl-C cut the above short, this hands the rest to the janitor.
            self._janitor.stdin.close()
        self._janitor.wait()
        shutil.rmtree(self.folder, ignore_errors=True)  # what a grandchild wrote meanwhile


def free_port() -> int:
    """A loopback port that is free now.

    It lies below the range from which the kernel serves outgoing connections and binds to
    port 0, so neither can take it while its server is down for a restart.
    """
    for _ in range(1000):
        port = 15000 + secrets.randbelow(15000)  # not `random`, which test runs seed alike
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind((LOOPBACK, port))
            return port
    raise ControlPlaneError(f"Cannot bind a port on {LOOPBACK}. Is the loopback interface up?")

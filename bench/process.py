"""Drives one subject's process, and measures it from outside. Linux only.

The kernel supplies every figure: the process's CPU clock, which covers all its threads in user
and system mode, and its resident set. subjects/protocol.py describes the commands.
"""

import json
import os
import selectors
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from .errors import SubjectFailed
from .tools import ROOT

Profiler = Callable[[int, str], AbstractContextManager[object]]

_REPLY_TIMEOUT = 300.0
_QUIET_SECONDS, _QUIET_SHARE, _QUIET_ATTEMPTS = 0.3, 0.02, 100


@dataclass
class Cost:
    cpu: float = 0.0
    wall: float = 0.0


class Process:
    """Ready for commands once constructed. Leaving the `with` block ends it."""

    def __init__(
        self,
        command: Sequence[str],
        kubeconfig: str,
        *,
        profiler: Profiler | None = None,
        timeout: float = _REPLY_TIMEOUT,
    ) -> None:
        self._profiler = profiler or (lambda *_: nullcontext())
        self._timeout = timeout
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (close() closes it)
        self._started = time.monotonic()
        self._child = subprocess.Popen(
            command,
            cwd=ROOT,
            # Nothing is inherited: no other cluster, no proxy, no tuning of a runtime.
            env={"KUBECONFIG": kubeconfig, "PATH": os.defpath},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
        )
        try:
            self._receive("start")
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._child.kill()
        self._child.communicate()
        self._log.close()

    def ask(self, do: str, *, expect: dict[str, Any] | None = None, **arguments: Any) -> Any:
        """Send a command and return its reply, which must agree with `expect`."""
        line = json.dumps({"do": do, **arguments}) + "\n"
        with suppress(BrokenPipeError):  # then the missing reply tells why
            os.write(self._child.stdin.fileno(), line.encode())
        reply = self._receive(do)
        for name, value in (expect or {}).items():
            if reply.get(name) != value:
                raise SubjectFailed(f"`{do}` gave {name} {reply.get(name)}, not {value}")
        return reply

    @contextmanager
    def measure(self, label: str, *, settle: bool = True) -> Iterator[Cost]:
        """What the block costs. With `settle`, the CPU includes work left to background threads."""
        cost = Cost()
        with self._profiler(self._child.pid, label):
            cpu, wall = self.cpu, time.monotonic()
            yield cost
            cost.wall = time.monotonic() - wall
            if settle:
                self.settle()
            cost.cpu = self.cpu - cpu

    def settle(self) -> None:
        for _ in range(_QUIET_ATTEMPTS):
            before = self.cpu
            time.sleep(_QUIET_SECONDS)
            if self.cpu - before < _QUIET_SECONDS * _QUIET_SHARE:
                return
        raise SubjectFailed("it stayed busy after its work was done")

    @property
    def age(self) -> float:
        return time.monotonic() - self._started

    @property
    def cpu(self) -> float:
        self._check_alive()
        # The id that clock_getcpuclockid(3) returns. /proc has the same sum only in 10 ms ticks.
        return time.clock_gettime(~self._child.pid << 3 | 2)

    @property
    def resident(self) -> int:
        return self._status("VmRSS")

    @property
    def peak_resident(self) -> int:
        return self._status("VmHWM")

    def _status(self, field: str) -> int:
        self._check_alive()
        status = Path(f"/proc/{self._child.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) * 1024

    def _check_alive(self) -> None:
        if self._child.poll() is not None:
            raise self._failure(f"it exited with status {self._child.returncode}")

    def _receive(self, do: str) -> Any:
        with selectors.DefaultSelector() as selector:
            selector.register(self._child.stdout, selectors.EVENT_READ)
            if not selector.select(self._timeout):
                raise self._failure(f"no answer to `{do}` in {self._timeout:g}s")
        line = self._child.stdout.readline()
        if not line:
            raise self._failure(f"it exited during `{do}` with status {self._child.wait()}")
        try:
            return json.loads(line)
        except ValueError:
            raise self._failure(f"it answered `{do}` with {line[:80]!r}") from None

    def _failure(self, what: str) -> SubjectFailed:
        self._log.seek(0)
        log = self._log.read().decode(errors="replace").strip()
        failure = SubjectFailed(f"{what}: {log.splitlines()[-1]}" if log else what)
        failure.add_note(log[-4000:])
        return failure

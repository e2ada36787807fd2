"""Runs one program, with no shell and no environment but the one given.

- The program and all that it starts share a process group, which is killed when the program
  exits, runs out of time, writes too much or is canceled.
- Standard input is a finished file and not a pipe. If this process died while filling a pipe, kapp
  would take half of the manifests for all of them, and prune the rest.
"""

import contextlib
import math
import os
import select
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Protocol

import msgspec

from ..machinery import Stop, format_duration
from .process_groups import ProcessGroup

CANCELED = "Process was canceled"
ALREADY_CANCELED = "Already canceled"
PROGRESS_EVERY = 2.0

_HARMLESS = ("PATH", "LANG", "LC_ALL", "TZ", "LD_LIBRARY_PATH", "SSL_CERT_FILE", "SSL_CERT_DIR")


class Command(msgspec.Struct, frozen=True):
    """A program's name, to be found on PATH, and what to give it."""

    program: str
    args: list[str] = []
    stdin: bytes = b""
    env: dict[str, str] = {}
    directory: str | None = None
    timeout: float = 600.0
    output_limit: int = 64 << 20  # bytes, of stdout and stderr together

    def __repr__(self) -> str:  # stdin and env hold secrets
        return f"<Command {self.program}>"


class Outcome(msgspec.Struct, frozen=True):
    """How a command ended. Unless it exited by itself, `exit_code` is -1 and `error` says why."""

    stdout: bytes = b""
    stderr: bytes = b""
    exit_code: int = -1
    error: str = ""

    def __repr__(self) -> str:
        return f"<Outcome {self.error or self.exit_code}>"


class Runner(Protocol):
    def run(self, command: Command, stop: Stop) -> Outcome:
        """Run `command` until it ends or `stop` is set. Every failure is an Outcome."""


def scrubbed_environment(*also: str) -> dict[str, str]:
    """The few variables of this process that programs need, and that hold no credentials."""
    return {name: os.environ[name] for name in (*_HARMLESS, *also) if name in os.environ}


def run(
    command: Command,
    environment: Mapping[str, str],
    stop: Stop,
    *,
    on_output: Callable[[bytes], object] | None = None,
    caller: int | None = None,
) -> Outcome:
    """Run `command` here. `on_output` gets all of stdout so far, at most every two seconds.

    `caller` is a descriptor that cancels the run by turning readable, as a closed socket does.
    """
    if stop.is_set():
        return Outcome(error=ALREADY_CANCELED)
    env = {**environment, **command.env}
    env["PATH"] = _absolute(env.get("PATH", os.defpath))
    path = shutil.which(command.program, path=env["PATH"])
    if path is None:
        return Outcome(
            error=f"Program '{command.program}' was not found on PATH. Install it; "
            "in a checkout, `make tools` puts it in .tools/bin"
        )
    with contextlib.ExitStack() as stack:
        try:
            group = ProcessGroup(
                [path, *command.args],
                env,
                directory=command.directory,
                stdin=stack.enter_context(_file_holding(command.stdin)),
                output=subprocess.PIPE,
            )
        except (OSError, ValueError) as error:  # the latter for a NUL in an argument
            return Outcome(error=f"Cannot run '{command.program}': {error}")
        stack.callback(group.close)
        output = _Output(command, on_output)
        with stop.on_set(group.kill):
            problem = output.collect(group, caller)
    stdout, stderr, status = bytes(output.stdout), bytes(output.stderr), group.process.returncode
    if status < 0 and not problem:
        problem = CANCELED if stop.is_set() else f"signal: {_signal_name(-status)}"
    return Outcome(stdout, stderr, -1 if problem else status, problem)


def _absolute(search_path: str) -> str:
    """A relative entry would be looked up among the fetched files."""
    entries = search_path.split(os.pathsep)
    return os.pathsep.join(e if e.startswith("/") else os.path.abspath(e) for e in entries)


class _Output:
    """Reads a program's output within the command's limits."""

    def __init__(self, command: Command, on_output: Callable[[bytes], object] | None) -> None:
        self.stdout, self.stderr = bytearray(), bytearray()
        self._command, self._on_output = command, on_output
        self._deadline = time.monotonic() + command.timeout
        self._report_at = time.monotonic() + PROGRESS_EVERY
        self._reported = 0

    def collect(self, group: ProcessGroup, caller: int | None) -> str:
        """Read until the program has exited, or return why it must be killed."""
        process, name = group.process, self._command.program
        assert process.stdout is not None and process.stderr is not None
        pipes = {process.stdout.fileno(): self.stdout, process.stderr.fileno(): self.stderr}
        with _exit_notice(process.pid) as exited:
            awaited = {*pipes} if exited is None else {*pipes, exited}
            poll = select.poll()
            for descriptor in awaited if caller is None else {*awaited, caller}:
                poll.register(descriptor, select.POLLIN)
            while awaited:
                for descriptor, _ in poll.poll(self._patience_in_ms(watchful=exited is None)):
                    if descriptor == caller:
                        return CANCELED
                    if descriptor == exited:
                        group.kill()  # what it left behind would keep the pipes open
                    elif chunk := os.read(descriptor, 1 << 16):
                        pipes[descriptor] += chunk
                        continue
                    poll.unregister(descriptor)
                    awaited.remove(descriptor)
                if exited is None and process.returncode is None and process.poll() is not None:
                    group.kill()
                if len(self.stdout) + len(self.stderr) > self._command.output_limit:
                    return f"'{name}' wrote more than {self._command.output_limit} bytes of output"
                if time.monotonic() >= self._deadline:
                    return f"'{name}' did not finish in {format_duration(self._command.timeout)}"
                self._report()
        if exited is None:
            process.wait()
        return ""

    def _patience_in_ms(self, *, watchful: bool) -> float | None:
        """`watchful`: nothing will tell of the program's exit, so look for it now and then."""
        until = min(self._deadline, self._report_at) if self._has_news() else self._deadline
        until = min(until, time.monotonic() + 0.2) if watchful else until
        return None if until == math.inf else max(until - time.monotonic(), 0) * 1000

    def _has_news(self) -> bool:
        return self._on_output is not None and len(self.stdout) > self._reported

    def _report(self) -> None:
        if self._on_output and self._has_news() and time.monotonic() >= self._report_at:
            self._reported = len(self.stdout)
            self._on_output(bytes(self.stdout))
            self._report_at = time.monotonic() + PROGRESS_EVERY


@contextlib.contextmanager
def _exit_notice(pid: int) -> Iterator[int | None]:
    """A descriptor that turns readable when the process exits, if this Python has them."""
    try:
        descriptor = os.pidfd_open(pid)
    except (AttributeError, OSError):
        descriptor = None
    try:
        yield descriptor
    finally:
        if descriptor is not None:
            os.close(descriptor)


@contextlib.contextmanager
def _file_holding(content: bytes) -> Iterator[IO[bytes]]:
    in_memory = hasattr(os, "memfd_create")  # the content may be secret
    with open(os.memfd_create("stdin"), "w+b") if in_memory else tempfile.TemporaryFile() as file:
        file.write(content)
        file.seek(0)
        yield file


def _signal_name(number: int) -> str:
    return (signal.strsignal(number) or str(number)).lower()

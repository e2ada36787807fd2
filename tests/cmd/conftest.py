"""Runs a program as a process, whose log a test can wait on."""

import contextlib
import os
import socket
import subprocess
import sys

import pytest

from kubeloop.testing import eventually


class Process(subprocess.Popen):
    def __init__(self, name, flags, env, log):
        self._log = log
        module = name.replace("-", "_").replace("kubeloop_", "kubeloop.cmd.")
        command = [sys.executable, "-m", module, *map(str, flags)]
        with log.open("w") as stream:
            super().__init__(command, stdout=stream, stderr=stream, env={**os.environ, **env})

    @property
    def log(self):
        return self._log.read_text()

    def logs(self, words):
        eventually(lambda: self.poll() is not None or words in self.log)
        assert words in self.log

    def ends_with(self, code):
        assert self.wait(30) == code, self.log
        assert "Traceback" not in self.log
        return self.log.splitlines()[-1]

    def stops_cleanly(self):
        self.terminate()
        self.ends_with(0)


@pytest.fixture
def admin(plane):
    """A client of the control plane that a test's own module provides."""
    with plane.client() as client:
        yield client


@pytest.fixture
def closed_port():
    """A port of ours on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture
def start(tmp_path):
    with contextlib.ExitStack() as stack:

        def start(name, *flags, **env):
            log = tmp_path / f"{len(list(tmp_path.glob('*.log')))}.log"
            process = stack.enter_context(Process(name, flags, env, log))
            stack.callback(process.kill)
            return process

        yield start

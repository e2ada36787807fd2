"""kubeloop-kapp-controller as a process."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from kubeloop.testing import eventually
from kubeloop.testing.processes import free_port

from . import aggregation
from .programs import PATIENCE, call, search_path


class Process:
    """The program, with every port on loopback. Leaving the `with` block kills it."""

    def __init__(self, *flags, **variables):
        self._folder = Path(tempfile.mkdtemp(prefix="kc-"))  # short, for the socket's sake
        self.work = self._folder / "work"
        environment = {
            **os.environ,
            "PATH": search_path(),
            "TMPDIR": str(self._folder),
            "KAPPCTRL_MEM_TMP_DIR": str(self.work),
            **{name: str(value) for name, value in variables.items()},
        }
        command = [sys.executable, "-P", "-m", "kubeloop.cmd.kapp_controller"]
        command += ["--metrics-bind-address=127.0.0.1:0", "--api-bind-address=127.0.0.1"]
        command += ["--pprof-bind-address=127.0.0.1:0", *map(str, flags)]
        with (self._folder / "log").open("w") as log:
            self.popen = subprocess.Popen(command, stdout=log, stderr=log, env=environment)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()
        shutil.rmtree(self._folder, ignore_errors=True)

    @property
    def log(self):
        return (self._folder / "log").read_text()

    def messages(self):
        return [json.loads(line)["message"] for line in self.log.split("\n")[:-1]]

    def logs(self, words):
        eventually(lambda: self.popen.poll() is not None or words in self.log, timeout=PATIENCE)
        assert words in self.log, self.log
        return self

    def started(self):
        return self.logs("started the controllers")

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def ends_with(self, code):
        """Wait for it to exit, and return its last line."""
        assert self.popen.wait(PATIENCE) == code, self.log
        assert "Traceback" not in self.log, self.log
        return self.log.splitlines()[-1]

    def stops_cleanly(self):
        self.popen.terminate()
        self.ends_with(0)

    def get(self, endpoint, path):
        """GET from the `metrics`, `health` or `debug` endpoint."""
        (address,) = re.findall(rf'serving [a-z ]*{endpoint}[a-z ]* on ([^"]+)', self.log)
        with urllib.request.urlopen(f"http://{address}{path}", timeout=PATIENCE) as reply:
            return reply.read().decode()

    def metrics(self, **labels):
        """The samples that have these labels, by name."""
        families = text_string_to_metric_families(self.get("metrics", "/metrics"))
        samples = (sample for family in families for sample in family.samples)
        return {s.name: s.value for s in samples if labels.items() <= s.labels.items()}

    def descendants(self, program):
        """The ids of the processes beneath it whose command line has the word `program`."""
        listing = call("ps", "-Aww", "-o", "pid=,ppid=,args=")
        rows = [line.split() for line in listing.splitlines()]
        family = {str(self.popen.pid)}
        while more := {pid for pid, parent, *_ in rows if parent in family} - family:
            family |= more
        named = (row[0] for row in rows if program in map(os.path.basename, row[2:]))
        return [int(pid) for pid in named if pid in family]


@contextlib.contextmanager
def with_package_api(plane, path, *, kubeconfig=None):
    """The whole program, started, with that PATH. It must stop cleanly, and log no traceback."""
    port = free_port()
    with plane.client() as client:
        aggregation.register(client, port)
    with Process(
        f"--kubeconfig={kubeconfig or plane.kubeconfig}",
        f"--packaging-global-namespace={aggregation.GLOBAL_NAMESPACE}",
        KAPPCTRL_SYSTEM_NAMESPACE=aggregation.SYSTEM_NAMESPACE,
        KAPPCTRL_API_PORT=port,
        PATH=path,
    ) as process:
        yield process.started()
        process.stops_cleanly()

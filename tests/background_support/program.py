"""Runs kubeloop-background-controller as a process, and reads its log, metrics and status."""

import contextlib
import json
import re
import subprocess
import sys
import uuid

from http_support import get

from kubeloop import Kind
from kubeloop.testing import eventually

LEASE = Kind("coordination.k8s.io/v1", "Lease")
PATIENCE = 60


class Program:
    """It can be started and ended any number of times."""

    def __init__(self, plane, folder, *flags, kubeconfig=None, **environment):
        self._command = [
            *(sys.executable, "-m", "kubeloop.cmd.background_controller", *flags),
            *("--metricsAddress=127.0.0.1:0", "--debugAddress=127.0.0.1:0"),
            f"--kubeconfig={kubeconfig or plane.kubeconfig}",
        ]
        # One identity for all its lives, so that it need not wait out its own Lease.
        environment.setdefault("KYVERNO_POD_NAME", "only")
        self._environment = plane.environment() | environment
        self._folder, self._log, self.process = folder, None, None

    def start(self):
        self._log = self._folder / f"{uuid.uuid4().hex}.log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(self._command, env=self._environment, stderr=log)
        return self

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0, self.log()
        assert "Traceback" not in self.log(), self.log()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, kind, error, traceback):
        print(self.log())
        if self.process.poll() is None:
            self.stop()

    @contextlib.contextmanager
    def down(self):
        self.settle()
        self.stop()
        yield
        self.start()

    def log(self):
        return self._log.read_text()

    def address(self, endpoint):
        def logged():
            assert self.process.poll() is None, self.log()
            return re.search(rf"{endpoint}.*?(127\.0\.0\.1:\d+)", self.log())

        return eventually(logged)[1]

    def fetch(self, endpoint, path):
        answer = get(self.address(endpoint), path)
        assert answer.status == 200, answer.text
        return answer.text

    def status(self):
        return json.loads(self.fetch("debug", "/debug/status.json"))

    def metric(self, name, **labels):
        wanted = [f'{label}="{value}"' for label, value in labels.items()]
        lines = self.fetch("metrics", "/metrics").splitlines()
        chosen = [x for x in lines if re.match(rf"{name}\W", x) and all(w in x for w in wanted)]
        return sum(float(line.split()[-1]) for line in chosen)

    def watched(self):
        return {informer["name"] for informer in self.status()["informers"]}

    def settle(self):
        """Wait until it leads and has done all that it has heard of."""

        def progress():
            status = self.status()
            controllers = [r["status"] for r in status["runnables"] if r["needs_lease"]]
            assert status["state"] == "running"
            assert all(c["state"] == "running" for c in controllers)
            assert not any(c["depth"] or c["running"] for c in controllers)
            assert not any(sum(i["backlogs"].values()) for i in status["informers"])
            return [c["results"] for c in controllers]

        eventually(lambda: progress() == progress(), timeout=PATIENCE)

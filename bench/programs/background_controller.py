"""kubeloop-background-controller as a process on a benchmark's own control plane."""

import contextlib
import re
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from kubeloop.testing import ControlPlane, eventually


class Running:
    def __init__(self, process: "subprocess.Popen[bytes]", log: Path) -> None:
        self._process, self._log = process, log

    def peak_mib(self) -> float:
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) / 1024

    def metric(self, name: str, label: str = "") -> float:
        """The sum of its lines that hold `label`."""
        if self._process.poll() is not None:
            raise RuntimeError("the controller has exited")
        found = eventually(lambda: re.search(r"metrics on (\S+)", self._log.read_text()))
        with urllib.request.urlopen(f"http://{found[1]}/metrics") as answer:
            lines = answer.read().decode().splitlines()
        return sum(float(x.split()[-1]) for x in lines if re.match(rf"{name}\W", x) and label in x)


@contextlib.contextmanager
def running(plane: ControlPlane, *flags: str, rescan: str = "1h") -> Iterator[Running]:
    """Its client's rate limit is lifted, and all else is as by default."""
    command = [sys.executable, "-P", "-m", "kubeloop.cmd.background_controller", *flags]
    command += ["--metricsAddress=127.0.0.1:0", "--clientRateLimitQPS=0"]
    environment = {k: v for k, v in plane.environment().items() if not k.startswith("KYVERNO_")}
    environment["BACKGROUND_SCAN_INTERVAL"] = rescan
    with (
        tempfile.NamedTemporaryFile("w+") as log,
        subprocess.Popen(command, env=environment, stderr=log) as process,
    ):
        try:
            yield Running(process, Path(log.name))
        except Exception:
            sys.stderr.writelines(Path(log.name).read_text().splitlines(keepends=True)[-20:])
            raise
        finally:
            process.terminate()

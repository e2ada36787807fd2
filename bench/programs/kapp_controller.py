"""kubeloop-kapp-controller as a process on a benchmark's own control plane."""

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kubeloop.testing import ControlPlane

NAMESPACE = "default"

_TOOLS = Path(__file__).resolve().parents[2] / ".tools" / "bin"


def manifest(api_version: str, kind: str, name: str, **fields: Any) -> dict[str, Any]:
    metadata = {"namespace": NAMESPACE, "name": name}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


@contextlib.contextmanager
def running(plane: ControlPlane, *, api_port: int | None = None) -> Iterator[int]:
    """Gives its process id. It serves the package API only if it has a port for that."""
    environment = {k: v for k, v in plane.environment().items() if not k.startswith("KAPPCTRL_")}
    environment["KAPPCTRL_SYSTEM_NAMESPACE"] = NAMESPACE
    if os.access("/dev/shm", os.W_OK):  # in a Pod, work directories are on a memory volume
        environment["KAPPCTRL_MEM_TMP_DIR"] = "/dev/shm"
    environment["PATH"] = os.pathsep.join([str(_TOOLS), *os.get_exec_path()])
    command = [sys.executable, "-P", "-m", "kubeloop.cmd.kapp_controller"]
    command += ["--metrics-bind-address=127.0.0.1:0", "--api-bind-address=127.0.0.1"]
    if api_port is None:
        command.append("--start-api-server=false")
    else:
        environment["KAPPCTRL_API_PORT"] = str(api_port)
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, env=environment, stderr=log) as process,
    ):
        try:
            yield process.pid
        except Exception:
            log.seek(0)
            sys.stderr.writelines(log.readlines()[-20:])
            raise
        finally:
            process.terminate()

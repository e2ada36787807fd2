"""What kubeloop-kapp-controller itself costs, beside the programs that it calls.

    python -m bench.programs.apps [--apps 200]

It starts a control plane and the controller, and has each inline App deployed once. The
controller's own CPU includes its start and its sidecar. It exits with 1 past the target, and needs
Linux and `make tools`.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from kubeloop import Client
from kubeloop.controllers.carvel import crds
from kubeloop.controllers.carvel.kinds import APP
from kubeloop.controllers.carvel.status import condition_of
from kubeloop.testing import ControlPlane

TARGET = 0.1

_TOOLS = Path(__file__).resolve().parents[2] / ".tools" / "bin"
_NAMESPACE, _ACCOUNT = "default", "deployer"
_RBAC = "rbac.authorization.k8s.io/v1"
_SILENCE = 120.0  # with no further success, after which the controller is taken for stuck


class Cpu(NamedTuple):
    own: float
    children: float  # those that have ended


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--apps", type=int, default=200, help="how many Apps (default 200)")
    count = parser.parse_args().apps
    if count < 1:
        parser.error("--apps must be at least 1")

    with ControlPlane() as plane, plane.client() as client:
        plane.install_crds(*crds.load("apps"))
        for obj in [*_account(), *map(_app, range(count))]:
            client.create(obj)
        began = time.monotonic()
        with _controller(plane) as pid:
            _await_success(client, count)
            elapsed = time.monotonic() - began
            controller, sidecar = _cpu(pid), _cpu(_sidecar_of(pid))

    ratio = (controller.own + sidecar.own) / (controller.children + sidecar.children)
    print(f"{count} Apps deployed in {elapsed:.1f} s. CPU seconds:")
    print(f"  controller      {controller.own:8.2f}")
    print(f"  sidecar         {sidecar.own:8.2f}")
    print(f"  vendir and ytt  {sidecar.children:8.2f}")
    print(f"  kapp            {controller.children:8.2f}")
    print(f"own / programs: {ratio:.3f} (target: under {TARGET:g})")
    return 0 if ratio < TARGET else 1


def _manifest(api_version: str, kind: str, name: str, **fields: Any) -> dict[str, Any]:
    metadata = {"namespace": _NAMESPACE, "name": name}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def _account() -> list[dict[str, Any]]:
    role = {"kind": "ClusterRole", "name": "cluster-admin"}
    subject = {"kind": "ServiceAccount", "name": _ACCOUNT}
    return [
        _manifest("v1", "ServiceAccount", _ACCOUNT),
        _manifest(_RBAC, "RoleBinding", _ACCOUNT, roleRef=role, subjects=[subject]),
    ]


def _app(index: int) -> dict[str, Any]:
    """The least work that an App can give the programs, and so the worst case for the ratio."""
    made = _manifest("v1", "ConfigMap", f"made-{index}", data={"index": str(index)})
    spec = {
        "serviceAccountName": _ACCOUNT,
        "syncPeriod": "1h",
        "fetch": [{"inline": {"paths": {"made.yml": json.dumps(made)}}}],
        "template": [{"ytt": {}}],
        "deploy": [{"kapp": {}}],
    }
    return _manifest(*APP, f"app-{index}", spec=spec)


@contextlib.contextmanager
def _controller(plane: ControlPlane) -> Iterator[int]:
    environment = {k: v for k, v in plane.environment().items() if not k.startswith("KAPPCTRL_")}
    environment["KAPPCTRL_SYSTEM_NAMESPACE"] = _NAMESPACE
    environment["PATH"] = os.pathsep.join([str(_TOOLS), *os.get_exec_path()])
    command = [sys.executable, "-P", "-m", "kubeloop.cmd.kapp_controller"]
    command += ["--start-api-server=false", "--metrics-bind-address=127.0.0.1:0"]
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


def _await_success(client: Client, count: int) -> None:
    done: set[str] = set()
    while True:
        with client.watch(APP, timeout=_SILENCE) as events:
            before = len(done)
            for _, app in events:
                status = app.at("status", default={})
                if condition_of(status) == "ReconcileFailed":
                    raise RuntimeError(f"{app.key} failed: {status['usefulErrorMessage']}")
                if condition_of(status) == "ReconcileSucceeded":
                    done.add(app.name)
                if len(done) == count:
                    return
        if len(done) == before:
            raise RuntimeError(f"no App succeeded in {_SILENCE:g} s")


def _stat(pid: int | str) -> list[str]:
    """The fields of /proc/<pid>/stat after the program's name."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def _cpu(pid: int) -> Cpu:
    user, system, child_user, child_system = map(int, _stat(pid)[11:15])
    tick = os.sysconf("SC_CLK_TCK")
    return Cpu((user + system) / tick, (child_user + child_system) / tick)


def _sidecar_of(controller: int) -> int:
    """Once every App is deployed, that is its only child."""
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):  # it has just ended
            if int(_stat(entry.name)[1]) == controller:
                return int(entry.name)
    raise RuntimeError("the controller has no sidecar")


if __name__ == "__main__":
    raise SystemExit(main())

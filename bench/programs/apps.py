"""What kubeloop-kapp-controller itself costs, beside the programs that it calls.

    python -m bench.programs.apps [--apps 200] [--objects 1]

It starts a control plane and the controller, and has each inline App deployed once. The
controller's own CPU includes its start and its sidecar. It exits with 1 past the target, and needs
Linux and `make tools`.

The controller's cost grows more slowly with an App's size than the programs' does. So the default,
one ConfigMap in each App, is the worst case.
"""

import argparse
import contextlib
import json
import os
import time
from pathlib import Path
from typing import Any, NamedTuple

from kubeloop import Client
from kubeloop.controllers.carvel import crds
from kubeloop.controllers.carvel.kinds import APP
from kubeloop.controllers.carvel.status import condition_of
from kubeloop.testing import ControlPlane

from .kapp_controller import manifest, running

TARGET = 0.1

_ACCOUNT = "deployer"
_RBAC = "rbac.authorization.k8s.io/v1"
_SILENCE = 120.0  # with no further success, after which the controller is taken for stuck


class Cpu(NamedTuple):
    own: float
    children: float  # those that have ended


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--apps", type=int, default=200, help="how many Apps (default 200)")
    parser.add_argument("--objects", type=int, default=1, help="ConfigMaps in each (default 1)")
    args = parser.parse_args()
    count, objects = args.apps, args.objects
    if min(count, objects) < 1:
        parser.error("--apps and --objects must be at least 1")

    with ControlPlane() as plane, plane.client() as client:
        plane.install_crds(*crds.load("apps"))
        for obj in [*_account(), *(_app(index, objects) for index in range(count))]:
            client.create(obj)
        began = time.monotonic()
        with running(plane) as pid:
            _await_success(client, count)
            elapsed = time.monotonic() - began
            controller, sidecar = _cpu(pid), _cpu(_sidecar_of(pid))

    ratio = (controller.own + sidecar.own) / (controller.children + sidecar.children)
    print(f"{count} Apps of {objects} objects deployed in {elapsed:.1f} s. CPU seconds:")
    print(f"  controller      {controller.own:8.2f}")
    print(f"  sidecar         {sidecar.own:8.2f}")
    print(f"  vendir and ytt  {sidecar.children:8.2f}")
    print(f"  kapp            {controller.children:8.2f}")
    print(f"own / programs: {ratio:.3f} (target: under {TARGET:g})")
    return 0 if ratio < TARGET else 1


def _account() -> list[dict[str, Any]]:
    role = {"kind": "ClusterRole", "name": "cluster-admin"}
    subject = {"kind": "ServiceAccount", "name": _ACCOUNT}
    return [
        manifest("v1", "ServiceAccount", _ACCOUNT),
        manifest(_RBAC, "RoleBinding", _ACCOUNT, roleRef=role, subjects=[subject]),
    ]


def _app(index: int, objects: int) -> dict[str, Any]:
    made = (manifest("v1", "ConfigMap", f"{index}-{n}", data={"a": "b"}) for n in range(objects))
    spec = {
        "serviceAccountName": _ACCOUNT,
        "syncPeriod": "1h",
        "fetch": [{"inline": {"paths": {"made.yml": "\n---\n".join(map(json.dumps, made))}}}],
        "template": [{"ytt": {}}],
        "deploy": [{"kapp": {}}],
    }
    return manifest(*APP, f"app-{index}", spec=spec)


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

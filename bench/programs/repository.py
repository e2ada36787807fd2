"""Whether a PackageRepository syncs in linear time, and writes nothing the second time.

    python -m bench.programs.repository [--packages 1000]

It starts a control plane and the controller, and syncs an archive of a tenth of that many Packages
and one of them all, each twice. Writes are counted by kube-apiserver. It exits with 1 past a
target, and needs `make tools`.
"""

import argparse
import contextlib
import functools
import http.server
import json
import shutil
import socket
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from kubeloop import Client, Object
from kubeloop.controllers.carvel import crds
from kubeloop.controllers.carvel.kinds import API_SERVICE, NAMESPACE, PACKAGE, PACKAGE_REPOSITORY
from kubeloop.controllers.carvel.status import condition_of
from kubeloop.testing import ControlPlane

from . import kapp_controller
from .server import WRITES, requests

TARGET = 1.5
"""The time per package of the large repository over that of the small. Quadratic would be 10."""

_VERSIONS = 10  # of each package
_PATIENCE = 1800.0
# All that the controller writes for a repository, but for that repository's own status.
_COUNTED = {"internalpackages", "internalpackagemetadatas", "configmaps", "secrets"}


class Sync(NamedTuple):
    seconds: float
    writes: int


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--packages", type=int, default=1000, help="the large size (default 1000)")
    large = parser.parse_args().packages
    if large < 20:
        parser.error("--packages must be at least 20")
    small = large // 10

    with ControlPlane() as plane, plane.client() as client, _web() as publish:
        plane.install_crds(*crds.load())
        with kapp_controller.running(plane, api_port=_register(client)):
            _measure(client, publish, 1)  # which waits for the start, and warms everything up
            syncs = {size: _measure(client, publish, size) for size in (small, large)}

    print("packages  sync    seconds  ms/package  writes")
    for size, both in syncs.items():
        for name, (seconds, writes) in zip(("first", "second"), both, strict=True):
            print(f"{size:8}  {name:6} {seconds:8.2f} {1000 * seconds / size:11.1f} {writes:7}")
    ratios = [(syncs[large][n].seconds / large) / (syncs[small][n].seconds / small) for n in (0, 1)]
    writes = sum(second.writes for _, second in syncs.values())
    print(
        f"time per package, {large} over {small}: first sync {ratios[0]:.2f}, "
        f"second {ratios[1]:.2f} (target: at most {TARGET:g})"
    )
    print(f"writes of a second sync, besides the repository's status: {writes} (target: 0)")
    return 0 if max(ratios) <= TARGET and writes == 0 else 1


def _measure(client: Client, publish: Callable[[int], str], size: int) -> tuple[Sync, Sync]:
    namespace = f"size-{size}"
    client.create({"apiVersion": "v1", "kind": NAMESPACE.kind, "metadata": {"name": namespace}})
    spec = {"fetch": {"http": {"url": publish(size)}}}
    repository = Object(kapp_controller.manifest(*PACKAGE_REPOSITORY, "bench", spec=spec))
    repository["metadata"]["namespace"] = namespace
    change = {"spec": {"syncPeriod": "1h"}}

    first = _timed(client, lambda: client.create(repository))
    second = _timed(client, lambda: client.patch(repository.kind, repository.key, change))
    stored = len(client.list(PACKAGE, namespace=namespace))
    if stored != size or first.writes < size:
        raise RuntimeError(f"of {size} Packages, {stored} exist after {first.writes} writes")
    return first, second


def _timed(client: Client, trigger: Callable[[], Object]) -> Sync:
    before, began = requests(client, WRITES, _COUNTED), time.monotonic()
    changed = trigger()
    where: dict[str, Any] = {"namespace": changed.namespace, "timeout": _PATIENCE}
    with client.watch(changed.kind, idle_timeout=_PATIENCE, **where) as events:
        for _, repository in events:
            status = repository.at("status", default={})
            if status.get("observedGeneration") != changed.generation:
                continue
            if condition_of(status) == "ReconcileFailed":
                raise RuntimeError(f"{repository.key} failed: {status['usefulErrorMessage']}")
            if condition_of(status) == "ReconcileSucceeded":
                return Sync(time.monotonic() - began, requests(client, WRITES, _COUNTED) - before)
    raise RuntimeError(f"{changed.key} did not sync in {_PATIENCE:g} s")


def _register(client: Client) -> int:
    """Point the package API at a free port on loopback, and return that."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port: int = probe.getsockname()[1]
    target = {"type": "ExternalName", "externalName": "127.0.0.1"}
    service = client.create(kapp_controller.manifest("v1", "Service", "packaging-api", spec=target))
    group, version = PACKAGE.api_version.split("/")
    spec = {
        "group": group,
        "version": version,
        "groupPriorityMinimum": 100,
        "versionPriority": 100,
        "service": {"namespace": service.namespace, "name": service.name, "port": port},
    }
    client.create(kapp_controller.manifest(*API_SERVICE, f"{version}.{group}", spec=spec))
    return port


class _Files(http.server.SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        """The report is the only output."""


@contextlib.contextmanager
def _web() -> Iterator[Callable[[int], str]]:
    """Gives a function from a size to the URL of a repository of that size."""
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1, "web") as pool:
        handler = functools.partial(_Files, directory=folder)
        with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
            pool.submit(server.serve_forever)
            try:
                base = f"http://127.0.0.1:{server.server_port}"
                yield lambda size: f"{base}/{_archive(Path(folder, str(size)), size).name}"
            finally:
                server.shutdown()


def _archive(root: Path, size: int) -> Path:
    (root / "packages").mkdir(parents=True)
    for index in range(size):
        package = _package(f"app-{index // _VERSIONS}.example.com", f"1.{index % _VERSIONS}.0")
        (root / "packages" / f"{index}.yml").write_text(json.dumps(package))
    return Path(shutil.make_archive(str(root), "gztar", root))


def _package(ref_name: str, version: str) -> dict[str, Any]:
    """About 3 KB, most of it the schema of its values, as is usual."""
    setting = {"type": "string", "default": "plain", "description": "What this setting does. " * 3}
    app = {
        "fetch": [{"imgpkgBundle": {"image": f"registry.example.com/{ref_name}:{version}"}}],
        "template": [{"ytt": {"paths": ["config"]}}, {"kbld": {"paths": ["-", ".imgpkg"]}}],
        "deploy": [{"kapp": {}}],
    }
    spec = {
        "refName": ref_name,
        "version": version,
        "releasedAt": "2024-05-01T12:00:00Z",
        "template": {"spec": app},
        "valuesSchema": {"openAPIv3": {"properties": {f"setting{n}": setting for n in range(20)}}},
    }
    return kapp_controller.manifest(*PACKAGE, f"{ref_name}.{version}", spec=spec)


if __name__ == "__main__":
    raise SystemExit(main())

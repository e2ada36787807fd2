"""The background controller's memory while it drains a backlog of UpdateRequests.

    python -m bench.programs.backlog [--requests 20000]

Each request carries an admission request with an object of 4 KB, and there are ten for each
trigger. All are waiting at the start. It exits with 1 past the target, and needs Linux.
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from kubeloop import Kind, Object
from kubeloop.controllers.kyverno import crds
from kubeloop.testing import ControlPlane, eventually

from .background_controller import running

MEMORY_TARGET = 128

UPDATE_REQUEST, SECRET = Kind("kyverno.io/v2", "UpdateRequest"), Kind("v1", "Secret")
_PER_TRIGGER = 10


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--requests", type=int, default=20_000, help="how many (default 20000)")
    count = parser.parse_args().requests
    if count < _PER_TRIGGER:
        parser.error(f"--requests must be at least {_PER_TRIGGER}")

    with ControlPlane() as plane, plane.client() as client, ThreadPoolExecutor(4) as pool:
        # Without its status subresource, a request can be created as Pending in one call.
        [loose] = crds.load("updaterequests")
        del loose["spec"]["versions"][0]["subresources"]
        plane.install_crds(loose, *crds.load("clusterpolicies", "policies"))
        client.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kyverno"}})
        client.create(_policy())
        triggers = list(pool.map(client.create, map(_trigger, range(count // _PER_TRIGGER))))
        list(pool.map(lambda n: client.create(_request(n, triggers)).uid, range(count)))
        plane.install_crds(*crds.load("updaterequests"))

        def drained() -> bool:
            controller.metric("kyverno_info")  # a scrape, as in a cluster
            return not next(client.pages(UPDATE_REQUEST, metadata_only=True, page_size=1))

        began = time.monotonic()
        with running(plane) as controller:
            eventually(drained, timeout=3600, interval=2)
            seconds, peak = time.monotonic() - began, controller.peak_mib()
        made = len(client.list(SECRET, namespace="default", metadata_only=True))
    if made != len(triggers):
        raise RuntimeError(f"{made} objects were generated for {len(triggers)} triggers")
    print(f"{count} UpdateRequests drained in {seconds:.0f} s")
    print(f"peak memory: {peak:.0f} MiB (target: under {MEMORY_TARGET})")
    return 0 if peak < MEMORY_TARGET else 1


def _policy() -> dict[str, Any]:
    generate = {
        "apiVersion": "v1",
        "kind": "Secret",
        "namespace": "default",
        "synchronize": True,
        "name": "{{ request.object.metadata.name }}",
        "data": {"stringData": {"owner": "{{ request.object.metadata.uid }}"}},
    }
    match = {"any": [{"resources": {"kinds": ["ConfigMap"], "namespaces": ["default"]}}]}
    spec = {"rules": [{"name": "rule", "match": match, "generate": generate}]}
    head = {"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy"}
    return {**head, "metadata": {"name": "policy"}, "spec": spec}


def _trigger(number: int) -> dict[str, Any]:
    metadata = {"namespace": "default", "name": f"trigger-{number}"}
    data = {"text": f"{number:08}" * 450}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def _request(number: int, triggers: list[Object]) -> dict[str, Any]:
    trigger = triggers[number % len(triggers)]
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "uid": trigger.uid}
    item = {"rule": "rule", "trigger": reference | trigger.key._asdict(), "deleteDownstream": False}
    admission = {"operation": "CREATE", "name": trigger.name, "object": trigger.to_dict()}
    info = {"operation": "CREATE", "admissionRequest": admission}
    return {
        "apiVersion": UPDATE_REQUEST.api_version,
        "kind": UPDATE_REQUEST.kind,
        "metadata": {"namespace": "kyverno", "name": f"ur-{number}"},
        "spec": {
            "requestType": "generate",
            "policy": "policy",
            "ruleContext": [item],
            "context": {"admissionRequestInfo": info},
        },
        "status": {"state": "Pending"},
    }


if __name__ == "__main__":
    raise SystemExit(main())

"""One synchronized rule over many namespaces, against kube-controller-manager at the same job.

    python -m bench.programs.generate [--namespaces 2000] [--repeats 3]

Each copies the cluster's CA certificate into a ConfigMap in every namespace: the root-CA publisher
from a file, and a `clone` rule from a source. Neither has a rate limit. Each run has a new control
plane, and is timed from its first copy to its last, which leaves out the programs' starts. The last
of ours goes on through a restart and a rescan. It exits with 1 past a target, and needs Linux.
"""

import argparse
import contextlib
import statistics
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from kubeloop import Client, Kind
from kubeloop.controllers.kyverno import crds
from kubeloop.testing import ControlPlane, eventually
from kubeloop.testing.binaries import find_binaries

from .background_controller import running
from .server import WRITES, requests

TIME_TARGET, MEMORY_TARGET, CALLS_TARGET = 1.5, 128, 1.1

CONFIG_MAP = Kind("v1", "ConfigMap")
_NAME = "kube-root-ca.crt"
_READS = {"GET", "LIST", "WATCH"}
_PATIENCE = 600
_RESULTS = "kyverno_policy_results_total"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--namespaces", type=int, default=2000, help="how many (default 2000)")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each (default 3)")
    args = parser.parse_args()
    count = args.namespaces
    if count < 20 or args.repeats < 1:
        parser.error("--namespaces must be at least 20, and --repeats at least 1")

    with _cluster(count // 10) as (plane, client):
        few_calls = _converge(plane, client, count // 10)[2]
    theirs, ours, peaks = [], [], []
    for repeat in range(args.repeats):
        with _cluster(count) as (plane, client):
            theirs.append(_publish(plane, client, count))
        with _cluster(count) as (plane, client):
            seconds, peak, calls = _converge(plane, client, count)
            ours.append(seconds)
            peaks.append(peak)
            if repeat == args.repeats - 1:
                writes, peak = _go_on(plane, client, count)
                peaks.append(peak)

    ratio = statistics.median(ours) / statistics.median(theirs)
    print(f"seconds for {count} namespaces")
    print("  root-CA publisher ", *(f"{seconds:6.2f}" for seconds in theirs))
    print("  one clone rule    ", *(f"{seconds:6.2f}" for seconds in ours))
    print(f"ratio of the medians: {ratio:.2f} (target: at most {TIME_TARGET:g})")
    print(f"peak memory: {max(peaks):.0f} MiB (target: under {MEMORY_TARGET})")
    print(f"API calls for each trigger: {few_calls:.2f} at {count // 10}, {calls:.2f} at {count}")
    print(
        f"writes to ConfigMaps in a restart and a rescan, but for the record: {writes} (target: 0)"
    )
    met = [ratio <= TIME_TARGET, max(peaks) < MEMORY_TARGET, calls <= CALLS_TARGET * few_calls]
    return 0 if all(met) and writes == 0 else 1


@contextlib.contextmanager
def _cluster(count: int) -> Iterator[tuple[ControlPlane, Client]]:
    with ControlPlane() as plane, plane.client() as client, ThreadPoolExecutor(4) as pool:
        plane.install_crds(*crds.load("clusterpolicies", "policies"))
        names = ["kyverno", *(f"team-{number}" for number in range(count))]
        list(pool.map(lambda name: client.create(_manifest("v1", "Namespace", name)), names))
        yield plane, client


def _manifest(api_version: str, kind: str, name: str, **fields: Any) -> dict[str, Any]:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def _time_copies(client: Client, count: int) -> Iterator[float]:
    """Yields once when it is watching, and then the seconds from the first copy to the last."""
    version = client.list(CONFIG_MAP, namespace="default").resource_version
    with client.watch(
        CONFIG_MAP, resource_version=version, metadata_only=True, timeout=_PATIENCE
    ) as events:
        yield 0.0
        seen: dict[str, float] = {}
        for _, obj in events:
            if obj.name == _NAME and obj.namespace.startswith("team-"):
                seen[obj.namespace] = time.monotonic()
                if len(seen) == count:
                    yield max(seen.values()) - min(seen.values())
    raise RuntimeError(f"only {len(seen)} of {count} copies were made")


def _publish(plane: ControlPlane, client: Client, count: int) -> float:
    command = [
        str(find_binaries(print, controller_manager=True).controller_manager),
        *(f"--kubeconfig={plane.kubeconfig}", f"--root-ca-file={plane.ca_file}"),
        *("--controllers=root-ca-certificate-publisher-controller", "--leader-elect=false"),
        *("--secure-port=0", "--kube-api-qps=100000", "--kube-api-burst=100000"),
        f"--flex-volume-plugin-dir={plane.kubeconfig.parent / 'volume-plugins'}",
    ]
    with contextlib.closing(_time_copies(client, count)) as timer:
        next(timer)
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            try:
                return next(timer)
            finally:
                process.kill()


def _converge(plane: ControlPlane, client: Client, count: int) -> tuple[float, float, float]:
    """The seconds, the peak MiB, and the calls about namespaces and ConfigMaps for each trigger."""
    source = _manifest(*CONFIG_MAP, _NAME, data={"ca.crt": plane.ca_file.read_text()})
    source["metadata"]["namespace"] = "default"
    client.create(source)
    generate = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "name": _NAME,
        "namespace": "{{ request.object.metadata.name }}",
        "clone": source["metadata"],
        "synchronize": True,
        "generateExisting": True,
    }
    match = {"any": [{"resources": {"kinds": ["Namespace"], "names": ["team-*"]}}]}
    rules = [{"name": "ca", "match": match, "generate": generate}]
    client.create(_manifest("kyverno.io/v1", "ClusterPolicy", "ca", spec={"rules": rules}))
    counted = (WRITES | _READS, {"configmaps", "namespaces"})
    before = requests(client, *counted)
    with contextlib.closing(_time_copies(client, count)) as timer:
        next(timer)
        with running(plane, "--standalone") as controller:
            seconds = next(timer)
            return seconds, controller.peak_mib(), (requests(client, *counted) - before) / count


def _go_on(plane: ControlPlane, client: Client, count: int) -> tuple[int, float]:
    """The writes and the peak MiB of a restart and the rescan after it."""
    counted = (WRITES - {"APPLY"}, {"configmaps"})  # only the record is applied
    before = requests(client, *counted)
    with running(plane, "--standalone", rescan="15s") as controller:
        eventually(
            lambda: controller.metric(_RESULTS, '"pass"') >= 2 * count,
            timeout=_PATIENCE,
            interval=1,
        )
        return requests(client, *counted) - before, controller.peak_mib()


if __name__ == "__main__":
    raise SystemExit(main())

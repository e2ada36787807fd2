"""Runs Kyverno's own chainsaw cases against `kubeloop-background-controller --standalone`.

    make conformance ARGS="--jobs 4 cornercases"

The cases mostly sleep, and each changes its whole cluster, so every job has a control plane of its
own. `--cases` names a copy of Kyverno's test/conformance/chainsaw, and `--crds` of its CRDs.
"""

import argparse
import contextlib
import os
import queue
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kubeloop.client import NotFound, UnknownKind
from kubeloop.testing import ControlPlane, eventually

ROOT = Path(__file__).resolve().parents[2]
CORPUS = Path(os.environ.get("KUBELOOP_CORPUS") or ROOT.parent / "shared/corpus") / "kyverno"
LOGS = ROOT / ".tools" / "conformance"
CRDS = ("clusterpolicies", "policies", "updaterequests", "policyexceptions", "globalcontextentries")
# What Kyverno's chart filters by default, which the cases take for granted.
FILTERS = [
    *(f"[*/*,{name},*]" for name in ("kube-system", "kube-public", "kube-node-lease", "kyverno")),
    *(f"[{kind},*,*]" for kind in ("Event", "Node", "APIService", "ReplicaSet", "Binding")),
]


@contextlib.contextmanager
def cluster(crds, log):
    with ControlPlane(controller_manager=True) as plane, plane.client() as client:
        plane.install_crds(*(crds / f"kyverno.io_{name}.yaml" for name in CRDS))
        client.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kyverno"}})
        client.create(
            {
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "metadata": {"namespace": "kyverno", "name": "kyverno"},
                "data": {"resourceFilters": " ".join(FILTERS)},
            }
        )
        environment = plane.environment()
        if plane.kubectl:
            environment["PATH"] = f"{Path(plane.kubectl).parent}{os.pathsep}{environment['PATH']}"
        program = [sys.executable, "-m", "kubeloop.cmd.background_controller"]
        with log.open("w") as output:
            controller = subprocess.Popen(
                [*program, "--standalone", "--disableMetrics", f"--kubeconfig={plane.kubeconfig}"],
                env=environment,
                stderr=output,
            )
        try:
            eventually(lambda: "became leader" in log.read_text(), timeout=180, message=str(log))
            yield environment, lambda: remove_generated(client)
        finally:
            controller.terminate()
            controller.wait()


def remove_generated(client):
    """A case leaves what it generated in `default`, where a later one creates the same names."""
    for resource in client.discover().resources:
        if resource.namespaced and {"list", "delete"} <= resource.verbs:
            made = {"namespace": "default", "label_selector": "generate.kyverno.io/trigger-kind"}
            with contextlib.suppress(NotFound, UnknownKind):
                for obj in client.list(resource.kind, metadata_only=True, **made):
                    client.delete(obj.kind, obj.key)


def run_case(case, cases, environment):
    name = case.relative_to(cases)
    chainsaw = [ROOT / ".tools/bin/chainsaw", "test", "--no-color", "--test-dir", case]
    began = time.monotonic()
    done = subprocess.run(
        [*chainsaw, "--config", cases / name.parts[0] / ".chainsaw.yaml"],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    passed = done.returncode == 0 and "Passed  tests 1" in done.stdout
    if not passed:
        (LOGS / f"{'_'.join(name.parts)}.log").write_text(done.stdout)
    print(f"{'ok  ' if passed else 'FAIL'} {time.monotonic() - began:4.0f}s {name}", flush=True)
    return passed


def run_job(number, waiting, options):
    results = []
    log = LOGS / f"controller-{number}.log"
    with cluster(options.crds, log) as (environment, tidy), contextlib.suppress(queue.Empty):
        while True:
            results.append(run_case(waiting.get_nowait(), options.cases, environment))
            tidy()
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("only", nargs="*", help="run the cases whose path holds any of these")
    parser.add_argument("--jobs", type=int, default=3)
    parser.add_argument("--cases", type=Path, default=CORPUS / "conformance")
    parser.add_argument("--crds", type=Path, default=CORPUS / "crds")
    options = parser.parse_args()
    options.cases = options.cases.resolve()
    found = sorted(test.parent for test in options.cases.rglob("chainsaw-test.yaml"))
    found = [
        case
        for case in found
        if any(part in str(case.relative_to(options.cases)) for part in options.only or [""])
    ]
    if not found:
        sys.exit(f"no such cases under {options.cases}. --cases names their folder.")
    if not shutil.which("jq"):
        sys.exit("some cases call jq, which is not on PATH. Install it.")
    shutil.rmtree(LOGS, ignore_errors=True)
    LOGS.mkdir(parents=True)
    waiting = queue.SimpleQueue()
    for case in found:
        waiting.put(case)
    jobs = range(max(1, min(options.jobs, len(found))))
    with ThreadPoolExecutor(len(jobs)) as pool:
        results = [r for job in pool.map(lambda n: run_job(n, waiting, options), jobs) for r in job]
    print(f"{results.count(True)} passed, {results.count(False)} failed. The logs are in {LOGS}.")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())

"""One replica of an operator that gives each Widget `spec.parts` ConfigMaps.

    replica.py KUBECONFIG TICKS

While it leads, it appends the time to the file TICKS. It answers each line on stdin with a line of
JSON about its caches and resources, and stops when stdin ends.
"""

import contextlib
import gc
import json
import os
import resource
import stat
import sys
import threading
import time
from pathlib import Path

from checks import CONFIG_MAP, NAMESPACE, WIDGET, WORKERS, child_data, fingerprints
from prometheus_client import REGISTRY

from kubeloop import Client, Controller, Key, Manager, Stop
from kubeloop.client import NotFound
from kubeloop.controllers import create_or_update
from kubeloop.informers import InformerFactory, StaleCache
from kubeloop.manager import LeaderElection, configure_logging
from kubeloop.workqueue import ExponentialBackoff


class Widgets(Controller):
    def __init__(self, manager):
        super().__init__("widgets", workers=WORKERS, rate_limiter=ExponentialBackoff(cap=1))
        self.client, self.recorder = manager.client, manager.recorder("widgets")
        self.widgets = manager.informers.get(WIDGET, namespace=NAMESPACE)
        self.children = manager.informers.get(CONFIG_MAP, namespace=NAMESPACE)
        self.children.add_index("widget", lambda child: [child.name.rpartition("-")[0]])
        # No resync, which would hide a lost event.
        self.watch(self.widgets)
        self.owns(self.children, by=self.widgets)

    def reconcile(self, request):
        widget = self.widgets.lister.get(request.key)
        wanted = child_data(widget) if widget else {}
        for child in self.children.lister.by_index("widget", request.key.name):
            owner = child["metadata"]["ownerReferences"][0]["uid"]
            if child.name not in wanted or owner != widget.uid:
                with contextlib.suppress(NotFound):
                    self.client.delete(CONFIG_MAP, child.key, uid=child.uid)
        for name, data in wanted.items():
            create_or_update(
                self.client,
                CONFIG_MAP,
                Key(NAMESPACE, name),
                lambda child, data=data: child.update(data=data),
                owner=widget,
                lister=self.children.lister,
            )
        if widget and widget.get("status") != {"observedGeneration": widget.generation}:
            widget["status"] = {"observedGeneration": widget.generation}
            self.client.update_status(widget)
            if widget.generation == 1:
                self.recorder.normal(widget, "Built", "made its parts", action="Build")


class Ticker:
    def __init__(self, manager, path):
        self.manager, self.path = manager, path

    def run(self, stop):
        term = f"{os.getpid()}@{time.time()}"
        with open(self.path, "a", buffering=1) as ticks:
            while (moment := time.time()) and self.manager.is_leader:
                ticks.write(f"{term} {moment}\n")
                if stop.wait(0.05):
                    return


def mirror(informer):
    """What a handler believes, having nothing to go on but its events."""
    seen = {}
    informer.add_handler(
        on_add=lambda obj: seen.update(fingerprints([obj])),
        on_update=lambda old, new: seen.update(fingerprints([new])),
        on_delete=lambda obj: seen.pop(obj.name),
    )
    return seen


def sockets():
    count = 0
    for number in os.listdir("/dev/fd"):
        with contextlib.suppress(OSError):
            count += stat.S_ISSOCK(os.fstat(int(number)).st_mode)
    return count


def resident_bytes():
    if sys.platform == "linux":
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def total(name, **labels):
    samples = (sample for family in REGISTRY.collect() for sample in family.samples)
    return int(
        sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())
    )


def main(kubeconfig, ticks):
    configure_logging()
    client = Client.connect(kubeconfig, timeout=3)
    manager = Manager(
        informers=InformerFactory(client, idle_timeout=3, max_backoff=1, page_size=25),
        leader_election=LeaderElection(
            "widgets", namespace=NAMESPACE, lease_duration=3, renew_deadline=2, retry_period=0.4
        ),
    )
    controller = Widgets(manager)
    manager.add(controller)
    manager.add(Ticker(manager, ticks))
    informers = {"Widget": controller.widgets, "ConfigMap": controller.children}
    mirrors = {kind: mirror(informer) for kind, informer in informers.items()}

    def caches():
        found = {}
        for kind, informer in informers.items():
            with contextlib.suppress(StaleCache):
                found[f"{kind} cache"] = fingerprints(informer.lister.list())
            found[f"{kind} handler"] = mirrors[kind].copy()
        return found

    def vitals():
        gc.collect()
        return {
            "leading": manager.is_leader,
            "threads": threading.active_count(),
            "sockets": sockets(),
            "megabytes": round(resident_bytes() / 1e6, 1),
            "blocks": sys.getallocatedblocks(),
            "reconciles": total("controller_runtime_reconcile_total"),
            "lists": total("kubeloop_informer_lists_total"),
            "401s": total("rest_client_requests_total", code="401"),
            "unhealthy": [why for why in manager.status()["healthz"].values() if why],
        }

    def answer():
        try:
            # Unbuffered, since a daemon thread may not hold stdin's lock at exit.
            for line in open(0, "rb", buffering=0, closefd=False):  # noqa: SIM115
                print(json.dumps(caches() if line == b"caches\n" else vitals()), flush=True)
        finally:
            stop.set()

    stop = Stop()
    threading.Thread(target=answer, name="answer", daemon=True).start()
    manager.run(stop)


if __name__ == "__main__":
    main(*sys.argv[1:])

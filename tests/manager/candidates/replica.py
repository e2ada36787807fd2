"""A manager that stands for election on a thread of the test's own process."""

import threading

from prometheus_client import CollectorRegistry

from kubeloop import Client, Controller, Key, Kind, Manager, Stop
from kubeloop.client import NotFound
from kubeloop.machinery.clock import timestamp
from kubeloop.manager import LeaderElection
from kubeloop.testing import eventually

LEASE = Kind("coordination.k8s.io/v1", "Lease")
CONFIG_MAP = Kind("v1", "ConfigMap")

# It notices a change at once, and no load on the machine can cost it the Lease.
PATIENT = {"lease_duration": 120, "renew_deadline": 90, "retry_period": 0.1}


class Replica:
    def __init__(self, kubeconfig, namespace, *, client=None, grace_period=25, **election):
        self.registry = CollectorRegistry()
        self.client = client or Client.connect(kubeconfig, registry=self.registry)
        self.manager = Manager(
            self.client,
            leader_election=LeaderElection("lock", namespace=namespace, **PATIENT | election),
            grace_period=grace_period,
            stale_after=0,
            registry=self.registry,
        )
        self.stop, self.error = Stop(), None
        self._thread = threading.Thread(target=self._run, name="replica")

    def _run(self):
        try:
            self.manager.run(self.stop)
        except Exception as error:
            self.error = error

    def start(self, *runnables):
        for runnable in runnables:
            self.manager.add(runnable)
        self._thread.start()
        return self

    def lead(self, *runnables):
        self.start(*runnables)
        eventually(lambda: self.manager.is_leader)
        return self

    def finish(self):
        """Stop it, and return what `run` raised."""
        self.stop.set()
        if self._thread.ident:
            self._thread.join(60)
        assert not self._thread.is_alive()
        error, self.error = self.error, None
        return error

    @property
    def election(self):
        return self.manager.status()["leader"]

    def metric(self, name, /, **labels):
        samples = (sample for family in self.registry.collect() for sample in family.samples)
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )

    def keep_looking(self):
        """Wait until it has read the Lease three more times."""
        goal = self.metric("rest_client_requests_total", method="GET") + 3
        eventually(lambda: self.metric("rest_client_requests_total", method="GET") >= goal)


class Arena:
    """One Lease, and the replicas that stand for it."""

    def __init__(self, plane, client, namespace):
        self._plane, self._client, self._namespace = plane, client, namespace
        self.key, self._replicas = Key(namespace, "lock"), []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        assert not any([replica.finish() for replica in self._replicas])  # noqa: C419 (stop all)

    def replica(self, *, through=None, user=None, **options):
        kubeconfig = self._plane.kubeconfig_for(user=user, server=through and through.url)
        self._replicas.append(Replica(kubeconfig, self._namespace, **options))
        return self._replicas[-1]

    @property
    def spec(self):
        try:
            return self._client.get(LEASE, self.key)["spec"]
        except NotFound:
            return {}

    def hand_to(self, holder, **spec):
        """Write the Lease as a candidate that is not ours would."""
        now = timestamp(microseconds=True)
        spec = {"holderIdentity": holder, "leaseDurationSeconds": 120, "renewTime": now} | spec
        self._client.apply(manifest(LEASE, self.key, spec=spec))

    def depose(self, replica):
        self.hand_to("rival")
        eventually(lambda: not replica.manager.is_leader)

    def reelect(self, replica):
        self.hand_to("")
        eventually(lambda: replica.manager.is_leader)

    def wait_for_renewals(self, count):
        seen = set()
        eventually(lambda: seen.add(self.spec["renewTime"]) or len(seen) > count)

    def config_map(self, name):
        return manifest(CONFIG_MAP, Key(self._namespace, name))

    def config_maps(self):
        return {obj.name for obj in self._client.list(CONFIG_MAP, namespace=self._namespace)}


class Job:
    """A runnable that does `work(stop)` and then waits. It keeps the Stop of each run."""

    def __init__(self, work=lambda stop: None, **attributes):
        self.work, self.stops = work, []
        vars(self).update(attributes)

    def run(self, stop):
        self.stops.append(stop)
        self.work(stop)
        stop.wait()


class Calls(Controller):
    """A controller that does `work(request)`, and keeps each request."""

    def __init__(self, work=lambda request: None, *, keys=(), **options):
        super().__init__("calls", **options)
        self.work, self.requests = work, []
        for key in keys:
            self.enqueue(key)

    def reconcile(self, request):
        self.requests.append(request)
        self.work(request)


def manifest(kind, key, **fields):
    metadata = {"namespace": key.namespace, "name": key.name}
    return {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, **fields}

"""Deletes the GenerateRequests that have lost their purpose. After Kyverno 1.1.6's cleanup.

- If its policy is gone, the request is deleted, and what it generated stays.
- Otherwise, if its trigger is gone, what it generated is deleted, and then the request.

A cache can only ever spare a request. Each deletion rests on live reads, all made before the first
write, and is conditional on the very object that was read.

A kind that is not served proves nothing about its objects: its CRD may have no served version, or
the server may still be starting. So such a request stays until the kind is back.
"""

from collections.abc import Iterator

from ...client import Catalog, Client, DiscoveryFailed, NotFound, UnknownKind
from ...informers import InformerFactory
from ...machinery import Key, Kind, Object, is_path_segment
from ...workqueue import ExponentialBackoff
from .. import Controller, Request
from .kinds import CLUSTER_POLICY, NAMESPACE
from .references import Reference, Undecidable, candidates, confirms_absence, read, search

GENERATE_REQUEST = Kind("kyverno.io/v1", "GenerateRequest")

GENERATED_BY = "kyverno.io/generated-by"
RESYNC = 120.0


class GenerateRequestCleanup(Controller):
    """Looks after the requests in `namespace`, or in all of them if that is empty."""

    def __init__(
        self,
        client: Client,
        informers: InformerFactory,
        *,
        namespace: str,
        workers: int = 1,
        resync: float = RESYNC,
    ) -> None:
        super().__init__(
            "gr-cleanup",
            workers=workers,
            rate_limiter=ExponentialBackoff(base=1, cap=30),
            max_retries=5,
        )
        self._client = client
        self._catalog = Catalog(resources=(), failed={})  # the latest that any worker saw
        requests = informers.get(GENERATE_REQUEST, namespace=namespace)
        policies = informers.get(CLUSTER_POLICY, metadata_only=True)
        namespaces = informers.get(NAMESPACE, metadata_only=True)
        self._requests = requests.lister
        self._policies = policies.lister
        self._namespaces = namespaces.lister

        requests.add_index("policy", lambda gr: [_policy_of(gr).name])
        requests.add_index("trigger-namespace", _namespaces_of_trigger)
        self.watch(requests, resync=resync)
        self.watch(policies, keys=lambda it: self._indexed("policy", it), when=_deleted)
        self.watch(
            namespaces, keys=lambda it: self._indexed("trigger-namespace", it), when=_deleted
        )

    def reconcile(self, request: Request) -> None:
        cached = self._requests.get(request.key)
        if cached is None or cached.deletion_timestamp or self._looks_needed(cached):
            return
        gr = read(self._client, GENERATE_REQUEST, request.key)
        if gr is None:
            return

        policy, trigger = _policy_of(gr), _trigger_of(gr)
        if not is_path_segment(policy.name):
            raise Undecidable(
                f"{policy.name!r} names no ClusterPolicy. Correct or delete the request."
            )
        if self._read_policy(policy) is not None:
            catalog = self._catalog = self._client.discover()
            if self._exists(trigger, catalog):
                return
            generated = list(self._generated_by(gr, catalog, request))
            # Asked again: whoever removes the policy and then the trigger means to keep these.
            if (current := self._read_policy(policy)) is not None:
                if not current.deletion_timestamp:  # or else its going will bring this key back
                    for obj in (*generated, gr):
                        self._delete(obj, request, f"the trigger {trigger} is gone")
                return
        self._delete(gr, request, f"the policy {policy} is gone; generated objects stay")

    def _read_policy(self, key: Key) -> Object | None:
        return read(self._client, CLUSTER_POLICY, key, metadata_only=True)

    def _indexed(self, index: str, obj: Object) -> list[Key]:
        return [gr.key for gr in self._requests.by_index(index, obj.name)]

    def _looks_needed(self, gr: Object) -> bool:
        """The usual case, at the cost of one request at most."""
        trigger = _trigger_of(gr)
        if self._policies.get(_policy_of(gr)) is None:
            return False
        if trigger.kind == NAMESPACE.kind and trigger.may_be_in(NAMESPACE.api_version):
            return self._namespaces.get(Key("", trigger.name)) is not None
        try:
            return self._exists(trigger, self._catalog)
        except (DiscoveryFailed, Undecidable, UnknownKind):
            return False  # the catalog may be out of date

    def _exists(self, reference: Reference, catalog: Catalog) -> bool:
        return next(search(self._client, catalog, reference), None) is not None

    def _generated_by(self, gr: Object, catalog: Catalog, request: Request) -> Iterator[Object]:
        """Those of the objects that the request lists which are its trigger's to take along."""
        marks = _marks_of(_trigger_of(gr), catalog)
        listed = gr.at("status", "generatedResources") or ()
        for reference in dict.fromkeys(map(Reference.of, listed)):
            several_groups = len(candidates(catalog, reference)) > 1
            for obj in search(self._client, catalog, reference):
                mark = obj.labels.get(GENERATED_BY)
                if mark in marks or (mark is None and not several_groups):
                    yield obj
                    continue
                why = (
                    f"it has no label {GENERATED_BY}, and several API groups have that kind"
                    if mark is None
                    else f"its label {GENERATED_BY} is {mark!r}, not {marks[0]!r}"
                )
                request.log.warning("keeping %s %s: %s", obj.kind, obj.key, why)

    def _delete(self, obj: Object, request: Request, why: str) -> None:
        # The version too: a new label, or a longer list in a request, calls for a new decision.
        try:
            self._client.delete(
                obj.kind,
                obj.key,
                uid=obj.uid,
                resource_version=obj.resource_version,
                propagation="Background",
            )
        except NotFound as error:
            if not confirms_absence(error, obj.name):
                raise
        else:
            request.log.info("deleted %s %s: %s", obj.kind.kind, obj.key, why)


def _policy_of(gr: Object) -> Key:
    return Key("", gr.at("spec", "policy") or "")


def _trigger_of(gr: Object) -> Reference:
    return Reference.of(gr.at("spec", "resource"))


def _namespaces_of_trigger(gr: Object) -> list[str]:
    """The Namespace that is the trigger, or that holds it."""
    trigger = _trigger_of(gr)
    return [trigger.name if trigger.kind == NAMESPACE.kind else trigger.namespace]


def _deleted(old: Object | None, new: Object | None) -> bool:
    return new is None


def _marks_of(trigger: Reference, catalog: Catalog) -> list[str]:
    """The values of the generated-by label that name this trigger.

    Only a whole value does. One that was cut to fit a label fits other triggers as well.
    """
    namespaces = [trigger.namespace]
    if not any(resource.namespaced for resource in candidates(catalog, trigger)):
        namespaces.append("")  # the label is made from the object, which has no namespace
    return [f"{trigger.kind}-{namespace}-{trigger.name}" for namespace in namespaces]

"""An operator: a Mirror copies a Secret into every namespace that matches a selector.

    kubectl apply -f examples/mirror.yaml
    python examples/mirror.py

It repairs its copies, removes them when they are no longer wanted, and reports a Ready condition.
It never changes or deletes a Secret that it did not make.
"""

import contextlib
import sys
from collections.abc import Iterable

from kubeloop import Controller, Key, Kind, Manager, Object, Request
from kubeloop.client import ApiError, NotFound
from kubeloop.controllers import add_finalizer, remove_finalizer, set_condition
from kubeloop.machinery import KubeloopError, LabelSelector, SelectorError
from kubeloop.manager import configure_logging

MIRROR = Kind("example.com/v1", "Mirror")
SECRET = Kind("v1", "Secret")
NAMESPACE = Kind("v1", "Namespace")

FINALIZER = "example.com/mirror"
MADE_BY = "example.com/mirror-uid"  # a label, so that the server can list a Mirror's copies
MADE_AS = "example.com/mirror-copy"  # an annotation that holds the copy's own key


def source_of(mirror: Object) -> Key:
    return Key(mirror["spec"]["source"]["namespace"], mirror["spec"]["source"]["name"])


def is_copy(secret: Object, mirror: Object) -> bool:
    """Someone's copy of a copy has the label too, but its annotation names another Secret."""
    made_as = secret.annotations.get(MADE_AS)
    return secret.labels.get(MADE_BY) == mirror.uid and made_as == str(secret.key)


class Mirrors(Controller):
    def __init__(self, manager: Manager) -> None:
        super().__init__("mirrors", workers=4)
        self.client = manager.client
        self.mirrors = manager.informers.get(MIRROR)
        self.secrets = manager.informers.get(SECRET)
        self.namespaces = manager.informers.get(NAMESPACE, metadata_only=True)

        # A source, its copies and whatever is in their way all have the same name.
        self.mirrors.add_index("secret-name", lambda mirror: source_of(mirror).name)
        self.secrets.add_index("mirror", lambda secret: secret.labels.get(MADE_BY))
        self.watch(self.mirrors)
        self.watch(self.secrets, keys=self.mirrors_of)
        self.watch(self.namespaces, keys=lambda _: self.mirrors.lister.keys())

    def mirrors_of(self, secret: Object) -> list[Key]:
        return [mirror.key for mirror in self.mirrors.lister.by_index("secret-name", secret.name)]

    def reconcile(self, request: Request) -> None:
        mirror = self.mirrors.lister.get(request.key)
        if mirror is None:
            return
        mirror = add_finalizer(self.client, mirror, FINALIZER)  # before the first copy exists
        if mirror.deletion_timestamp:
            # There is no second chance, so this asks the server and not the cache.
            labelled = self.client.list(SECRET, label_selector={MADE_BY: mirror.uid})
            self.delete_copies(labelled, mirror, request)
            remove_finalizer(self.client, mirror, FINALIZER)
            return

        try:
            wanted = self.destinations(mirror)
        except SelectorError as error:
            self.report(mirror, "InvalidSelector", str(error))
            return
        spared = {*wanted, source_of(mirror)}
        labelled_now = self.secrets.lister.by_index("mirror", mirror.uid)
        self.delete_copies((s for s in labelled_now if s.key not in spared), mirror, request)

        source = self.secrets.lister.get(source_of(mirror))
        if source is None:  # the copies stay: workloads use them, and it may soon be back
            self.report(mirror, "SourceMissing", f"there is no Secret {source_of(mirror)}")
        else:
            self.copy_to_all(source, wanted, mirror, request)

    def destinations(self, mirror: Object) -> list[Key]:
        source = source_of(mirror)
        selector = LabelSelector.parse(mirror["spec"]["namespaceSelector"])
        return sorted(
            Key(namespace.name, source.name)
            for namespace in self.namespaces.lister.list(label_selector=selector)
            if namespace.name != source.namespace and not namespace.deletion_timestamp
        )

    def copy_to_all(
        self, source: Object, wanted: list[Key], mirror: Object, request: Request
    ) -> None:
        taken: list[str] = []
        failed: dict[Key, ApiError] = {}
        for key in wanted:
            current = self.secrets.lister.get(key)
            if current is not None and not is_copy(current, mirror):
                taken.append(str(key))
                continue
            try:
                self.copy(source, key, current, mirror, request)
            except ApiError as error:  # one namespace's quota must not hold up the others
                failed[key] = error

        if failed:
            self.report(mirror, "CopyFailed", f"cannot write {', '.join(map(str, failed))}")
            raise next(iter(failed.values()))  # to be logged, and retried with back-off
        if taken:
            self.report(mirror, "NameTaken", f"not made by this Mirror: {', '.join(taken)}")
        else:
            self.report(mirror, "Mirrored", f"copies: {len(wanted)}")

    def copy(
        self, source: Object, key: Key, current: Object | None, mirror: Object, request: Request
    ) -> None:
        """The cache may be behind, so each write fails unless `current` is still the truth."""
        content = {"type": source["type"], "data": source.get("data")}
        if current is not None:
            if all(current.get(field) == value for field, value in content.items()):
                return
            if current["type"] == source["type"] and not current.get("immutable"):
                self.client.update({**current, **content})
                request.log.info("updated %s", key)
                return
            self.delete_copies([current], mirror, request)  # it cannot be changed in place
        metadata = {
            "namespace": key.namespace,
            "name": key.name,
            "labels": {MADE_BY: mirror.uid},
            "annotations": {MADE_AS: str(key)},
        }
        self.client.create({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, **content})
        request.log.info("created %s", key)

    def delete_copies(self, secrets: Iterable[Object], mirror: Object, request: Request) -> None:
        for secret in secrets:
            if is_copy(secret, mirror) and not secret.deletion_timestamp:
                with contextlib.suppress(NotFound):
                    self.client.delete(
                        SECRET, secret.key, uid=secret.uid, resource_version=secret.resource_version
                    )
                    request.log.info("deleted %s", secret.key)

    def report(self, mirror: Object, reason: str, message: str) -> None:
        if set_condition(mirror, "Ready", reason == "Mirrored", reason=reason, message=message):
            self.client.update_status(mirror)


if __name__ == "__main__":
    configure_logging()
    try:
        manager = Manager()
        manager.client.resource(MIRROR)  # fails at once if the server or the CRD is missing
        manager.add(Mirrors(manager))
        manager.run()
    except KubeloopError as error:
        sys.exit(f"mirror: {error}")

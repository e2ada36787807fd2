"""Makes one generated object so, and writes nothing if it is so already.

The server adds defaults, so an object can be right and yet differ from what the rule says. Which
pairs of states go together is remembered, and after a restart the server is asked by a dry run.
"""

import logging
import threading

from cachetools import LRUCache

from ....client import (
    AlreadyExists,
    ApiError,
    Conflict,
    NamespaceTerminating,
    NotFound,
    retry_on_conflict,
)
from ....machinery import Object
from ....policy import Downstream, Manifest, labels
from .cluster import Cluster
from .content import content
from .failures import is_passing
from .locks import KeyedLocks
from .own_writes import APPLY_MANAGER, MANAGER, OwnWrites
from .ownership import Ownership

log = logging.getLogger("kubeloop.kyverno")

_REMEMBERED = 50_000


class Writer:
    def __init__(self, cluster: Cluster, own: OwnWrites, ownership: Ownership) -> None:
        self._cluster, self._client = cluster, cluster.client
        self._own, self._ownership = own, ownership
        self._marking = KeyedLocks()
        self._lock = threading.Lock()  # guards the two caches
        self._agreed: LRUCache[str, int] = LRUCache(_REMEMBERED)  # by uid, a hash of both states
        self._marked: LRUCache[tuple[str, str], None] = LRUCache(1024)

    def create(self, wanted: Downstream, *, apply: bool) -> Object | None:
        """Return the new object, or None if the name is taken or the namespace is going."""
        try:
            if apply:
                return self._apply(wanted, None, dry_run=False)
            return self._create(wanted)
        except AlreadyExists:
            return None
        except (NamespaceTerminating, NotFound) as error:
            if isinstance(error, NotFound) and error.details.get("kind") != "namespaces":
                raise
            log.info("%s %s is not generated: %s", wanted.resource.kind.kind, wanted.key, error)
            return None

    def provide(self, wanted: Downstream, *, apply: bool) -> Object | None:
        """Create it unless anything has its name, and return it if it is new."""
        if self._cluster.read(wanted.resource.kind, wanted.key, metadata_only=True) is not None:
            return None
        return self.create(wanted, apply=apply)

    def synchronize(
        self, wanted: Downstream, cached: Object | None, *, apply: bool, expect_absent: bool
    ) -> Object | None:
        """Create or overwrite it, and return it if it is new."""
        absent = cached is None and expect_absent and not apply  # an apply would not object
        if absent and (created := self.create(wanted, apply=False)) is not None:
            return created
        known = [cached] if cached is not None else []

        def attempt() -> Object | None:
            live = known.pop() if known else self._cluster.read(wanted.resource.kind, wanted.key)
            if live is None:
                created = self.create(wanted, apply=apply)
                if created is None and not self._cluster.is_going(wanted.key.namespace):
                    raise Conflict(f"{wanted.key} was created by somebody else just now")
                return created
            try:
                if live.deletion_timestamp is None:
                    self._overwrite(wanted, live, apply)
            except NotFound as error:
                raise Conflict(f"{wanted.key} was deleted just now") from error
            return None

        return retry_on_conflict(attempt)

    def mark_source(self, source: Manifest) -> None:
        """Label it, which is how Kyverno's webhook knows to report its changes."""
        if labels.CLONE_SOURCE in (source["metadata"].get("labels") or {}):
            return
        seen = Object(source)

        def attempt() -> None:
            live = self._cluster.read(seen.kind, seen.key)
            if live is not None and labels.CLONE_SOURCE not in live.labels:
                live.labels[labels.CLONE_SOURCE] = ""
                self._ownership.update(live)

        with self._marking.hold(seen.uid):
            with self._lock:
                if (seen.uid, seen.resource_version) in self._marked:
                    return
            try:
                retry_on_conflict(attempt)
            except ApiError as error:
                if not is_passing(error):  # a refusal is logged once
                    self._note_marked(seen)
                raise
            self._note_marked(seen)

    def _note_marked(self, source: Object) -> None:
        with self._lock:
            self._marked[source.uid, source.resource_version] = None

    def _overwrite(self, wanted: Downstream, live: Object, apply: bool) -> None:
        have, want = content(live), content(wanted.manifest)
        with self._lock:
            agreed = self._agreed.get(live.uid)
        write = self._apply if apply else self._replace
        right = have == want or agreed == hash((have, want))
        if not right and agreed is None:
            right = content(write(wanted, live, dry_run=True)) == have
        if not right:
            have = content(write(wanted, live, dry_run=False))
        self._agree(live.uid, have, want)

    def _agree(self, uid: str, have: bytes, want: bytes) -> None:
        with self._lock:
            self._agreed[uid] = hash((have, want))

    def _create(self, wanted: Downstream) -> Object:
        created = self._own.write(
            wanted.resource.kind,
            wanted.key,
            lambda: self._client.create(wanted.manifest, field_manager=MANAGER),
        )
        self._agree(created.uid, content(created), content(wanted.manifest))
        return created

    def _replace(self, wanted: Downstream, live: Object, *, dry_run: bool) -> Object:
        draft = Object(wanted.manifest)
        metadata = draft["metadata"]
        metadata.update(uid=live.uid, resourceVersion=live.resource_version)
        # A finalizer is another controller's promise to clean up, and it would only add it again.
        if finalizers := live.at("metadata", "finalizers"):
            metadata["finalizers"] = list(
                dict.fromkeys([*finalizers, *(metadata.get("finalizers") or ())])
            )
        if labels.CLONE_SOURCE in live.labels:  # the rule that clones it would put it back
            draft.labels[labels.CLONE_SOURCE] = ""
        if dry_run:
            return self._client.update(draft, field_manager=MANAGER, dry_run=True)
        return self._ownership.update(draft)

    def _apply(self, wanted: Downstream, live: Object | None, *, dry_run: bool) -> Object:
        def send() -> Object:
            return self._client.apply(wanted.manifest, field_manager=APPLY_MANAGER, dry_run=dry_run)

        if dry_run:
            return send()
        over = "" if live is None else live.resource_version
        return self._own.write(wanted.resource.kind, wanted.key, send, over=over)

"""Patches one target. Writes to it take turns, and a conflict starts again from a fresh read."""

from ....client import Conflict, NotFound, retry_on_conflict
from ....machinery import Object
from ....policy import Evaluation, Skipped, Target
from ..kinds import place_of
from .cluster import Cluster
from .locks import KeyedLocks
from .own_writes import MANAGER, OwnWrites


class Mutator:
    def __init__(self, cluster: Cluster, own: OwnWrites) -> None:
        self._cluster, self._client, self._own = cluster, cluster.client, own
        self._turns = KeyedLocks()

    def mutate(self, evaluation: Evaluation, target: Target) -> bool:
        """Say whether that changed it. A target that has gone needs nothing."""
        kind, subresource = target.resource.kind, target.resource.subresource
        stale = False

        def attempt() -> bool:
            nonlocal stale
            current = self._cluster.get(target.resource, target.key) if stale else target.object
            if current is None:
                return False
            patched = evaluation.patch(target, current if stale else None)
            if isinstance(patched, Skipped):
                return False
            # Whatever the patch says, this is the object to write and the state to write over.
            read = current["metadata"]
            pinned = {field: read.get(field) for field in ("namespace", "name", "resourceVersion")}
            patched["metadata"] = {**(patched.get("metadata") or {}), **pinned}
            patched.update(apiVersion=current["apiVersion"], kind=current["kind"])

            def send() -> Object:
                if subresource:
                    return self._client.update_subresource(
                        kind, target.key, subresource, patched, field_manager=MANAGER
                    )
                return self._client.update(patched, field_manager=MANAGER)

            try:
                answer = self._own.write(kind, target.key, send, over=read["resourceVersion"])
            except Conflict:
                stale = True
                raise
            except NotFound:
                return False
            return bool(answer.resource_version != read["resourceVersion"])

        with self._turns.hold(place_of(kind, target.key)):
            return retry_on_conflict(attempt)

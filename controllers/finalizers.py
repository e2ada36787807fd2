"""Finalizers, written so that one controller can never erase or revive another's.

Each write is conditional on the version that it was worked out from, and is worked out afresh
after a conflict. Add yours before making anything outside the cluster; remove it after cleaning up.
"""

from collections.abc import Callable

from ..client import Client, NotFound, retry_on_conflict
from ..machinery.objects import Object


def has_finalizer(obj: Object, name: str) -> bool:
    """Whether `obj` has the finalizer."""
    return name in _finalizers(obj)


def add_finalizer(client: Client, obj: Object, name: str) -> Object:
    """See that the object has the finalizer, and return its newest known state.

    Nothing is written if it is there already, or if deletion has begun, when the server accepts
    no new one. So check `deletion_timestamp` on the result. Raises NotFound if the object is gone.
    It needs the right to `patch`, and after a conflict or for a partial object to `get`.
    """

    def added(current: Object) -> list[str]:
        present = _finalizers(current)
        return present if name in present or current.deletion_timestamp else [*present, name]

    return _change(client, obj, added)


def remove_finalizer(client: Client, obj: Object, name: str) -> None:
    """See that the object lacks the finalizer. An object that is gone lacks it.

    It needs the same rights as `add_finalizer`.
    """
    try:
        _change(client, obj, lambda current: [f for f in _finalizers(current) if f != name])
    except NotFound:
        return


def _finalizers(obj: Object) -> list[str]:
    return list(obj.at("metadata", "finalizers", default=()))


def _change(client: Client, obj: Object, wanted: Callable[[Object], list[str]]) -> Object:
    if not obj.uid or not obj.resource_version:
        raise ValueError(f"{obj!r} has no uid or resourceVersion: pass one read from the server")
    if wanted(obj) == _finalizers(obj) and not obj.partial:
        return obj
    # A transform may have dropped the list, and writing one built from that would erase others.
    untried = [] if obj.partial else [obj]

    def attempt() -> Object:
        current = untried.pop() if untried else client.get(obj.kind, obj.key)
        if current.uid != obj.uid:
            raise NotFound(f"{obj.kind.kind} {obj.key} is gone, and another has its name", code=404)
        if (finalizers := wanted(current)) == _finalizers(current):
            return current
        metadata = {"finalizers": finalizers, "resourceVersion": current.resource_version}
        return client.patch(obj.kind, obj.key, {"metadata": metadata})

    return retry_on_conflict(attempt)

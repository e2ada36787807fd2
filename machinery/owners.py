"""Owner references: what the garbage collector, and `Controller.owns`, follow."""

from collections.abc import Mapping, MutableMapping
from typing import Any

from .errors import KubeloopError
from .keys import Kind, group_kind
from .objects import Object


class OwnershipError(KubeloopError, ValueError):
    """The owner reference would be invalid, or the object already has another controller."""


def owner_references(obj: Mapping[str, Any]) -> list[dict[str, Any]]:
    return (obj.get("metadata") or {}).get("ownerReferences") or []


def kind_of_owner(reference: Mapping[str, Any]) -> tuple[str, str]:
    return group_kind(Kind(reference.get("apiVersion", ""), reference.get("kind", "")))


def controller_of(obj: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return the owner reference that is marked as the controller, if there is one."""
    return next((ref for ref in owner_references(obj) if ref.get("controller")), None)


def set_owner(obj: MutableMapping[str, Any], owner: Object, *, controller: bool = True) -> bool:
    """Make `owner` an owner of `obj`, in memory, and say whether that changed anything.

    Raises OwnershipError if the garbage collector would not honour the reference, or if
    `controller` is set and another object is the controller already.
    """
    meta = obj.get("metadata") or {}
    child = f"{obj.get('kind', 'object')} {meta.get('name') or meta.get('generateName')}"
    if not owner.uid:
        raise OwnershipError(f"{owner!r} has no uid: an owner must have been read from the server")
    if owner.namespace and meta.get("namespace") != owner.namespace:
        raise OwnershipError(
            f"{owner.kind.kind} {owner.key} cannot own {child}, which is not in its namespace: "
            "the garbage collector would not honour that. Track it by a label and a finalizer."
        )

    def names_owner(ref: Mapping[str, Any]) -> bool:
        return kind_of_owner(ref) == group_kind(owner.kind) and ref.get("name") == owner.name

    reference: dict[str, Any] = {
        "apiVersion": owner.kind.api_version,
        "kind": owner.kind.kind,
        "name": owner.name,
        "uid": owner.uid,
    }
    if controller:
        if (rival := controller_of(obj)) is not None and not names_owner(rival):
            raise OwnershipError(
                f"{child} is controlled by {rival.get('kind')} {rival.get('name')}, "
                f"so {owner.kind.kind} {owner.name} cannot be its controller too"
            )
        reference |= {"controller": True, "blockOwnerDeletion": True}

    before = owner_references(obj)
    after = [reference if names_owner(ref) else ref for ref in before]
    if reference not in after:
        after.append(reference)
    if after == before:
        return False
    meta["ownerReferences"] = after
    obj["metadata"] = meta
    return True

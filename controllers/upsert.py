"""Create or update, writing only on a difference. Mirrors controller-runtime's CreateOrUpdate."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from ..client import AlreadyExists, Client, Conflict, NotFound, retry_on_conflict
from ..informers import Lister
from ..machinery.keys import Key, Kind, as_key
from ..machinery.objects import Object
from ..machinery.owners import set_owner


class Upserted(NamedTuple):
    """The object as it now is, and what it took to get there."""

    object: Object
    action: Literal["created", "updated", "unchanged"]


def create_or_update(
    client: Client,
    kind: Kind,
    key: Key | str,
    mutate: Callable[[Object], object],
    *,
    owner: Object | None = None,
    lister: Lister | None = None,
) -> Upserted:
    """Let `mutate` change the object in place, or a blank one if it is absent, and store it.

    After a conflict it reads and calls `mutate` again. With a `lister`, the first read comes from
    that cache, so an object that is already right costs no request at all.
    """
    key = as_key(key)
    cached = None if lister is None else lister.get(key)
    first_read = [] if lister is None or (cached is not None and cached.partial) else [cached]

    def read() -> Object | None:
        try:
            return first_read.pop() if first_read else client.get(kind, key)
        except NotFound:
            return None

    def attempt() -> Upserted:
        current = read()
        obj = Object(current if current is not None else _blank(kind, key))
        identity = obj.kind, obj.key
        mutate(obj)
        if (obj.kind, obj.key) != identity:
            raise ValueError(f"mutate must not change which object {kind.kind} {key} is")
        if owner is not None:
            set_owner(obj, owner)
        if current is not None and obj.to_dict() == current.to_dict():
            return Upserted(current, "unchanged")
        try:
            stored = client.create(obj) if current is None else client.update(obj)
        except (AlreadyExists, NotFound) as error:
            if current is None and isinstance(error, NotFound):  # its namespace is missing
                raise
            raise Conflict(str(error), code=409, reason="Conflict") from error
        if current is None:
            return Upserted(stored, "created")
        same = stored.resource_version == current.resource_version  # the server's defaults differed
        return Upserted(stored, "unchanged" if same else "updated")

    return retry_on_conflict(attempt)


def _blank(kind: Kind, key: Key) -> dict[str, object]:
    metadata = {"name": key.name} | ({"namespace": key.namespace} if key.namespace else {})
    return {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata}

"""What a cache of triggers notes about each object, so that it can drop the rest.

A watch says neither who wrote nor what. The digest tells a real change from one to the status, and
the times from managedFields tell, to the second, what happened while nobody was watching.
"""

import hashlib
from datetime import datetime
from typing import Any, NamedTuple

from ....machinery import Object
from ....policy import Manifest, labels
from .content import content
from .own_writes import APPLY_MANAGER, MANAGER
from .pairs import CREATE, UPDATE
from .records import Mark

# No field of a Kubernetes object that matters here has a name with a space.
_FIELD = "kubeloop stamp"
# A request is timed before admission and stored after it, and API servers' clocks differ a little.
SLACK = 10


class Stamp(NamedTuple):
    """The times are Unix seconds, and 0 for never."""

    digest: str
    created: int
    theirs: int  # the last write by others, except to the status
    ours: int
    status: int


def seconds(timestamp: str | None) -> int:
    return int(datetime.fromisoformat(timestamp).timestamp()) if timestamp else 0


def version_of(obj: Object) -> int:
    return int(obj.resource_version) if obj.resource_version.isdecimal() else 0


def short_uid(obj: Object) -> str:
    return obj.uid[:13]


def stamp(obj: Object) -> Stamp:
    """Work it out from a whole object."""
    metadata = obj["metadata"]
    latest = {"theirs": "", "ours": "", "status": ""}
    for entry in metadata.get("managedFields") or ():
        ours = entry.get("manager") in (MANAGER, APPLY_MANAGER)
        who = "status" if entry.get("subresource") == "status" else "ours" if ours else "theirs"
        latest[who] = max(latest[who], entry.get("time") or "")
    created = metadata.get("creationTimestamp") or ""
    if not (latest["ours"] and labels.POLICY_NAME in obj.labels):  # unless we made it
        latest["theirs"] = max(latest["theirs"], created)
    digest = hashlib.blake2b(content(obj), digest_size=8).hexdigest()
    return Stamp(digest, seconds(created), *map(seconds, latest.values()))


def keep_whole(obj: Object) -> None:
    """A transform."""
    obj[_FIELD] = stamp(obj)
    obj["metadata"].pop("managedFields", None)


def keep_metadata(obj: Object) -> dict[str, Any]:
    """A transform."""
    keep_whole(obj)
    return {"metadata": obj["metadata"], _FIELD: obj[_FIELD]}


def stamp_of(cached: Object) -> Stamp:
    noted = cached.at(_FIELD)
    return Stamp(*noted) if noted else stamp(cached)


def without_stamp(obj: Object) -> Manifest:
    manifest = obj.to_dict()
    manifest.pop(_FIELD, None)
    return manifest


def operations_after(obj: Object, checkpoint: Mark, *, count_ours: bool) -> tuple[str, ...]:
    """What has happened to it since a checkpoint of its kind. In doubt, something has."""
    noted, horizon = stamp_of(obj), checkpoint.time - SLACK
    known = checkpoint.known.get(short_uid(obj))
    if version_of(obj) <= checkpoint.version or known == noted.digest:
        return ()
    written, other = _split(noted, count_ours)
    if written < horizon <= other:
        return ()
    return _operations(noted, written, is_new=known is None and noted.created >= horizon)


def operations_since(obj: Object, rule: Mark, *, count_ours: bool) -> tuple[str, ...]:
    """What has happened to it since a rule came. In doubt, it is older than the rule.

    The rule's version is its policy's. Kinds that share an etcd share one sequence of versions,
    and for the others the times decide.
    """
    noted = stamp_of(obj)
    written, other = _split(noted, count_ours)
    if written < rule.time:
        return ()
    later = version_of(obj) > rule.version
    if written == rule.time and (other >= rule.time or not later):
        return ()
    if not later and noted.created <= rule.time + SLACK:
        return ()
    return _operations(noted, written, is_new=noted.created >= rule.time)


def _split(noted: Stamp, count_ours: bool) -> tuple[int, int]:
    """The last write that can fire a rule, and the last that cannot."""
    if count_ours:
        return max(noted.theirs, noted.ours), noted.status
    return noted.theirs, max(noted.ours, noted.status)


def _operations(noted: Stamp, written: int, *, is_new: bool) -> tuple[str, ...]:
    if not is_new:
        return (UPDATE,)
    return (CREATE, UPDATE) if written > noted.created else (CREATE,)

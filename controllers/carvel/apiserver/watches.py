"""A watch: one on storage, translated event by event. Changes to global objects are not in it."""

import contextlib
import itertools
import random
from collections.abc import Iterable, Iterator, Mapping

from ....client import ApiError, ConnectionFailed, Watch
from ....machinery import Stopped
from .catalog import Catalog
from .queries import is_true, only
from .refusals import Refusal, status_of
from .resources import Json, in_public_terms
from .selection import Selection
from .storage import Storage
from .views import View

_DEFAULT_TIMEOUT = 1800  # up to twice this, as in kube-apiserver
_LONGEST_TIMEOUT = 86_400


@contextlib.contextmanager
def open_watch(
    catalog: Catalog, selection: Selection, query: Mapping[str, str], view: View
) -> Iterator[Iterable[bytes]]:
    """Give the lines to send. What is wrong from the start is raised, and the rest is an event."""
    timeout, bookmarks = _timeout(query), is_true(query, "allowWatchBookmarks")
    version, initial = _beginning(catalog, selection, query, view)
    with catalog.local.watch(selection, version, timeout) as watch:
        events = itertools.chain(initial, _changes(catalog.local, watch, selection, view))
        yield (
            view.encode({"type": change, "object": obj}) + b"\n"
            for change, obj in events
            if bookmarks or change != "BOOKMARK"
        )


def _timeout(query: Mapping[str, str]) -> int:
    try:
        asked = int(query.get("timeoutSeconds") or 0)
    except ValueError:
        raise Refusal(400, "timeoutSeconds must be a whole number") from None
    if asked <= 0:
        return random.randint(_DEFAULT_TIMEOUT, 2 * _DEFAULT_TIMEOUT)
    return min(asked, _LONGEST_TIMEOUT)


def _beginning(
    catalog: Catalog, selection: Selection, query: Mapping[str, str], view: View
) -> tuple[str, Iterator[tuple[str, Json]]]:
    """The version to watch from, and the events that come before it."""
    version = query.get("resourceVersion", "")
    streams = "sendInitialEvents" in query
    if query.get("resourceVersionMatch", "") != ("NotOlderThan" if streams else ""):
        rule = "resourceVersionMatch=NotOlderThan and sendInitialEvents go together in a watch"
        raise Refusal(422, rule)
    if streams and is_true(query, "sendInitialEvents"):
        # These events stand in for a list, so they are a list's, global objects included.
        page = catalog.list(selection, only(query, "resourceVersion"))
        return page["metadata"]["resourceVersion"], _initial_events(page, view)
    if streams and version in ("", "0"):
        version = catalog.local.list(selection, {"limit": "1"})["metadata"]["resourceVersion"]
    return version, iter(())


def _initial_events(page: Json, view: View) -> Iterator[tuple[str, Json]]:
    for obj in page.pop("items"):  # so that the watch does not keep them alive
        yield "ADDED", view.one(obj)
    end = {
        "resourceVersion": page["metadata"]["resourceVersion"],
        "annotations": {"k8s.io/initial-events-end": "true"},
    }
    yield "BOOKMARK", view.bookmark(end)


def _changes(
    storage: Storage, watch: Watch, selection: Selection, view: View
) -> Iterator[tuple[str, Json]]:
    try:
        for change, stored in watch:
            if change == "BOOKMARK":
                yield change, view.bookmark({"resourceVersion": stored.resource_version})
            elif (obj := storage.readable(stored.to_dict())) and selection.matches(obj):
                yield change, view.one(obj)
    except (ConnectionFailed, Stopped):
        return  # the client resumes from its last event, which an error would forbid
    except ApiError as error:
        yield "ERROR", {**status_of(error), "message": in_public_terms(str(error))}

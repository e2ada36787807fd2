"""What a namespace sees: its own objects, over those of the global namespace.

The namespace is read from the server, and only when a global object is at stake. A cache would
show the global objects late in a new namespace, and for too long in one that has opted out.
"""

from collections.abc import Iterable, Mapping

from ....client import NotFound, retry_on_conflict
from ....machinery import Key, Object
from ..kinds import NAMESPACE
from .queries import only
from .refusals import not_found
from .resources import Json
from .selection import Selection
from .storage import Storage

OPT_OUT = "kapp-controller.carvel.dev/exclude-global-packages"
_SNAPSHOT = ("resourceVersion", "resourceVersionMatch")
_PAGING = ("limit", "continue")


class Catalog:
    def __init__(self, local: Storage, global_namespace: str) -> None:
        self.local = local
        self._global: Storage | None = None
        if global_namespace and local.namespace not in ("", global_namespace):
            self._global = Storage(local.client, local.resource, global_namespace)

    def get(self, name: str, query: Mapping[str, str]) -> Json:
        query = only(query, "resourceVersion")
        if obj := self.local.get(name, query):
            return obj
        if (obj := self.global_object(name)) and self._merges():
            return obj
        raise not_found(self.local.resource, name)

    def global_object(self, name: str) -> Json | None:
        """Whether or not the namespace has opted out."""
        obj = self._global.get(name) if self._global else None
        return obj and self._as_local(obj)

    def list(self, selection: Selection, query: Mapping[str, str]) -> Json:
        """A list with global objects in it comes whole, since no token can page two lists."""
        shared = {} if query.get("continue") else self._globals(selection, only(query, *_SNAPSHOT))
        if shared and not self._merges():
            shared = {}
        page = self.local.list(selection, only(query, *_SNAPSHOT, *(() if shared else _PAGING)))
        items = page["items"]
        if shared:
            local = _by_name(items)
            if selection.labels and shared.keys() - local.keys():
                hidden = self.local.names()  # by a local object with other labels
                shared = {n: obj for n, obj in shared.items() if n in local or n not in hidden}
            items = list({**shared, **local}.values())
        if selection.fields.terms:
            page["metadata"].pop("remainingItemCount", None)
        return {"metadata": page["metadata"], "items": [*filter(selection.matches, items)]}

    def hide_globals_if_all_match(self, selection: Selection) -> None:
        """Opt out. A namespace that is being deleted stays until its lists are empty."""
        if self._global is None:
            return
        if selection != Selection():
            matching = sum(map(selection.matches, self._globals(selection, {}).values()))
            if not 0 < matching == len(self._global.names() - {None}):
                return

        def opt_out() -> None:
            namespace = self._namespace()
            if namespace is not None and OPT_OUT not in namespace.annotations:
                namespace.annotations[OPT_OUT] = ""
                self.local.client.update(namespace)  # the role allows no patch

        retry_on_conflict(opt_out)

    def _globals(self, selection: Selection, query: Mapping[str, str]) -> dict[str, Json]:
        items = self._global.list(selection, query)["items"] if self._global else []
        return _by_name(map(self._as_local, items))

    def _as_local(self, obj: Json) -> Json:
        return {**obj, "metadata": {**obj["metadata"], "namespace": self.local.namespace}}

    def _merges(self) -> bool:
        namespace = self._namespace()
        return namespace is not None and OPT_OUT not in namespace.annotations

    def _namespace(self) -> Object | None:
        try:
            return self.local.client.get(NAMESPACE, Key("", self.local.namespace))
        except NotFound:
            return None


def _by_name(items: Iterable[Json]) -> dict[str, Json]:
    return {obj["metadata"]["name"]: obj for obj in items}

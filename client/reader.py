"""The part of `Client` that reads: get, list and watch."""

import math
import random
import time
from collections.abc import Iterator

from ..machinery.fields import Fields, FieldSelector
from ..machinery.keys import Key, Kind
from ..machinery.objects import Object, view
from ..machinery.selectors import LabelSelector, Selector
from .decoding import ObjectList, decode_object, decode_page
from .discovery import collection_path
from .errors import Gone
from .session import Query, Session, target
from .transport import Call
from .watch import Watch

PAGE_SIZE = 500
# The server sends a bookmark every minute, so a live watch is never silent for this long.
IDLE_TIMEOUT = 70.0

_METADATA = "application/json;as=PartialObjectMetadata%s;g=meta.k8s.io;v=v1,application/json"
_METADATA_OF_ONE = {"Accept": _METADATA % ""}
_METADATA_OF_MANY = {"Accept": _METADATA % "List"}


class Reader(Session):
    def get(
        self,
        kind: Kind,
        key: Key | str,
        *,
        subresource: str | None = None,
        metadata_only: bool = False,
    ) -> Object:
        """Read an object, or its `subresource`, from the server. Raises NotFound."""
        path = self._path(kind, key, subresource)
        headers = _METADATA_OF_ONE if metadata_only else None
        _, body = self._call(Call("GET", path, self._tie(), None, headers), kind)
        return view(decode_object(body, None if subresource else kind, metadata_only))

    def list(
        self,
        kind: Kind,
        *,
        namespace: str | None = None,
        label_selector: Selector = "",
        field_selector: Fields = "",
        metadata_only: bool = False,
        page_size: int | None = PAGE_SIZE,
    ) -> ObjectList:
        """Read one consistent snapshot of all matching objects, in all namespaces by default."""

        def collect(size: int | None) -> ObjectList:
            found = ObjectList()
            for page in self.pages(
                kind,
                namespace=namespace,
                label_selector=label_selector,
                field_selector=field_selector,
                metadata_only=metadata_only,
                page_size=size,
            ):
                found += page
                found.resource_version = page.resource_version
            return found

        try:
            return collect(page_size)
        except Gone:  # the snapshot expired between two pages, which one page cannot do
            return collect(None)

    def pages(
        self,
        kind: Kind,
        *,
        namespace: str | None = None,
        label_selector: Selector = "",
        field_selector: Fields = "",
        metadata_only: bool = False,
        page_size: int | None = PAGE_SIZE,
    ) -> Iterator[ObjectList]:
        """As `list`, fetching each page when it is asked for.

        Raises Gone if the snapshot expires first, usually after five minutes.
        """
        query = {**_selecting(label_selector, field_selector), "limit": page_size}
        path = collection_path(self.resource(kind), namespace)
        headers = _METADATA_OF_MANY if metadata_only else None
        while True:
            call = Call("GET", target(path, query), self._tie(), None, headers)
            page, query["continue"] = decode_page(self._call(call, kind)[1], kind, metadata_only)
            yield page
            if not query["continue"]:
                return

    def watch(
        self,
        kind: Kind,
        *,
        namespace: str | None = None,
        label_selector: Selector = "",
        field_selector: Fields = "",
        metadata_only: bool = False,
        resource_version: str | None = None,
        timeout: float | None = None,
        idle_timeout: float = IDLE_TIMEOUT,
    ) -> Watch:
        """Open a stream of the changes after `resource_version`.

        Without one, it begins with an ADDED event for each existing object. The server ends it
        after `timeout`, by default between five and ten minutes.
        """
        seconds = random.randint(300, 600) if timeout is None else max(math.ceil(timeout), 1)
        query = {
            **_selecting(label_selector, field_selector),
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": resource_version,
            "timeoutSeconds": seconds,
        }
        call = Call(
            "GET",
            target(collection_path(self.resource(kind), namespace), query),
            self._tie().child(),
            headers=_METADATA_OF_ONE if metadata_only else None,
            timeout=min(self._transport.timeout, idle_timeout),
            streaming=True,
        )
        reply, _ = self._call(call, kind)
        reply.stream(deadline=time.monotonic() + seconds + idle_timeout, patience=idle_timeout)
        return Watch(reply, kind, metadata_only, call.stop)


def _selecting(labels: Selector, fields: Fields) -> Query:
    return {
        "labelSelector": str(LabelSelector.parse(labels)),
        "fieldSelector": str(FieldSelector.parse(fields)),
    }

"""The part of `Client` that is about a connection: making one, tying it to a Stop, raw requests."""

import base64
import copy
import math
import os
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypedDict, Unpack
from urllib.parse import quote, unquote, urlencode

from prometheus_client import REGISTRY, CollectorRegistry

from ..machinery.codec import encode
from ..machinery.keys import Key, Kind, as_key
from ..machinery.metrics import export
from ..machinery.stop import Stop, current_stop, derive
from ..machinery.wait import TokenBucket
from .connections import Reply
from .discovery import Catalog, Discovery, Resource, object_path
from .errors import MethodNotAllowed, NotFound, ServerError, from_status
from .settings import SERVICE_ACCOUNT, Settings, load_in_cluster
from .transport import Call, Transport
from .writes import Observers

if TYPE_CHECKING:
    from kubernetes.client import ApiClient, Configuration
    from opentelemetry.trace import Tracer

Query = Mapping[str, str | int | None]


class ClientOptions(TypedDict, total=False):
    """The keyword arguments of every way to make a Client."""

    timeout: float
    """The deadline of each request, retries included. 30 by default."""
    qps: float | None
    """Requests a second. No limit by default: the server has its own fairness."""
    burst: int
    """Requests let through at once under `qps`. Twice `qps` by default."""
    field_manager: str
    """Who writes, outside a reconcile. `kubeloop` by default."""
    user_agent: str
    on_warning: Callable[[str], None] | None
    """Gets each warning from the server. By default each distinct one is logged once."""
    on_call: Callable[[str, str, Kind | None], None] | None
    """Gets each call's method, path with query, and kind if it has one, before it is sent."""
    registry: CollectorRegistry
    tracer: "Tracer | None"


class Session:
    def __init__(
        self, configuration: "Configuration | Settings", **options: Unpack[ClientOptions]
    ) -> None:
        if unknown := sorted(options.keys() - ClientOptions.__optional_keys__):
            known = ", ".join(sorted(ClientOptions.__optional_keys__))
            raise TypeError(f"a Client has no option {unknown[0]!r}; it has {known}")
        if not isinstance(configuration, Settings):
            from .interop import settings_from

            configuration = settings_from(configuration)
        timeout, qps = options.get("timeout", 30.0), options.get("qps")
        if not 0 < timeout < math.inf:
            raise ValueError(f"timeout must be a positive number of seconds, not {timeout}")
        if qps is not None and not 0 < qps < math.inf:
            raise ValueError(f"qps must be finite and above 0, or None for no limit, not {qps}")
        program = quote(Path(sys.argv[0]).name if sys.argv else "") or "python"
        self._options = options
        self._registry = options.get("registry", REGISTRY)
        self._transport = Transport(
            configuration,
            timeout=timeout,
            limiter=(
                None if qps is None else TokenBucket(qps, options.get("burst", math.ceil(2 * qps)))
            ),
            user_agent=options.get("user_agent", f"{program} kubeloop"),
            on_warning=options.get("on_warning"),
            tracer=options.get("tracer"),
        )
        self._discovery = Discovery()
        self._observers = Observers()
        self._stop: Stop | None = None
        export(self._transport.samples, self._registry)

    @classmethod
    def connect(
        cls,
        kubeconfig: str | os.PathLike[str] | None = None,
        *,
        context: str | None = None,
        **options: Unpack[ClientOptions],
    ) -> Self:
        """Use `kubeconfig`, else KUBECONFIG, else the Pod's account, else ~/.kube/config.

        Raises ConfigError. No request is made yet.
        """
        from .kubeconfig import load_settings  # a Pod never needs YAML

        return cls(load_settings(kubeconfig, context), **options)

    @classmethod
    def in_cluster(
        cls, *, directory: str | os.PathLike[str] | None = None, **options: Unpack[ClientOptions]
    ) -> Self:
        """Use the Pod's service account, mounted at `directory`, and never a kubeconfig."""
        return cls(load_in_cluster(Path(directory or SERVICE_ACCOUNT)), **options)

    @property
    def server(self) -> str:
        """The API server's URL."""
        return self._transport.settings.endpoint.url

    @property
    def namespace(self) -> str:
        """The context's or the Pod's namespace. No call uses it unless it is passed."""
        return self._transport.settings.namespace

    def kubeconfig_cluster(self) -> dict[str, str | bool]:
        """Return the `cluster` entry of a kubeconfig for this server. It has no user's credentials.

        It is for a program that you start under another identity. A `proxy-url` keeps its password.
        """
        settings = self._transport.settings
        deadline = time.monotonic() + self._transport.timeout
        ca = settings.credentials.current(self._tie(), deadline).ca
        endpoint = settings.endpoint
        entry: dict[str, str | bool | None] = {
            "server": endpoint.url,
            "certificate-authority-data": endpoint.verify and base64.b64encode(ca or b"").decode(),
            "insecure-skip-tls-verify": not endpoint.verify,
            "tls-server-name": endpoint.server_name,
            "proxy-url": endpoint.proxy,
        }
        return {field: value for field, value in entry.items() if value}

    def bound(self, stop: Stop) -> Self:
        """Return a view of this client whose calls raise Stopped once `stop` is set.

        Bound to `request.stop`, or to the Stop of a runnable that needs the lease, its writes are
        also fenced. That is how to hand a client to a thread of your own.
        """
        twin = copy.copy(self)
        twin._stop = stop if self._stop is None else derive(stop, self._stop)
        return twin

    def fork(self, **options: Unpack[ClientOptions]) -> Self:
        """Return a client with the same credentials, and connections and a rate limit of its own.

        It has this client's options except for those given. It is not bound to any Stop.
        """
        merged = self._options.copy()
        merged.update({"registry": self._registry, "tracer": self._transport.tracer})
        merged.update(options)
        twin = type(self)(self._transport.settings, **merged)
        twin._observers = self._observers
        return twin

    def resource(self, kind: Kind) -> Resource:
        """Look up how `kind` is served. Raises UnknownKind, or DiscoveryFailed."""
        return self._discovery.resource(kind, self._fetch)

    def discover(self) -> Catalog:
        """Ask the server for every kind that it serves. This is not cached."""
        return self._discovery.catalog(self._fetch)

    def request(
        self,
        method: str,
        path: str,
        *,
        query: Query | None = None,
        body: object = None,
        headers: Mapping[str, str] | None = None,
    ) -> bytes:
        """Call any path of the server, such as `/version` or a Pod's log, and return the body.

        `body` is sent as JSON unless it is bytes. Listers do not learn of writes made this way.
        """
        if not path.startswith("/") or {".", ".."} & set(unquote(path.split("?")[0]).split("/")):
            raise ValueError(f"the path {path!r} must begin with '/' and have no '.' or '..' in it")
        data = body if body is None or isinstance(body, bytes) else encode(body)
        if data is not None:
            headers = {"Content-Type": "application/json", **(headers or {})}
        return self._call(Call(method.upper(), target(path, query), self._tie(), data, headers))[1]

    def api_client(self) -> "ApiClient":
        """Return a `kubernetes.client.ApiClient` that sends its requests through this client.

        `CoreV1Api(client.api_client())` then shares the connections, rotating credentials,
        deadlines and fencing. Listers do not learn of its writes, and it cannot open the
        websockets of `kubernetes.stream`.
        """
        from .interop import api_client

        return api_client(self._transport, self._tie)

    def close(self) -> None:
        """Close the idle connections, which bound views share. A later call opens new ones."""
        self._transport.connections.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Client {self.server}>"

    def _tie(self) -> Stop:
        """What a call made now is subject to: the bound Stop and the running reconcile's."""
        ambient = current_stop.get()
        if self._stop is None or ambient is None or ambient is self._stop:
            return self._stop or ambient or Stop()
        return derive(self._stop, ambient)

    def _call(self, call: Call, kind: Kind | None = None) -> tuple[Reply, bytes]:
        if (on_call := self._options.get("on_call")) is not None:
            on_call(call.method, call.target, kind)
        reply, body = self._transport.send(call)
        if 200 <= reply.status < 300:
            return reply, body
        error = from_status(reply.status, body)
        if kind is not None and isinstance(error, NotFound) and not error.details.get("name"):
            # No object is named, so the kind itself may have left. That raises UnknownKind.
            self._discovery.forget(kind)
            self.resource(kind)
            if not error.reason:  # not a Status, so not the API server's word that it is gone
                raise ServerError(f"something before the API server answered {error}", code=404)
        raise error

    def _path(self, kind: Kind, key: Key | str, subresource: str | None) -> str:
        path = object_path(self.resource(kind), as_key(key), subresource)
        if subresource is not None and subresource not in self.resource(kind).subresources:
            self._discovery.forget(kind)
            # The server would answer 404, which passes for an object that has been deleted.
            if subresource not in self.resource(kind).subresources:
                raise MethodNotAllowed(
                    f"{kind} has no subresource {subresource!r}. "
                    "A CRD names its own under `subresources`."
                )
        return path

    def _fetch(self, path: str, accept: str) -> bytes:
        return self.request("GET", path, headers={"Accept": accept})


def target(path: str, query: Query | None) -> str:
    """A path with the parameters that have a value."""
    given = {name: value for name, value in (query or {}).items() if value not in (None, "")}
    return f"{path}{'&' if '?' in path else '?'}{urlencode(given)}" if given else path

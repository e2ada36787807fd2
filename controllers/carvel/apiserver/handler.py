"""Answers one request: who is asking, whether they may, whether there is room, and then what.

No body is read and no place is taken for a caller who is not authorized. Reads, writes and
watches each have places of their own, and discovery and the health checks need none, so a full
server stays Available. A place is not held while a slow client sends or receives.
"""

import contextlib
import dataclasses
import logging
import threading
from collections import Counter
from collections.abc import Iterator

import msgspec

from ....client import ApiError, Client
from ....machinery import Stopped
from .authentication import Authenticator, User
from .authorization import Authorizer
from .catalog import Catalog
from .discovery import Documents
from .exchange import Exchange
from .operations import Operation
from .options import ApiServerOptions
from .refusals import Refusal, status_of
from .routes import Route, route_of
from .storage import Storage, warnings_into
from .trust import TrustSource
from .views import View
from .watches import open_watch

log = logging.getLogger("kubeloop.carvel.apiserver")

_HEALTH = ("/healthz", "/livez", "/readyz")


class Handler:
    def __init__(
        self, client: Client, trust: TrustSource, documents: Documents, options: ApiServerOptions
    ) -> None:
        self._client, self._documents, self._options = client, documents, options
        self._authenticator = Authenticator(trust, options.review_ttl)
        self._authorizer = Authorizer(options.review_ttl)
        self._limits = {
            "reads": options.max_reads,
            "writes": options.max_writes,
            "watches": options.max_watches,
        }
        self._lock = threading.Lock()  # guards _taken
        self._taken = Counter[str]()

    def in_flight(self) -> dict[str, int]:
        with self._lock:
            return {pool: self._taken[pool] for pool in self._limits}

    def respond(self, exchange: Exchange) -> None:
        try:
            with warnings_into(exchange.warnings):
                self._dispatch(exchange)
        except ApiError as error:
            _refuse(exchange, error)
        except Stopped:
            _refuse(exchange, Refusal(503, "the server is stopping"))
        except RecursionError:
            _refuse(exchange, Refusal(400, "an object in this request nests too deeply"))
        except OSError:
            raise  # the client has gone, and there is nobody to tell
        except Exception:
            log.exception("failed to answer %s %s", exchange.method, exchange.path)
            _refuse(exchange, Refusal(500, "internal error. kapp-controller's log says more."))

    def _dispatch(self, exchange: Exchange) -> None:
        if exchange.path in _HEALTH:
            exchange.send(200, b"ok", "text/plain")
            return
        client = self._client.bound(exchange.stop)
        user = self._authenticator.identify(client, exchange.headers, exchange.chain)
        if "impersonate-user" in exchange.headers:  # ignoring it would act with the wrong rights
            raise Refusal(403, "impersonation works only through kube-apiserver")
        route = route_of(exchange.method, exchange.path, exchange.query)
        if route is None:
            self._authorizer.require_path(client, user, exchange.method, exchange.path)
            self._describe(exchange)
            return
        self._authorizer.require(client, user, route)
        accept, include = exchange.header("accept"), exchange.query.get("includeObject", "")
        view = View.negotiate(route.resource, route.verb, accept, include)
        if route.verb == "watch":
            self._watch(exchange, route, view)
        else:
            self._operate(exchange, client, user, route, view)

    def _describe(self, exchange: Exchange) -> None:
        document = self._documents.get(exchange.path.rstrip("/"))
        if document is None:
            raise Refusal(404, "the server could not find the requested resource")
        if exchange.method not in ("GET", "HEAD"):
            raise Refusal(405, f"{exchange.method} is not allowed on {exchange.path}")
        exchange.send(200, document)

    def _watch(self, exchange: Exchange, route: Route, view: View) -> None:
        with self._place(exchange, "watches"), exchange.while_client_listens() as stop:
            catalog = self._catalog(self._client.bound(stop), route)
            with open_watch(catalog, route.selection, exchange.query, view) as lines:
                exchange.stream(lines)

    def _operate(
        self, exchange: Exchange, client: Client, user: User, route: Route, view: View
    ) -> None:
        creation = dataclasses.replace(route, verb="create")
        operation = Operation(
            route=route,
            query=exchange.query,
            catalog=self._catalog(client, route),
            view=view,
            body=b"" if route.reads else exchange.read_body(self._options.max_body_bytes),
            content_type=exchange.header("content-type"),
            user_agent=exchange.header("user-agent"),
            warnings=exchange.warnings,
            may_create=lambda: self._authorizer.require(client, user, creation),
        )
        with self._place(exchange, "reads" if route.reads else "writes"):
            code, answer = operation.perform()
            data = view.encode(answer)
        exchange.send(code, data, view.media_type)

    def _catalog(self, client: Client, route: Route) -> Catalog:
        local = Storage(client, route.resource, route.namespace)
        return Catalog(local, self._options.global_namespace)

    @contextlib.contextmanager
    def _place(self, exchange: Exchange, pool: str) -> Iterator[None]:
        with self._lock:
            if self._taken[pool] >= self._limits[pool]:
                message = f"too many {pool} are in flight ({self._limits[pool]}). Try again later."
                raise Refusal(429, message, {"retryAfterSeconds": 1})
            self._taken[pool] += 1
        try:
            with exchange.being_served():
                yield
        finally:
            with self._lock:
                self._taken[pool] -= 1


def _refuse(exchange: Exchange, error: ApiError) -> None:
    status, pause = status_of(error), error.details.get("retryAfterSeconds")
    headers = [("Retry-After", str(pause))] if pause else []
    exchange.send(status["code"], msgspec.json.encode(status), headers=headers)

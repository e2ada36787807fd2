"""What a request asks for. The same `Route` is authorized and then served, so the two agree."""

from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import unquote

from ....machinery import is_dns_subdomain
from .queries import is_true
from .refusals import Refusal
from .resources import API_PATH, RESOURCES, Resource
from .selection import Selection

_ON_ONE = {"GET": "get", "HEAD": "get", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}
_ON_ALL = {"GET": "list", "HEAD": "list", "POST": "create", "DELETE": "deletecollection"}
_ACROSS = ("list", "watch")  # the verbs that work across namespaces


@dataclass(frozen=True)
class Route:
    resource: Resource
    verb: str
    namespace: str
    name: str
    """For a list or watch, the name that its field selector insists on, as RBAC expects."""
    selection: Selection

    @property
    def reads(self) -> bool:
        return self.verb in ("get", "list", "watch")


def route_of(method: str, path: str, query: Mapping[str, str]) -> Route | None:
    """None unless the path is that of a served collection or object."""
    if not path.startswith(f"{API_PATH}/"):
        return None
    steps = [unquote(step) for step in path.removeprefix(f"{API_PATH}/").rstrip("/").split("/")]
    watching = steps[0] == "watch"  # the old spelling, which some clients still use
    steps = steps[watching:]
    namespace = ""
    if len(steps) > 2 and steps[0] == "namespaces":
        _, namespace, *steps = steps
        if not is_dns_subdomain(namespace):
            raise Refusal(400, f"{namespace!r} is not the name of a namespace")
    if not steps or steps[0] not in RESOURCES or len(steps) > (2 if namespace else 1):
        return None
    resource, name = RESOURCES[steps[0]], "".join(steps[1:])

    verb = (_ON_ONE if name else _ON_ALL).get(method)
    if method == "GET" and (watching or (not name and is_true(query, "watch"))):
        verb = "watch"
    if verb is None or (watching and verb != "watch") or not (namespace or verb in _ACROSS):
        raise Refusal(405, f"{method} is not allowed on {path}")

    selection = Selection()
    if verb in (*_ACROSS, "deletecollection"):
        selection = Selection.parse(resource, query, name)
    return Route(resource, verb, namespace, selection.name if verb in _ACROSS else name, selection)

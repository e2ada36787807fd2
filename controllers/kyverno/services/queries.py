"""Counts the client's calls under Kyverno's names for them."""

from collections.abc import Callable

from ....machinery import Kind
from .exposure import Exposure
from .series import Family, Tally

_QUERIES = Family("kyverno_client_queries_total", "counter", "Calls to the API server.")
_WRITES = {"POST": "Create", "PUT": "Update", "PATCH": "Patch", "DELETE": "Delete"}
_NAMESPACE_SUBRESOURCES = (["status"], ["finalize"])


class QueryCounter:
    """Give it to the client as `on_call`, and to `start_services`."""

    def __init__(self) -> None:
        # The client comes first, and is needed to read the ConfigMap that replaces this.
        self.exposure: Callable[[], Exposure] = Exposure
        self.tally = Tally(_QUERIES, lambda: self.exposure())

    def __call__(self, method: str, target: str, kind: Kind | None) -> None:
        if kind is None:  # discovery, or a rule's apiCall
            operation, client, namespace = "RawAbsPath", "apiserver", ""
        else:
            operation, namespace = _read(method, target, kind)
            client = "kyverno" if kind.group == "kyverno.io" else "dynamic"
        self.tally.add(
            (
                ("operation", operation),
                ("client_type", client),
                ("resource_kind", kind.kind if kind else ""),
                ("resource_namespace", namespace),
            )
        )


def _read(method: str, target: str, kind: Kind) -> tuple[str, str]:
    """The operation and namespace of a call to `[namespaces/NS/]PLURAL[/NAME[/SUBRESOURCE]]`."""
    path, _, query = target.partition("?")
    parts = path.split("/")[4 if kind.group else 3 :]
    namespace = ""
    if len(parts) > 2 and parts[0] == "namespaces" and parts[2:] not in _NAMESPACE_SUBRESOURCES:
        namespace, parts = parts[1], parts[2:]
    if method == "PUT" and parts[2:] == ["status"]:
        return "UpdateStatus", namespace
    if method != "GET":
        return _WRITES.get(method, method), namespace
    if len(parts) > 1:
        return "Get", namespace
    return "Watch" if "watch=true" in query.split("&") else "List", namespace

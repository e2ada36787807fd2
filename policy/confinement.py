"""Keeps a namespaced Policy inside its namespace. Each function raises OutOfBounds.

The compiler calls these on literal text, so that the author hears early. The engine calls them
again after substitution, just before each read and for each object it hands out; that is the call
that counts. `home` is the policy's namespace, and empty for a ClusterPolicy.
"""

import re
from urllib.parse import unquote

from .errors import OutOfBounds
from .lookups import Resource
from .model import Settings
from .schema import Credentials, Entry

_CURE = "use a ClusterPolicy for that"
_UNSAFE_IN_NAME = re.compile(r"[/\\%\x00-\x1f\x7f]|\A\.\.?\Z")
_UNSAFE_IN_URL = re.compile(r"[#\x00-\x1f\x7f]")


def check_namespace(home: str, namespace: str, action: str) -> None:
    if home and namespace != home:
        other = f"not {namespace!r}" if namespace else "and has to name it"
        raise OutOfBounds(
            f"a Policy may {action} only its own namespace {home!r}, {other}; "
            "a ClusterPolicy has no such limit"
        )


def check_scope(home: str, resource: Resource) -> None:
    if home and not resource.namespaced:
        raise OutOfBounds(
            f"{resource.kind.kind} is cluster-scoped, which a Policy may not touch: {_CURE}"
        )


def check_name(name: str) -> None:
    """For every policy: a name ends up in a URL, where these would lead to another object."""
    if _UNSAFE_IN_NAME.search(name):
        raise OutOfBounds(f"{name!r} cannot be the name of an object or a namespace")


def check_cluster_wide(home: str, what: str) -> None:
    if home:
        raise OutOfBounds(f"a Policy may not use {what}: {_CURE}")


def check_calls(home: str, entry: Entry, settings: Settings) -> None:
    """A registry is any host that the author names, and is shown the operator's pull Secrets."""
    calls_service = entry.api_call and entry.api_call.service
    if home and not settings.tenant_service_calls and (calls_service or entry.image_registry):
        callee = "a service" if calls_service else "an image registry"
        raise OutOfBounds(
            f"a Policy may not call {callee}: {_CURE}, or have the operator allow such calls"
        )


def api_path(home: str, url_path: str, *, whole: bool = True) -> str:
    """The path to send. Unless `whole`, only its beginning is known, up to a slash."""
    path = url_path.partition("?")[0]
    segments = path.removeprefix("/").removesuffix("/").split("/")
    plain = [unquote(segment) for segment in segments]
    if _UNSAFE_IN_URL.search(url_path) or any(".." in part.split("/") for part in plain):
        raise OutOfBounds("a path may not hold '..', '#' or a control character")
    if home and (whole or path.strip("/")):
        if not all(plain) or any(map(_UNSAFE_IN_NAME.search, plain)):
            raise OutOfBounds("a Policy's path may not hold '//', '/./' or an encoded '/' or '%'")
        _check_inside(home, plain, whole)
    return "/" + url_path.lstrip("/")


def _check_inside(home: str, segments: list[str], whole: bool) -> None:
    root = ["apis", None, None] if segments[0] == "apis" else ["api", None]
    wanted = [*root, "namespaces", home]
    agrees = all(want in (None, have) for want, have in zip(wanted, segments, strict=False))
    if not agrees or (whole and len(segments) < len(wanted)):
        raise OutOfBounds(
            f"a Policy may call only paths under /api/v1/namespaces/{home} and "
            f"/apis/GROUP/VERSION/namespaces/{home}; a ClusterPolicy has no such limit"
        )
    if segments[len(wanted) + 2 :][:1] == ["proxy"]:
        check_cluster_wide(home, "the API server as a proxy")


def registry_credentials(home: str, credentials: Credentials) -> Credentials:
    """Qualify a Policy's pull Secrets, since a bare name means the controller's namespace."""
    if not home:
        return credentials
    if credentials.providers:
        check_cluster_wide(home, "the controller's cloud credentials")
    secrets = []
    for secret in credentials.secrets:
        namespace, slash, name = secret.rpartition("/")
        check_namespace(home, namespace if slash else home, "read Secrets in")
        check_name(name)
        secrets.append(f"{home}/{name}")
    return Credentials(credentials.allow_insecure_registry, (), tuple(secrets))
